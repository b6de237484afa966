//! A round: send the waiting rows in batches, and wait for all of their results.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::value::RawValue;

use super::record::{BatchRecord, OpenBatch, Plan};
use super::rows::{Group, Rows};
use crate::error::{Error, ErrorKind, Result};
use crate::journal::{Journal, StepId};
use crate::lm::hosts::batch::{BatchApi, Mark, Progress};
use crate::util::sync::lock;

/// The job ends with the vendor's error after this many tries in a row to send a batch.
const MAX_FAILED_SUBMISSIONS: u32 = 10;
/// The same for polls, which cost nothing.
const MAX_FAILED_POLLS: u32 = 30;
/// Allows for clocks that differ, and for a batch that was created just after midnight.
const DAYS_OF_SLACK: u64 = 2;
const MAX_PAGES: usize = 1000;

/// The rows that have been given a result, and whose calls have yet to put it in the journal.
pub(super) type Unstored = Arc<Mutex<HashSet<StepId>>>;

pub(super) struct Batches {
    record: BatchRecord,
    open: Vec<OpenBatch>,
    rows: Arc<Rows>,
    unstored: Unstored,
    poll_interval: Duration,
    failed_submissions: u32,
    failed_polls: u32,
}

/// What a search of the vendor's list has shown.
enum Search {
    Found(String),
    NotThere,
    /// A batch that may be the one has yet to end, and only its results can tell.
    Undecided,
}

impl Batches {
    pub async fn open(
        journal: Journal,
        rows: Arc<Rows>,
        unstored: Unstored,
        poll_interval: Duration,
    ) -> Result<Self> {
        let (record, open) = BatchRecord::read(journal).await?;
        Ok(Self {
            record,
            open,
            rows,
            unstored,
            poll_interval,
            failed_submissions: 0,
            failed_polls: 0,
        })
    }

    pub async fn run_round(&mut self) -> Result<()> {
        self.close_spent().await?;
        let is_in_batch =
            |id: &StepId| self.open.iter().any(|batch| batch.undelivered.contains(id));
        let mut is_all_sent = true;
        for group in self.rows.unsent(is_in_batch) {
            is_all_sent &= self.send_group(group).await?;
        }
        let mut is_waiting = self.poll_all().await?;
        if !is_waiting && !is_all_sent {
            tokio::time::sleep(self.poll_interval).await;
        }
        while is_waiting {
            tokio::time::sleep(self.poll_interval).await;
            is_waiting = self.poll_all().await?;
        }
        Ok(())
    }

    /// Closes the batches whose results are all in the journal, so that no restart reads them.
    async fn close_spent(&mut self) -> Result<()> {
        let is_spent = |batch: &mut OpenBatch| {
            // A row that waits again has failed, and has nothing to store.
            let unstored = lock(&self.unstored);
            let is_in_hand = |id: &StepId| unstored.contains(id) && !self.rows.has(id);
            batch.undelivered.is_empty() && !batch.plan.rows.iter().any(is_in_hand)
        };
        let spent: Vec<_> = self.open.extract_if(.., is_spent).collect();
        for batch in &spent {
            self.record.close(batch).await?;
        }
        Ok(())
    }

