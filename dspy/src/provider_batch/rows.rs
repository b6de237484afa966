//! The requests that wait for a batch's results.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use indexmap::IndexMap;
use tokio::sync::{Notify, oneshot};

use crate::error::{Error, Result};
use crate::journal::{NewCall, StepId};
use crate::lm::Lm;
use crate::lm::hosts::batch::BatchApi;
use crate::util::sync::lock;

#[derive(Default)]
pub(super) struct Rows {
    waiting: Mutex<IndexMap<StepId, WaitingRow>>,
    apis: Mutex<Vec<Arc<BatchApi>>>,
    /// Wakes the job when a request has come to wait.
    pub arrival: Notify,
}

struct WaitingRow {
    api: Arc<BatchApi>,
    /// It is dropped once the vendor has it.
    text: Option<Arc<str>>,
    result: oneshot::Sender<Result<String>>,
}

/// Rows for one API.
pub(super) struct Group {
    pub api: Arc<BatchApi>,
    pub ids: Vec<StepId>,
    pub texts: Vec<Arc<str>>,
}

/// Takes a row off the list if its call is cancelled, as by a time budget.
struct Registration {
    rows: Arc<Rows>,
    id: StepId,
}

impl Drop for Registration {
    fn drop(&mut self) {
        lock(&self.rows.waiting).swap_remove(&self.id);
    }
}

impl Rows {
    /// The model through which `call` becomes a row.
    pub fn lm_for(self: &Arc<Self>, call: &NewCall) -> Result<Lm> {
        let api = self.api_of(&call.lm)?;
        let id = call.id();
        let rows = Arc::clone(self);
        let row_api = Arc::clone(&api);
        let send =
            move |text| Box::pin(Arc::clone(&rows).wait(Arc::clone(&row_api), id, text)) as _;
        Ok(call.lm.batched(api, id.to_string(), Box::new(send)))
    }

    fn api_of(&self, lm: &Lm) -> Result<Arc<BatchApi>> {
        let mut apis = lock(&self.apis);
        if let Some(api) = apis.iter().find(|api| api.serves(lm)) {
            return Ok(Arc::clone(api));
        }
        let api = Arc::new(BatchApi::of(lm)?);
        apis.push(Arc::clone(&api));
        Ok(api)
    }

    async fn wait(
        self: Arc<Self>,
        api: Arc<BatchApi>,
        id: StepId,
        text: Arc<str>,
    ) -> Result<String> {
        let (sender, result) = oneshot::channel();
        lock(&self.waiting).insert(id, WaitingRow { api, text: Some(text), result: sender });
        self.arrival.notify_one();
        let _registration = Registration { rows: self, id };
        result.await.unwrap_or_else(|_| Err(Error::other("the job has ended")))
    }

    pub fn count(&self) -> usize {
        lock(&self.waiting).len()
    }

    pub fn has(&self, id: &StepId) -> bool {
        lock(&self.waiting).contains_key(id)
    }

    /// The API of the first of these rows that is waiting, if any is.
    pub fn api_of_any<'a>(
        &self,
        mut ids: impl Iterator<Item = &'a StepId>,
    ) -> Option<Arc<BatchApi>> {
        let waiting = lock(&self.waiting);
        ids.find_map(|id| waiting.get(id)).map(|row| Arc::clone(&row.api))
    }

    /// The waiting rows that no batch has.
    pub fn unsent(&self, is_in_batch: impl Fn(&StepId) -> bool) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        for (id, row) in lock(&self.waiting).iter().filter(|(id, _)| !is_in_batch(id)) {
            let Some(text) = &row.text else { continue };
            let known = groups.iter().position(|group| Arc::ptr_eq(&group.api, &row.api));
            let position = known.unwrap_or_else(|| {
                groups.push(Group {
                    api: Arc::clone(&row.api),
                    ids: Vec::new(),
                    texts: Vec::new(),
                });
                groups.len() - 1
            });
            groups[position].ids.push(*id);
            groups[position].texts.push(Arc::clone(text));
        }
        groups
    }

    pub fn mark_sent(&self, ids: &[StepId]) {
        let mut waiting = lock(&self.waiting);
        for id in ids {
            if let Some(row) = waiting.get_mut(id) {
                row.text = None;
            }
        }
    }

    /// Gives a row its result, and tells whether it was waiting.
    pub fn deliver(&self, id: StepId, result: impl FnOnce() -> Result<String>) -> bool {
        let Some(row) = lock(&self.waiting).swap_remove(&id) else { return false };
        // A retry goes in the next batch, which is wait enough.
        row.result.send(result().map_err(|error| error.with_retry_after(Duration::ZERO))).is_ok()
    }
}
