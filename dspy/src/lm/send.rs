//! The steps by which a context drives a model: prepare once, then admit and send for each try.

use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;

use super::key_filter::KeyFilter;
use super::watchdog::Watchdog;
use super::{Lm, Permit, Reply, Request, Sink, ToolChoice, middleware, tool_media, verdict};
use crate::error::{Error, ErrorKind, Result};

impl Lm {
    /// Lets the middleware edit the request, and refuses what the provider cannot take, before
    /// anything is spent or shown.
    pub(crate) async fn prepare(&self, mut request: Arc<Request>) -> Result<Arc<Request>> {
        let refuse = |error: Error| self.report(error.with_cost(0.0));
        tool_media::move_after_results(&mut request);
        for middleware in &self.0.policy.middleware {
            let request = Arc::make_mut(&mut request);
            middleware.prepare(request).await.map_err(refuse)?;
            request.messages.iter_mut().for_each(|message| message.drop_outdated_raw_turn());
        }
        self.check(&request).map_err(refuse)?;
        Ok(request)
    }

    fn check(&self, request: &Request) -> Result<()> {
        request.settings.check()?;
        self.0.provider.check_settings(&request.settings)?;
        if !request.tools.is_empty() && !self.supports_tools() {
            return Err(Error::new(ErrorKind::Unsupported, "this model takes no tools"));
        }
        if !request.choices.is_empty() && !self.0.provider.supports_probabilities() {
            let message = "this model gives no probabilities; leave `probabilities` off and use \
                           `Majority`, whose vote share is a confidence";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let can_choose = match &request.tool_choice {
            ToolChoice::Auto | ToolChoice::None => true,
            ToolChoice::Required => !request.tools.is_empty(),
            ToolChoice::Named(name) => request.tools.iter().any(|tool| tool.name == *name),
        };
        if !can_choose {
            let message = "`tool_choice` demands a tool that is not among the request's tools";
            return Err(Error::new(ErrorKind::Input, message));
        }
        self.0.provider.check_request(request)
    }

    /// Waits until the limits allow one try. A dropped wait holds nothing.
    pub(crate) async fn admit(&self, request: &Request) -> Permit {
        let output = request.settings.max_tokens.map_or(0, u64::from);
        let estimate = || self.estimate_tokens(request).saturating_add(output);
        self.0.limits.admit_or_skip_pause(estimate, |error| self.has_backup_for(error)).await
    }

    /// Makes exactly one try. The request's settings already include the model's.
    pub(crate) async fn send(&self, request: &Request, sink: Option<Sink<'_>>) -> Result<Reply> {
        if self.0.policy.middleware.is_empty() {
            self.send_to_provider(request, sink).await
        } else {
            // Boxed, so that a call with no middleware carries none of this.
            middleware::run(self, request, sink).boxed().await
        }
    }

    pub(super) async fn send_to_provider(
        &self,
        request: &Request,
        sink: Option<Sink<'_>>,
    ) -> Result<Reply> {
        let model = &*self.0;
        // A pause may have begun since this try was admitted.
        let has_backup = |error: &Error| self.has_backup_for(error);
        model.limits.pause.wait(&has_backup).await.map_err(|error| self.report(error))?;
        let watchdog = Watchdog::start();
        let key_filter = KeyFilter::new(&model.secrets, sink, request.streamed_tool);
        let watched = |delta| {
            watchdog.feed();
            key_filter.push(delta);
        };
        let answer = pin!(model.provider.answer(request, sink.map(|_| &watched as Sink)));
        let pricing = model.pricing.of(request);
        let outcome = match watchdog.guard(model.policy.timeout, answer).await {
            Ok(mut reply) => {
                reply.cost = pricing.charge(reply.usage, reply.cost);
                verdict::accept(key_filter.finish(reply))
            }
            Err(error) => {
                model.limits.pause.note(&error);
                let cost = pricing.charge(error.usage(), error.cost());
                Err(error.with_cost(cost))
            }
        };
        outcome.map_err(|error| self.report(error))
    }

    fn report(&self, error: Error) -> Error {
        self.redact(error).attributed_to(&self.0.name)
    }
}
