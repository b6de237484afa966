//! Puts a request's messages in order.
//!
//! What is the same for every call comes first, so that providers can cache it: the system
//! message, then the demos. The history and the input follow.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::demos::{check_demos, has_only_final_output};
use super::history::{history_fields, push_user};
use super::input::invalid;
use super::nearest::{TfIdf, most_similar};
use super::{DEFAULT_ADAPTER, PromptSpec, SharedAdapter, attachments, template};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Message, Part, Request, Role};
use crate::program::rules::list_failures;
use crate::program::{Demo, Shape, Tuning};
use crate::record::{Enforcement, Failure, Step};
use crate::schema::Schema;
use crate::schema::notes::Detail;

/// How much of a rejected reply is shown back to the model.
const LONGEST_QUOTE: usize = 16_000;

/// A call with its right answer, for a model to learn from.
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct WorkedCall {
    /// The request, whose messages go on with the turns that answer it.
    pub request: Request,
    /// The position of the first of those turns. Replies before it are from the input's history,
    /// and no metric has judged them.
    pub answer_start: usize,
}

/// The part of a predictor's requests that does not depend on the input.
pub(crate) struct Prompt {
    pub(super) shape: Arc<Shape>,
    pub tuning: Arc<Tuning>,
    adapter: SharedAdapter,
    spec: PromptSpec,
    /// What becomes of the output schema.
    pub enforcement: Enforcement,
    enforced_schema: Option<Schema>,
    /// The system message, and the demos unless each call chooses its own.
    prefix: Vec<Message>,
    /// Empty unless each call chooses its demos.
    demo_index: TfIdf,
    /// `None` where an answer is one message, which the adapter writes.
    pub(super) write_answer: Option<WriteAnswer>,
}

