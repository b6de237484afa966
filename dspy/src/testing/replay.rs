use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::recording::{Call, HEADER, Model, Recording};
use super::{stream_words, transcript};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Lm, Price, Provider, Reply, Request, Sink};
use crate::record::Enforcement;
use crate::schema::Schema;
use crate::util::stored::{digest, read_json, refusal};

/// Answers from the file of a [`Recorder`](super::Recorder), with no key or network.
///
/// Requests may come in any order, and repeats of one get its recorded answers in turn. Any other
/// request is an [`ErrorKind::Load`] error that shows how it differs from the nearest recorded one.
///
/// ```no_run
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// let replay = dspy::testing::Replay::load("tests/recordings/capitals.json")?;
/// let out = Predict::<Qa>::new().call(&replay.context(), QaInput::new("Capital of Norway?")).await?;
/// assert_eq!(out.answer, "Oslo");
/// assert_eq!(replay.unused(), 0);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Replay {
    tape: Arc<ReplayState>,
    /// Never empty.
    lms: Vec<Lm>,
}

struct ReplayState {
    path: PathBuf,
    /// Each call, with the number of times that it has been asked for.
    calls: Vec<(Call, AtomicUsize)>,
    by_digest: HashMap<String, usize>,
    first_miss: OnceLock<Error>,
}

struct StandIn {
    tape: Arc<ReplayState>,
    model: Model,
}

impl Replay {
    /// Reads a recording.
    ///
    /// # Errors
    /// [`ErrorKind::Io`] if it cannot be read, and [`ErrorKind::Load`] if it is not a recording
    /// or has a newer format.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let Recording { models, calls } = HEADER.open(path, read_json(path)?)?;
        if models.is_empty() {
            return Err(refusal(path, "it has no model; call through `Recorder::lm`"));
        }
        let digest = |call: &Call| call.unmasked.clone().unwrap_or_else(|| digest(&call.request));
        let by_digest: HashMap<_, _> = calls.iter().map(digest).zip(0..).collect();
        if by_digest.len() < calls.len() {
            return Err(refusal(path, "it lists a request twice; record it again"));
        }
        let calls = calls.into_iter().map(|call| (call, AtomicUsize::new(0))).collect();
        let tape = Arc::new(ReplayState {
            path: path.into(),
            calls,
            by_digest,
            first_miss: OnceLock::new(),
        });
        let stand_in = |model: &Model| {
            let provider = StandIn { tape: Arc::clone(&tape), model: model.clone() };
            let mut builder = Lm::custom(&model.name, provider)
                .settings(model.profile.settings.clone())
                .max_retries(model.profile.max_retries);
            builder.policy.is_recorded = true;
            builder.build().map_err(|error| refusal(path, error))
        };
        let lms = models.iter().map(stand_in).collect::<Result<_>>()?;
        Ok(Self { tape, lms })
    }

    /// The first model that was recorded, with its name, settings and price.
    pub fn lm(&self) -> Lm {
        self.lms[0].clone()
    }

    /// Every model, in the order in which they were given to the recorder.
    pub fn lms(&self) -> &[Lm] {
        &self.lms
    }

    /// A context with the first model.
    pub fn context(&self) -> Context {
        Context::new(self.lm())
    }

    /// The error of the first request that had no recorded answer. Check it after code that goes
    /// on past a failed call, such as a batch.
    pub fn first_miss(&self) -> Option<&Error> {
        self.tape.first_miss.get()
    }

    /// How many recorded answers have not been asked for.
    pub fn unused(&self) -> usize {
        let left = |(call, asked): &(Call, AtomicUsize)| {
            call.outcomes.len().saturating_sub(asked.load(Ordering::Relaxed))
        };
        self.tape.calls.iter().map(left).sum()
    }
}

impl ReplayState {
    fn answer(&self, sent: &str) -> Result<Reply> {
        let Some(&at) = self.by_digest.get(&digest(sent)) else {
            let recorded = self.calls.iter().map(|(call, _)| &call.request);
            let nearest = recorded.max_by_key(|recorded| transcript::likeness(recorded, sent));
            let difference = transcript::difference(nearest.map_or("", String::as_str), sent);
            return Err(self.miss(format_args!(
                "does not have this request; record it again if the change is meant. From the nearest recorded request (-) to this one (+):\n{difference}"
            )));
        };
        let (Call { outcomes, .. }, asked) = &self.calls[at];
        let turn = asked.fetch_add(1, Ordering::Relaxed);
        match outcomes.get(turn) {
            Some(outcome) => outcome.clone().replay(turn + 1 == outcomes.len()),
            None => Err(self.miss(format_args!(
                "has {} of this request, and this is number {}; load it again for another run",
                outcomes.len(),
                turn + 1
            ))),
        }
    }

    fn miss(&self, cause: fmt::Arguments) -> Error {
        let message = format!("the recording {} {cause}", self.path.display());
        let error = Error::unspent(ErrorKind::Load, message);
        self.first_miss.get_or_init(|| error.clone());
        error
    }
}

impl Provider for StandIn {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        self.tape.answer(&transcript::of(&self.model.name, request))
    }

    async fn stream(&self, request: &Request, sink: Sink<'_>) -> Result<Reply> {
        self.complete(request).await.inspect(|reply| stream_words(reply, sink))
    }

    fn enforcement(&self, schema: &Schema) -> Enforcement {
        self.model.enforcement(schema)
    }

    fn supports_tools(&self) -> bool {
        self.model.profile.supports_tools
    }

    fn forces_tools(&self) -> bool {
        self.model.profile.forces_tools
    }

    /// It is new each time, so that no cache entry answers in place of the recording.
    // A request that the real model refused is not in the recording.
    fn supports_probabilities(&self) -> bool {
        true
    }

    fn identity(&self) -> Option<String> {
        Some(format!("replay {}", fastrand::u64(..)))
    }

    /// Each reply states its own cost, so this only lets budgets price a call beforehand.
    fn price(&self) -> Option<Price> {
        self.model.profile.price
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").field("path", &self.tape.path).finish_non_exhaustive()
    }
}
