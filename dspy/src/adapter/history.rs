//! Writes the conversations among an input's fields as turns.

use serde_json::{Map, Value};

use super::input::invalid;
use super::prompt::{Earlier, Prompt, append};
use crate::error::Result;
use crate::lm::{Message, Part, Role};
use crate::program::{Demo, History, HistoryTurn};
use crate::record::describe_steps;
use crate::schema::Schema;
use crate::schema::node::Kind;

/// What the tool calls of an earlier turn are listed under, where they cannot be shown as calls.
pub(crate) const STEPS_HEADING: &str = "Tool calls that were made for this";

pub(super) fn history_fields(input: &Schema) -> impl Iterator<Item = &String> {
    let graph = input.graph();
    let fields = graph.fields().iter();
    fields
        .filter(|field| matches!(graph.non_null(field.node).kind, Kind::History))
        .map(|field| &field.name)
}

/// The input with the older half of each conversation left out, if there is any to leave out.
pub(crate) fn with_shorter_history(schema: &Schema, input: &str) -> Option<String> {
    // Where the conversation is all of the input, an answer from a part of it would be wrong.
    if history_fields(schema).count() == schema.graph().fields().len() {
        return None;
    }
    let mut fields: Map<String, Value> = serde_json::from_str(input).ok()?;
    let mut is_shorter = false;
    for name in history_fields(schema) {
        let Some(value) = fields.get_mut(name).filter(|value| !value.is_null()) else { continue };
        let mut history: History = serde_json::from_value(value.take()).ok()?;
        is_shorter |= history.drop_older_half().ok()?;
        *value = serde_json::to_value(history).ok()?;
    }
    is_shorter.then(|| Value::from(fields).to_string())
}

/// Adds the user's turn, or adds to the last one. Many chat templates refuse two in a row.
pub(super) fn push_user(messages: &mut Vec<Message>, mut message: Message) {
    let Some(last) = messages.last_mut().filter(|last| last.role == Role::User) else {
        return messages.push(message);
    };
    match &message.parts[..] {
        [Part::Text(text)] => append(last, text),
        _ => last.parts.append(&mut message.parts),
    }
}

impl Prompt {
    /// Takes each history out of an input's fields, and writes its turns.
    pub(super) fn push_histories(
        &self,
        fields: &mut Map<String, Value>,
        messages: &mut Vec<Message>,
    ) -> Result<()> {
        for name in history_fields(&self.shape.input) {
            let history = fields.shift_remove(name).unwrap_or_default();
            let history: Option<History> = serde_json::from_value(history).map_err(invalid)?;
            for stored in history.unwrap_or_default().turns {
                let turn = HistoryTurn::from_stored(stored)?;
                match &turn.summary {
                    Some(summary) => push_user(messages, summary_message(summary, &turn)),
                    None => self.push_turn(&turn, messages)?,
                }
            }
        }
        Ok(())
    }

    /// A turn is shown even if another signature gave its answer.
    fn push_turn(&self, turn: &HistoryTurn, messages: &mut Vec<Message>) -> Result<()> {
        let Demo { input, output } = self.known_fields(&turn.fields);
        if input.is_empty() && !turn.fields.input.is_empty() {
            let names = self.shape.input.graph().field_names();
            return Err(invalid(format_args!(
                "a turn of the history has none of this signature's inputs ({names})"
            )));
        }
        let fits_signature = !input.is_empty() && !output.is_empty();
        let has_answer = !turn.fields.output.is_empty();
        let mut message = self.user_message(input)?;
        if let Some(write_answer) = &self.write_answer
            && (fits_signature || !has_answer)
        {
            push_user(messages, message);
            write_answer(Earlier::Turn(&turn.steps), has_answer.then_some(output), messages);
            return Ok(());
        }
        if !turn.steps.is_empty() {
            append(&mut message, &describe_steps(STEPS_HEADING, &turn.steps));
        }
        push_user(messages, message);
        if has_answer {
            let answer = if fits_signature { &output } else { &turn.fields.output };
            messages.push(self.assistant_message(answer)?);
        }
        Ok(())
    }
}

fn summary_message(summary: &str, turn: &HistoryTurn) -> Message {
    let mut message = Message::user(format!("Earlier in this conversation: {summary}"));
    if !turn.steps.is_empty() {
        append(&mut message, &describe_steps("Tool calls made then, in short", &turn.steps));
    }
    message
}
