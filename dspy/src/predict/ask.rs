//! A predictor with its models and limits: it writes requests and decodes replies. It knows no
//! Rust types.

use std::any::TypeId;
use std::sync::Arc;

use super::Recent;
use super::attempt::Streaming;
use super::judge::{Judge, Judged, decode};
use super::limits::Limits;
use super::policy::{ModelPolicy, Models};
use super::reasoning_alias::ReasoningAlias;
use crate::adapter::Prompt;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::lm::{Caller, Lm, Lora, Reply, Request};
use crate::program::{Predictor, SchemaFormat, Shape, Tuning};
use crate::record::Enforcement;
use crate::schema::{Mode, Schema};
use crate::util::options::bad_option;

const DEFAULT_REASKS: u32 = 1;

#[derive(Clone)]
pub(crate) struct Asker {
    pub predictor: Predictor,
    pub models: Models,
    pub max_reasks: u32,
    pub limits: Limits,
    /// False for a run-time signature, whose values are JSON.
    pub typed: bool,
    /// Whether the model also writes a `reasoning` field that the output type lacks.
    pub adds_reasoning: bool,
    pub wants_probabilities: bool,
    /// The signature whose input and output types it uses, if one does.
    pub signature: Option<TypeId>,
    /// A mistake made while building, which each call reports.
    pub fault: Option<Error>,
    prompts: Recent<ModelPrompt>,
}

/// A predictor's prompt, as written for one kind of model.
pub(crate) struct ModelPrompt {
    pub prompt: Prompt,
    /// The tuning that it was written from, before any field was renamed.
    pub tuning: Arc<Tuning>,
    pub alias: Option<ReasoningAlias>,
    hides_labels: bool,
}

impl ModelPrompt {
    pub fn streaming(&self) -> Streaming {
        if !self.prompt.expects_json() {
            return Streaming::Hidden;
        }
        let reasoning_alias = self.alias.as_ref().map(|alias| Arc::clone(&alias.name));
        Streaming::Fields { reasoning_alias }
    }
}

impl Asker {
    pub fn new(predictor: Predictor, typed: bool) -> Self {
        Self {
            predictor,
            models: Models::OfContext,
            max_reasks: DEFAULT_REASKS,
            limits: Limits::default(),
            typed,
            adds_reasoning: false,
            wants_probabilities: false,
            signature: None,
            fault: None,
            prompts: Recent::default(),
        }
    }

    /// Gives the predictor another output, keeps its tuning, and returns its former shape.
    pub fn reshape(&mut self, output: Schema) -> Arc<Shape> {
        let shape = Arc::clone(&self.predictor.shape);
        let final_output = Some(shape.output.clone());
        let reshaped = Shape { output, final_output, ..Shape::clone(&shape) };
        let mut predictor = Predictor::new(reshaped, "");
        predictor.tuning_mut().clone_from(self.predictor.tuning());
        self.predictor = predictor;
        shape
    }

    /// The policy of a new call.
    pub fn policy(&self, cx: &Context) -> ModelPolicy {
        ModelPolicy::new(cx, &self.models, self.max_reasks)
    }

    /// Sets the models. They are attached to the predictor too, for [`Models::first_of`].
    pub fn set_models(&mut self, models: Models) {
        self.predictor.attach(models.clone());
        self.models = models;
    }

