//! One HTTP exchange, the same for every API.

use std::time::Duration;

use reqwest::Response;
use reqwest::header::{CONNECTION, HeaderValue};

use super::Endpoint;
use super::api::{Call, Live, Reader};
use crate::error::{Error, ErrorKind, Result};
use crate::http::framing::{Framer, Framing};
use crate::lm::watchdog::Watchdog;
use crate::lm::{Reply, Request, Sink};

/// How long the end of the body may lag behind the closing event.
const LINGER: Duration = Duration::from_millis(50);

impl Endpoint {
    pub(in crate::lm) async fn exchange(
        &self,
        request: &Request,
        sink: Option<Sink<'_>>,
        watchdog: &Watchdog,
    ) -> Result<Reply> {
        let call = Call { endpoint: self, request, stream: sink.is_some() };
        let response = self.post(&call).await?;
        let mut reader = (self.vendor.api.reader)();
        let mut live = Live { sink, ..Live::default() };
        let received = self.receive(response, &mut *reader, &mut live, watchdog).await;
        let mut reply = Reply::default();
        let mapped = reader.finish(&call, &mut reply);
        if let Err(mut error) = received.and(mapped) {
            if let Some(text) = [live.text, reply.text].into_iter().find(|text| !text.is_empty()) {
                error = error.with_raw_reply(text);
            }
            return Err(error.with_usage(reply.usage).with_cost(reply.cost));
        }
        live.catch_up(&reply);
        Ok(reply)
    }

    async fn post(&self, call: &Call<'_>) -> Result<Response> {
        let Self { link, vendor, .. } = self;
        let (extra, limit) = (&link.options.extra_body, call.request.settings.max_tokens);
        let body = (vendor.api.body)(call)?.encode(extra, limit).map_err(Error::other)?;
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
        live: &mut Live<'_>,
        watchdog: &Watchdog,
    ) -> Result<()> {
        let stream = live.sink.is_some();
        let framing = if self.vendor.api.streams_lines {
            Framing::JsonLines
        } else {
            Framing::ServerSentEvents
        };
        let mut framer = Framer::new(stream.then_some(framing));
        let mut size = 0;
        while let Some(chunk) = self.link.next_chunk(&mut response, &mut size).await? {
            if stream {
                watchdog.feed();
            }
            framer.push(&chunk, &mut |data| read_event(reader, data, live))?;
            if live.closed {
                // A connection is reused only if its body was read to the end.
                let _ = tokio::time::timeout(LINGER, response.chunk()).await;
                return Ok(());
            }
        }
        if let Framer::Whole(body) = &framer {
            return reader.whole(body);
        }
        match framer.flush(&mut |data| read_event(reader, data, live)) {
            Ok(()) if live.closed || live.may_end => Ok(()),
            // A last event that does not parse was cut off.
            Err(error) if error.kind() != ErrorKind::Protocol => Err(error),
            _ => {
                Err(Error::new(ErrorKind::Connection, "the stream ended before its closing event"))
            }
        }
    }
}

// What follows the closing event is ignored whether or not it came in the same chunk.
fn read_event(reader: &mut dyn Reader, data: &[u8], live: &mut Live<'_>) -> Result<()> {
    if live.closed { Ok(()) } else { reader.event(data, live) }
}
