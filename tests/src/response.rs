//! What the mock server answers, and how.

use std::time::Duration;

use serde_json::{Value, json};

/// A scripted HTTP response.
#[derive(Debug, Clone)]
#[must_use]
pub struct Response {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) chunks: Vec<Vec<u8>>,
    pub(crate) delay: Duration,
    pub(crate) pace: Duration,
    pub(crate) ending: Ending,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Ending {
    Clean,
    Stall,
    Drop,
}

impl Response {
    /// A 200 with these bytes.
    pub fn bytes(body: impl Into<Vec<u8>>) -> Self {
        Self {
            status: 200,
            headers: Vec::new(),
            chunks: vec![body.into()],
            delay: Duration::ZERO,
            pace: Duration::ZERO,
            ending: Ending::Clean,
        }
    }

    /// A 200 with a body in these chunks.
    pub fn chunks(chunks: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        Self { chunks: chunks.into_iter().map(Into::into).collect(), ..Self::bytes("") }
    }

    /// A 200 with this JSON.
    pub fn json(body: Value) -> Self {
        Self::bytes(body.to_string()).header("content-type", "application/json")
    }

    /// An error in OpenAI's format.
    pub fn error(status: u16, message: &str) -> Self {
        Self::json(json!({"error": {"message": message}})).status(status)
    }

    /// Server-sent events with this data, one a chunk.
    pub fn events(events: impl IntoIterator<Item = impl ToString>) -> Self {
        let frames = events.into_iter().map(|data| format!("data: {}\n\n", data.to_string()));
        Self::chunks(frames).header("content-type", "text/event-stream")
    }

    /// A chat completion with this text, which used 10 input and 5 output tokens.
    pub fn chat(text: &str) -> Self {
        Self::chat_ending(text, "stop")
    }

    /// Like [`chat`](Self::chat), with this `finish_reason`.
    pub fn chat_ending(text: &str, finish_reason: &str) -> Self {
        let message = json!({"role": "assistant", "content": text});
        let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason});
        Self::json(json!({"choices": [choice], "usage": usage()}))
    }

    /// Like [`chat`](Self::chat), streamed in these pieces.
    pub fn chat_stream<'a>(pieces: impl IntoIterator<Item = &'a str>) -> Self {
        let deltas =
            pieces.into_iter().map(|text| json!({"choices": [{"delta": {"content": text}}]}));
        let last = json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage()});
        Self::events(deltas.chain([last]).map(|event| event.to_string()).chain(["[DONE]".into()]))
    }

    /// The whole body.
    pub fn body(&self) -> Vec<u8> {
        self.chunks.concat()
    }

    /// Sets the status.
    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends the body in chunks of this many bytes.
    pub fn split(self, bytes: usize) -> Self {
        Self { chunks: self.body().chunks(bytes).map(Vec::from).collect(), ..self }
    }

    /// Sends only the first chunks.
    pub fn first_chunks(mut self, count: usize) -> Self {
        self.chunks.truncate(count);
        self
    }

    /// Waits before the headers.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Waits before each chunk.
    pub fn pace(self, pace: Duration) -> Self {
        Self { pace, ..self }
    }

    /// Keeps the connection open and silent after the last chunk.
    pub fn then_stall(self) -> Self {
        Self { ending: Ending::Stall, ..self }
    }

    /// Breaks the connection after the last chunk.
    pub fn then_drop(self) -> Self {
        Self { ending: Ending::Drop, ..self }
    }
}

fn usage() -> Value {
    json!({"prompt_tokens": 10, "completion_tokens": 5})
}