    fn prompt(&self, cx: &Context, lm: &Lm) -> Result<Arc<ModelPrompt>> {
        let shape = &self.predictor.shape;
        let tuning = self.predictor.tuning_in(cx);
        let adapter = self.predictor.adapter_in(cx);
        let offered = lm.enforcement(&shape.output);
        let needs_alias = self.adds_reasoning && ReasoningAlias::is_needed_by(lm);
        let hides_labels = lm.rules().is_misled_by_labels
            && tuning.format.schema == SchemaFormat::Auto
            && offered == Enforcement::Grammar;
        let is_wanted = |kept: &ModelPrompt| {
            Arc::ptr_eq(&kept.tuning, tuning)
                && kept.prompt.is_for(adapter, &offered)
                && kept.alias.is_some() == needs_alias
                && kept.hides_labels == hides_labels
        };
        self.prompts.find_or_make(is_wanted, || {
            let alias = needs_alias.then(|| ReasoningAlias::new(shape));
            let mut shown = match &alias {
                Some(alias) => Arc::new(alias.rename_in_tuning(tuning)),
                None => Arc::clone(tuning),
            };
            if hides_labels {
                Arc::make_mut(&mut shown).format.schema = SchemaFormat::Notes;
            }
            let shape = alias.as_ref().map_or(shape, |alias| &alias.shape);
            let prompt = Prompt::new(shape, &shown, adapter, offered.clone())?;
            Ok(ModelPrompt { prompt, tuning: Arc::clone(tuning), alias, hides_labels })
        })
    }

    /// The first request that `lm` would get.
    pub fn request(
        &self,
        cx: &Context,
        lm: &Lm,
        input: &str,
    ) -> Result<(Request, Arc<ModelPrompt>)> {
        let prompt = self.prompt(cx, lm)?;
        Ok((self.request_with(cx, lm, &prompt.prompt, input)?, prompt))
    }

    pub fn request_with(
        &self,
        cx: &Context,
        lm: &Lm,
        prompt: &Prompt,
        input: &str,
    ) -> Result<Request> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        let name = self.predictor.name_in(cx);
        let mut request = prompt.request(input, cx.advice_for(name))?;
        if let Some(schema) = &mut request.schema {
            offer_labels(schema, lm, input);
        }
        request.lora = self.lora_for(cx, lm)?;
        cx.complete_request(lm, &mut request);
        self.limits.bound_reply(&mut request);
        request.caller = Some(Arc::new(Caller {
            signature: self.signature,
            signature_name: self.predictor.signature_name().into(),
            predictor: name.into(),
            input: input.into(),
            output: self.predictor.output_schema().for_input(input),
        }));
        Ok(request)
    }

    /// A backup, an escalation or a teacher answers without the adapter. Where the predictor's own
    /// model cannot use it, every answer would silently be that of an untuned prompt.
    fn lora_for(&self, cx: &Context, lm: &Lm) -> Result<Option<Lora>> {
        let Some(lora) = &self.predictor.tuning_in(cx).lora else { return Ok(None) };
        if lora.is_for(lm) {
            return Ok(Some(lora.clone()));
        }
        let own = Models::first_of(&self.predictor, cx);
        if lora.is_for(&own) || cx.forced_lm().is_some() || own.is_custom() {
            return Ok(None);
        }
        Err(bad_option(format!(
            "`{}` was fine-tuned on `local/{}`, but is called with `{}`; use that model, or set \
             its `lora` to `None`",
            self.predictor.name_in(cx),
            lora.model(),
            own.model()
        )))
    }

    pub fn decode<T>(
        &self,
        prompt: &ModelPrompt,
        input: &str,
        reply: &Reply,
        judge: Judge<'_, T>,
    ) -> Result<Judged<T>> {
        let null_omits = !matches!(prompt.prompt.enforcement, Enforcement::Prompt { .. });
        let mode = Mode { typed: self.typed, null_omits, ..Mode::default() };
        let schema = &self.predictor.output_schema().for_input(input);
        let text = prompt.prompt.read_reply(reply.text())?;
        match &prompt.alias {
            Some(alias) => alias.decode(schema, mode, &text, judge),
            None => decode(schema, mode, &text, judge),
        }
    }
}

/// Puts the input's `one_of` labels into a schema that is about to be sent. A list may have more
/// labels than the server takes. They are then checked only when the reply comes.
pub(crate) fn offer_labels(schema: &mut Schema, lm: &Lm, input: &str) {
    if schema.graph().refers_to_inputs {
        let with_labels = schema.for_input(input);
        if !matches!(lm.enforcement(&with_labels), Enforcement::Prompt { .. }) {
            *schema = with_labels;
        }
    }
}
