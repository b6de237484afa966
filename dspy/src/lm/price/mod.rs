//! What tokens cost.

mod list;
mod listing;

pub use list::PriceList;
pub(crate) use listing::{Listing, Seller};
use serde::{Deserialize, Serialize};

use super::{Lm, MediaKind, Request};
use crate::record::Usage;

const MILLION: f64 = 1e6;
/// OpenAI, Anthropic and Gemini all charge half for a request in a batch.
const BATCH_FACTOR: f64 = 0.5;

/// A model's rates, in US dollars per million tokens.
///
/// ```
/// use dspy::{Price, Usage};
///
/// let price = Price::new(2.0, 8.0).cache_read(0.2);
/// assert_eq!(price.cost(Usage::new(500_000, 250_000)), 3.0);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
}

impl Price {
    /// The price of a model on your own hardware.
    pub const FREE: Self = Self::new(0.0, 0.0);

    /// Rates for input and output. Cached input costs as much as other input until set.
    pub const fn new(input: f64, output: f64) -> Self {
        Self { input, output, cache_read: input, cache_write: input }
    }

    /// Sets the rate for input that the provider reads from its prompt cache.
    #[must_use]
    pub const fn cache_read(self, cache_read: f64) -> Self {
        Self { cache_read, ..self }
    }

    /// Sets the rate for input that the provider writes to its prompt cache.
    #[must_use]
    pub const fn cache_write(self, cache_write: f64) -> Self {
        Self { cache_write, ..self }
    }

    /// What `usage` costs in US dollars.
    pub fn cost(&self, usage: Usage) -> f64 {
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        let charges = [
            (usage.input_tokens.saturating_sub(cached), self.input),
            (usage.cache_read_tokens, self.cache_read),
            (usage.cache_write_tokens, self.cache_write),
            (usage.output_tokens, self.output),
        ];
        charges.iter().map(|&(tokens, rate)| tokens as f64 * rate).sum::<f64>() / MILLION
    }

    /// The rates behind a function that gives only totals, each read off a small bill.
    pub(crate) fn behind(cost: impl Fn(Usage) -> Option<f64>) -> Option<Self> {
        const TOKENS: u64 = 1000;
        let rate = |usage| Some(cost(usage)? * (MILLION / TOKENS as f64));
        let input = Usage::new(TOKENS, 0);
        Some(Self {
            input: rate(input)?,
            output: rate(Usage::new(0, TOKENS))?,
            cache_read: rate(Usage { cache_read_tokens: TOKENS, ..input })?,
            cache_write: rate(Usage { cache_write_tokens: TOKENS, ..input })?,
        })
    }

    pub(crate) fn is_valid(&self) -> bool {
        let rates = [self.input, self.output, self.cache_read, self.cache_write];
        rates.into_iter().all(is_amount)
    }
}

fn is_amount(usd: f64) -> bool {
    (0.0..f64::INFINITY).contains(&usd)
}

/// Where a model's price comes from.
pub(crate) enum Pricing {
    Unknown,
    Own(Price),
    Quoted(Price),
    Listed(Listing),
    /// What this model costs in a batch.
    Batch(Lm),
}

impl Pricing {
    /// The listed rates are for text and images. Audio can cost many times as much.
    pub fn of(&self, request: &Request) -> &Self {
        let has_audio = || request.attachments().any(|media| media.kind == MediaKind::Audio);
        if self.is_listed() && has_audio() { &Self::Unknown } else { self }
    }

    fn is_listed(&self) -> bool {
        match self {
            Self::Batch(lm) => lm.0.pricing.is_listed(),
            other => matches!(other, Self::Listed(_)),
        }
    }

    pub fn cost(&self, usage: Usage) -> Option<f64> {
        match self {
            Self::Unknown => None,
            Self::Own(price) | Self::Quoted(price) => Some(price.cost(usage)),
            Self::Listed(listing) => listing.cost(usage),
            Self::Batch(lm) => lm.cost_of(usage).map(|usd| usd * BATCH_FACTOR),
        }
    }

    /// The cost of a finished try, given what the provider said it charged.
    pub fn charge(&self, usage: Usage, stated: Option<f64>) -> Option<f64> {
        let stated = stated.filter(|usd| is_amount(*usd));
        let reported = usage.total_tokens() > 0;
        match self {
            Self::Own(price) if reported || *price == Price::FREE => Some(price.cost(usage)),
            _ => stated.or_else(|| reported.then(|| self.cost(usage)).flatten()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unreported_usage_has_no_cost_unless_the_model_is_free() {
        assert_eq!(Pricing::Own(Price::new(1.0, 1.0)).charge(Usage::default(), None), None);
        assert_eq!(Pricing::Own(Price::FREE).charge(Usage::default(), None), Some(0.0));
    }
}
