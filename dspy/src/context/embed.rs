//! The embedding path: cache (by text) -> batches -> budget -> limits -> provider, retried.

use std::collections::HashMap;

use futures_util::FutureExt;
use tokio::time::Instant;

use super::cache::Key;
use super::own_task::in_own_task;
use super::{Context, Event, Tariff};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::Embedder;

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
            .map(|(at, it)| self.passage_input(at, it.as_ref()))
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
        // Besides the embedder's limits, a caller may hold a lock so that it pays only once.
        self.mark_contended();
        if !self.env.is_streamed {
            return self.embed_and_report(embedder, texts).await;
        }
        let (cx, embedder, texts) = (self.clone(), embedder.clone(), texts.to_vec());
        in_own_task(async move { cx.embed_and_report(&embedder, &texts).await }.boxed()).await
    }

    async fn embed_and_report(
        &self,
        embedder: &Embedder,
        texts: &[String],
    ) -> Result<Vec<Vec<f32>>> {
        let (started, cx, mut cached) = (Instant::now(), self.aside(), 0);
        let (cx, span) = cx.open_embedding(embedder.model());
        // Boxed, so that the futures of nested modules stay small.
        let result = span.over(Box::pin(cx.embed_distinct(embedder, texts, &mut cached))).await;
        let tally = cx.take_tally();
        span.set_usage(&tally);
        span.end(result.as_ref().err());
        self.report_cache_health();
        let result = result.map_err(|error| error.with_usage(tally.usage).with_cost(tally.cost));
        self.emit_with(|path| Event::Embedding {
            path,
            model: embedder.model().into(),
            texts: texts.len(),
            cached,
            usage: tally.usage,
            cost: tally.cost,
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
        let (mut places, mut missing) = (Vec::new(), Vec::new());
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

        let tariff = Tariff { seller: embedder.model(), cost_of: &|usage| embedder.cost_of(usage) };
        let (mut places, mut missing) = (places.into_iter(), &missing[..]);
        while !missing.is_empty() {
            let (batch, tokens) = embedder.first_batch(missing);
            missing = &missing[batch.len()..];
            let (admit, send) = (|| embedder.admit(tokens), || embedder.send(batch));
            let (answered, _) =
                self.buy(tariff, tokens, embedder.max_retries(), admit, send).await?;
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
            let (expected, found) = (vectors[0].len(), vectors[place].len());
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
