use std::borrow::Cow;

use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::Demo;
use crate::error::Result;
use crate::schema::HISTORY_KEYWORD;

/// The earlier turns of a conversation. As an input field, it is sent as user and assistant
/// messages before the current input.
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
///     history.push(&input, &*out)?;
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
    /// # Errors
    /// As for [`Demo::new`].
    pub fn push(&mut self, input: &impl Serialize, output: &impl Serialize) -> Result<()> {
        let mut turn = Demo::new(input, output)?;
        turn.input.retain(|_, value| value.get("history_turns").is_none());
        self.turns.push(turn);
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
