//! What a model's failures have taught: when to avoid it, and which schemas not to send it.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::Lm;
use crate::error::Error;
use crate::record::Enforcement;
use crate::schema::Schema;
use crate::util::sync::lock;
use crate::util::text::hash_of;

/// How long a model is avoided after an outage, where its server names no time.
const DEFAULT_COOLDOWN: Duration = Duration::from_secs(30);
const LONGEST_COOLDOWN: Duration = Duration::from_secs(600);
/// A service may make schemas at run time without end, so only the latest are remembered.
const MAX_REJECTED_SCHEMAS: usize = 256;

/// Shared by the clones of an [`Lm`].
#[derive(Default)]
pub(super) struct Health {
    avoided_until: Mutex<Option<Instant>>,
    /// The hash of each schema that the server rejected, with the server's words, oldest first.
    rejected_schemas: Mutex<VecDeque<(u64, String)>>,
}

impl Health {
    pub fn is_available(&self) -> bool {
        lock(&self.avoided_until).is_none_or(|until| until <= Instant::now())
    }

    pub fn note_outage(&self, retry_after: Option<Duration>) {
        let cooldown = retry_after.unwrap_or(DEFAULT_COOLDOWN).min(LONGEST_COOLDOWN);
        *lock(&self.avoided_until) = Some(Instant::now() + cooldown);
    }

    pub fn note_answer(&self) {
        *lock(&self.avoided_until) = None;
    }
}

impl Lm {
    /// [`Enforcement::Prompt`] with the server's reason, if it has rejected this schema.
    pub(crate) fn schema_rejection(&self, schema: &Schema) -> Option<Enforcement> {
        if lock(&self.0.health.rejected_schemas).is_empty() {
            return None;
        }
        let wanted = schema_hash(schema);
        let rejected = lock(&self.0.health.rejected_schemas);
        let (_, message) = rejected.iter().find(|(hash, _)| *hash == wanted)?;
        Some(Enforcement::Prompt { reason: format!("the server rejected the schema: {message}") })
    }

    pub(crate) fn note_schema_rejection(&self, schema: &Schema, error: &Error) {
        self.forget_schema_rejection(schema);
        let entry = (schema_hash(schema), error.message().to_owned());
        let mut rejected = lock(&self.0.health.rejected_schemas);
        if rejected.len() == MAX_REJECTED_SCHEMAS {
            rejected.pop_front();
        }
        rejected.push_back(entry);
    }

    pub(crate) fn forget_schema_rejection(&self, schema: &Schema) {
        let unwanted = schema_hash(schema);
        lock(&self.0.health.rejected_schemas).retain(|(hash, _)| *hash != unwanted);
    }
}

fn schema_hash(schema: &Schema) -> u64 {
    hash_of(schema.json_text())
}
