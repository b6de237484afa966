//! One model's entry in the lists of prices.

use std::sync::Mutex;
use std::time::{SystemTime, UNIX_EPOCH};

use genai_prices::{Calculator, PriceRequest, UsageKey};

use super::{Price, PriceList, list};
use crate::record::Usage;
use crate::util::sync::lock;

/// No bundled model changes its rates for a prompt shorter than this.
const FLAT_RATE_TOKENS: u64 = 16_000;

/// How to find a seller in a list.
pub(crate) enum Seller {
    Id(&'static str),
    Url(String),
}

/// A model's entry in the lists, which are slow to load and to search.
pub(crate) struct Listing {
    seller: Seller,
    model: String,
    own_list: Option<PriceList>,
    remembered: Mutex<Option<FlatRates>>,
}

/// The rates for a short prompt during one minute. Some change with the date or the time of day.
#[derive(Clone, Copy)]
struct FlatRates {
    minute: u64,
    price: Option<Price>,
}

impl Listing {
    pub fn new(seller: Seller, model: &str) -> Self {
        Self { seller, model: model.into(), own_list: None, remembered: Mutex::default() }
    }

    pub fn with_own_list(self, own_list: Option<PriceList>) -> Self {
        Self { own_list, ..self }
    }

    pub(super) fn cost(&self, usage: Usage) -> Option<f64> {
        self.cost_at(usage, SystemTime::now())
    }

    fn cost_at(&self, usage: Usage, time: SystemTime) -> Option<f64> {
        // The user's list may have tiers at any length, so its rates are not remembered.
        let own = self.own_list.as_ref().and_then(|list| self.look_up_in(&list.0, usage, time));
        // An entry with no token rates comes out as free, which is not known to be true.
        if own.is_some_and(|cost| cost > 0.0) {
            return own;
        }
        let flat_rates = self.flat_rates(time)?;
        let tiered = (usage.input_tokens > FLAT_RATE_TOKENS).then(|| self.look_up(usage, time));
        Some(tiered.flatten().unwrap_or_else(|| flat_rates.cost(usage)))
    }

    fn flat_rates(&self, time: SystemTime) -> Option<Price> {
        let minute = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / 60;
        let mut remembered = lock(&self.remembered);
        remembered.take_if(|rates| rates.minute != minute);
        remembered
            .get_or_insert_with(|| FlatRates { minute, price: self.find_flat_rates(time) })
            .price
    }

    fn find_flat_rates(&self, time: SystemTime) -> Option<Price> {
        let price = Price::behind(|usage| self.look_up(usage, time))?;
        // An entry with no token rates, or with a fee per request, does not reduce to four rates.
        (price != Price::FREE && self.look_up(Usage::default(), time)? == 0.0).then_some(price)
    }

    fn look_up(&self, usage: Usage, time: SystemTime) -> Option<f64> {
        list::built_in().find_map(|list| self.look_up_in(list, usage, time))
    }

    fn look_up_in(&self, list: &Calculator, usage: Usage, time: SystemTime) -> Option<f64> {
        let seller = match &self.seller {
            Seller::Id(id) => id,
            Seller::Url(url) => list.find_provider(None, Some(url)).ok()??.id(),
        };
        let usage = genai_prices::Usage::from([
            (UsageKey::INPUT_TOKENS, usage.input_tokens as f64),
            (UsageKey::OUTPUT_TOKENS, usage.output_tokens as f64),
            (UsageKey::CACHE_READ_TOKENS, usage.cache_read_tokens as f64),
            (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write_tokens as f64),
        ]);
        let request =
            PriceRequest::new(&self.model, &usage).with_provider_id(seller).with_timestamp(time);
        Some(list.calculate(&request).ok()?.total_price)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn remembered_rates_agree_with_the_list() {
        let mut priced = 0;
        for seller in ["openai", "anthropic", "google"] {
            let entry = Calculator::bundled().find_provider(Some(seller), None).unwrap().unwrap();
            for model in entry.models() {
                let listing = Listing::new(Seller::Id(seller), model.id());
                for input in [900, FLAT_RATE_TOKENS, 300_000] {
                    let cached = Usage { cache_read_tokens: 500, ..Usage::new(input, 70) };
                    let usage = Usage { cache_write_tokens: 100, ..cached };
                    let Some(cost) = listing.cost(usage) else { continue };
                    let listed = listing.look_up(usage, SystemTime::now()).unwrap();
                    assert!((cost - listed).abs() < 1e-9, "{}: {cost} {listed}", model.id());
                    priced += 1;
                }
            }
        }
        assert!(priced > 300, "{priced}");
    }

    #[test]
    fn a_compatible_server_is_priced_only_by_its_address() {
        let cost = |url: &str| {
            Listing::new(Seller::Url(url.into()), "gpt-6-luna").cost(Usage::new(1000, 0))
        };
        assert!(cost("https://api.openai.com/v1/chat/completions").is_some());
        assert_eq!(cost("https://gateway.example/v1/chat/completions"), None);
    }

    #[test]
    fn rates_follow_the_time_of_day() {
        let listing = Listing::new(Seller::Id("deepseek"), "deepseek-v4-pro");
        let midnight = UNIX_EPOCH + Duration::from_secs(1_796_083_200); // 1 December 2026, UTC
        let cost_at = |hour: u64| {
            let time = midnight + Duration::from_secs(hour * 3600);
            listing.cost_at(Usage::new(1000, 100), time).unwrap()
        };
        let off_peak = cost_at(0);
        assert!(cost_at(2) > off_peak);
        assert_eq!(cost_at(12), off_peak);
    }
}