    /// Tells whether all the rows were sent. If not, the rest go in the next round.
    async fn send_group(&mut self, Group { api, mut ids, mut texts }: Group) -> Result<bool> {
        while !ids.is_empty() {
            let count = api.first_batch(&texts);
            let batch_ids: Vec<_> = ids.drain(..count).collect();
            let batch_texts: Vec<_> = texts.drain(..count).collect();
            match self.send(&api, &batch_ids, &batch_texts).await? {
                Ok(()) => self.failed_submissions = 0,
                Err(error) => {
                    count_failure(&mut self.failed_submissions, MAX_FAILED_SUBMISSIONS, error)?;
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// The outer error is the journal's, and the inner one the vendor's.
    async fn send(
        &mut self,
        api: &BatchApi,
        ids: &[StepId],
        texts: &[Arc<str>],
    ) -> Result<Result<()>> {
        let plan = Plan::new(ids);
        let creation = match api.prepare(&plan.tag, texts).await {
            Ok(creation) => creation,
            Err(error) => return Ok(Err(error)),
        };
        let mut batch = self.record.add(plan).await?;
        match api.create(creation).await {
            Ok(id) => {
                tracing::info!(target: "dspy", "sent {} requests in the batch {id}", ids.len());
                self.record.set_vendor_id(&mut batch, id).await?;
                self.rows.mark_sent(ids);
                self.open.push(batch);
                Ok(Ok(()))
            }
            Err(error) if is_refusal(&error) => {
                self.record.close(&batch).await?;
                Ok(Err(error))
            }
            // The vendor may have it all the same, so it is looked for before it is sent again.
            Err(error) => {
                self.open.push(batch);
                Ok(Err(error))
            }
        }
    }

    /// Asks about each batch that a row waits for, and tells whether any row still does.
    async fn poll_all(&mut self) -> Result<bool> {
        let mut is_waiting = false;
        let mut failure = None;
        for mut batch in std::mem::take(&mut self.open) {
            if let Some(api) = self.rows.api_of_any(batch.undelivered.iter()) {
                match self.poll(&api, &mut batch).await {
                    Ok(has_ended) => is_waiting |= !has_ended,
                    Err(error) => failure = Some(error),
                }
            }
            self.open.push(batch);
        }
        let Some(error) = failure else {
            self.failed_polls = 0;
            return Ok(is_waiting);
        };
        count_failure(&mut self.failed_polls, MAX_FAILED_POLLS, error).map(|()| true)
    }

    /// Tells whether the batch has given all that it will to the rows that wait.
    async fn poll(&mut self, api: &BatchApi, batch: &mut OpenBatch) -> Result<bool> {
        let id = match batch.vendor_id.clone() {
            Some(id) => id,
            None => match self.search(api, batch).await? {
                Search::Found(id) => {
                    self.record.set_vendor_id(batch, id.clone()).await?;
                    id
                }
                Search::NotThere if batch.was_missed => {
                    batch.undelivered.clear();
                    return self.record.close(batch).await.map(|()| true);
                }
                // A list may lag behind, so it has to lack the batch twice.
                Search::NotThere => {
                    batch.was_missed = true;
                    return Ok(false);
                }
                Search::Undecided => return Ok(false),
            },
        };
        // A row that does not wait yet, as after a restart, gets its line in a later download.
        let mut unseen = batch.undelivered.clone();
        let mut failures = Vec::new();
        let mut on_row = |id: &str, result: Result<&RawValue>| {
            if let Ok(id) = id.parse()
                && unseen.remove(&id)
            {
                match result {
                    Ok(body) => self.deliver(batch, id, || Ok(body.get().to_owned())),
                    Err(error) => failures.push((id, error)),
                }
            }
            ControlFlow::Continue(())
        };
        let Progress::Ended(error) = api.collect(&id, &mut on_row).await? else { return Ok(false) };
        failures.extend(unseen.into_iter().map(|id| (id, error.clone())));
        for (id, error) in failures.into_iter().filter(|(id, _)| self.rows.has(id)) {
            self.record.note_failure(batch, &id).await?;
            self.deliver(batch, id, || Err(error));
        }
        Ok(true)
    }

    fn deliver(&self, batch: &mut OpenBatch, id: StepId, result: impl FnOnce() -> Result<String>) {
        if self.rows.deliver(id, result) {
            batch.undelivered.remove(&id);
            lock(&self.unstored).insert(id);
        }
    }

    /// Looks for a batch whose creation got no clear answer.
    async fn search(&self, api: &BatchApi, batch: &OpenBatch) -> Result<Search> {
        let plan = &batch.plan;
        let is_too_old = |day: Option<u64>| day.is_some_and(|day| day + DAYS_OF_SLACK < plan.day);
        let mut outcome = Search::NotThere;
        let mut after = None;
        for _ in 0..MAX_PAGES {
            let page = api.list(after.as_deref()).await?;
            let is_last = page.batches.last().is_some_and(|listed| is_too_old(listed.day));
            for listed in page.batches {
                let is_it = match listed.mark {
                    _ if self.record.vendor_ids.contains(&listed.id) => Some(false),
                    Mark::Tag(tag) => Some(tag == plan.tag),
                    Mark::Rows(rows) if rows != plan.rows.len() as u64 => Some(false),
                    Mark::Rows(_) => has_row_of(api, &listed.id, plan).await?,
                };
                match is_it {
                    Some(true) => return Ok(Search::Found(listed.id)),
                    Some(false) => {}
                    None => outcome = Search::Undecided,
                }
            }
            after = page.next.filter(|_| !is_last);
            if after.is_none() {
                return Ok(outcome);
            }
        }
        Err(Error::new(ErrorKind::Protocol, "the vendor's list of batches does not end"))
    }
}

/// Whether a batch's first result is for a row of the plan, or `None` if it has not ended.
async fn has_row_of(api: &BatchApi, id: &str, plan: &Plan) -> Result<Option<bool>> {
    let mut is_ours = false;
    let mut on_row = |row: &str, _: Result<&RawValue>| {
        is_ours = row.parse().is_ok_and(|row| plan.rows.contains(&row));
        ControlFlow::Break(())
    };
    match api.collect(id, &mut on_row).await {
        Ok(Progress::Running) => Ok(None),
        Ok(Progress::Ended(_)) => Ok(Some(is_ours)),
        // Its results have been deleted.
        Err(error) if error.status() == Some(404) => Ok(Some(false)),
        Err(error) => Err(error),
    }
}

/// Whether the vendor has said that it did not create the batch.
fn is_refusal(error: &Error) -> bool {
    error.status().is_some_and(|status| (300..500).contains(&status) && status != 408)
}

/// Gives the error back if it is not a passing one, or if there have been too many in a row.
fn count_failure(failures: &mut u32, most: u32, error: Error) -> Result<()> {
    *failures += 1;
    if !error.is_retryable() || *failures >= most {
        return Err(error);
    }
    tracing::warn!(target: "dspy", "{error}; it will be tried again");
    Ok(())
}
