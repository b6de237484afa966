//! The trait for prompt formats.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::error::Result;
use crate::program::Format;
use crate::record::{Enforcement, Failure};
use crate::schema::Schema;

/// A prompt format: the text of each message to a model, and the way back from its reply.
///
/// Set one with [`Predict::adapter`](crate::Predict::adapter) or
/// [`Context::with_adapter`](crate::Context::with_adapter). The default is
/// [`JsonAdapter`](crate::JsonAdapter). The library still chooses the demos, orders the turns and
/// sends attachments, and it decodes and validates whatever [`read_reply`](Self::read_reply) gives.
///
/// Each method must give the same text for the same arguments, or calls will miss the cache.
///
/// ```
/// use dspy::prelude::*;
/// use dspy::serde_json::{Map, Value};
/// use dspy::{Adapter, Failure, PromptSpec};
///
/// /// Asks for `[[ ## name ## ]]` sections, which the decoder reads as they are.
/// struct Sections;
///
/// impl Adapter for Sections {
///     fn write_system(&self, spec: &PromptSpec) -> dspy::Result<String> {
///         let fields = spec.output.compact();
///         Ok(format!("{}\nReply with a [[ ## name ## ]] section for each of {fields}", spec.instruction))
///     }
///
///     fn write_input(&self, _: &PromptSpec, fields: &Map<String, Value>) -> dspy::Result<String> {
///         Ok(fields.iter().map(|(name, value)| format!("[[ ## {name} ## ]]\n{value}\n")).collect())
///     }
///
///     fn write_output(&self, spec: &PromptSpec, fields: &Map<String, Value>) -> dspy::Result<String> {
///         self.write_input(spec, fields)
///     }
///
///     fn write_feedback(&self, _: &PromptSpec, failures: &[Failure]) -> String {
///         failures.iter().map(|failure| format!("Correct this: {failure}\n")).collect()
///     }
/// }
///
/// sig!(Qa: question -> answer);
/// let qa = Predict::<Qa>::new().adapter(Sections);
/// ```
pub trait Adapter: Send + Sync + 'static {
    /// The system message, which says what to do and how to reply.
    ///
    /// # Errors
    /// An error from this or another `write_` method fails the call before it is sent.
    fn write_system(&self, spec: &PromptSpec) -> Result<String>;

    /// The user's message for the input of a call, a demo or an earlier turn. A label such as
    /// `<image 1>` stands for each attachment. A signature's own `prompt` template is used instead,
    /// if it has one.
    ///
    /// # Errors
    /// See [`write_system`](Self::write_system).
    fn write_input(&self, spec: &PromptSpec, fields: &Map<String, Value>) -> Result<String>;

    /// The model's message for the output of a demo or an earlier turn, which may lack some fields.
    ///
    /// # Errors
    /// See [`write_system`](Self::write_system).
    fn write_output(&self, spec: &PromptSpec, fields: &Map<String, Value>) -> Result<String>;

    /// The user's message that follows a rejected reply and asks again.
    fn write_feedback(&self, spec: &PromptSpec, failures: &[Failure]) -> String;

    /// Turns a reply into text that [`Schema::decode`] reads, such as JSON. Numbers and booleans
    /// may be left as strings. The default passes the reply on as it is.
    ///
    /// # Errors
    /// Any error rejects the reply as [`ErrorKind::Decode`](crate::ErrorKind::Decode), and its
    /// message goes to the model with the re-ask.
    fn read_reply<'a>(&self, spec: &PromptSpec, reply: &'a str) -> Result<Cow<'a, str>> {
        let _ = spec;
        Ok(reply.into())
    }

    /// Whether replies are the output's JSON. Only then does a stream show fields as they are
    /// written. The default is false.
    fn replies_in_json(&self) -> bool {
        false
    }

    /// The schema that the server should hold a JSON reply to, if it can. The default is none.
    fn enforced_schema(&self, spec: &PromptSpec) -> Option<Schema> {
        let _ = spec;
        None
    }
}

/// What an [`Adapter`] writes a prompt from: a signature as it is now tuned, for one model.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PromptSpec {
    /// What the model is asked to do. It is never blank.
    pub instruction: String,
    /// The input fields, with their descriptions.
    pub input: Schema,
    /// The output fields, with their descriptions. A chain of thought has `reasoning` first.
    pub output: Schema,
    /// The predictor's format options, which an adapter may ignore.
    pub format: Format,
    /// What the model's server would do with the output schema, if it were sent.
    pub enforcement: Enforcement,
}

/// An adapter that predictors and prompts share. Two are equal if they are the same instance.
#[derive(Clone)]
pub(crate) struct SharedAdapter(Arc<dyn Adapter>);

impl SharedAdapter {
    pub fn new(adapter: impl Adapter) -> Self {
        Self(Arc::new(adapter))
    }
}

impl PartialEq for SharedAdapter {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Deref for SharedAdapter {
    type Target = dyn Adapter;

    fn deref(&self) -> &dyn Adapter {
        &*self.0
    }
}
