//! How an agent's finished call is written out as fine-tuning data.

use std::sync::Arc;

use crate::adapter::WorkedCall;
use crate::error::Result;
use crate::lm::Lm;
use crate::program::{Demo, Tuning};

type Write = dyn Fn(&Arc<Tuning>, &Lm, &Demo) -> Result<WorkedCall> + Send + Sync;

/// Writes a finished call as the conversation that a model would have had. An agent attaches one
/// to its predictor, whose calls take more than one request and one JSON reply.
pub(crate) struct ConversationWriter(Box<Write>);

impl ConversationWriter {
    pub(super) fn new(
        write: impl Fn(&Arc<Tuning>, &Lm, &Demo) -> Result<WorkedCall> + Send + Sync + 'static,
    ) -> Self {
        Self(Box::new(write))
    }

    pub fn write(&self, tuning: &Arc<Tuning>, lm: &Lm, call: &Demo) -> Result<WorkedCall> {
        self.0(tuning, lm, call)
    }
}
