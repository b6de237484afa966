//! Turns a signature, its tuning and an input into messages.
//!
//! What is the same for every call comes first, so that providers can cache it: the system
//! message, then the demos. The history and the input follow.

mod attachments;
mod input;
mod nearest;
mod template;

use std::sync::Arc;

use serde_json::{Map, Value};

pub(crate) use self::input::check_input;
use self::input::user_message;
pub(crate) use self::nearest::with_embedded_demos;
use self::nearest::{TfIdf, most_similar};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Message, Part, Request};
use crate::program::rules::list_failures;
use crate::program::{Demo, SchemaFormat, Shape, Tuning};
use crate::record::{Enforcement, Failure};
use crate::schema::node::Kind;
use crate::schema::{Dialect, Schema};

/// How much of a rejected reply is shown back to the model.
const LONGEST_QUOTE: usize = 16_000;

/// The part of a predictor's requests that does not depend on the input.
pub(crate) struct Prompt {
    shape: Arc<Shape>,
    pub tuning: Arc<Tuning>,
    /// What the provider offered to do with the schema, which decided the rest.
    pub offered: Enforcement,
    /// What becomes of the schema.
    pub enforcement: Enforcement,
    prefix: Vec<Message>,
    /// Empty unless each call chooses its demos.
    lexicon: TfIdf,
    enforced: Option<Schema>,
    shows_type: bool,
    /// `None` where an answer is a JSON reply.
    write_answer: Option<WriteAnswer>,
}

/// Follows the input of an earlier turn with how an agent came to its output fields. The flag
/// tells a demo from a turn of history.
pub(crate) type WriteAnswer =
    Box<dyn Fn(&Demo, Map<String, Value>, bool, &mut Vec<Message>) + Send + Sync>;

impl Prompt {
    pub fn new(shape: &Arc<Shape>, tuning: &Arc<Tuning>, offered: Enforcement) -> Result<Self> {
        use SchemaFormat::{Auto, Compact, Hidden, JsonSchema, Notes};
        let output = described(&shape.output, tuning);
        let (format, enforcement) = match (tuning.format.schema, &offered) {
            (Auto | Hidden | Notes, Enforcement::Prompt { .. }) => (Compact, offered.clone()),
            (Auto, Enforcement::Native) => (Auto, offered.clone()),
            (Auto, _) => (Notes, offered.clone()),
            (format @ (Compact | JsonSchema), Enforcement::Native) => (
                format,
                Enforcement::Prompt {
                    reason: "the predictor's format puts the schema in the prompt".into(),
                },
            ),
            (format, _) => (format, offered.clone()),
        };
        let enforced = match enforcement {
            Enforcement::Prompt { .. } => None,
            Enforcement::Native if format != Notes => Some(output.clone()),
            _ => Some(output.without_descriptions()),
        };

        let mut lines = vec![instruction(shape, tuning)];
        if format != Hidden {
            lines.extend(described(&shape.input, tuning).notes(false));
        }
        match format {
            Compact => lines.push(format!("Reply in JSON:\n{}", output.compact())),
            JsonSchema => {
                let schema = output.translate(Dialect::Plain).unwrap_or(output.json_schema());
                lines.push(format!("Reply in JSON that fits this schema:\n{schema}"));
            }
            _ if enforcement == Enforcement::Native => {}
            _ => lines.push("Reply in JSON.".into()),
        }
        if format == Notes {
            lines.extend(output.notes(enforcement != Enforcement::Native));
        }

        let (shape, tuning, shows_type) =
            (Arc::clone(shape), Arc::clone(tuning), matches!(format, Compact | JsonSchema));
        let (prefix, lexicon, write_answer) = Default::default();
        Self {
            shape,
            tuning,
            offered,
            enforcement,
            prefix,
            lexicon,
            enforced,
            shows_type,
            write_answer,
        }
        .with_prefix(&lines)
    }

    /// The prompt of an agent, whose `guide` says how to reply and which sends its own schemas.
    pub fn of_agent(
        shape: &Arc<Shape>,
        tuning: &Arc<Tuning>,
        enforcement: Enforcement,
        guide: String,
        write_answer: WriteAnswer,
    ) -> Result<Self> {
        let mut lines = vec![instruction(shape, tuning)];
        lines.extend(described(&shape.input, tuning).notes(false));
        lines.push(guide);
        Self {
            shape: Arc::clone(shape),
            tuning: Arc::clone(tuning),
            offered: enforcement.clone(),
            enforcement,
            prefix: Vec::new(),
            lexicon: TfIdf::default(),
            enforced: None,
            shows_type: true,
            write_answer: Some(write_answer),
        }
        .with_prefix(&lines)
    }

    fn with_prefix(self, system: &[String]) -> Result<Self> {
        let mut prefix = vec![Message::system(system.join("\n"))];
        if self.tuning.nearest.is_some() {
            return Ok(Self { prefix, lexicon: TfIdf::new(&self.tuning.demos), ..self });
        }
        self.push_turns(&self.tuning.demos, true, &mut prefix)?;
        Ok(Self { prefix, ..self })
    }

    /// The system message, and the schema where the provider shows it to the model.
    pub fn preamble(&self) -> String {
        let shown = self.enforced.iter().filter(|_| self.enforcement == Enforcement::Native);
        let system = self.prefix.iter().take(1).map(|message| message.text().to_string());
        system.chain(shown.map(|schema| schema.json_schema().to_string())).collect()
    }

