//! Runs that outlive a process.
//!
//! A run's [`Journal`] holds its model replies and tool results. Running the program again on the
//! same input replays them and goes on. Crash recovery, [pauses](crate::Module::start), vendors'
//! batch APIs and the optimizers' checkpoints all rest on that.

mod decision;
mod deferral;
mod effect;
mod embedding;
mod entry;
mod file;
mod frame;
mod history;
mod model;
mod order;
mod pass;
mod step;
mod store;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::OnceCell;

pub use self::decision::{Decision, PendingCall};
pub(crate) use self::deferral::{Deferral, DeferredEnding, run_deferring};
pub(crate) use self::effect::{Effect, ToolUse};
pub(crate) use self::file::FileStore;
pub(crate) use self::frame::{Cursor, StepId};
pub(crate) use self::model::NewCall;
pub(crate) use self::pass::{Ending, Pass, changed};
use self::store::DynStore;
pub use self::store::JournalStore;
pub(crate) use self::store::MemoryStore;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::util::unique::unique_name;

const ID_KEY: &str = "id";
const SIDE_EFFECTS_KEY: &str = "has_side_effects";

/// The model replies, tool results and retrieved passages of one run. Clones share them.
///
/// Under [`Context::with_journal`], each is stored before the program sees it. When the program is
/// run again on the same input, nothing that finished is done again. Give each run a journal of
/// its own, because a second run of the same calls would be answered from the first.
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let model = dspy::testing::Scripted::replies([r#"{"answer": "Oslo"}"#]);
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("run.jsonl");
/// for _ in 0..2 {
///     let cx = model.context().with_journal(dspy::Journal::open(&path)?);
///     let out = Predict::<Qa>::new().call(&cx, QaInput::new("Capital of Norway?")).await?;
///     assert_eq!(out.answer, "Oslo");
/// }
/// assert_eq!(model.calls(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Journal {
    store: Arc<dyn DynStore>,
    /// Part of every call's id, which keeps idempotency keys apart between runs.
    id: Arc<OnceCell<String>>,
}

impl Journal {
    /// The journal in this file, which is made if there is none. It survives `kill -9`.
    ///
    /// The file holds what models and tools said, so on Unix only its owner may read it.
    ///
    /// # Errors
    /// [`ErrorKind::Io`] if it cannot be opened, or [`ErrorKind::Load`] if it is another kind of
    /// file, is damaged, or is from a newer release.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        FileStore::open(path.as_ref()).map(Self::new)
    }

    /// A journal that lasts as long as this process. It lets a failed call be tried again without
    /// repeating its finished steps.
    pub fn memory() -> Self {
        Self::new(MemoryStore::default())
    }

    /// A journal in a store of your own.
    pub fn new(store: impl JournalStore) -> Self {
        Self { store: Arc::new(store), id: Arc::default() }
    }

    /// A journal that goes on with a run whose id is known.
    pub(crate) fn with_id(store: impl JournalStore, id: String) -> Self {
        Self { store: Arc::new(store), id: Arc::new(OnceCell::new_with(Some(id))) }
    }

    /// The random name that the journal was given when it was first used.
    pub(crate) async fn id(&self) -> Result<&str> {
        let read_or_make = || async {
            if let Some(id) = self.read(ID_KEY).await? {
                return Ok(id);
            }
            self.write(ID_KEY, &unique_name()).await?;
            self.read(ID_KEY).await?.ok_or_else(lost_entry)
        };
        Ok(self.id.get_or_try_init(read_or_make).await?)
    }

    /// Notes that a tool which is not safe to repeat has been started.
    async fn note_side_effect(&self) -> Result<()> {
        self.write(SIDE_EFFECTS_KEY, &true).await.map(drop)
    }

    async fn has_side_effects(&self) -> Result<bool> {
        Ok(self.read(SIDE_EFFECTS_KEY).await?.unwrap_or(false))
    }

    pub(crate) async fn read<T: serde::de::DeserializeOwned>(
        &self,
        key: &str,
    ) -> Result<Option<T>> {
        let Some(entry) = self.store.read(key).await? else { return Ok(None) };
        serde_json::from_str(&entry).map(Some).map_err(|cause| {
            let message = format!("the journal's entry `{key}` is damaged: {cause}");
            Error::unspent(ErrorKind::Load, message)
        })
    }

    /// Stores `value` unless the key is taken, and tells whether it did.
    pub(crate) async fn write(&self, key: &str, value: &impl serde::Serialize) -> Result<bool> {
        let entry = serde_json::to_string(value)?;
        self.store.write(key, &entry).await
    }
}

impl JournalStore for Journal {
    async fn get(&self, key: &str) -> Result<Option<String>> {
        self.store.read(key).await
    }

    async fn insert(&self, key: &str, entry: &str) -> Result<bool> {
        self.store.write(key, entry).await
    }

    async fn flush(&self) -> Result<()> {
        self.store.sync().await
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").finish_non_exhaustive()
    }
}

impl Context {
    /// Keeps what is done under the derived context in `journal`, and replays what it has.
    ///
    /// Repeating a call under the same context after it has succeeded starts a new call. Repeating
    /// it after a failure or a cancellation resumes from where it stopped.
    #[must_use]
    pub fn with_journal(&self, journal: Journal) -> Self {
        self.with_value(Cursor::new(journal, StepId::ROOT))
    }

    pub(crate) fn has_journal(&self) -> bool {
        self.value::<Cursor>().is_some()
    }
}

fn lost_entry() -> Error {
    Error::unspent(ErrorKind::Load, "the journal's store does not give back an entry that it has")
}
