//! Lets identical calls that overlap share one request.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use super::Key;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Lm, Reply};
use crate::record::Usage;
use crate::util::sync::lock;

/// What decides how a call goes, apart from its request.
#[derive(Clone, Copy)]
pub(in crate::context) struct Caller<'a> {
    /// It has the key, the timeout and the number of retries.
    pub lm: &'a Lm,
    /// Whether a budget may put a limit on the reply.
    pub is_metered: bool,
    pub is_streaming: bool,
}

impl Caller<'_> {
    /// Whether another caller of the same model might not have had this error.
    fn may_have_caused(&self, error: &Error) -> bool {
        match error.kind() {
            ErrorKind::Budget => true,
            // A stream is not retried once it has begun.
            _ if error.is_retryable() => self.is_streaming,
            _ => self.is_metered,
        }
    }
}

/// The requests in flight.
#[derive(Default)]
pub(super) struct Flights(Mutex<HashMap<Key, Weak<Flight>>>);

/// The callers of one request. They take turns, and each sends it unless an earlier one has left
/// an outcome that holds for it too.
struct Flight {
    key: Key,
    first_lm: Lm,
    outcome: tokio::sync::Mutex<Option<FlightResult>>,
    flights: Arc<Flights>,
}

enum FlightResult {
    Reply(Box<Reply>),
    /// This holds only for the callers of the same model.
    Failure {
        error: Error,
        lm: Lm,
    },
}

impl Flights {
    /// Runs `call`, or gives the result of an identical call that overlaps with it.
    pub async fn share(
        self: &Arc<Self>,
        key: Key,
        caller: Caller<'_>,
        call: impl Future<Output = Result<Reply>>,
    ) -> Result<Reply> {
        let flight = self.join(key, caller.lm);
        let turn = flight.outcome.lock();
        let mut outcome = if flight.first_lm.is_clone_of(caller.lm) {
            turn.await
        } else {
            // The other model may have a longer timeout, or a queue of its own.
            match tokio::time::timeout(caller.lm.patience(), turn).await {
                Ok(outcome) => outcome,
                Err(_) => return call.await,
            }
        };
        match &*outcome {
            Some(FlightResult::Reply(reply)) => return Ok(super::as_hit(Reply::clone(reply))),
            Some(FlightResult::Failure { error, lm }) if lm.is_clone_of(caller.lm) => {
                return Err(error.clone().with_usage(Usage::default()).with_cost(0.0));
            }
            _ => {}
        }
        let result = call.await;
        *outcome = match &result {
            Ok(reply) => Some(FlightResult::Reply(Box::new(reply.clone()))),
            Err(error) if caller.may_have_caused(error) => return result,
            Err(error) => {
                Some(FlightResult::Failure { error: error.clone(), lm: caller.lm.clone() })
            }
        };
        flight.close();
        result
    }

    /// Has the next caller of this request start afresh.
    pub fn forget(&self, key: Key) {
        lock(&self.0).remove(&key);
    }

    fn join(self: &Arc<Self>, key: Key, lm: &Lm) -> Arc<Flight> {
        let mut flights = lock(&self.0);
        if let Some(flight) = flights.get(&key).and_then(Weak::upgrade) {
            return flight;
        }
        let flight = Arc::new(Flight {
            key,
            first_lm: lm.clone(),
            outcome: tokio::sync::Mutex::default(),
            flights: Arc::clone(self),
        });
        flights.insert(key, Arc::downgrade(&flight));
        flight
    }
}

impl Flight {
    /// Keeps later callers from joining, as they should ask the store or the model anew.
    fn close(&self) {
        let mut flights = lock(&self.flights.0);
        if flights.get(&self.key).is_some_and(|flight| std::ptr::eq(flight.as_ptr(), self)) {
            flights.remove(&self.key);
        }
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.close();
    }
}
