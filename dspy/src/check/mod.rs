//! Finds out what a model and its server can do, by trying each capability with [`check_model`].

mod probes;
mod report;

use std::sync::{Arc, Mutex, PoisonError};

use self::probes::Fault;
pub use self::report::{Capability, CapabilityCheck, CheckOutcome, ModelReport};
use crate::record::Spend;
use crate::{Budget, Context, Error, ErrorKind, Event, Result};

/// The input and output tokens that all the checks together may use.
const TOKEN_BUDGET: u64 = 20_000;
/// The limit on a reply, for a model that has none. It leaves room for a little reasoning.
const DEFAULT_MAX_TOKENS: u32 = 2_048;

/// Tries each [`Capability`] on the context's model, and reports what worked and what it cost.
///
/// It makes about 18 short requests, one at a time and past any cache. They share a budget of
/// 20,000 tokens, and the context's own budget holds too. Each capability is tried once, so a weak
/// model can fail a check that its server supports; the report says what the model replied.
///
/// ```no_run
/// use dspy::check::Capability;
/// use dspy::{Context, Lm};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// let cx = Context::new(Lm::new("anthropic/claude-haiku-5-5")?);
/// let report = dspy::check_model(&cx).await?;
/// println!("{report}");
/// assert!(report.passed(Capability::ToolCall));
/// # Ok(()) }
/// ```
///
/// # Errors
/// The error of the first request, if it shows that no check can pass, as with a wrong key, address
/// or name. [`ErrorKind::Config`] if the model has [backups](crate::Lm::or), which could answer in
/// its place.
pub async fn check_model(cx: &Context) -> Result<ModelReport> {
    let lm = cx.lm();
    if !lm.backups().is_empty() {
        let message = "a backup could answer for this model; check each model by itself";
        return Err(Error::new(ErrorKind::Config, message));
    }
    let max_tokens = lm.settings().max_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
    let bounded = lm.to_builder().max_tokens(max_tokens).build()?;
    let cx = cx.with_forced_lm(bounded).without_cache().with_budget(Budget::tokens(TOKEN_BUDGET));

    let mut checks = Vec::new();
    for &capability in Capability::ALL {
        let (result, spend) = probe_with_spend(&cx, capability).await;
        let outcome = match result {
            Ok(()) => CheckOutcome::Passed,
            Err(Fault::Error(error)) if checks.is_empty() && !came_from_model(&error) => {
                return Err(error);
            }
            Err(Fault::Error(error)) => outcome_of(&error),
            Err(Fault::Outcome(outcome)) => outcome,
        };
        checks.push(CapabilityCheck { capability, outcome, spend });
    }
    Ok(ModelReport { model: lm.model().into(), checks })
}

/// Counts from events, which also report the tokens of failed requests and of retries.
async fn probe_with_spend(cx: &Context, capability: Capability) -> (Result<(), Fault>, Spend) {
    let total = Arc::new(Mutex::new(Spend::default()));
    let subscribers_total = Arc::clone(&total);
    let cx = cx.with_subscriber(move |event| {
        if let Event::Tokens { usage, cost, .. } = *event {
            *subscribers_total.lock().unwrap_or_else(PoisonError::into_inner) +=
                Spend { usage, cost };
        }
    });
    let result = probes::probe(&cx, capability).await;
    let spend = *total.lock().unwrap_or_else(PoisonError::into_inner);
    (result, spend)
}

fn came_from_model(error: &Error) -> bool {
    use ErrorKind::{Blocked, EmptyReply, Refusal, Truncated};
    matches!(error.kind(), Blocked | EmptyReply | Refusal | Truncated)
}

fn outcome_of(error: &Error) -> CheckOutcome {
    let message = error.message().to_owned();
    match error.kind() {
        ErrorKind::Unsupported => CheckOutcome::Unsupported(message),
        ErrorKind::Budget => CheckOutcome::NotTried(message),
        kind => CheckOutcome::Failed(format!("{kind:?}: {message}")),
    }
}
