//! Runs that stop for a person's decision, and go on later in any process.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::Path;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{Module, Parameters, Prediction};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::journal::{
    Cursor, Decision, Ending, Journal, JournalStore, MemoryStore, Pass, PendingCall, StepId,
    changed,
};
use crate::record::Usage;
use crate::schema::to_json_text;
use crate::util::stored::Header;
use crate::util::unique::unique_name;

const HEADER: Header = Header { format: "dspy-paused-run", version: 1 };

/// How far [`Module::start`] or [`Module::resume`] got.
#[derive(Debug)]
#[must_use = "a paused run is lost unless it is kept"]
#[expect(clippy::large_enum_variant, reason = "an outcome is matched as it comes, not stored")]
pub enum RunOutcome<T> {
    /// The program has ended.
    Done(Prediction<T>),
    /// The program waits for decisions about tool calls.
    Paused(PausedRun),
}

/// A run that waits for decisions about its [`pending`](Self::pending) tool calls.
///
/// Store it in any self-describing serde format, such as JSON. It holds the input, the model's
/// replies and the tools' results, and no key or context value. Keep it on the server: whoever can
/// change it can approve its calls.
#[derive(Clone)]
pub struct PausedRun(Box<RunState>);

#[derive(Clone, Serialize, Deserialize)]
struct RunState {
    journal_id: String,
    root: StepId,
    /// A digest of each predictor's signature and tuning, by name.
    predictors: BTreeMap<String, String>,
    // The input and the entries are JSON text, so that no store can round or reorder them.
    input: String,
    entries: BTreeMap<String, String>,
    pending: Vec<PendingCall>,
    decisions: BTreeMap<String, Decision>,
    usage: Usage,
    cost: Option<f64>,
}

impl PausedRun {
    /// The calls that the run waits for. Parallel branches may each have some.
    pub fn pending(&self) -> &[PendingCall] {
        &self.0.pending
    }

    /// Lets the call with this id run when the run is resumed.
    ///
    /// # Errors
    /// [`ErrorKind::Input`] if no pending call has this id.
    pub fn approve(&mut self, id: &str) -> Result<()> {
        self.decide(id, Decision::Approve)
    }

    /// Keeps the call from running. The model is told the reason, and goes on.
    ///
    /// # Errors
    /// As [`approve`](Self::approve).
    pub fn refuse(&mut self, id: &str, reason: impl Into<String>) -> Result<()> {
        self.decide(id, Decision::Refuse(reason.into()))
    }

    /// Gives the model `result` in place of running the call.
    ///
    /// # Errors
    /// As [`approve`](Self::approve), or [`ErrorKind::Other`] if the result is not JSON.
    pub fn answer(&mut self, id: &str, result: impl Serialize) -> Result<()> {
        self.decide(id, Decision::Answer(serde_json::from_str(&to_json_text(&result)?)?))
    }

    /// Approves, refuses or answers the call with this id, replacing any earlier decision about it.
    ///
    /// # Errors
    /// As [`approve`](Self::approve).
    pub fn decide(&mut self, id: &str, decision: Decision) -> Result<()> {
        if !self.pending().iter().any(|call| call.id == id) {
            let message = format!("this run has no pending call with the id {id:?}");
            return Err(Error::unspent(ErrorKind::Input, message));
        }
        self.0.decisions.insert(id.into(), decision);
        Ok(())
    }

    /// An id for the run, as 32 hex digits, which stays the same across its pauses. Use it to name
    /// the run's journal, so that no tool call runs twice even if several copies are resumed.
    pub fn id(&self) -> String {
        self.0.root.child(&self.0.journal_id).to_string()
    }

    /// The input that the run was started with.
    ///
    /// # Errors
    /// [`ErrorKind::Load`] if it is not an `I`.
    pub fn input<I: DeserializeOwned>(&self) -> Result<I> {
        serde_json::from_str(&self.0.input)
            .map_err(|cause| changed(&format!("its input no longer fits ({cause})")))
    }

    /// The tokens that the run has used so far.
    pub fn usage(&self) -> Usage {
        self.0.usage
    }

    /// What it has cost so far in US dollars, or `None` if the cost of any call is unknown.
    pub fn cost(&self) -> Option<f64> {
        self.0.cost
    }
}

impl Serialize for PausedRun {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        HEADER.above(&self.0).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for PausedRun {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(deserializer)?;
        HEADER.open(Path::new("the paused run"), json).map(Self).map_err(D::Error::custom)
    }
}

impl fmt::Debug for PausedRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PausedRun").field("pending", &self.pending()).finish_non_exhaustive()
    }
}

