//! How a turn is stored: its fields, and beside them two keys that no signature has.

use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::program::Demo;
use crate::record::Step;

/// Among the inputs of a turn that stands for all those before it.
const SUMMARY: &str = "history_summary";
/// Among the outputs of a turn that made tool calls.
const STEPS: &str = "history_steps";

/// A turn of a [`History`](super::History), taken apart.
#[derive(Default)]
pub(crate) struct HistoryTurn {
    /// The input and the output. A turn that failed has no output.
    pub fields: Demo,
    pub steps: Vec<Step>,
    /// What is left of earlier turns, if it stands for them. It then has no fields.
    pub summary: Option<String>,
}

impl HistoryTurn {
    pub fn from_stored(mut fields: Demo) -> Result<Self> {
        let steps: Option<Vec<Step>> = read(fields.output.shift_remove(STEPS))?;
        let summary = read(fields.input.shift_remove(SUMMARY))?;
        Ok(Self { fields, steps: steps.unwrap_or_default(), summary })
    }

    pub(super) fn into_stored(self) -> Result<Demo> {
        let Self { mut fields, steps, summary } = self;
        if !steps.is_empty() {
            fields.output.insert(STEPS.into(), serde_json::to_value(steps)?);
        }
        if let Some(summary) = summary {
            fields.input.insert(SUMMARY.into(), summary.into());
        }
        Ok(fields)
    }
}

fn read<T: serde::de::DeserializeOwned>(value: Option<Value>) -> Result<Option<T>> {
    serde_json::from_value(value.unwrap_or_default()).map_err(|cause| {
        Error::new(ErrorKind::Input, format!("a turn of the history is damaged: {cause}"))
    })
}
