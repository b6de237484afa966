//! The one error type.

mod kind;

use std::error::Error as StdError;
use std::fmt;
use std::iter::successors;
use std::sync::Arc;
use std::time::Duration;

pub use self::kind::ErrorKind;
use crate::record::{Attempt, FailedStep, Failure, SpanId, Spend, Step, Trace, Usage};

/// A result whose error is [`Error`] unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any failure of this library, with what was spent on the way to it.
///
/// ```
/// use dspy::prelude::*;
/// use dspy::testing::Scripted;
///
/// sig!(Rate: review -> stars: u8);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// let cx = Scripted::always(r#"{"stars": "many"}"#).context();
/// let error = Predict::<Rate>::new().call(&cx, RateInput::new("Fun!")).await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Decode);
/// assert_eq!(error.failures()[0].path, "stars");
/// assert_eq!(error.attempts().len(), 2); // the first request, and one re-ask
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    failures: Vec<Failure>,
    raw_reply: Option<String>,
    status: Option<u16>,
    retryable: bool,
    is_panic: bool,
    retry_after: Option<Duration>,
    usage: Usage,
    cost: Option<f64>,
    attempts: Vec<Attempt>,
    trace: Trace,
    span: Option<SpanId>,
    failed_step: Option<FailedStep>,
    budget_name: Option<String>,
    wrapped: Option<Arc<dyn StdError + Send + Sync>>,
}

