//! A finished call as a row of a data set.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::Prediction;
use crate::error::{Error, ErrorKind, Result};
use crate::record::{Step, TracedCall};
use crate::schema::to_json_text;
use crate::util::canonical::Canonical;
use crate::util::files::{append_line, io_error};
use crate::util::stored::Header;

pub(crate) const ROW_HEADER: Header = Header { format: "dspy-row", version: 1 };

/// A call's input, output and trace, from [`Prediction::to_row`].
///
/// It serializes as a row that `data::load` reads as an [`Example`](crate::Example). Its label is
/// the program's own output until it is [`corrected`](Self::corrected). It also deserializes, so it
/// can wait in a database for a correction.
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::always(r#"{"answer": "Bergen"}"#).context();
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("calls.jsonl");
/// let input = QaInput::new("Capital of Norway?");
/// let out = Predict::<Qa>::new().call(&cx, input.clone()).await?;
/// out.to_row(&input)?.corrected(&QaOutput { answer: "Oslo".into() })?.append_to(&path)?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DataRow {
    format: String,
    #[serde(deserialize_with = "known_version")]
    version: u64,
    // The user's values are kept as text, as a `Value` would round a long integer.
    input: Box<RawValue>,
    expected: Box<RawValue>,
    /// What the program gave, once `expected` no longer has it. It is null until then.
    output: Box<RawValue>,
    corrected: bool,
    trace: RowTrace,
    span_id: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct RowTrace {
    calls: Vec<Value>,
    steps: Vec<Step>,
}

impl<T: Serialize> Prediction<T> {
    /// This call as a row of a data set. `input` is what the program was called with.
    ///
    /// # Errors
    /// [`ErrorKind::Input`] if a value cannot be written as JSON, as NaN cannot.
    pub fn to_row(&self, input: &impl Serialize) -> Result<DataRow> {
        let describe = |call: &TracedCall| {
            json!({
                "predictor": call.predictor(), "input": call.input(), "output": call.output(),
                "reasoning": call.reasoning(),
            })
        };
        let calls = self.trace().calls().map(describe).collect();
        Ok(DataRow {
            format: ROW_HEADER.format.into(),
            version: ROW_HEADER.version,
            input: raw_json(input)?,
            expected: raw_json(&self.output)?,
            output: RawValue::NULL.to_owned(),
            corrected: false,
            trace: RowTrace { calls, steps: self.trajectory().to_vec() },
            span_id: self.span_id().map(|id| id.to_string()),
        })
    }
}

impl DataRow {
    /// Makes `label` the row's label, and keeps what the program gave under `output`.
    ///
    /// # Errors
    /// [`ErrorKind::Input`] if it cannot be written as JSON.
    pub fn corrected(mut self, label: &impl Serialize) -> Result<Self> {
        let earlier = std::mem::replace(&mut self.expected, raw_json(label)?);
        if !self.corrected {
            self.output = earlier;
            self.corrected = true;
        }
        Ok(self)
    }

    /// Whether the label is a correction, rather than the program's own output.
    pub fn is_corrected(&self) -> bool {
        self.corrected
    }

    /// Adds the row to a JSON Lines file, which is made if there is none. Any number of tasks and
    /// processes may add to one file.
    ///
    /// # Errors
    /// [`ErrorKind::Io`] if it cannot be written. The file is then as it was.
    pub fn append_to(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        // A row that was read from indented JSON has line breaks between its values.
        let line = serde_json::to_string(self).map_err(not_json)?.replace(['\n', '\r'], "");
        append_line(path, &line).map_err(|cause| io_error("write", path, cause))
    }
}

fn raw_json(value: &impl Serialize) -> Result<Box<RawValue>> {
    // This refuses NaN, which would otherwise be written as null.
    to_json_text(value).map_err(not_json)?;
    to_raw_value(&Canonical(value)).map_err(not_json)
}

fn not_json(cause: serde_json::Error) -> Error {
    Error::unspent(ErrorKind::Input, format!("the row cannot be written as JSON: {cause}"))
}

fn known_version<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let version = u64::deserialize(deserializer)?;
    ROW_HEADER.check_version(Some(version)).map_err(serde::de::Error::custom)?;
    Ok(version)
}
