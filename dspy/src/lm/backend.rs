//! What stands behind an [`Lm`](super::Lm): an HTTP API or any other [`Provider`].

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::providers::Endpoint;
use super::screen::Screen;
use super::watchdog::Watchdog;
use super::{Provider, Reply, Request, Sink};
use crate::error::Result;
use crate::record::Enforcement;
use crate::schema::Schema;

pub(super) enum Backend {
    Http(Box<Endpoint>),
    Provider(Arc<dyn DynProvider>),
}

impl Backend {
    pub async fn answer(
        &self,
        request: &Request,
        sink: Option<Sink<'_>>,
        watchdog: &Watchdog,
    ) -> Result<Reply> {
        match (self, sink) {
            (Self::Http(endpoint), _) => {
                let screen = Screen::new(&endpoint.link.secrets, sink);
                let screened = |delta| screen.push(delta);
                let sink = sink.map(|_| &screened as Sink);
                endpoint.exchange(request, sink, watchdog).await.map(|reply| screen.finish(reply))
            }
            (Self::Provider(provider), None) => provider.answer(request, None).await,
            (Self::Provider(provider), Some(sink)) => {
                let watched = |delta| {
                    watchdog.feed();
                    sink(delta);
                };
                provider.answer(request, Some(&watched)).await
            }
        }
    }
}

/// [`Provider`] in a form that can be boxed.
pub(super) trait DynProvider: Send + Sync {
    fn answer<'a>(
        &'a self,
        request: &'a Request,
        sink: Option<Sink<'a>>,
    ) -> BoxFuture<'a, Result<Reply>>;
    fn enforces(&self, schema: &Schema) -> Enforcement;
    fn takes_tools(&self) -> bool;
}

impl<P: Provider> DynProvider for P {
    fn answer<'a>(
        &'a self,
        request: &'a Request,
        sink: Option<Sink<'a>>,
    ) -> BoxFuture<'a, Result<Reply>> {
        match sink {
            Some(sink) => Box::pin(self.stream(request, sink)),
            None => Box::pin(self.complete(request)),
        }
    }

    fn enforces(&self, schema: &Schema) -> Enforcement {
        self.enforcement(schema)
    }

    fn takes_tools(&self) -> bool {
        self.supports_tools()
    }
}
