//! The embedding path: cache (by text) -> batches -> budget -> limits -> provider, retried.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::Instant;

use super::cache::Key;
use super::{Context, Event, PaidRequest};
use crate::embed::Embedder;
use crate::error::{Error, ErrorKind, Result};
use crate::http::retry;
use crate::lm::{Permit, PromptSize};
use crate::record::{Spend, Usage};

impl Embedder {
    /// A vector of length one for each text, in order, so that a dot product is a cosine.
    ///
    /// Texts that the context's cache holds are not sent, and equal texts are sent once. The rest
    /// go in as many requests as the provider's limits need, each within the context's budgets.
    ///
    /// # Errors
    /// [`ErrorKind::Input`] for a blank text, before anything is sent, or the failure of a request.
    pub fn embed<'a, I>(
        &'a self,
        cx: &'a Context,
        texts: I,
    ) -> impl Future<Output = Result<Vec<Vec<f32>>>> + Send + use<'a, I>
    where
        I: IntoIterator<Item: AsRef<str>>,
    {
        let inputs: Result<Vec<_>> = texts
            .into_iter()
            .enumerate()
            .map(|(place, text)| self.passage_input(place, text.as_ref()))
            .collect();
        async move { cx.embed(self, &inputs?).await }
    }

    /// The vector of a search query. It differs from [`embed`](Self::embed)'s only where
    /// [`prefixes`](crate::EmbedderBuilder::prefixes) are set.
    ///
    /// # Errors
    /// As [`embed`](Self::embed).
    pub async fn embed_query(&self, cx: &Context, query: &str) -> Result<Vec<f32>> {
        Ok(cx.embed(self, &[self.query_input(query)?]).await?.pop().unwrap_or_default())
    }
}

impl Context {
    /// Embeds texts that already have their prefixes.
    pub(crate) async fn embed(
        &self,
        embedder: &Embedder,
        texts: &[String],
    ) -> Result<Vec<Vec<f32>>> {
        // Vectors are large, so those that cost nothing are computed again.
        if self.has_journal() && embedder.cost_of(Usage::new(1, 0)) != Some(0.0) {
            return self.embed_with_journal(embedder, texts).boxed().await;
        }
        self.embed_now(embedder, texts).await
    }

    /// The same, whatever a journal holds.
    pub(crate) async fn embed_now(
        &self,
        embedder: &Embedder,
        texts: &[String],
    ) -> Result<Vec<Vec<f32>>> {
        let cx = self.clone();
        let embedder = embedder.clone();
        let texts = texts.to_vec();
        self.without_pause(async move { cx.embed_and_report(&embedder, &texts).await }.boxed())
            .await
    }

    async fn embed_and_report(
        &self,
        embedder: &Embedder,
        texts: &[String],
    ) -> Result<Vec<Vec<f32>>> {
        let started = Instant::now();
        let mut cached = 0;
        let (cx, span) = self.aside().open_embedding(embedder.model());
        // Boxed, so that the futures of nested modules stay small.
        let result = span.over(Box::pin(cx.embed_distinct(embedder, texts, &mut cached))).await;
        let spend = cx.take_tally().spend;
        span.set_usage(spend);
        span.end(result.as_ref().err());
        self.report_cache_health();
        let result = result.map_err(|error| spend.charge_to(error));
        self.emit_with(|path| Event::Embedding {
            path,
            model: embedder.model().into(),
            texts: texts.len(),
            cached,
            usage: spend.usage,
            cost: spend.cost,
            latency: started.elapsed(),
            error: result.as_ref().err().cloned(),
        });
        result
    }

    async fn embed_distinct(
        &self,
        embedder: &Embedder,
        texts: &[String],
        cached: &mut usize,
    ) -> Result<Vec<Vec<f32>>> {
        let cache = self.env.cache.as_ref();
        let mut vectors = vec![Vec::new(); texts.len()];
        let mut first_places = HashMap::new();
        let mut places = Vec::new();
        let mut missing = Vec::new();
        for (place, text) in texts.iter().enumerate() {
            if *first_places.entry(text.as_str()).or_insert(place) != place {
                continue;
            }
            if let Some(cache) = cache
                && let Some(vector) = cache.vector(Key::of_text(embedder, text)).await
            {
                vectors[place] = vector;
                *cached += 1;
            } else {
                places.push(place);
                missing.push(text.as_str());
            }
        }

        let mut places = places.into_iter();
        let mut missing = &missing[..];
        while !missing.is_empty() {
            let mut request = EmbeddingRequest::first_of(embedder, missing);
            // A budget sets aside far more than text usually takes, so smaller requests go further.
            while request.texts.len() > 1 && !self.can_afford(&request)? {
                let half = &request.texts[..request.texts.len() / 2];
                request = EmbeddingRequest::first_of(embedder, half);
            }
            missing = &missing[request.texts.len()..];
            let answered = self.in_time(self.send_paid(&request)).await?;
            // Each batch is kept at once, so that a later failure does not lose what was paid for.
            for (vector, place) in answered.into_iter().zip(places.by_ref()) {
                if let Some(cache) = cache {
                    cache.keep_vector(Key::of_text(embedder, &texts[place]), &vector).await;
                }
                vectors[place] = vector;
            }
        }

        for (place, text) in texts.iter().enumerate() {
            let first = first_places[text.as_str()];
            if first != place {
                vectors[place] = vectors[first].clone();
            }
            let expected = vectors[0].len();
            let found = vectors[place].len();
            if found != expected {
                let message = format!(
                    "it gave vectors of both {expected} and {found} dimensions; \
                     if the model behind this name has changed, clear the cache"
                );
                return Err(
                    Error::new(ErrorKind::Protocol, message).attributed_to(embedder.model())
                );
            }
        }
        Ok(vectors)
    }
}

struct EmbeddingRequest<'a> {
    embedder: &'a Embedder,
    texts: &'a [&'a str],
    estimated_tokens: u64,
}

impl<'a> EmbeddingRequest<'a> {
    /// A request for as many of the first texts as the embedder takes at once.
    fn first_of(embedder: &'a Embedder, texts: &'a [&'a str]) -> Self {
        let (texts, estimated_tokens) = embedder.first_batch(texts);
        Self { embedder, texts, estimated_tokens }
    }
}

impl PaidRequest for EmbeddingRequest<'_> {
    type Output = Vec<Vec<f32>>;

    fn name(&self) -> &str {
        self.embedder.model()
    }

    fn worst_cost(&self, usage: Usage) -> Option<f64> {
        self.embedder.cost_of(usage)
    }

    fn prompt_size(&self) -> Result<Option<PromptSize>> {
        Ok(Some(self.embedder.prompt_size(self.texts)))
    }

    fn estimated_tokens(&self) -> u64 {
        self.estimated_tokens
    }

    async fn admit(&self) -> Permit {
        self.embedder.admit(self.estimated_tokens).await
    }

    async fn send(&self, _: Option<u32>) -> Result<(Self::Output, Spend)> {
        self.embedder.send(self.texts).await
    }

    fn retry_delay(&self, error: &Error, retries_so_far: u32) -> Option<Duration> {
        retry::delay(error, retries_so_far, self.embedder.max_retries())
    }
}