pub(super) async fn start<M>(
    module: &M,
    cx: &Context,
    input: M::Input,
) -> Result<RunOutcome<M::Output>>
where
    M: Module<Input: Serialize> + ?Sized,
{
    let json = to_json_text(&input).map_err(|cause| {
        Error::unspent(ErrorKind::Input, format!("the input cannot be stored: {cause}"))
    })?;
    let place = cx.value::<Cursor>().map(|outer| Place(Some(outer.child(&("run", &json)))));
    let (journal_id, root) = match place.as_ref().and_then(|place| place.0.as_ref()) {
        Some(cursor) => (cursor.journal.id().await?.to_owned(), cursor.id()),
        None => (unique_name(), StepId::ROOT),
    };
    let state = Box::new(RunState {
        journal_id,
        root,
        predictors: digests_of_predictors(module),
        input: json,
        entries: BTreeMap::new(),
        pending: Vec::new(),
        decisions: BTreeMap::new(),
        usage: Usage::default(),
        cost: Some(0.0),
    });
    let outcome = go_on(module, cx, input, state).await;
    if let (Ok(RunOutcome::Done(_)), Some(mut place)) = (&outcome, place) {
        place.0 = None;
    }
    outcome
}

/// A run's place in the context's journal. Unless the run ends, the next `start` gets it again.
struct Place(Option<Cursor>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.iter().for_each(Cursor::release);
    }
}

pub(super) async fn resume<M>(
    module: &M,
    cx: &Context,
    run: PausedRun,
) -> Result<RunOutcome<M::Output>>
where
    M: Module<Input: DeserializeOwned> + ?Sized,
{
    let now = digests_of_predictors(module);
    let then = &run.0.predictors;
    if let Some(name) = then.keys().chain(now.keys()).find(|name| then.get(*name) != now.get(*name))
    {
        let how = match (then.contains_key(name), now.contains_key(name)) {
            (true, true) => "has other fields, tools, instructions or demos",
            (true, false) => "is gone",
            (false, _) => "is new",
        };
        return Err(changed(&format!("the predictor `{name}` {how}")));
    }
    let input = run.input()?;
    go_on(module, cx, input, run.0).await
}

async fn go_on<M: Module + ?Sized>(
    module: &M,
    cx: &Context,
    input: M::Input,
    mut state: Box<RunState>,
) -> Result<RunOutcome<M::Output>> {
    let own = MemoryStore::of(std::mem::take(&mut state.entries));
    let shared = cx.value::<Cursor>().map(|outer| outer.journal.clone());
    let journal = Journal::with_id(RunStore { own: own.clone(), shared }, state.journal_id.clone());
    let expected = store_decisions(&journal, &mut state).await?;
    let aside = cx.aside();
    let (run_cx, pass) = Pass::begin(&aside, Cursor::new(journal, state.root));
    pass.expect(expected);
    let ending = pass.drive(Box::pin(module.call(&run_cx, input))).await;
    let tally = aside.take_tally();
    match ending {
        Ending::Finished(Ok(prediction)) => {
            cx.adopt(&tally.trace);
            Ok(RunOutcome::Done(prediction))
        }
        Ending::Finished(Err(error)) => Err(tally.spend.charge_to(error)),
        Ending::Waiting(pending) => {
            state.entries = own.entries();
            state.pending = pending;
            state.usage = tally.spend.usage;
            state.cost = tally.spend.cost;
            Ok(RunOutcome::Paused(PausedRun(state)))
        }
    }
}

/// Moves the decisions into the journal, and gives the ids of the calls that the run has to reach.
async fn store_decisions(journal: &Journal, state: &mut RunState) -> Result<HashSet<String>> {
    let mut was_resumed_before = false;
    for call in &state.pending {
        if let Some(decision) = state.decisions.remove(&call.id) {
            journal.decide(call, decision).await?;
        }
        was_resumed_before |= journal.has_moved_on(call).await?;
    }
    // Then the tool that a call was under may have finished, and the call is not come to again.
    if was_resumed_before {
        return Ok(HashSet::new());
    }
    Ok(state.pending.iter().map(|call| call.id.clone()).collect())
}

fn digests_of_predictors(module: &(impl Parameters + ?Sized)) -> BTreeMap<String, String> {
    let named = module.named_predictors().into_iter();
    named
        .map(|(name, predictor)| {
            let parts = (predictor.input_schema(), predictor.output_schema(), predictor.tuning());
            (name, StepId::ROOT.child(&parts).to_string())
        })
        .collect()
}

/// The entries that travel with a paused run, in front of the context's journal if it has one.
struct RunStore {
    own: MemoryStore,
    shared: Option<Journal>,
}

impl JournalStore for RunStore {
    async fn get(&self, key: &str) -> Result<Option<String>> {
        if let Some(entry) = self.own.get(key).await? {
            return Ok(Some(entry));
        }
        let Some(shared) = &self.shared else { return Ok(None) };
        let entry = shared.get(key).await?;
        if let Some(entry) = &entry {
            self.own.insert(key, entry).await?;
        }
        Ok(entry)
    }

    async fn insert(&self, key: &str, entry: &str) -> Result<bool> {
        if let Some(shared) = &self.shared
            && !shared.insert(key, entry).await?
        {
            return Ok(false);
        }
        self.own.insert(key, entry).await
    }

    async fn flush(&self) -> Result<()> {
        match &self.shared {
            Some(shared) => shared.flush().await,
            None => Ok(()),
        }
    }
}
