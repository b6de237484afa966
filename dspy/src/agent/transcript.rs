//! An agent's request, kept from turn to turn so that nothing in it is written twice.

use std::sync::Arc;

use super::state::AgentState;
use super::strategy::{Opening, Strategy};
use crate::error::Result;
use crate::lm::{Lm, Message, Part, Request, Role};
use crate::predict::attempt::Streaming;
use crate::record::{Enforcement, describe_steps, latest_in_short};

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
    pub fn new(lm: &Lm, opening: Opening<K::Prompt>, state: &AgentState<K::Turn>) -> Self {
        let Opening { mut request, prompt, enforcement, streaming } = opening;
        let dropped = &state.turns[..state.dropped_turns];
        if !dropped.is_empty() {
            say(&mut request.messages, K::DROPPED_TURNS_NOTE);
            // A model that no longer knew of a refund would make it again.
            let steps = latest_in_short(dropped.iter().flat_map(|past| K::steps(&past.turn)));
            if !steps.is_empty() {
                say(&mut request.messages, &describe_steps("Calls already made, in short", &steps));
            }
        }
        Self {
            lm: lm.clone(),
            author: format!("{} {enforcement:?}", lm.identity()).into(),
            prompt,
            enforcement,
            streaming,
            request: Arc::new(request),
            next_turn: dropped.len(),
        }
    }

    /// Another model may need all of it written in another way.
    pub fn is_for(&self, lm: &Lm) -> bool {
        self.lm.is_same_model(lm)
    }

    /// Writes the turns that it does not hold yet.
    pub fn catch_up(&mut self, state: &AgentState<K::Turn>, memory: &K::Memory) -> Result<()> {
        let messages = &mut Arc::make_mut(&mut self.request).messages;
        for past in &state.turns[self.next_turn..] {
            let start = messages.len();
            K::write_turn(memory, &self.prompt, &past.turn, messages)?;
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
