use serde::Deserialize;
use serde_json::{Map, Value};

use crate::error::Result;
use crate::http::status;
use crate::lm::Reply;
use crate::lm::wire::finish::Ending;
use crate::lm::wire::format::{Reader, StreamState, WireRequest};
use crate::lm::wire::logprobs::Position;
use crate::lm::wire::reading::{no_reply, parse_body, unreadable};
use crate::lm::wire::usage::count;
use crate::record::Usage;

/// A whole response or one line of a stream.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Line {
    message: Option<Piece>,
    done: Option<bool>,
    done_reason: Option<String>,
    prompt_eval_count: Value,
    prompt_eval_cached_count: Value,
    eval_count: Value,
    logprobs: Value,
    error: Value,
}

#[derive(Deserialize)]
struct Piece {
    content: Option<String>,
    thinking: Option<String>,
    tool_calls: Option<Vec<Value>>,
    images: Option<Vec<Value>>,
}

#[derive(Default)]
pub(super) struct Chat {
    reply: Reply,
    calls: Vec<Value>,
    ending: Ending,
    positions: Vec<Position>,
}

impl Reader for Chat {
    fn whole(&mut self, body: &[u8]) -> Result<()> {
        let mut stream = StreamState::default();
        self.event(body, &mut stream)?;
        if stream.closed { Ok(()) } else { Err(no_reply(body, "it is not marked as done")) }
    }

    fn event(&mut self, data: &[u8], stream: &mut StreamState<'_>) -> Result<()> {
        let line: Line = parse_body(data)?;
        status::check_report(&line.error)?;
        if line.message.is_none() {
            status::check_body(data)?;
        }
        if let Some(piece) = line.message {
            if piece.images.is_some_and(|images| !images.is_empty()) {
                return Err(unreadable("images"));
            }
            let thinking = piece.thinking.unwrap_or_default();
            let content = piece.content.unwrap_or_default();
            if piece.tool_calls.as_ref().is_some_and(|calls| !calls.is_empty()) {
                stream.note_progress();
            }
            stream.reasoning(&thinking);
            stream.text(&content);
            self.reply.add_reasoning(&thinking);
            self.reply.text.push_str(&content);
            self.calls.extend(piece.tool_calls.into_iter().flatten());
        }
        self.positions.extend(Position::read_all(&line.logprobs));
        if line.done == Some(true) {
            stream.closed = true;
            self.reply.usage = Usage {
                cache_read_tokens: count(&line.prompt_eval_cached_count),
                ..Usage::new(count(&line.prompt_eval_count), count(&line.eval_count))
            };
            self.ending.note(line.done_reason.as_deref());
        }
        Ok(())
    }

    fn finish(self: Box<Self>, call: &WireRequest<'_>, reply: &mut Reply) -> Result<()> {
        let Self { reply: gathered, calls, ending, positions } = *self;
        *reply = gathered;
        reply.score_choices(call, &positions);
        calls.iter().for_each(|item| reply.add_function_call(call, item));
        reply.settle_calls(call)?;
        reply.finish = ending.finish(call, reply)?;
        let thinking = reply.reasoning().map(|thinking| ("thinking", thinking.into()));
        let calls = (!calls.is_empty()).then(|| ("tool_calls", calls.into()));
        if thinking.is_some() || calls.is_some() {
            let fields = [("role", "assistant".into()), ("content", reply.text().into())];
            let fields = fields.into_iter().chain(thinking).chain(calls);
            let turn: Map<_, _> = fields.map(|(name, value)| (name.into(), value)).collect();
            reply.keep_raw(call, turn.into());
        }
        Ok(())
    }
}
