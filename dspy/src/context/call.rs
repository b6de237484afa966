//! The one model-call path: journal -> cache -> budget -> limits -> provider, retried, with
//! events around it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::Instant;

use super::cache::{Caller, Key};
use super::{Context, Event, PaidRequest};
use crate::error::{Error, Result};
use crate::lm::{Lm, Permit, PromptSize, Reply, Request, Sink};
use crate::record::{Spend, Usage};

/// Below this, a model gives much the same answer each time.
const VARIED_TEMPERATURE: f64 = 0.7;

impl Context {
    /// Fills in the model's settings and this context's sample number.
    pub(crate) fn complete_request(&self, lm: &Lm, request: &mut Request) {
        self.hide_keys_of(lm);
        request.settings.inherit(lm.settings());
        request.sample = request.sample.wrapping_add(self.env.sample);
        if self.env.sample != 0 {
            let settings = &mut request.settings;
            settings.seed = settings.seed.map(|seed| seed ^ u64::from(self.env.sample));
            if settings.temperature.is_some_and(|temperature| temperature < VARIED_TEMPERATURE) {
                settings.temperature = Some(1.0);
            }
        }
    }

    /// Calls `lm` with a request that [`complete_request`](Self::complete_request) has filled in.
    pub(crate) async fn call_model(
        &self,
        lm: &Lm,
        request: Arc<Request>,
        sink: Option<Sink<'_>>,
    ) -> Result<Reply> {
        match self.value() {
            Some(cursor) => self.call_model_with_journal(cursor, lm, request, sink).boxed().await,
            None => self.call_model_now(lm, request, sink).await,
        }
    }

    /// The same, whatever a journal holds.
    pub(crate) async fn call_model_now(
        &self,
        lm: &Lm,
        request: Arc<Request>,
        sink: Option<Sink<'_>>,
    ) -> Result<Reply> {
        let request = lm.prepare(request).await?;
        let may_block_others = self.has_cache() || self.is_metered() || lm.has_limits();
        let started = Instant::now();
        let model = || lm.model().to_owned();
        self.emit_with(|path| Event::ModelStart {
            path,
            model: model(),
            request: Arc::clone(&request),
        });
        let (cx, span) = self.open_model(lm, &request);
        // Boxed, so that the futures of nested modules stay small, and shallow for the compiler.
        let result = if may_block_others && self.is_pausable() {
            span.over(Box::pin(cx.call_without_pause(lm, &request, sink))).await
        } else {
            span.over(self.in_time(cx.through_cache(lm, &request, sink).boxed())).await
        };
        span.end_model(&cx, lm, &result);
        self.report_cache_health();
        self.emit_with(|path| Event::ModelEnd {
            path,
            model: model(),
            request: Arc::clone(&request),
            result: result.clone(),
            latency: started.elapsed(),
        });
        result
    }

    /// Makes the call in a task of its own, and passes its deltas on to `sink` in this one.
    async fn call_without_pause(
        &self,
        lm: &Lm,
        request: &Arc<Request>,
        sink: Option<Sink<'_>>,
    ) -> Result<Reply> {
        let cx = self.clone();
        let lm = lm.clone();
        let request = Arc::clone(request);
        let (sender, mut deltas) = unbounded_channel();
        let send_delta = sink.is_some().then_some(move |delta| drop(sender.send(delta)));
        let reply = self.without_pause(Box::pin(async move {
            let sink = send_delta.as_ref().map(|sink| sink as Sink);
            cx.in_time(cx.through_cache(&lm, &request, sink)).await
        }));
        let pass_on = async {
            while let Some(sink) = sink
                && let Some(delta) = deltas.recv().await
            {
                sink(delta);
            }
        };
        let (reply, ()) = join(reply, pass_on).await;
        reply
    }

    async fn through_cache(
        &self,
        lm: &Lm,
        request: &Request,
        sink: Option<Sink<'_>>,
    ) -> Result<Reply> {
        let model_request = ModelRequest { lm, request, sink, has_streamed: false.into() };
        let Some(cache) = &self.env.cache else {
            return self.send_paid(&model_request).await;
        };
        let key = Key::of(lm, request);
        self.count_cache_key(key);
        let caller = Caller { lm, is_metered: self.is_metered(), is_streaming: sink.is_some() };
        // These are boxed, so that a call with no cache carries none of them.
        let call = self.unless_known_to_fail(key, self.send_paid(&model_request)).boxed();
        let reply = cache.get_or_call(key, caller, call).boxed().await?;
        if let Some(sink) = sink.filter(|_| reply.cached) {
            reply.show_whole(sink);
        }
        Ok(reply)
    }
}

struct ModelRequest<'a> {
    lm: &'a Lm,
    request: &'a Request,
    sink: Option<Sink<'a>>,
    /// Once the caller has seen part of a reply, a retry would show it a second one.
    has_streamed: AtomicBool,
}

impl PaidRequest for ModelRequest<'_> {
    type Output = Reply;

    fn name(&self) -> &str {
        self.lm.model()
    }

    fn worst_cost(&self, usage: Usage) -> Option<f64> {
        self.lm.worst_cost_of(self.request, usage)
    }

    fn prompt_size(&self) -> Result<Option<PromptSize>> {
        self.lm.prompt_size(self.request).map(Some)
    }

    fn estimated_tokens(&self) -> u64 {
        self.lm.estimate_tokens(self.request)
    }

    fn reply_tokens(&self) -> u32 {
        self.lm.reply_tokens(self.request)
    }

    async fn admit(&self) -> Permit {
        self.lm.admit(self.request).await
    }

    async fn send(&self, reply_tokens: Option<u32>) -> Result<(Reply, Spend)> {
        let mut limited = None;
        if reply_tokens.is_some() && reply_tokens != self.request.settings.max_tokens {
            limited.insert(self.request.clone()).settings.max_tokens = reply_tokens;
        }
        let request = limited.as_ref().unwrap_or(self.request);
        let watched = self.sink.map(|sink| {
            move |delta| {
                self.has_streamed.store(true, Ordering::Relaxed);
                sink(delta);
            }
        });
        let sink = watched.as_ref().map(|sink| sink as Sink);
        let reply = self.lm.send(request, sink).await?;
        let spend = Spend::new(reply.usage, reply.cost);
        Ok((reply, spend))
    }

    fn retry_delay(&self, error: &Error, retries_so_far: u32) -> Option<Duration> {
        if self.has_streamed.load(Ordering::Relaxed) {
            return None;
        }
        self.lm.retry_delay(error, retries_so_far)
    }
}
