use super::{Price, Reply, Request, Settings};
use crate::error::Result;
use crate::http::secrets::Secrets;
use crate::record::Enforcement;
use crate::schema::{Dialect, Schema};

/// A piece of a reply that is still being written.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta {
    /// More of the answer.
    Text(String),
    /// More of the model's thinking.
    Reasoning(String),
    /// More of a tool call's arguments, through which an agent's answer streams. A provider that
    /// sends none has that answer shown whole.
    Arguments {
        /// The tool's name.
        tool: String,
        /// More of the JSON text.
        piece: String,
    },
}

impl Delta {
    pub(crate) fn is_empty(&self) -> bool {
        let (Self::Text(piece) | Self::Reasoning(piece) | Self::Arguments { piece, .. }) = self;
        piece.is_empty()
    }
}

/// Receives the pieces of a streamed reply.
pub type Sink<'a> = &'a (dyn Fn(Delta) + Send + Sync);

/// A way to reach a model. Implement it to add your own.
///
/// A provider makes one try. Timeouts, retries, limits, prices, budgets and the cache are applied
/// around it, and a reply that did not finish with [`Finish::Stop`](super::Finish) becomes an error.
/// The built-in HTTP hosts and the embedded model implement this same trait.
///
/// Describe a failure with [`Error::new`](crate::Error::new) and its setters: the kind decides
/// whether it is retried, and the usage is charged to budgets.
///
/// ```
/// use dspy::prelude::*;
/// use dspy::{Provider, Reply, Request};
///
/// /// Replies with the last message in capitals.
/// struct Shout;
///
/// impl Provider for Shout {
///     async fn complete(&self, request: &Request) -> Result<Reply> {
///         let last = request.messages.last().map(Message::text).unwrap_or_default();
///         Ok(Reply::new(last.to_uppercase()))
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// let cx = Context::new(Lm::custom("shout", Shout).build()?);
/// assert_eq!(cx.chat([Message::user("Hello")]).await?.text(), "HELLO");
/// # Ok(()) }
/// ```
pub trait Provider: Send + Sync + 'static {
    /// Answers the request. Dropping the future cancels it.
    fn complete(&self, request: &Request) -> impl Future<Output = Result<Reply>> + Send;

    /// Answers the request, giving each piece to `sink` as it arrives.
    ///
    /// By default the whole reply is one piece. Each piece starts the timeout anew. An empty one
    /// does only that, so send it when the model makes progress that is not text.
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

    /// The subset of JSON Schema that the server enforces, if it enforces any. Send it what
    /// [`Schema::translate`] makes of [`Request::schema`].
    fn dialect(&self) -> Option<Dialect> {
        None
    }

    /// What the provider would do with this output schema.
    ///
    /// By default that is [`Enforcement::Native`] for a schema that the [`dialect`](Self::dialect)
    /// can express. For any other, [`Request::schema`] stays empty and the prompt carries it.
    fn enforcement(&self, schema: &Schema) -> Enforcement {
        match self.dialect() {
            Some(dialect) => enforcement_in(dialect, schema, &Enforcement::Native),
            None => Enforcement::Prompt { reason: "the provider enforces no schemas".into() },
        }
    }

    /// Whether the provider takes [`Request::tools`].
    fn supports_tools(&self) -> bool {
        false
    }

    /// Whether a provider that takes tools can be made to call one. By default it can.
    fn forces_tools(&self) -> bool {
        true
    }

    /// Whether the provider scores [`Request::choices`], with [`Reply::with_probabilities`].
    fn supports_probabilities(&self) -> bool {
        false
    }

    /// Refuses a setting that the provider could only ignore. It is asked when the model is built,
    /// and before each request.
    ///
    /// # Errors
    /// [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported), with what to do instead.
    fn check_settings(&self, _settings: &Settings) -> Result<()> {
        Ok(())
    }

    /// Refuses a request that the provider cannot take, before a budget or a limit counts it.
    ///
    /// # Errors
    /// As [`check_settings`](Self::check_settings).
    fn check_request(&self, _request: &Request) -> Result<()> {
        Ok(())
    }

    /// What decides the answers besides the model's name, such as an address. It goes into cache
    /// keys, so leave credentials out.
    fn identity(&self) -> Option<String> {
        None
    }

    /// The model's list price. It is used only if the reply states no cost and the user has set no
    /// price.
    fn price(&self) -> Option<Price> {
        None
    }

    /// The credentials to mask in errors, replies, spans and recordings.
    fn secrets(&self) -> Secrets {
        Secrets::default()
    }
}

/// `wanted`, unless it needs the schema on the server and the dialect cannot express it.
pub(super) fn enforcement_in(
    dialect: Dialect,
    schema: &Schema,
    wanted: &Enforcement,
) -> Enforcement {
    if matches!(wanted, Enforcement::Prompt { .. }) {
        return wanted.clone();
    }
    match schema.translate(dialect) {
        Ok(_) => wanted.clone(),
        Err(reason) => Enforcement::Prompt { reason: reason.into() },
    }
}
