//! The entries of one step, in order. They are stored under the keys `<id>.0`, `<id>.1` and so on,
//! so of two processes that have read the same entries, only one can add the next.

use super::entry::Entry;
use super::{Journal, StepId};
use crate::error::Result;

pub(super) struct History {
    /// The step's id in this journal, which is also the id that a tool call is known by.
    pub id: String,
    pub entries: Vec<Entry>,
}

/// Where a step's next entry goes.
#[derive(Clone)]
pub(super) struct Slot {
    pub id: String,
    pub position: usize,
}

impl History {
    pub async fn of(journal: &Journal, step: StepId) -> Result<Self> {
        let id = step.child(&journal.id().await?).to_string();
        let mut history = Self { id, entries: Vec::new() };
        while let Some(entry) = history.next_slot().read(journal).await? {
            history.entries.push(entry);
        }
        Ok(history)
    }

    pub fn next_slot(&self) -> Slot {
        Slot { id: self.id.clone(), position: self.entries.len() }
    }
}

impl Slot {
    pub async fn read(&self, journal: &Journal) -> Result<Option<Entry>> {
        journal.read(&self.key()).await
    }

    /// Tells whether the slot was still free.
    pub async fn fill(&self, journal: &Journal, entry: &Entry) -> Result<bool> {
        journal.write(&self.key(), entry).await
    }

    /// Stores the entry here or in the first free slot after it, and gives the slot after that.
    pub async fn fill_or_follow(mut self, journal: &Journal, entry: &Entry) -> Result<Self> {
        while !self.fill(journal, entry).await? {
            self.read(journal).await?.ok_or_else(super::lost_entry)?;
            self.position += 1;
        }
        Ok(self.next())
    }

    pub fn next(self) -> Self {
        Self { position: self.position + 1, ..self }
    }

    fn key(&self) -> String {
        format!("{}.{}", self.id, self.position)
    }
}