    /// The request for an input that [`check_input`] has passed.
    pub fn request<'a>(
        &self,
        input: &str,
        advice: impl Iterator<Item = &'a str>,
    ) -> Result<Request> {
        let mut request = Request::default();
        request.messages.reserve(self.prefix.len() + 1);
        request.messages.extend_from_slice(&self.prefix);
        let mut message = self.current_turn(input, &mut request.messages)?;
        advice.for_each(|advice| append(&mut message, advice));
        request.messages.push(message);
        request.schema.clone_from(&self.enforced);
        Ok(request)
    }

    /// The user's message, after any history and demos chosen for this input have gone to `earlier`.
    fn current_turn(&self, input: &str, earlier: &mut Vec<Message>) -> Result<Message> {
        if self.tuning.nearest.is_none()
            && let Some(message) = input::as_written(&self.shape, self.tuning.format.data, input)
        {
            return Ok(message);
        }
        let mut fields: Map<String, Value> = serde_json::from_str(input).map_err(input::invalid)?;
        if let Some(nearest) = &self.tuning.nearest {
            if nearest.embedder.is_some() {
                let message = "an embedder chooses this predictor's demos, so only a call can tell its prompt";
                return Err(Error::unspent(ErrorKind::Unsupported, message));
            }
            let similarities = self.lexicon.similarities(&fields);
            let demos = most_similar(&self.tuning.demos, &similarities, nearest.k);
            self.push_turns(&demos, true, earlier)?;
        }
        for name in self.history_fields() {
            let history =
                fields.shift_remove(name).map(serde_json::from_value::<Option<crate::History>>);
            let history =
                history.transpose().map_err(input::invalid)?.flatten().unwrap_or_default();
            self.push_turns(&history.turns, false, earlier)?;
        }
        user_message(&self.shape, self.tuning.format.data, fields)
    }

    /// Tells the next model of an escalation what was wrong. It is not shown the rejected reply,
    /// which a small model would take for its own and repeat.
    pub fn warn(request: &mut Request, failures: &[Failure]) {
        let text = format!("An earlier answer was rejected:\n{}", list_failures(failures));
        request
            .messages
            .last_mut()
            .into_iter()
            .for_each(|message| append(message, text.trim_end()));
    }

    /// The request for a demo's input, followed by the turns that answer it.
    pub fn worked(&self, demo: &Demo) -> Result<Request> {
        let input = Value::from(demo.input.clone()).to_string();
        let (mut request, mut turns) = (self.request(&input, std::iter::empty())?, Vec::new());
        self.push_turns(std::slice::from_ref(demo), true, &mut turns)?;
        request.messages.extend(turns.into_iter().skip(1));
        Ok(request)
    }

    /// The turns that show a model its rejected reply, and ask again.
    pub fn feedback(&self, reply: &str, failures: &[Failure]) -> [Message; 2] {
        let mut text = format!("That reply was rejected:\n{}", list_failures(failures));
        let has_wrong_value = failures.iter().any(|failure| failure.found.is_some());
        // Told only to correct it, a model makes up a value that fits. A repeated one is an error.
        if has_wrong_value {
            text += "If a rejected value is the true one, keep it: never change a fact to fit. ";
        }
        text += "Reply again with the whole answer, corrected, in JSON";
        if has_wrong_value && !self.shows_type {
            text = format!("{text}:\n{}", self.shape.output.without_descriptions().compact());
        } else {
            text.push('.');
        }
        [quote(reply), Message::user(text)]
    }

    fn history_fields(&self) -> impl Iterator<Item = &String> {
        let graph = self.shape.input.graph();
        graph
            .fields()
            .iter()
            .filter(|it| matches!(graph.non_null(it.node).kind, Kind::History))
            .map(|it| &it.name)
    }

    /// A demo with none of this signature's inputs, or none of its outputs, teaches nothing. But a
    /// conversation is never shortened: another signature may have given its answers.
    fn push_turns(
        &self,
        turns: &[Demo],
        are_demos: bool,
        messages: &mut Vec<Message>,
    ) -> Result<()> {
        for turn in turns {
            let mut input = own_fields(&self.shape.input, &turn.input);
            input.retain(|name, _| self.history_fields().all(|history| history != name));
            let output = own_fields(&self.shape.output, &turn.output);
            if !input.is_empty() && !output.is_empty() {
                messages.push(user_message(&self.shape, self.tuning.format.data, input)?);
                match &self.write_answer {
                    Some(write) => write(turn, output, are_demos, messages),
                    None => messages.push(Message::assistant(Value::from(output).to_string())),
                }
            } else if !are_demos {
                if input.is_empty() && !turn.input.is_empty() {
                    let names = self.shape.input.graph().field_names();
                    return Err(input::invalid(format_args!(
                        "a turn of the history has none of this signature's inputs ({names})"
                    )));
                }
                messages.push(user_message(&self.shape, self.tuning.format.data, input)?);
                if !turn.output.is_empty() {
                    messages.push(Message::assistant(Value::from(turn.output.clone()).to_string()));
                }
            }
        }
        Ok(())
    }
}

/// A rejected reply as the model's own turn.
pub(crate) fn quote(reply: &str) -> Message {
    Message::assistant(&reply[..reply.floor_char_boundary(LONGEST_QUOTE)])
}

fn append(message: &mut Message, note: &str) {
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
