//! Moves the attachments of tool results to where every API takes them.
//!
//! The results of one turn's calls have to follow it with nothing in between, and few APIs take an
//! attachment inside a result. So the attachments go in a user's message after the last of them.

use std::sync::Arc;

use super::{Message, Part, Request, Role};

pub(super) fn move_after_results(request: &mut Arc<Request>) {
    if !request.messages.iter().any(is_result_with_media) {
        return;
    }
    let messages = &mut Arc::make_mut(request).messages;
    let mut waiting = Vec::new();
    for mut message in std::mem::take(messages) {
        match message.role {
            Role::Tool if is_result_with_media(&message) => {
                let is_result = |part: &Part| matches!(part, Part::ToolResult(_));
                waiting.extend(message.parts.extract_if(.., |part| !is_result(part)));
            }
            Role::Tool => {}
            _ if waiting.is_empty() => {}
            // Many chat templates refuse two turns of the user in a row.
            Role::User => {
                waiting.append(&mut message.parts);
                message.parts = std::mem::take(&mut waiting);
            }
            Role::System | Role::Assistant => {
                messages.push(Message::new(Role::User, std::mem::take(&mut waiting)));
            }
        }
        messages.push(message);
    }
    if !waiting.is_empty() {
        messages.push(Message::new(Role::User, waiting));
    }
}

fn is_result_with_media(message: &Message) -> bool {
    message.role == Role::Tool
        && message.parts.iter().any(|part| matches!(part, Part::Media(_)))
        && message.parts.iter().any(|part| matches!(part, Part::ToolResult(_)))
}
