//! The values that a built model keeps, and their checks.

use std::sync::Arc;
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};
use crate::lm::limits::Caps;
use crate::lm::middleware::DynMiddleware;
use crate::lm::price::{Listing, Pricing};
use crate::lm::{ModelRules, Price, PriceList, Settings};
use crate::record::Enforcement;
use crate::util::options::check_nonzero_if_set;

/// The options that apply to every kind of provider.
#[derive(Clone, Default)]
pub(crate) struct Policy {
    pub settings: Settings,
    pub timeout: Option<Duration>,
    pub max_retries: u32,
    pub enforcement: Option<Enforcement>,
    pub supports_tools: Option<bool>,
    pub is_embedded: bool,
    /// Whether its replies go to a recording or come from one, so that an extra call would show.
    pub is_recorded: bool,
    /// The outermost comes first.
    pub middleware: Vec<Arc<dyn DynMiddleware>>,
    pub rules: Option<ModelRules>,
    pub price: Option<Price>,
    pub price_list: Option<PriceList>,
    pub caps: Caps,
}

impl Policy {
    /// `quote` is the provider's own list price.
    pub fn pricing(&self, listing: Option<Listing>, quote: Option<Price>) -> Pricing {
        let listing = listing.map(|listing| listing.with_own_list(self.price_list.clone()));
        let pricing = self.price.map(Pricing::Own).or(listing.map(Pricing::Listed));
        pricing.or(quote.map(Pricing::Quoted)).unwrap_or(Pricing::Unknown)
    }

    pub fn check(&self) -> Result<()> {
        self.settings.check()?;
        check_nonzero_if_set("timeout", self.timeout)?;
        check_nonzero_if_set("concurrency", self.caps.concurrency)?;
        check_nonzero_if_set("requests_per_minute", self.caps.requests_per_minute)?;
        check_nonzero_if_set("tokens_per_minute", self.caps.tokens_per_minute)?;
        check_price(self.price)
    }
}

pub(super) fn check_price(price: Option<Price>) -> Result<()> {
    if price.is_some_and(|price| !price.is_valid()) {
        return Err(Error::new(ErrorKind::Config, "a price must be a finite number, 0 or more"));
    }
    Ok(())
}
