//! [`Provider`] in a form that can be a trait object.

use futures_util::future::BoxFuture;

use super::{Price, Provider, Reply, Request, Settings, Sink};
use crate::error::Result;
use crate::http::secrets::Secrets;
use crate::record::Enforcement;
use crate::schema::{Dialect, Schema};

pub(super) trait DynProvider: Send + Sync {
    /// [`Provider::stream`] if there is a sink, or else [`Provider::complete`].
    fn answer<'a>(
        &'a self,
        request: &'a Request,
        sink: Option<Sink<'a>>,
    ) -> BoxFuture<'a, Result<Reply>>;
    fn dialect(&self) -> Option<Dialect>;
    fn enforcement(&self, schema: &Schema) -> Enforcement;
    fn supports_tools(&self) -> bool;
    fn forces_tools(&self) -> bool;
    fn supports_probabilities(&self) -> bool;
    fn check_settings(&self, settings: &Settings) -> Result<()>;
    fn check_request(&self, request: &Request) -> Result<()>;
    fn identity(&self) -> Option<String>;
    fn price(&self) -> Option<Price>;
    fn secrets(&self) -> Secrets;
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

    fn dialect(&self) -> Option<Dialect> {
        Provider::dialect(self)
    }

    fn enforcement(&self, schema: &Schema) -> Enforcement {
        Provider::enforcement(self, schema)
    }

    fn supports_tools(&self) -> bool {
        Provider::supports_tools(self)
    }

    fn forces_tools(&self) -> bool {
        Provider::forces_tools(self)
    }

    fn supports_probabilities(&self) -> bool {
        Provider::supports_probabilities(self)
    }

    fn check_settings(&self, settings: &Settings) -> Result<()> {
        Provider::check_settings(self, settings)
    }

    fn check_request(&self, request: &Request) -> Result<()> {
        Provider::check_request(self, request)
    }

    fn identity(&self) -> Option<String> {
        Provider::identity(self)
    }

    fn price(&self) -> Option<Price> {
        Provider::price(self)
    }

    fn secrets(&self) -> Secrets {
        Provider::secrets(self)
    }
}
