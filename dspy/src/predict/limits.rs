//! Limits on one predictor call, and the dry run that they go by.

use crate::context::{Budget, Context};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Lm, Request};
use crate::record::Usage;
use crate::util::options::{check_max_cost, check_nonzero_if_set};

/// The most that one attempt is expected to use, from [`Predict::estimate`](crate::Predict::estimate).
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The prompt's tokens, counted without a tokenizer and leaning high.
    pub input_tokens: u64,
    /// The limit on the reply's tokens. Where none is set, it is the one that a budget would set.
    pub output_tokens: u64,
    /// What those would cost in US dollars, or `None` where the price is unknown.
    pub cost: Option<f64>,
}

impl Estimate {
    pub(crate) fn of(lm: &Lm, request: &Request) -> Self {
        let input_tokens = lm.estimate_tokens(request);
        let output_tokens = lm.reply_tokens(request).into();
        Self {
            input_tokens,
            output_tokens,
            cost: lm.worst_cost_of(request, Usage::new(input_tokens, output_tokens)),
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Limits {
    pub cost: Option<f64>,
    pub input: Option<u64>,
    pub output: Option<u32>,
}

impl Limits {
    /// The context of one call, whose attempts share the limit on cost.
    pub fn context(&self, cx: &Context) -> Context {
        let cx = if cx.has_cache() { cx.aside() } else { cx.clone() };
        self.cost.map(|usd| cx.with_budget(Budget::usd(usd))).unwrap_or(cx)
    }

    pub fn bound_reply(&self, request: &mut Request) {
        let max_tokens = &mut request.settings.max_tokens;
        *max_tokens = max_tokens.iter().copied().chain(self.output).min();
    }

    pub fn check(&self, cx: &Context, lm: &Lm, request: &Request) -> Result<()> {
        check_max_cost(self.cost)?;
        check_nonzero_if_set("max_input_tokens", self.input)?;
        check_nonzero_if_set("max_tokens", self.output)?;
        if let Some(limit) = self.input {
            request.check_attachments_have_tokens()?;
            let tokens = lm.estimate_tokens(request);
            if tokens > limit {
                return Err(Error::unspent(
                    ErrorKind::Budget,
                    format!(
                        "the prompt has about {tokens} tokens, and `max_input_tokens` is {limit}"
                    ),
                ));
            }
        }
        // With no `max_tokens`, the budget shortens the reply to what is affordable instead.
        if let (Some(limit), Some(_)) = (self.cost, self.output)
            && let Some(cost) = Estimate::of(lm, request).cost
            && cx.remaining_innermost().usd.is_some_and(|left| cost > left)
        {
            return Err(Error::unspent(
                ErrorKind::Budget,
                format!("the attempt may cost ${cost:.6}, which would pass `max_cost` of ${limit}"),
            ));
        }
        Ok(())
    }
}