impl Error {
    /// An error of the given kind, for use in your own [`Provider`](crate::Provider).
    ///
    /// `RateLimited`, `Server`, `Connection` and `Timeout` errors are retried.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        use ErrorKind::{Connection, RateLimited, Server, Timeout};
        Self(Box::new(Details {
            kind,
            message: message.into(),
            failures: Vec::new(),
            raw_reply: None,
            status: None,
            retryable: matches!(kind, RateLimited | Server | Connection | Timeout),
            is_panic: false,
            retry_after: None,
            usage: Usage::default(),
            cost: None,
            attempts: Vec::new(),
            trace: Trace::default(),
            span: None,
            failed_step: None,
            budget_name: None,
            wrapped: None,
        }))
    }

    /// Wraps your own error or message. [`downcast_ref`](Self::downcast_ref) gets it back.
    pub fn other(error: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        let error = error.into();
        let mut this = Self::new(ErrorKind::Other, error.to_string());
        this.0.wrapped = Some(error.into());
        this
    }

    /// Sets how long the server asked us to wait before a retry.
    #[must_use]
    pub fn with_retry_after(mut self, delay: impl Into<Option<Duration>>) -> Self {
        self.0.retry_after = delay.into();
        self
    }

    /// Sets whether the same request may succeed later, in place of the kind's default.
    #[must_use]
    pub fn with_retryable(mut self, retryable: bool) -> Self {
        self.0.retryable = retryable;
        self
    }

    /// Sets the HTTP status with which a server refused the request.
    #[must_use]
    pub fn with_status(mut self, status: u16) -> Self {
        self.0.status = Some(status);
        self
    }

    /// Sets the tokens that were spent before the failure, so that budgets count them.
    #[must_use]
    pub fn with_usage(mut self, usage: Usage) -> Self {
        self.0.usage = usage;
        self
    }

    /// Sets the US dollars that were spent before the failure. `None` means that they are unknown.
    #[must_use]
    pub fn with_cost(mut self, usd: impl Into<Option<f64>>) -> Self {
        self.0.cost = usd.into();
        self
    }

    /// Sets the model's text, where the error is about a reply.
    #[must_use]
    pub fn with_raw_reply(mut self, reply: impl Into<String>) -> Self {
        self.0.raw_reply = Some(reply.into());
        self
    }

    /// Sets the ways in which a reply or an input missed its contract.
    #[must_use]
    pub fn with_failures(mut self, failures: Vec<Failure>) -> Self {
        self.0.failures = failures;
        self
    }

    /// Changes the kind, and keeps everything else.
    #[must_use]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Changes the message, and keeps everything else.
    #[must_use]
    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.0.message = message.into();
        self
    }

    /// Puts `what` and a colon before the message, to say what was being done.
    #[must_use]
    pub fn context(mut self, what: impl fmt::Display) -> Self {
        self.0.message = format!("{what}: {}", self.0.message);
        self
    }

    pub(crate) fn with_trace(mut self, trace: Trace) -> Self {
        self.0.trace = trace;
        self
    }

    pub(crate) fn with_attempts(mut self, attempts: Vec<Attempt>) -> Self {
        self.0.attempts = attempts;
        self
    }

    pub(crate) fn with_span_id(mut self, span: Option<SpanId>) -> Self {
        self.0.span = span;
        self
    }

    pub(crate) fn with_failed_step(mut self, step: FailedStep) -> Self {
        self.0.failed_step = Some(step);
        self
    }

    pub(crate) fn with_budget_name(mut self, name: Option<&str>) -> Self {
        self.0.budget_name = name.map(str::to_owned);
        self
    }

    /// Sets the value that [`downcast_ref`](Self::downcast_ref) gives.
    pub(crate) fn with_source(mut self, source: impl StdError + Send + Sync + 'static) -> Self {
        self.0.wrapped = Some(Arc::new(source));
        self
    }

    /// Edits every text that came from a server or a model, so that keys can be masked.
    pub(crate) fn edit_texts(&mut self, mut edit: impl FnMut(&mut String)) {
        edit(&mut self.0.message);
        self.0.raw_reply.iter_mut().for_each(&mut edit);
        for failure in &mut self.0.failures {
            edit(&mut failure.path);
            edit(&mut failure.expected);
            failure.found.iter_mut().for_each(&mut edit);
        }
    }

    /// The error for a request that never left, and so is known to have cost nothing.
    pub(crate) fn unspent(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::new(kind, message).with_cost(0.0)
    }

    /// The error for a panic in a user's code.
    pub(crate) fn panicked(what: &str, message: &str) -> Self {
        let mut error = Self::new(ErrorKind::Other, format!("{what} panicked: {message}"));
        error.0.is_panic = true;
        error
    }

    /// The error for a reply with these failures.
    pub(crate) fn unfit(failures: Vec<Failure>) -> Self {
        let error = if failures.iter().all(|failure| failure.found.is_none()) {
            Self::new(ErrorKind::Contract, "the answer breaks its contract")
        } else {
            Self::new(ErrorKind::Decode, "the reply does not fit the output type")
        };
        error.with_failures(failures)
    }

    /// Puts `name` before the message, and shortens it: a server's can be a whole web page.
    /// Redact first, as half a key would no longer be recognised.
    pub(crate) fn attributed_to(mut self, name: &str) -> Self {
        const LONGEST_MESSAGE: usize = 2000;
        let message = &self.0.message;
        let kept = &message[..message.floor_char_boundary(LONGEST_MESSAGE)];
        let more = if kept.len() < message.len() { "..." } else { "" };
        self.0.message = format!("{name}: {kept}{more}");
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message alone, without the [`failures`](Self::failures) that `Display` adds.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Each way in which a reply or an input missed its contract.
    pub fn failures(&self) -> &[Failure] {
        &self.0.failures
    }

    /// The model's text, where the error is about a reply.
    pub fn raw_reply(&self) -> Option<&str> {
        self.0.raw_reply.as_deref()
    }

    /// The HTTP status, where a server refused the request.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        self.0.retryable
    }

    /// Whether your own code panicked, such as a module's `forward`, a hook or a provider.
    pub fn is_panic(&self) -> bool {
        self.0.is_panic
    }

    /// How long the server asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Every attempt made before the call gave up, oldest first.
    pub fn attempts(&self) -> &[Attempt] {
        &self.0.attempts
    }

    /// The tokens spent before the call gave up.
    pub fn usage(&self) -> Usage {
        self.0.usage
    }

    /// The US dollars spent before the call gave up, or `None` where a price is unknown.
    pub fn cost(&self) -> Option<f64> {
        self.0.cost
    }

    /// The predictor calls that succeeded before the failure.
    pub fn trace(&self) -> &Trace {
        &self.0.trace
    }

    /// The span of the module call that failed, if it was exported.
    pub fn span_id(&self) -> Option<SpanId> {
        self.0.span
    }

    /// The tool calls that an agent made before the failure.
    pub fn trajectory(&self) -> &[Step] {
        self.0.trace.steps()
    }

    /// The step at which a [`Pipeline`](crate::Pipeline) stopped, with the outputs before it.
    pub fn failed_step(&self) -> Option<&FailedStep> {
        self.0.failed_step.as_ref()
    }

    /// The name of the `SharedBudget` that had too little left. It is `None` for a budget with no
    /// name, and for one that could not be checked.
    pub fn budget_name(&self) -> Option<&str> {
        self.0.budget_name.as_deref()
    }

    /// Whether the model answered, but not as the contract asks, so that feedback may help.
    pub(crate) fn is_misfit(&self) -> bool {
        matches!(self.0.kind, ErrorKind::Decode | ErrorKind::Contract)
    }

    /// Whether the fault lies with this answer or this model, so that another try may differ.
    pub(crate) fn is_bad_answer(&self) -> bool {
        use ErrorKind::*;
        self.is_misfit()
            || matches!(
                self.0.kind,
                Truncated
                    | Refusal
                    | Blocked
                    | EmptyReply
                    | ContextOverflow
                    | TooLarge
                    | StepLimit
                    | Abstained
            )
    }

    /// The error given to [`Error::other`], or the first of its causes, that is an `E`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        let wrapped: &(dyn StdError + 'static) = self.0.wrapped.as_deref()?;
        successors(Some(wrapped), |&cause| cause.source()).find_map(|cause| cause.downcast_ref())
    }
}

