use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{PredictorKey, Tuning};
use crate::schema::Schema;

/// The tunable part of a [`Predict`](crate::Predict), without its Rust types.
///
/// ```
/// # use dspy::prelude::*;
/// sig!(Qa: question -> answer);
///
/// let program = ChainOfThought::<Qa>::new().instruction("Be brief.");
/// let (name, predictor) = &program.named_predictors()[0];
/// assert_eq!((&name[..], &predictor.tuning().instruction[..]), ("predict", "Be brief."));
/// ```
#[derive(Debug, Clone)]
pub struct Predictor {
    id: u64,
    pub(crate) shape: Arc<Shape>,
    pub(super) tuning: Arc<Tuning>,
    has_prompt: bool,
    /// What the module that owns it wants code which has only the predictor to find.
    attached: Vec<Arc<dyn Any + Send + Sync>>,
}

/// What a signature fixes about its predictors.
#[derive(Debug, Clone)]
pub(crate) struct Shape {
    pub name: String,
    pub input: Schema,
    pub output: Schema,
    /// The signature's own output, where the predictor writes something else, such as code.
    pub final_output: Option<Schema>,
    pub template: Option<&'static str>,
}

pub(super) fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Predictor {
    pub(crate) fn new(shape: Shape, instruction: &str) -> Self {
        let tuning = Tuning { instruction: instruction.into(), ..Tuning::default() };
        Self {
            id: fresh_id(),
            shape: Arc::new(shape),
            tuning: Arc::new(tuning),
            has_prompt: true,
            attached: Vec::new(),
        }
    }

    /// One that only holds what was fitted to data.
    pub(crate) fn without_prompt(shape: Shape) -> Self {
        Self { has_prompt: false, ..Self::new(shape, "") }
    }

    /// Whether it calls a language model. One that holds a classifier's weights or a cascade's
    /// threshold does not: it is saved and loaded, and optimizers leave it alone.
    pub fn has_prompt(&self) -> bool {
        self.has_prompt
    }

    /// Attaches a value, in place of any other of its type.
    pub(crate) fn attach<T: Any + Send + Sync>(&mut self, value: T) {
        self.attached.retain(|attached| !attached.is::<T>());
        self.attached.push(Arc::new(value));
    }

    pub(crate) fn attached<T: Any>(&self) -> Option<&T> {
        self.attached.iter().find_map(|attached| attached.downcast_ref())
    }

    /// The name of its signature.
    pub fn signature_name(&self) -> &str {
        &self.shape.name
    }

    /// The schema of its inputs.
    pub fn input_schema(&self) -> &Schema {
        &self.shape.input
    }

    /// The schema of its outputs, with `reasoning` first for a chain of thought.
    pub fn output_schema(&self) -> &Schema {
        &self.shape.output
    }

    /// Its instruction, demos and format.
    pub fn tuning(&self) -> &Tuning {
        &self.tuning
    }

    /// Mutable access to its instruction, demos and format. After this call it counts as a separate
    /// predictor from any that it was cloned from.
    pub fn tuning_mut(&mut self) -> &mut Tuning {
        self.id = fresh_id();
        Arc::make_mut(&mut self.tuning)
    }

    pub(crate) fn key(&self) -> PredictorKey {
        PredictorKey { id: self.id, address: std::ptr::from_ref(self).addr() }
    }
}
