//! Models that turn texts into vectors.

mod builder;
mod endpoint;

use std::fmt;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

pub use self::builder::EmbedderBuilder;
use self::endpoint::EmbeddingEndpoint;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::Permit;
use crate::lm::PromptSize;
use crate::lm::builder::Policy;
use crate::lm::estimate::text_tokens;
use crate::lm::limits::Limits;
use crate::lm::price::Pricing;
use crate::lm::watchdog::Watchdog;
use crate::record::{Spend, Usage};

/// OpenAI's limit on one request. The estimate that is held to it leans high.
const MOST_BATCH_TOKENS: u64 = 300_000;
pub(crate) const CANNOT_TRUNCATE: &str = "only `ollama` and `local` models can `truncate`";

/// An embedding model with its settings, price and limits. Clones are cheap and share the limits.
///
/// ```
/// use dspy::prelude::*;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::new().context();
/// // Or `Embedder::new("openai/text-embedding-3-small")?`, or `Embedder::new("local")?`.
/// let count = |text: &String| vec![text.matches('a').count() as f32, text.matches('b').count() as f32];
/// let embedder = Embedder::custom("letters", move |texts| async move {
///     Ok(texts.iter().map(count).collect())
/// })
/// .build()?;
/// assert_eq!(embedder.embed(&cx, ["aaa", "b"]).await?, [[1.0, 0.0], [0.0, 1.0]]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Embedder(Arc<Model>);

struct Model {
    name: String,
    identity: String,
    backend: Backend,
    shaping: Shaping,
    batch_size: usize,
    policy: Policy,
    pricing: Pricing,
    limits: Limits,
}

type Vectors = Vec<Vec<f32>>;
type Function =
    Arc<dyn Fn(Vec<String>) -> BoxFuture<'static, Result<(Vectors, Usage)>> + Send + Sync>;

enum Backend {
    Http(Box<EmbeddingEndpoint>),
    Function(Function),
}

/// The options that change a model's vectors.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shaping {
    pub dimensions: Option<usize>,
    pub truncate: bool,
    pub query_prefix: String,
    pub passage_prefix: String,
}

impl fmt::Display for Shaping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde_json::json!(self).fmt(f)
    }
}

impl Embedder {
    /// The model `prefix/name` with default settings, and its key from the provider's usual
    /// environment variable.
    ///
    /// The prefixes are those of [`Lm::new`](crate::Lm::new). One with no support for embeddings,
    /// such as `anthropic` or `groq`, is an error. `local` alone is
    /// `sentence-transformers/all-MiniLM-L6-v2`.
    ///
    /// # Errors
    /// As [`LmBuilder::build`](crate::LmBuilder::build).
    pub fn new(model: impl Into<String>) -> Result<Self> {
        Self::builder(model).build()
    }

    /// Returns a builder for the model `prefix/name`.
    pub fn builder(model: impl Into<String>) -> EmbedderBuilder {
        EmbedderBuilder::new(model.into(), None)
    }

    /// Returns a builder for an embedder that calls your function, which returns one vector per
    /// text.
    ///
    /// The name stands for the model in cache keys and saved indexes, so give each its own.
    pub fn custom<F>(
        name: impl Into<String>,
        embed: impl Fn(Vec<String>) -> F + Send + Sync + 'static,
    ) -> EmbedderBuilder
    where
        F: Future<Output = Result<Vec<Vec<f32>>>> + Send + 'static,
    {
        let function: Function = Arc::new(move |texts| {
            let vectors = embed(texts);
            Box::pin(async { Ok((vectors.await?, Usage::default())) })
        });
        EmbedderBuilder::new(name.into(), Some(function))
    }

    /// The model as `prefix/name`, or the name given to [`Embedder::custom`].
    pub fn model(&self) -> &str {
        &self.0.name
    }

    /// Everything outside a text that decides its vector. It holds no credential.
    pub(crate) fn identity(&self) -> &str {
        &self.0.identity
    }

    pub(crate) fn shaping(&self) -> &Shaping {
        &self.0.shaping
    }

    pub(crate) fn passage_input(&self, place: usize, text: &str) -> Result<String> {
        input(&self.0.shaping.passage_prefix, text, format_args!("texts[{place}]"))
    }

