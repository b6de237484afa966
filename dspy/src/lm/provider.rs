use super::{Reply, Request};
use crate::error::Result;
use crate::record::Enforcement;
use crate::schema::Schema;

/// A piece of a reply that is still being written.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta {
    /// More of the answer.
    Text(String),
    /// More of the model's thinking.
    Reasoning(String),
}

/// Receives the pieces of a streamed reply.
pub type Sink<'a> = &'a (dyn Fn(Delta) + Send + Sync);

/// A way to reach a model. Implement it to add your own.
///
/// A provider makes one try. Timeouts, retries, limits, prices, budgets and the cache are applied
/// around it, and a reply that did not finish with [`Finish::Stop`](super::Finish) becomes an error.
pub trait Provider: Send + Sync + 'static {
    /// Answers the request. Dropping the future cancels it.
    fn complete(&self, request: &Request) -> impl Future<Output = Result<Reply>> + Send;

    /// Answers the request, giving each piece to `sink` as it arrives.
    ///
    /// By default the whole reply is one piece.
    fn stream(
        &self,
        request: &Request,
        sink: Sink<'_>,
    ) -> impl Future<Output = Result<Reply>> + Send {
        async move {
            let reply = self.complete(request).await?;
            reply.show_whole(sink);
            Ok(reply)
        }
    }

    /// What the provider would do with this output schema. By default it enforces none, so
    /// [`Request::schema`] stays empty and the prompt carries the schema.
    fn enforcement(&self, _schema: &Schema) -> Enforcement {
        Enforcement::Prompt { reason: "the provider enforces no schemas".into() }
    }

    /// Whether the provider takes [`Request::tools`].
    fn supports_tools(&self) -> bool {
        false
    }
}
