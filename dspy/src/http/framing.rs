//! Cuts a response body into events, wherever its chunks happen to end.

use std::num::NonZeroUsize;

use sse_core::{SseDecoder, SseEvent};

use super::event_stream::EventStream;
use super::status;
use crate::error::Result;

/// How a server separates the events of a stream.
#[derive(Clone, Copy)]
pub(crate) enum Framing {
    ServerSentEvents,
    JsonLines,
    AwsEventStream,
}

pub(crate) enum Framer {
    /// Events were asked for, but a server may still answer with one JSON body.
    Undecided,
    Whole(Vec<u8>),
    Events(Box<Events>),
    /// Holds the unfinished line.
    Lines(Vec<u8>),
    Frames(EventStream),
}

impl Framer {
    /// A framer for a stream, or for one whole body if there is no `framing`.
    pub fn new(framing: Option<Framing>) -> Self {
        match framing {
            None => Self::Whole(Vec::new()),
            Some(Framing::ServerSentEvents) => Self::Undecided,
            Some(Framing::JsonLines) => Self::Lines(Vec::new()),
            Some(Framing::AwsEventStream) => Self::Frames(EventStream::default()),
        }
    }

    /// Passes on each event that `chunk` completes.
    pub fn push(
        &mut self,
        mut chunk: &[u8],
        each: &mut impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Undecided => {
                chunk = chunk.trim_ascii_start();
                *self = match chunk.first() {
                    None => return Ok(()),
                    Some(b'{' | b'[' | b'<') => Self::Whole(Vec::new()),
                    Some(_) => Self::Events(Box::new(Events::new())),
                };
                return self.push(chunk, each);
            }
            Self::Whole(body) => body.extend_from_slice(chunk),
            Self::Events(events) => {
                while let Some(end) = memchr::memchr(b'\n', chunk) {
                    events.push(&chunk[..=end], each)?;
                    events.end_line(each)?;
                    chunk = &chunk[end + 1..];
                }
                events.push(chunk, each)?;
            }
            Self::Frames(stream) => stream.push(chunk, each)?,
            Self::Lines(line) => {
                while let Some(end) = memchr::memchr(b'\n', chunk) {
                    line.extend_from_slice(&chunk[..end]);
                    emit(line, each)?;
                    line.clear();
                    chunk = &chunk[end + 1..];
                }
                line.extend_from_slice(chunk);
            }
        }
        Ok(())
    }

    /// Passes on a last event that has no line break after it.
    pub fn flush(&mut self, each: &mut impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.push(b"\n\n", each)
    }
}

/// Server-sent events. A failing server may write a line that is not part of any event, which the
/// standard says to ignore, so the lines are looked at too.
pub(crate) struct Events {
    decoder: SseDecoder,
    /// The unfinished line.
    line: Vec<u8>,
}

impl Events {
    fn new() -> Self {
        // The transport limits the size of the whole body.
        Self { decoder: SseDecoder::with_limit(NonZeroUsize::MAX), line: Vec::new() }
    }

    /// Takes in more of the current line.
    fn push(&mut self, mut piece: &[u8], each: &mut impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.line.extend_from_slice(piece);
        while let Some(event) = self.decoder.next(&mut piece) {
            let Ok(SseEvent::Message(message)) = event else { continue };
            match &*message.event {
                "error" => return Err(status::from_error_event(message.data.as_bytes())),
                "ping" | "keepalive" | "keep-alive" | "heartbeat" => {}
                _ => emit(message.data.as_bytes(), each)?,
            }
        }
        Ok(())
    }

    fn end_line(&mut self, each: &mut impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if let Some(report) = self.line.strip_prefix(b"error:") {
            return Err(status::from_error_event(report));
        }
        if self.line.starts_with(b"{") {
            emit(&self.line, each)?;
        }
        self.line.clear();
        Ok(())
    }
}

fn emit(data: &[u8], each: &mut impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    match data.trim_ascii() {
        [] | b"null" => Ok(()),
        data => each(data),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events<'a>(mut framer: Framer, chunks: impl Iterator<Item = &'a [u8]>) -> Vec<Vec<u8>> {
        let mut events = Vec::new();
        let mut keep = |data: &[u8]| {
            events.push(data.to_vec());
            Ok(())
        };
        chunks.for_each(|chunk| framer.push(chunk, &mut keep).unwrap());
        framer.flush(&mut keep).unwrap();
        events
    }

    #[test]
    fn every_line_ending_and_a_missing_one_are_read() {
        let body =
            "\u{feff}: hi\r\nevent: a\r\ndata: é\r\ndata:2\r\n\r\ndata:\n\ndata: 3\r\rdata: 4";
        let expected = ["é\n2", "3", "4"].map(str::as_bytes);
        assert_eq!(events(Framer::Undecided, body.as_bytes().chunks(1)), expected);
    }

    #[test]
    fn any_split_of_any_body_gives_the_same_events() {
        let pieces =
            ["data:", "data", "event:", ":", " ", "\n", "\r", "\r\n", "\n\n", "é", "😀", "{", "x"];
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..3000 {
            let body: String =
                (0..rng.usize(..30)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            for framer in [|| Framer::Undecided, || Framer::Lines(Vec::new())] {
                let whole = events(framer(), [body.as_bytes()].into_iter());
                assert_eq!(
                    events(framer(), body.as_bytes().chunks(rng.usize(1..8))),
                    whole,
                    "{body:?}"
                );
            }
        }
    }

    #[test]
    fn one_huge_event_in_small_chunks_is_not_rescanned() {
        let body = format!("data: {}\n\n", "x".repeat(8 << 20));
        let start = std::time::Instant::now();
        for framer in [Framer::Undecided, Framer::Lines(Vec::new())] {
            assert_eq!(events(framer, body.as_bytes().chunks(64)).len(), 1);
        }
        // Rescanning would touch 500 GB.
        assert!(start.elapsed().as_secs() < 20);
    }
}