impl Spend {
    /// Records this usage and cost on the error.
    pub(crate) fn charge_to(self, error: Error) -> Error {
        error.with_usage(self.usage).with_cost(self.cost)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(step) = &self.0.failed_step {
            write!(f, "steps[{}] ({}) failed: ", step.index, step.module)?;
        }
        f.write_str(&self.0.message)?;
        for (index, failure) in self.0.failures.iter().enumerate() {
            write!(f, "{} {failure}", if index == 0 { ':' } else { ';' })?;
        }
        Ok(())
    }
}

// `fn main() -> Result<()>` prints this form, so it has to read well.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)?;
        match &self.0.raw_reply {
            Some(reply) => write!(f, "\nreply: {:?}", &reply[..reply.floor_char_boundary(2000)]),
            None => Ok(()),
        }
    }
}

impl StdError for Error {
    // The wrapped error's text is already this error's text, so the chain goes on below it.
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.wrapped.as_deref()?.source()
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::other(error)
    }
}

impl From<anyhow::Error> for Error {
    /// Keeps every cause. If one is this crate's error, its kind and spending are kept too.
    fn from(error: anyhow::Error) -> Self {
        let own = error.chain().find_map(|cause| cause.downcast_ref::<Self>()).cloned();
        match own {
            Some(own) => {
                let context = error.chain().take_while(|cause| !cause.is::<Self>());
                context.collect::<Vec<_>>().into_iter().rfold(own, Self::context)
            }
            None => {
                // The text has every cause, because logs and models often get only the text.
                let message = format!("{error:#}");
                let causes = error.reallocate_into_boxed_dyn_error_without_backtrace();
                Self::other(causes).with_message(message)
            }
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::other(error).with_kind(ErrorKind::Io)
    }
}
