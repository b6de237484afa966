//! What a job's journal holds about its batches. A change here is a change to the stored format.
//!
//! A batch is put on record before it is created, so that one whose id was lost in a crash can be
//! looked for at the vendor.

use std::collections::HashSet;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::journal::{Journal, JournalStore, StepId};
use crate::lm::hosts::batch::SECONDS_PER_DAY;
use crate::util::unique::unique_name;

/// What is known of a batch before it is created.
#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub tag: String,
    /// In days since 1970.
    pub day: u64,
    pub rows: Vec<StepId>,
}

impl Plan {
    pub fn new(rows: &[StepId]) -> Self {
        let day = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / SECONDS_PER_DAY;
        Self { tag: format!("dspy-{}", unique_name()), day, rows: rows.into() }
    }
}

/// A batch that has, or may have, results which are not in the journal yet.
pub(super) struct OpenBatch {
    number: usize,
    pub plan: Plan,
    /// The rows that have not been given their result.
    pub undelivered: HashSet<StepId>,
    /// `None` if it is not known whether the vendor has the batch.
    pub vendor_id: Option<String>,
    /// Whether the vendor's list has been seen without it.
    pub was_missed: bool,
}

pub(super) struct BatchRecord {
    journal: Journal,
    count: usize,
    /// The vendor's ids of all the job's batches.
    pub vendor_ids: HashSet<String>,
}

impl BatchRecord {
    pub async fn read(journal: Journal) -> Result<(Self, Vec<OpenBatch>)> {
        let mut record = Self { journal, count: 0, vendor_ids: HashSet::new() };
        let mut open: Vec<OpenBatch> = Vec::new();
        while let Some(plan) = record.journal.read::<Plan>(&key(record.count, "plan")).await? {
            let number = record.count;
            record.count += 1;
            // A row that was sent again has failed in the earlier batch.
            for earlier in &mut open {
                plan.rows.iter().for_each(|row| _ = earlier.undelivered.remove(row));
            }
            let vendor_id: Option<String> = record.journal.read(&key(number, "id")).await?;
            record.vendor_ids.extend(vendor_id.clone());
            if record.journal.read::<bool>(&key(number, "closed")).await?.is_none() {
                let mut batch = OpenBatch::new(number, plan, vendor_id);
                for row in &batch.plan.rows {
                    if record.journal.read::<bool>(&failure_key(number, row)).await?.is_some() {
                        batch.undelivered.remove(row);
                    }
                }
                open.push(batch);
            }
        }
        Ok((record, open))
    }

    pub async fn add(&mut self, plan: Plan) -> Result<OpenBatch> {
        self.journal.write(&key(self.count, "plan"), &plan).await?;
        self.journal.flush().await?;
        self.count += 1;
        Ok(OpenBatch::new(self.count - 1, plan, None))
    }

    pub async fn set_vendor_id(&mut self, batch: &mut OpenBatch, id: String) -> Result<()> {
        self.journal.write(&key(batch.number, "id"), &id).await?;
        self.vendor_ids.insert(id.clone());
        batch.vendor_id = Some(id);
        Ok(())
    }

    /// Notes that the batch has only an error for this row, so that a later run sends it anew.
    pub async fn note_failure(&self, batch: &OpenBatch, row: &StepId) -> Result<()> {
        self.journal.write(&failure_key(batch.number, row), &true).await.map(drop)
    }

    /// Notes that there is nothing more to get from the batch.
    pub async fn close(&self, batch: &OpenBatch) -> Result<()> {
        self.journal.write(&key(batch.number, "closed"), &true).await.map(drop)
    }
}

impl OpenBatch {
    fn new(number: usize, plan: Plan, vendor_id: Option<String>) -> Self {
        let undelivered = plan.rows.iter().copied().collect();
        Self { number, plan, undelivered, vendor_id, was_missed: false }
    }
}

fn key(number: usize, part: &str) -> String {
    format!("batch.{number}.{part}")
}

fn failure_key(number: usize, row: &StepId) -> String {
    key(number, &format!("failed.{row}"))
}
