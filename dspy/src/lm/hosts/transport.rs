//! One HTTP exchange, the same for every API.

use std::time::Duration;

use reqwest::Response;
use reqwest::header::{CONNECTION, HeaderValue};

use super::Endpoint;
use crate::error::{Error, ErrorKind, Result};
use crate::http::framing::Framer;
use crate::lm::wire::{Reader, StreamState, WireRequest};
use crate::lm::{Reply, Request, Sink};

/// How long the end of the body may lag behind the closing event.
const LINGER: Duration = Duration::from_millis(50);

impl Endpoint {
    pub(super) async fn exchange(
        &self,
        request: &Request,
        sink: Option<Sink<'_>>,
    ) -> Result<Reply> {
        let request = &*self.without_local_stop(request);
        let call = WireRequest { target: &self.target, request, stream: sink.is_some() };
        let response = self.post_as_accepted(&call).await?;
        let mut reader = (self.host.api.format.reader)();
        let mut state = StreamState { sink, ..StreamState::default() };
        let received = self.receive(response, &mut *reader, &mut state).await;
        let mut reply = Reply::default();
        let mapped = reader.finish(&call, &mut reply);
        if let Err(mut error) = received.and(mapped) {
            if let Some(text) = [state.text, reply.text].into_iter().find(|text| !text.is_empty()) {
                error = error.with_raw_reply(text);
            }
            return Err(error.with_usage(reply.usage).with_cost(reply.cost));
        }
        state.catch_up(&reply);
        Ok(reply)
    }

    pub(super) async fn post(&self, call: &WireRequest<'_>) -> Result<Response> {
        let link = &self.link;
        let body = (self.host.api.format.body)(call)?;
        let body = self.encode(body, call.request.settings.max_tokens)?;
        let url = if call.stream { &self.stream_url } else { &self.url };
        let mut request = link.request(url, Some(body));
        if call.stream && url.scheme() == "http" {
            // llama.cpp hangs up after a stream without saying so, which would fail the next call.
            request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        link.open(request).await
    }

    async fn receive(
        &self,
        mut response: Response,
        reader: &mut dyn Reader,
        state: &mut StreamState<'_>,
    ) -> Result<()> {
        let mut framer = Framer::new(state.sink.map(|_| self.host.api.framing));
        let mut size = 0;
        while let Some(chunk) = self.link.next_chunk(&mut response, &mut size).await? {
            framer.push(&chunk, &mut |data| read_event(reader, data, state))?;
            if state.closed {
                // A connection is reused only if its body was read to the end.
                let _ = tokio::time::timeout(LINGER, response.chunk()).await;
                return Ok(());
            }
        }
        if let Framer::Whole(body) = &framer {
            return reader.whole(body);
        }
        match framer.flush(&mut |data| read_event(reader, data, state)) {
            Ok(()) if state.closed || state.may_end => Ok(()),
            // A last event that does not parse was cut off.
            Err(error) if error.kind() != ErrorKind::Protocol => Err(error),
            _ => {
                Err(Error::new(ErrorKind::Connection, "the stream ended before its closing event"))
            }
        }
    }
}

// What follows the closing event is ignored whether or not it came in the same chunk.
fn read_event(reader: &mut dyn Reader, data: &[u8], state: &mut StreamState<'_>) -> Result<()> {
    if state.closed { Ok(()) } else { reader.event(data, state) }
}
