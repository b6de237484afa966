//! Stand-ins for a model, for tests that need no key or server.

mod recorder;
mod recording;
mod replay;
mod scripted;
mod transcript;

pub use recorder::Recorder;
pub use replay::Replay;
pub use scripted::Scripted;

use crate::lm::{Delta, Reply, Sink};

fn stream_words(reply: &Reply, sink: Sink<'_>) {
    let words = |text: &str, piece: fn(String) -> Delta| {
        text.split_inclusive(' ').for_each(|word| sink(piece(word.into())));
    };
    words(reply.reasoning().unwrap_or_default(), Delta::Reasoning);
    words(reply.text(), Delta::Text);
    for call in reply.tool_calls() {
        for word in call.arguments.split_inclusive(' ') {
            sink(Delta::Arguments { tool: call.name.clone(), piece: word.into() });
        }
    }
}