/// Follows the input of a demo or an earlier turn with how an agent came to its output fields. A
/// turn that failed has none.
pub(crate) type WriteAnswer =
    Box<dyn Fn(Earlier<'_>, Option<Map<String, Value>>, &mut Vec<Message>) + Send + Sync>;

/// What an agent's prompt shows before the input.
#[derive(Clone, Copy)]
pub(crate) enum Earlier<'a> {
    Demo(&'a Demo),
    /// A turn of the conversation, with its tool calls.
    Turn(&'a [Step]),
}

impl Prompt {
    /// `offered` is what the model's server would do with the output schema.
    pub fn new(
        shape: &Arc<Shape>,
        tuning: &Arc<Tuning>,
        adapter: &SharedAdapter,
        offered: Enforcement,
    ) -> Result<Self> {
        let mut prompt = Self::empty(shape, tuning, adapter, offered);
        if !matches!(prompt.enforcement, Enforcement::Prompt { .. }) {
            prompt.enforced_schema = adapter.enforced_schema(&prompt.spec);
            if prompt.enforced_schema.is_none() {
                let reason = "the predictor's format puts the schema in the prompt".into();
                prompt.enforcement = Enforcement::Prompt { reason };
            }
        }
        let system = adapter.write_system(&prompt.spec)?;
        prompt.with_prefix(system)
    }

    /// The prompt of an agent, whose `guide` says how to reply and which sends its own schemas.
    pub fn of_agent(
        shape: &Arc<Shape>,
        tuning: &Arc<Tuning>,
        enforcement: Enforcement,
        guide: String,
        write_answer: WriteAnswer,
    ) -> Result<Self> {
        let mut prompt = Self::empty(shape, tuning, &DEFAULT_ADAPTER, enforcement);
        prompt.write_answer = Some(write_answer);
        let mut lines = vec![prompt.spec.instruction.clone()];
        lines.extend(prompt.spec.input.notes(Detail::Descriptions));
        lines.push(guide);
        prompt.with_prefix(lines.join("\n"))
    }

    fn empty(
        shape: &Arc<Shape>,
        tuning: &Arc<Tuning>,
        adapter: &SharedAdapter,
        enforcement: Enforcement,
    ) -> Self {
        let spec = PromptSpec {
            instruction: instruction(shape, tuning),
            input: described(&shape.input, tuning),
            output: described(&shape.output, tuning),
            format: tuning.format,
            enforcement: enforcement.clone(),
        };
        Self {
            shape: Arc::clone(shape),
            tuning: Arc::clone(tuning),
            adapter: adapter.clone(),
            spec,
            enforcement,
            enforced_schema: None,
            prefix: Vec::new(),
            demo_index: TfIdf::default(),
            write_answer: None,
        }
    }

    fn with_prefix(self, system: String) -> Result<Self> {
        check_demos(&self.shape, &self.tuning.demos)?;
        let mut prefix = vec![Message::system(system)];
        if self.tuning.nearest.is_some() {
            return Ok(Self { prefix, demo_index: TfIdf::new(&self.tuning.demos), ..self });
        }
        self.push_demos(&self.tuning.demos, &mut prefix)?;
        Ok(Self { prefix, ..self })
    }

    /// Whether it was made with this adapter, for a server that offered this.
    pub fn is_for(&self, adapter: &SharedAdapter, offered: &Enforcement) -> bool {
        self.adapter == *adapter && self.spec.enforcement == *offered
    }

    pub fn expects_json(&self) -> bool {
        self.adapter.replies_in_json()
    }

    /// The system message, and the schema where the provider shows it to the model.
    pub fn preamble(&self) -> String {
        let shown = self.enforced_schema.iter().filter(|_| self.enforcement == Enforcement::Native);
        let system = self.prefix.iter().take(1).map(|message| message.text().to_string());
        system.chain(shown.map(|schema| schema.json_text().to_owned())).collect()
    }

    /// The request for an input that [`check_input`](super::check_input) has passed.
    pub fn request<'a>(
        &self,
        input: &str,
        advice: impl Iterator<Item = &'a str>,
    ) -> Result<Request> {
        let mut fields: Map<String, Value> = serde_json::from_str(input).map_err(invalid)?;
        let mut request = Request::default();
        request.messages.extend_from_slice(&self.prefix);
        self.push_demos(&self.nearest_demos(&fields)?, &mut request.messages)?;
        self.push_histories(&mut fields, &mut request.messages)?;
        let mut message = self.user_message(fields)?;
        advice.for_each(|advice| append(&mut message, advice));
        push_user(&mut request.messages, message);
        request.schema.clone_from(&self.enforced_schema);
        Ok(request)
    }

    /// The demos that are chosen for this input, if each call chooses its own.
    fn nearest_demos(&self, fields: &Map<String, Value>) -> Result<Vec<Demo>> {
        let Some(nearest) = &self.tuning.nearest else { return Ok(Vec::new()) };
        if nearest.embedder.is_some() {
            let message =
                "an embedder chooses this predictor's demos, so only a call can tell its prompt";
            return Err(Error::unspent(ErrorKind::Unsupported, message));
        }
        Ok(most_similar(&self.tuning.demos, &self.demo_index.similarities(fields), nearest.k))
    }

    /// Tells the next model of an escalation what was wrong. It is not shown the rejected reply,
    /// which a small model would take for its own and repeat.
    pub fn warn(request: &mut Request, failures: &[Failure]) {
        let text = format!("An earlier answer was rejected:\n{}", list_failures(failures));
        if let Some(message) = request.messages.last_mut() {
            append(message, text.trim_end());
        }
    }

    /// The request for a demo's input, followed by the turns that answer it.
    pub fn worked(&self, demo: &Demo) -> Result<WorkedCall> {
        let input = Value::from(demo.input.clone()).to_string();
        let mut request = self.request(&input, std::iter::empty())?;
        let mut turns = Vec::new();
        self.push_demos(std::slice::from_ref(demo), &mut turns)?;
        let answer_start = request.messages.len();
        request.messages.extend(turns.into_iter().skip(1));
        Ok(WorkedCall { request, answer_start })
    }

    /// The turns that show a model its rejected reply, and ask again.
    pub fn feedback(&self, reply: &str, failures: &[Failure]) -> [Message; 2] {
        [quote(reply), Message::user(self.adapter.write_feedback(&self.spec, failures))]
    }

    /// A reply as text for the decoder.
    pub fn read_reply<'a>(&self, reply: &'a str) -> Result<Cow<'a, str>> {
        self.adapter.read_reply(&self.spec, reply).map_err(|error| match error.failures() {
            [] => {
                let found = format!("one that cannot be read: {error}");
                Error::unfit(vec![Failure::new("a reply in the format that was asked for", found)])
            }
            _ => error.with_kind(ErrorKind::Decode),
        })
    }

    /// The input and output fields of an earlier turn that this signature has too.
    pub(super) fn known_fields(&self, turn: &Demo) -> Demo {
        let mut input = own_fields(&self.shape.input, &turn.input);
        input.retain(|name, _| history_fields(&self.shape.input).all(|history| history != name));
        Demo { input, output: own_fields(&self.shape.output, &turn.output) }
    }

    fn push_demos(&self, demos: &[Demo], messages: &mut Vec<Message>) -> Result<()> {
        for demo in demos.iter().filter(|demo| !has_only_final_output(&self.shape, demo)) {
            let Demo { input, output } = self.known_fields(demo);
            // A demo's history is left out for brevity, unless it is all of the demo's input.
            if input.is_empty() {
                self.push_histories(&mut demo.input.clone(), messages)?;
            }
            push_user(messages, self.user_message(input)?);
            match &self.write_answer {
                Some(write_answer) => write_answer(Earlier::Demo(demo), Some(output), messages),
                None => messages.push(self.assistant_message(&output)?),
            }
        }
        Ok(())
    }

    pub(super) fn user_message(&self, fields: Map<String, Value>) -> Result<Message> {
        let (fields, attachments) = attachments::take_out(self.shape.input.graph(), fields)?;
        let text = match self.shape.template {
            Some(template) => template::fill(template, &fields),
            // Providers refuse an empty message.
            None if fields.is_empty() => "Go ahead.".into(),
            None => self.adapter.write_input(&self.spec, &fields)?,
        };
        Ok(Message::new(Role::User, attachments.into_iter().chain([Part::Text(text)])))
    }

    pub(super) fn assistant_message(&self, fields: &Map<String, Value>) -> Result<Message> {
        self.adapter.write_output(&self.spec, fields).map(Message::assistant)
    }
}

