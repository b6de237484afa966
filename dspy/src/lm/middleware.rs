//! A user's own code around each request to a model.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;

use super::{Delta, Lm, Reply, Request, Sink, verdict};
use crate::error::Result;
use crate::record::{Enforcement, Usage};
use crate::schema::Schema;

/// Edits, watches or answers the requests to a model. Add it with
/// [`LmBuilder::middleware`](super::LmBuilder::middleware).
///
/// A request can be edited only in [`prepare`](Self::prepare), which runs first. The cache's key,
/// budgets, the model's span, events and recordings therefore all see what is really sent.
///
/// ```
/// use dspy::{Message, Middleware, Request};
///
/// struct HouseRules;
///
/// impl Middleware for HouseRules {
///     fn identity(&self) -> String {
///         "house-rules".into()
///     }
///
///     async fn prepare(&self, request: &mut Request) -> dspy::Result<()> {
///         request.messages.insert(0, Message::system("Use British spelling."));
///         Ok(())
///     }
/// }
///
/// let lm = dspy::Lm::builder("openai/gpt-6-luna").api_key("sk-example").middleware(HouseRules).build()?;
/// # Ok::<(), dspy::Error>(())
/// ```
pub trait Middleware: Send + Sync + 'static {
    /// Stands for this middleware in cache keys. Two that treat a reply differently must differ
    /// here, so include any setting that matters.
    fn identity(&self) -> String;

    /// Edits or refuses a request. It runs once for each request, even if the cache will answer it.
    fn prepare(&self, _request: &mut Request) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Wraps one try, so it runs again for a retry and not at all for a cache hit. What it returns
    /// is what the cache, spans and events hold.
    ///
    /// Once `next` has run, the usage and the cost are the provider's, whatever is returned. The
    /// model's timeout covers only `next`.
    fn call(
        &self,
        _request: &Request,
        next: Next<'_>,
    ) -> impl Future<Output = Result<Reply>> + Send {
        next.stream()
    }

    /// Can override how the provider is reported to handle an output schema. `offered` is the
    /// current [`Enforcement`], and the default returns it unchanged.
    fn enforcement(&self, _schema: &Schema, offered: Enforcement) -> Enforcement {
        offered
    }
}

/// The later middleware and the provider, for one try.
#[must_use]
pub struct Next<'a> {
    lm: &'a Lm,
    remaining: &'a [Arc<dyn DynMiddleware>],
    request: &'a Request,
    sink: Option<Sink<'a>>,
    billed: &'a OnceLock<(Usage, Option<f64>)>,
}

impl Next<'_> {
    /// Gets the reply and shows none of it, so that you can check or edit it. A caller who is
    /// streaming gets the reply that you return, in one piece.
    ///
    /// # Errors
    /// The failure of the try.
    pub async fn run(self) -> Result<Reply> {
        // The request is still streamed, so that the timeout keeps its meaning.
        let discard: Sink<'_> = &|_| {};
        Next { sink: self.sink.map(|_| discard), ..self }.stream().await
    }

    /// Gets the reply, and lets a caller who is streaming see each piece as it arrives. Use it when
    /// you leave the reply as it is.
    ///
    /// # Errors
    /// The failure of the try.
    pub async fn stream(self) -> Result<Reply> {
        if let Some((first, remaining)) = self.remaining.split_first() {
            return first.call(self.request, Next { remaining, ..self }).await;
        }
        let outcome = self.lm.send_to_provider(self.request, self.sink).await;
        self.billed.get_or_init(|| match &outcome {
            Ok(reply) => (reply.usage, reply.cost),
            Err(error) => (error.usage(), error.cost()),
        });
        outcome
    }
}

impl fmt::Debug for Next<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").field("model", &self.lm.model()).finish_non_exhaustive()
    }
}

/// Makes one try through the model's middleware.
pub(super) async fn run(lm: &Lm, request: &Request, sink: Option<Sink<'_>>) -> Result<Reply> {
    let has_streamed = AtomicBool::new(false);
    let watched = |delta: Delta| {
        has_streamed.store(true, Ordering::Relaxed);
        if let Some(sink) = sink {
            sink(delta);
        }
    };
    let billed = OnceLock::new();
    let next = Next {
        lm,
        remaining: &lm.0.policy.middleware,
        request,
        sink: sink.map(|_| &watched as Sink),
        billed: &billed,
    };
    let outcome = match (next.stream().await.and_then(verdict::accept), billed.get()) {
        (Ok(reply), Some(&(usage, cost))) => Ok(Reply { usage, cost, ..reply }),
        (Err(error), Some(&(usage, cost))) => Err(error.with_usage(usage).with_cost(cost)),
        (outcome, None) => outcome,
    };
    if let (Ok(reply), Some(sink)) = (&outcome, sink)
        && !has_streamed.load(Ordering::Relaxed)
    {
        reply.show_whole(sink);
    }
    outcome.map_err(|error| lm.redact(error))
}

/// [`Middleware`] in a form that can be a trait object.
pub(crate) trait DynMiddleware: Send + Sync {
    fn identity(&self) -> String;
    fn prepare<'a>(&'a self, request: &'a mut Request) -> BoxFuture<'a, Result<()>>;
    fn call<'a>(&'a self, request: &'a Request, next: Next<'a>) -> BoxFuture<'a, Result<Reply>>;
    fn enforcement(&self, schema: &Schema, offered: Enforcement) -> Enforcement;
}

impl<M: Middleware> DynMiddleware for M {
    fn identity(&self) -> String {
        Middleware::identity(self)
    }

    fn prepare<'a>(&'a self, request: &'a mut Request) -> BoxFuture<'a, Result<()>> {
        Box::pin(Middleware::prepare(self, request))
    }

    fn call<'a>(&'a self, request: &'a Request, next: Next<'a>) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(Middleware::call(self, request, next))
    }

    fn enforcement(&self, schema: &Schema, offered: Enforcement) -> Enforcement {
        Middleware::enforcement(self, schema, offered)
    }
}
