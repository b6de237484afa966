//! A conversation that a program keeps between calls.

mod shorten;
mod steps_of;
mod turn;

use std::borrow::Cow;

use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Map;

pub(super) use self::steps_of::asks_for_steps;
pub(crate) use self::turn::HistoryTurn;
use super::Demo;
use crate::error::{Error, Result};
use crate::record::Step;
use crate::schema::HISTORY_KEYWORD;

/// The earlier turns of a conversation. As an input field, it is sent as user and assistant
/// messages before the current input, with the tool calls of each turn and their results.
///
/// It serializes, so that a service can store it between requests. If it overflows a model's
/// context, the call leaves out its oldest turns. To keep their gist, [`summarize`](Self::summarize).
///
/// ```
/// # use dspy::prelude::*;
/// sig!(Chat: history: History, question -> answer);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::always(r#"{"answer": "Oslo"}"#).context();
/// let chat = Predict::<Chat>::new();
/// let mut history = History::new();
/// for question in ["Capital of Norway?", "How many live there?"] {
///     let input = ChatInput::new(history.clone(), question);
///     let out = chat.call(&cx, input.clone()).await?;
///     history.push(&input, &out)?;
/// }
/// assert_eq!(history.turns.len(), 2);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    /// The turns, oldest first.
    #[serde(rename = "history_turns")]
    pub turns: Vec<Demo>,
}

impl History {
    /// A conversation that has not begun.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a turn. The history inside `input` is left out of it.
    ///
    /// Give the [`Prediction`](crate::Prediction) itself as `output`, and the turn keeps its tool
    /// calls and their results. An attachment in a result is kept only as its label.
    ///
    /// # Errors
    /// As for [`Demo::new`].
    pub fn push(&mut self, input: &impl Serialize, output: &impl Serialize) -> Result<()> {
        self.push_turn(Demo::new(input, output)?, steps_of::prediction(output))
    }

    /// Adds a turn that ended in `error`, so that the tool calls made before it are not forgotten
    /// and made again.
    ///
    /// # Errors
    /// As for [`Demo::new`].
    pub fn push_failure(&mut self, input: &impl Serialize, error: &Error) -> Result<()> {
        self.push_turn(Demo::new(input, &Map::new())?, error.trajectory().to_vec())
    }

    fn push_turn(&mut self, mut fields: Demo, steps: Vec<Step>) -> Result<()> {
        fields.input.retain(|_, value| value.get("history_turns").is_none());
        self.turns.push(HistoryTurn { fields, steps, summary: None }.into_stored()?);
        Ok(())
    }
}

impl JsonSchema for History {
    fn schema_name() -> Cow<'static, str> {
        "History".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> schemars::Schema {
        json_schema!({ "type": "object", HISTORY_KEYWORD: true })
    }
}
