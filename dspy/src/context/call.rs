//! The one model-call path: cache -> budget -> limits -> provider, retried, with events around it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::Instant;

use super::cache::Key;
use super::ledger::Reservation;
use super::own_task::in_own_task;
use super::spend::Unanswered;
use super::{Context, Event};
use crate::error::{ErrorKind, Result};
use crate::lm::{Lm, Reply, Request, Sink};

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
            settings.temperature =
                settings.temperature.map(|it| if it < VARIED_TEMPERATURE { 1.0 } else { it });
        }
    }

    /// Calls `lm` with a request that [`complete_request`](Self::complete_request) has filled in.
    pub(crate) async fn call_model(
        &self,
        lm: &Lm,
        request: Arc<Request>,
        sink: Option<Sink<'_>>,
    ) -> Result<Reply> {
        let request = lm.prepare(request).await?;
        let is_contended = self.has_cache() || !self.env.ledgers.is_empty() || lm.has_limits();
        if is_contended {
            self.mark_contended();
        }
        let started = Instant::now();
        let model = || lm.model().to_owned();
        self.emit_with(|path| Event::ModelStart {
            path,
            model: model(),
            request: Arc::clone(&request),
        });
        let (cx, span) = self.open_model(lm, &request);
        // Boxed, so that the futures of nested modules stay small, and shallow for the compiler.
        let result = if is_contended && (sink.is_some() || self.env.is_streamed) {
            span.over(Box::pin(cx.relay(lm, &request, sink))).await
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

    async fn relay(
        &self,
        lm: &Lm,
        request: &Arc<Request>,
        sink: Option<Sink<'_>>,
    ) -> Result<Reply> {
        let (cx, lm, request) = (self.clone(), lm.clone(), Arc::clone(request));
        let (sender, mut deltas) = unbounded_channel();
        let relayed = sink.is_some().then_some(move |delta| drop(sender.send(delta)));
        let reply = in_own_task(async move {
            let sink = relayed.as_ref().map(|sink| sink as Sink);
            cx.in_time(cx.through_cache(&lm, &request, sink)).await
        });
        while let Some(sink) = sink
            && let Some(delta) = deltas.recv().await
        {
            sink(delta);
        }
        reply.await
    }

    async fn through_cache(
        &self,
        lm: &Lm,
        request: &Request,
        sink: Option<Sink<'_>>,
    ) -> Result<Reply> {
        let Some(cache) = &self.env.cache else {
            return self.with_retries(lm, request, sink).await;
        };
        let key = Key::of(lm, request);
        self.count_cache_key(key);
        // Boxed, so that a call with no cache carries none of this.
        let call = self.with_retries(lm, request, sink).boxed();
        let reply = cache.get_or_call(key, lm.patience(), call).boxed().await?;
        if let Some(sink) = sink.filter(|_| reply.cached) {
            reply.show_whole(sink);
        }
        Ok(reply)
    }

    async fn with_retries(
        &self,
        lm: &Lm,
        request: &Request,
        sink: Option<Sink<'_>>,
    ) -> Result<Reply> {
        // Once the caller has seen part of a reply, a retry would show it a second one.
        let has_streamed = AtomicBool::new(false);
        let watched = sink.map(|sink| {
            let has_streamed = &has_streamed;
            move |delta| {
                has_streamed.store(true, Ordering::Relaxed);
                sink(delta);
            }
        });
        let sink = watched.as_ref().map(|sink| sink as Sink);
        self.retrying(
            || Reservation::make(&self.env.ledgers, lm, request),
            |reservation| self.send(lm, request, reservation, sink),
            |error, retries| {
                lm.retry_delay(error, retries).filter(|_| !has_streamed.load(Ordering::Relaxed))
            },
        )
        .await
    }

    async fn send(
        &self,
        lm: &Lm,
        request: &Request,
        mut reservation: Reservation<'_>,
        sink: Option<Sink<'_>>,
    ) -> Result<Reply> {
        let bounded = reservation
            .reply_tokens
            .filter(|limit| request.settings.max_tokens != Some(*limit))
            .map(|limit| {
                let mut request = request.clone();
                request.settings.max_tokens = Some(limit);
                request
            });
        let request = bounded.as_ref().unwrap_or(request);
        let permit = lm.admit(request).await;
        reservation.mark_sent();
        let sent = Unanswered(self);
        let mut result = lm.send(request, sink).await;
        sent.answered();

        if let Err(error) = &mut result
            && error.kind() == ErrorKind::Truncated
            && reservation.is_squeezed
        {
            let limit = reservation.reply_tokens.unwrap_or_default();
            let message =
                format!("the budget left room for {limit} tokens, and the reply needed more");
            *error = error.clone().with_kind(ErrorKind::Budget).with_message(message);
        }
        let outcome = result.as_mut().map(|reply| (reply.usage, reply.cost));
        self.account(lm.model(), outcome, permit, reservation);
        result
    }
}
