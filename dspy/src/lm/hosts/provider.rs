//! An HTTP endpoint as a [`Provider`].

use std::borrow::Cow;
use std::sync::Mutex;

use super::{Endpoint, table};
use crate::error::{Error, ErrorKind, Result};
use crate::http::secrets::Secrets;
use crate::lm::provider::enforcement_in;
use crate::lm::stop::{StopFilter, find_stop};
use crate::lm::wire::WireRequest;
use crate::lm::{Delta, Finish, Provider, Reply, Request, Sampling, Settings, Sink};
use crate::record::Enforcement;
use crate::schema::{Dialect, Schema};
use crate::util::sync::lock;

impl Provider for Endpoint {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        let reply = self.exchange(request, None).await?;
        Ok(end_at_stop(reply, self.local_stop_sequences(request)))
    }

    async fn stream(&self, request: &Request, sink: Sink<'_>) -> Result<Reply> {
        let sequences = self.local_stop_sequences(request);
        if sequences.is_empty() {
            return self.exchange(request, Some(sink)).await;
        }
        let filter = Mutex::new(StopFilter::new(sequences));
        let filtered = |delta| {
            let delta = match delta {
                Delta::Text(piece) => Delta::Text(lock(&filter).push(&piece)),
                reasoning => reasoning,
            };
            sink(delta);
        };
        // The stream is read to its end, as only that tells what it cost.
        let reply = self.exchange(request, Some(&filtered)).await?;
        let rest = lock(&filter).finish();
        sink(Delta::Text(rest));
        Ok(end_at_stop(reply, sequences))
    }

    fn dialect(&self) -> Option<Dialect> {
        Some(self.host.dialect)
    }

    fn enforcement(&self, schema: &Schema) -> Enforcement {
        let on_ollama_cloud = self.host.prefix == table::OLLAMA.prefix
            && (self.target.model.ends_with("cloud") || self.url.host_str() == Some("ollama.com"));
        if on_ollama_cloud {
            return Enforcement::Prompt { reason: "Ollama's cloud enforces no schemas".into() };
        }
        if !self.host.takes_schema.includes(self.model()) {
            let reason = format!("`{}` takes no schema for this model", self.host.prefix);
            return Enforcement::Prompt { reason };
        }
        enforcement_in(self.host.dialect, schema, &self.host.enforcement)
    }

    fn supports_tools(&self) -> bool {
        true
    }

    fn forces_tools(&self) -> bool {
        self.host.api.format.forces_tools
            && self.host.forces_tools.includes(self.model())
            && self.target.rules.forces_tools
    }

    fn supports_probabilities(&self) -> bool {
        self.host.top_logprobs > 0 && self.target.rules.sampling != Sampling::Never
    }

    fn check_settings(&self, settings: &Settings) -> Result<()> {
        if settings.seed.is_some() && !self.host.api.format.takes_seed {
            let message = "this API has no `seed`; leave it unset, and repeat a run with a `Cache`";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        self.target.rules.check_settings(settings)
    }

    fn check_request(&self, request: &Request) -> Result<()> {
        self.target.rules.check_combination(&request.settings)?;
        if !request.choices.is_empty() {
            self.target.rules.check_logprobs(&request.settings)?;
        }
        self.host.api.format.check(&WireRequest { target: &self.target, request, stream: false })
    }

    fn identity(&self) -> Option<String> {
        Some(self.fingerprint())
    }

    fn secrets(&self) -> Secrets {
        self.link.secrets.clone()
    }
}

impl Endpoint {
    /// The stop sequences that have to be applied here, because the API has no field for them.
    pub(super) fn local_stop_sequences<'a>(&self, request: &'a Request) -> &'a [String] {
        let takes_stop = self.host.api.format.takes_stop && self.host.takes_stop;
        if takes_stop { &[] } else { &request.settings.stop }
    }

    /// The request without the stop sequences that are applied here.
    pub(super) fn without_local_stop<'a>(&self, request: &'a Request) -> Cow<'a, Request> {
        let mut request = Cow::Borrowed(request);
        if !self.local_stop_sequences(&request).is_empty() {
            request.to_mut().settings.stop.clear();
        }
        request
    }
}

/// The reply as it would be had the server stopped at the first of the sequences.
pub(super) fn end_at_stop(mut reply: Reply, sequences: &[String]) -> Reply {
    if matches!(reply.finish, Finish::Stop | Finish::Length)
        && let Some(end) = find_stop(&reply.text, sequences)
    {
        reply.text.truncate(end);
        reply.finish = Finish::Stop;
        reply.tool_calls.clear();
        reply.raw = None;
    }
    reply
}
