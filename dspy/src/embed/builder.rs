use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::endpoint::EmbeddingEndpoint;
use super::{Backend, CANNOT_TRUNCATE, Embedder, Function, Model, Shaping};
use crate::error::{Error, ErrorKind, Result};
use crate::http::Credentials;
use crate::lm::builder::{after_local, folder_stamp, refuse_http_options};
use crate::lm::{LmBuilder, Price};
use crate::util::options::check_nonzero_if_set;

const DEFAULT_LOCAL_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const IN_PROCESS_BATCH_SIZE: usize = 256;

/// Configures an [`Embedder`]. Mistakes are reported by [`build`](Self::build).
///
/// ```
/// let embedder = dspy::Embedder::builder("openai/text-embedding-3-small")
///     .api_key("sk-example")
///     .dimensions(256)
///     .tokens_per_minute(1_000_000)
///     .build()?;
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct EmbedderBuilder {
    /// Holds the options that embedders share with language models.
    pub(crate) shared: LmBuilder,
    function: Option<Function>,
    shaping: Shaping,
    batch_size: Option<usize>,
}

macro_rules! shared_options {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("As [`LmBuilder::", stringify!($name), "`].")]
        pub fn $name(self, $($argument: $type),*) -> Self {
            Self { shared: self.shared.$name($($argument),*), ..self }
        }
    )*};
}

impl EmbedderBuilder {
    pub(super) fn new(model: String, function: Option<Function>) -> Self {
        let shared = LmBuilder::named(model);
        Self { shared, function, shaping: Shaping::default(), batch_size: None }
    }

    shared_options! {
        base_url(url: impl Into<String>);
        api_key(key: impl Into<String>);
        credentials(credentials: Credentials);
        header(name: impl Into<String>, value: impl Into<String>);
        extra_body(field: impl Into<String>, value: impl Into<Value>);
        http_client(client: reqwest::ClientBuilder);
        max_reply_bytes(bytes: usize);
        timeout(timeout: Duration);
        max_retries(retries: u32);
        price(price: Price);
        price_list(list: crate::lm::PriceList);
        concurrency(requests: usize);
        requests_per_minute(requests: u32);
        tokens_per_minute(tokens: u64);
    }

    /// Asks for shorter vectors, from a model that can make them. Any other length is an error.
    pub fn dimensions(mut self, dimensions: usize) -> Self {
        self.shaping.dimensions = Some(dimensions);
        self
    }

    /// Sets the most texts in one request. The default is 100 for `gemini` and 256 for the rest.
    pub fn batch_size(mut self, texts: usize) -> Self {
        self.batch_size = Some(texts);
        self
    }

    /// Sets what goes before each query and each other text, for models that are trained with
    /// such marks: `("query: ", "passage: ")` for E5.
    pub fn prefixes(mut self, query: impl Into<String>, passage: impl Into<String>) -> Self {
        self.shaping.query_prefix = query.into();
        self.shaping.passage_prefix = passage.into();
        self
    }

    /// Lets an `ollama` or `local` model drop what is past its window. By default Ollama refuses
    /// such a text, and a `local` model reads all of it, a window at a time.
    pub fn truncate(mut self, truncate: bool) -> Self {
        self.shaping.truncate = truncate;
        self
    }

    /// Checks the options and makes the embedder. Nothing is sent or downloaded yet.
    ///
    /// # Errors
    /// As [`LmBuilder::build`].
    pub fn build(self) -> Result<Embedder> {
        let Self { shared, function, shaping, batch_size } = self;
        let LmBuilder { model: mut name, http, policy, limits, .. } = shared;
        policy.check()?;
        let limits = limits.with_caps(policy.caps);
        limits.check()?;
        check_nonzero_if_set("batch_size", batch_size)?;
        check_nonzero_if_set("dimensions", shaping.dimensions)?;
        if function.is_some() || policy.is_embedded {
            refuse_http_options(&name, &http)?;
        }
        let backend = match (function, after_local(&name, DEFAULT_LOCAL_MODEL)) {
            (Some(_), _) if shaping.truncate => {
                return Err(Error::new(ErrorKind::Config, CANNOT_TRUNCATE).attributed_to(&name));
            }
            (Some(function), _) => Backend::Function(function),
            (None, Some(local)) => {
                let function;
                (name, function) = embedded(local, shaping.truncate)?;
                Backend::Function(function)
            }
            (None, None) => Backend::Http(Box::new(EmbeddingEndpoint::new(&name, http, &shaping)?)),
        };
        let (place, listing, usual_size) = match &backend {
            Backend::Http(api) => (
                format!("{name} {}", api.endpoint.fingerprint()),
                api.endpoint.listing(),
                api.batch_size(),
            ),
            Backend::Function(_) => {
                (name.clone() + &folder_stamp(&name), None, IN_PROCESS_BATCH_SIZE)
            }
        };
        Ok(Embedder(Arc::new(Model {
            name,
            identity: json!([place, shaping.dimensions, shaping.truncate]).to_string(),
            backend,
            shaping,
            batch_size: batch_size.unwrap_or(usual_size),
            pricing: policy.pricing(listing, None),
            limits,
            policy,
        })))
    }
}

/// The embedded model's name and the function that runs it. The default model is spelt out in the
/// name, so that both spellings fit one saved index.
#[cfg(feature = "local")]
fn embedded(name: &str, truncate: bool) -> Result<(String, Function)> {
    use crate::local::LocalEmbedder;

    let model = LocalEmbedder::new(name, truncate)?;
    Ok((format!("local/{name}"), Arc::new(move |texts| Box::pin(model.clone().embed(texts)))))
}

#[cfg(not(feature = "local"))]
fn embedded(_name: &str, _truncate: bool) -> Result<(String, Function)> {
    Err(crate::lm::builder::missing_local_feature())
}

impl fmt::Debug for EmbedderBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EmbedderBuilder").field("model", &self.shared.model).finish_non_exhaustive()
    }
}
