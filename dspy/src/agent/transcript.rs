//! An agent's request, kept from turn to turn so that nothing in it is written twice.

use std::sync::Arc;

use super::state::AgentState;
use super::strategy::{Opening, Strategy};
use crate::error::Result;
use crate::lm::{Lm, Message, Part, Request, Role};
use crate::predict::attempt::Streaming;
use crate::record::Enforcement;

pub(super) struct Transcript<K: Strategy> {
    lm: Lm,
    /// Names the model and the form of its prompt, which signed thinking is bound to.
    pub author: Arc<str>,
    pub prompt: Arc<K::Prompt>,
    pub enforcement: Enforcement,
    pub streaming: Streaming,
    /// It is copied only where a subscriber has kept the request of an earlier turn.
    pub request: Arc<Request>,
    /// The number of the first turn that the request does not hold yet.
    next_turn: usize,
}

impl<K: Strategy> Transcript<K> {
    pub fn new(lm: &Lm, opening: Opening<K::Prompt>, dropped_turns: usize) -> Self {
        let Opening { mut request, prompt, enforcement, streaming } = opening;
        if dropped_turns > 0 {
            say(&mut request.messages, K::DROPPED_TURNS_NOTE);
        }
        Self {
            lm: lm.clone(),
            author: format!("{} {enforcement:?}", lm.identity()).into(),
            prompt,
            enforcement,
            streaming,
            request: Arc::new(request),
            next_turn: dropped_turns,
        }
    }

    /// Another model may need all of it written in another way.
    pub fn is_for(&self, lm: &Lm) -> bool {
        self.lm.is_same_model(lm)
    }

    /// Writes the turns that it does not hold yet.
    pub fn catch_up(&mut self, state: &AgentState<K::Turn>) -> Result<()> {
        let messages = &mut Arc::make_mut(&mut self.request).messages;
        for past in &state.turns[self.next_turn..] {
            let start = messages.len();
            K::write_turn(&self.prompt, &past.turn, messages)?;
            let is_own = past.author.as_ref() == Some(&self.author);
            for message in &mut messages[start..] {
                if !is_own || (past.follows_edit && message.has_signed_thinking()) {
                    keep_only_parts(message);
                }
            }
        }
        self.next_turn = state.turns.len();
        Ok(())
    }
}

/// Strips a message of its thinking. The provider then writes the turn afresh from its parts.
fn keep_only_parts(message: &mut Message) {
    *message = Message::new(message.role, std::mem::take(&mut message.parts));
}

/// Adds a line to the user's turn. Many chat templates refuse two such turns in a row.
pub(super) fn say(messages: &mut Vec<Message>, line: &str) {
    let open = messages.last_mut().filter(|message| message.role == Role::User);
    match open.and_then(|message| message.parts.last_mut()) {
        Some(Part::Text(text)) => text.extend(["\n", line]),
        _ => messages.push(Message::user(line)),
    }
}
