use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Retriever;
use super::service::{Options, Service, service_options};
use crate::context::{Context, PaidRequest};
use crate::error::{Error, ErrorKind, Result};
use crate::http::{Access, retry};
use crate::record::{Passage, Spend, Usage};
use crate::util::options::check_nonzero;

const ACCESS: Access = Access {
    subject: "`base_url`",
    key_variables: &["EXA_API_KEY"],
    needs_key: true,
    key_header: "x-api-key",
    headers: &[],
};
const MOST_RESULTS: usize = 100;
/// What a budget sets aside until the response states its cost.
const USD_PER_SEARCH: f64 = 0.01;
const USD_PER_RESULT: f64 = 0.002;

/// Searches the web with [Exa](https://exa.ai). Cheap to clone.
///
/// Each passage is a page's text, with its URL as the id and the source, and 1 over its rank as
/// the score. A search is one call of the context's budgets, and its cost counts.
#[derive(Clone)]
pub struct Exa {
    service: Arc<Service>,
    max_page_chars: usize,
}

/// Configures an [`Exa`] client. Mistakes are reported by [`build`](Self::build).
#[derive(Clone)]
#[must_use]
pub struct ExaBuilder {
    options: Options,
    max_page_chars: usize,
}

#[derive(Deserialize)]
struct SearchResponse {
    results: Vec<Page>,
    #[serde(default, rename = "costDollars")]
    cost: Value,
}

#[derive(Deserialize)]
struct Page {
    url: String,
    text: Option<String>,
}

impl Exa {
    /// A client with default settings, and the key in `EXA_API_KEY`.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] if that is not set.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Returns a builder for a client.
    pub fn builder() -> ExaBuilder {
        ExaBuilder { options: Options::at("https://api.exa.ai".into()), max_page_chars: 10_000 }
    }
}

impl ExaBuilder {
    service_options!();

    /// Sets the server's address.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.options.http.base_url = Some(url.into());
        self
    }

    /// Sets how much of each page is asked for. The default is 10,000 characters.
    pub fn max_page_chars(self, max_page_chars: usize) -> Self {
        Self { max_page_chars, ..self }
    }

    /// Checks the options and makes the client. Nothing is sent yet.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] for a missing key, a bad address or a limit of zero.
    pub fn build(self) -> Result<Exa> {
        check_nonzero("max_page_chars", self.max_page_chars)?;
        let service = Arc::new(Service::new("exa", ACCESS, self.options)?);
        Ok(Exa { service, max_page_chars: self.max_page_chars })
    }
}

impl Exa {
    async fn paid_search(&self, cx: &Context, query: &str, k: usize) -> Result<Vec<Passage>> {
        let service = &*self.service;
        if k > MOST_RESULTS {
            return Err(
                service.fault(ErrorKind::Input, format!("`k` can be {MOST_RESULTS} at most"))
            );
        }
        let contents = json!({"text": {"maxCharacters": self.max_page_chars}});
        let body = json!({"query": query, "numResults": k, "contents": contents});
        let most_usd = USD_PER_SEARCH + USD_PER_RESULT * k as f64;
        let pages = cx.in_time(cx.send_paid(&SearchRequest { service, body, most_usd })).await?;
        // A page that Exa could not fetch has nothing to read or cite.
        let passage = |(Page { url, text }, rank): (Page, u32)| {
            let text = text.filter(|text| !text.trim().is_empty())?;
            Some(Passage::new(&url, text).with_source(url).with_score(f64::from(rank).recip()))
        };
        Ok(pages.into_iter().zip(1..).filter_map(passage).collect())
    }
}

struct SearchRequest<'a> {
    service: &'a Service,
    body: Value,
    most_usd: f64,
}

impl PaidRequest for SearchRequest<'_> {
    type Output = Vec<Page>;

    fn name(&self) -> &str {
        self.service.name
    }

    fn worst_cost(&self, _: Usage) -> Option<f64> {
        Some(self.most_usd)
    }

    async fn send(&self, _: Option<u32>) -> Result<(Vec<Page>, Spend)> {
        let url = self.service.link.url("search");
        let SearchResponse { results, cost } =
            self.service.try_once(&url, Some(&self.body)).await?;
        let usd = cost["total"].as_f64().filter(|usd| *usd >= 0.0);
        Ok((results, Spend::new(Usage::default(), usd)))
    }

    fn retry_delay(&self, error: &Error, retries_so_far: u32) -> Option<Duration> {
        retry::delay(error, retries_so_far, self.service.max_retries)
    }
}

impl Retriever for Exa {
    async fn search(&self, cx: &Context, query: &str, k: usize) -> Result<Vec<Passage>> {
        let exa = self.clone();
        let own_cx = cx.clone();
        let query = query.to_owned();
        cx.without_pause(Box::pin(async move { exa.paid_search(&own_cx, &query, k).await })).await
    }

    fn retriever_name(&self) -> &'static str {
        self.service.name
    }
}

impl fmt::Debug for Exa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exa").finish_non_exhaustive()
    }
}

impl fmt::Debug for ExaBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExaBuilder").finish_non_exhaustive()
    }
}