/// A rejected reply as the model's own turn.
pub(crate) fn quote(reply: &str) -> Message {
    Message::assistant(&reply[..reply.floor_char_boundary(LONGEST_QUOTE)])
}

pub(super) fn append(message: &mut Message, note: &str) {
    match message.parts.last_mut() {
        Some(Part::Text(text)) => text.extend(["\n\n", note]),
        _ => message.parts.push(Part::Text(note.into())),
    }
}

/// The entries that are fields of the schema, in its order.
fn own_fields(schema: &Schema, entries: &Map<String, Value>) -> Map<String, Value> {
    if !schema.graph().has_only_named_fields() {
        return entries.clone();
    }
    let fields = schema.graph().fields().iter();
    fields
        .filter_map(|field| Some((field.name.clone(), entries.get(&field.name)?.clone())))
        .collect()
}

fn instruction(shape: &Shape, tuning: &Tuning) -> String {
    if !tuning.instruction.trim().is_empty() {
        return tuning.instruction.clone();
    }
    match (shape.input.graph().field_names(), shape.output.graph().field_names()) {
        (_, outputs) if outputs.is_empty() => "Answer the request.".into(),
        (inputs, outputs) if inputs.is_empty() => format!("Give the {outputs}."),
        (inputs, outputs) => format!("From the {inputs}, give the {outputs}."),
    }
}

/// The schema with the descriptions that the tuning replaces.
pub(crate) fn described(schema: &Schema, tuning: &Tuning) -> Schema {
    if tuning.descriptions.is_empty() {
        return schema.clone();
    }
    schema.edited(|json| {
        for (name, description) in &tuning.descriptions {
            match json.get_mut("properties").and_then(|fields| fields.get_mut(name)) {
                Some(field @ Value::Object(_)) => field["description"] = description[..].into(),
                Some(field) => {
                    *field = serde_json::json!({ "allOf": [field], "description": description })
                }
                None => {}
            }
        }
    })
}