    pub(crate) fn query_input(&self, query: &str) -> Result<String> {
        input(&self.0.shaping.query_prefix, query, format_args!("the query"))
    }

    /// As many of the first texts as one request takes, and about how many tokens they have.
    pub(crate) fn first_batch<'a>(&self, texts: &'a [&'a str]) -> (&'a [&'a str], u64) {
        /// The markers that some models put around each text.
        const FRAME_TOKENS: u64 = 2;
        let per_minute = self.0.policy.caps.tokens_per_minute.unwrap_or(u64::MAX);
        let mut count = 0;
        let mut total = 0;
        for text in texts.iter().take(self.0.batch_size) {
            let with_text = total + text_tokens(text) + FRAME_TOKENS;
            if count > 0 && with_text > MOST_BATCH_TOKENS.min(per_minute) {
                break;
            }
            count += 1;
            total = with_text;
        }
        (&texts[..count], total)
    }

    /// Measures a request for a budget in tokens or dollars.
    pub(crate) fn prompt_size(&self, texts: &[&str]) -> PromptSize {
        PromptSize::of_texts(&self.0.limits.prompt_counts, self.identity(), texts)
    }

    pub(crate) async fn admit(&self, tokens: u64) -> Permit {
        self.0.limits.admit(|| tokens).await
    }

    pub(crate) fn max_retries(&self) -> u32 {
        self.0.policy.max_retries
    }

    pub(crate) fn cost_of(&self, usage: Usage) -> Option<f64> {
        self.0.pricing.cost(usage)
    }

    /// Makes exactly one try.
    pub(crate) async fn send(&self, texts: &[&str]) -> Result<(Vectors, Spend)> {
        let Model { name, backend, shaping, policy, pricing, limits, .. } = &*self.0;
        let answer = async {
            limits.pause.wait(&|_| false).await?;
            let (mut vectors, Spend { usage, cost: stated }) = match backend {
                Backend::Http(api) => {
                    api.embed(texts, shaping).await.inspect_err(|error| limits.pause.note(error))?
                }
                Backend::Function(embed) => {
                    let (vectors, usage) =
                        embed(texts.iter().map(|&text| text.into()).collect()).await?;
                    (vectors, Spend::new(usage, None))
                }
            };
            let cost = pricing.charge(usage, stated);
            if let Some(fault) = fault_in(&vectors, texts.len(), shaping.dimensions) {
                return Err(Error::new(ErrorKind::Protocol, fault)
                    .with_usage(usage)
                    .with_cost(cost));
            }
            vectors.iter_mut().for_each(|vector| normalize(vector));
            Ok((vectors, Spend::new(usage, cost)))
        };
        Watchdog::start().guard(policy.timeout, pin!(answer)).await.map_err(|error| match backend {
            Backend::Http(api) => api.endpoint.link.secrets.redact(error).attributed_to(name),
            Backend::Function(_) => error.attributed_to(name),
        })
    }
}

fn input(prefix: &str, text: &str, what: fmt::Arguments) -> Result<String> {
    if text.trim().is_empty() {
        let message = format!("{what} is blank, so it cannot be embedded");
        return Err(Error::unspent(ErrorKind::Input, message));
    }
    Ok([prefix, text].concat())
}

fn fault_in(vectors: &Vectors, texts: usize, dimensions: Option<usize>) -> Option<String> {
    if vectors.len() != texts {
        return Some(format!("it gave {} vectors for {texts} texts", vectors.len()));
    }
    let expected = dimensions.unwrap_or(vectors.first()?.len());
    vectors.iter().find_map(|vector| match vector.len() {
        0 => Some("it gave an empty vector".into()),
        found if found != expected => {
            Some(format!("it gave a vector of {found} dimensions, not {expected}"))
        }
        _ if vector.iter().all(|number| number.is_finite()) => None,
        _ => Some("it gave a vector with a number that is not finite".into()),
    })
}

/// A vector of zeros has no direction, and stays as it is.
fn normalize(vector: &mut [f32]) {
    let length = vector.iter().map(|&number| f64::from(number).powi(2)).sum::<f64>().sqrt();
    if length > 0.0 {
        vector.iter_mut().for_each(|number| *number = (f64::from(*number) / length) as f32);
    }
}

impl fmt::Debug for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedder").field("model", &self.model()).finish_non_exhaustive()
    }
}
