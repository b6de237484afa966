//! The history file: one line of JSON for each run of a gate.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::baseline::make_folder_of;
use crate::error::Result;
use crate::eval::Summary;
use crate::eval::text::{dollars, line, not_json, table};
use crate::util::files::{append_line, io_error};
use crate::util::stored::{Header, refusal};

const HEADER: Header = Header { format: "dspy-history", version: 1 };
const RUNS_SHOWN: usize = 20;
const MODELS_CHARS: usize = 80;
/// The last second of the year 9999, after which a date cannot be written.
const LATEST_TIME: u64 = 253_402_300_799;

/// How a gate's score has moved, from its [history](super::Gate::history) file. It prints as a
/// table of the latest runs.
///
/// ```no_run
/// let drift = dspy::eval::Drift::load("triage.history.jsonl")?;
/// assert!(drift.below_best() < 0.1, "{drift}");
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Drift {
    runs: Vec<PastRun>,
    torn_lines: Vec<usize>,
}

/// One line of a history file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PastRun {
    /// When it ended, in seconds since 1970.
    pub unix_time: u64,
    /// The mean score.
    pub score: f64,
    /// How many cases passed.
    pub passed: usize,
    /// How many cases there were.
    pub cases: usize,
    /// How many ended in an error.
    pub errors: usize,
    /// What the program cost in US dollars, where that is known.
    pub cost: Option<f64>,
    /// The models that it asked.
    pub models: Vec<String>,
}

pub(super) fn append(path: &Path, summary: &Summary) -> Result<()> {
    let run = PastRun {
        unix_time: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
        score: summary.score.mean,
        passed: summary.passed,
        cases: summary.scored,
        errors: summary.errors,
        cost: summary.spend.cost,
        models: summary.models.clone(),
    };
    make_folder_of(path)?;
    let line = serde_json::to_string(&HEADER.above(&run)).map_err(not_json)?;
    append_line(path, &line).map_err(|error| io_error("write", path, error))
}

/// Whether a line that is not JSON is the start of a run whose writing was interrupted.
fn is_torn(line: &[u8], error: &serde_json::Error) -> bool {
    let start = format!(r#"{{"format":"{}""#, HEADER.format);
    // A run that follows on the same line would be lost with it.
    let starts = memchr::memmem::find_iter(line, &start).count();
    error.is_eof()
        && (start.as_bytes().starts_with(line) || line.starts_with(start.as_bytes()) && starts == 1)
}

impl Drift {
    /// Reads a history file. A line that a crash or a full disk cut short holds no run, and is
    /// listed in [`torn_lines`](Self::torn_lines).
    ///
    /// # Errors
    /// A file that is unreadable, is damaged in any other way, or has no runs.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        // It is read as bytes, because a line may be cut in the middle of a character.
        let bytes = fs::read(path).map_err(|error| io_error("read", path, error))?;
        let bytes = bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&bytes);
        let mut drift = Self { runs: Vec::new(), torn_lines: Vec::new() };
        for (line, number) in bytes.split(|byte| *byte == b'\n').zip(1_usize..) {
            if line.trim_ascii().is_empty() {
                continue;
            }
            // After a power cut, a file system may have zeros in place of the end of a write.
            let end =
                line.iter().rposition(|byte| !matches!(byte, 0 | b'\r')).map_or(0, |last| last + 1);
            let line = &line[..end];
            let place = PathBuf::from(format!("{}, line {number}", path.display()));
            match serde_json::from_slice(line) {
                Ok(json) => drift.runs.push(HEADER.open(&place, json)?),
                Err(error) if is_torn(line, &error) => drift.torn_lines.push(number),
                Err(_) => return Err(refusal(&place, "it is not JSON")),
            }
        }
        if drift.runs.is_empty() { Err(refusal(path, "it has no runs")) } else { Ok(drift) }
    }

    /// The numbers, from 1, of the lines whose writing was interrupted.
    pub fn torn_lines(&self) -> &[usize] {
        &self.torn_lines
    }

    /// Every run, oldest first.
    pub fn runs(&self) -> &[PastRun] {
        &self.runs
    }

    /// The latest score less the first.
    pub fn since_first(&self) -> f64 {
        self.runs
            .first()
            .zip(self.runs.last())
            .map_or(0.0, |(first, last)| last.score - first.score)
    }

    /// How far the latest score is below the best.
    pub fn below_best(&self) -> f64 {
        let best = self.runs.iter().map(|run| run.score).fold(0.0, f64::max);
        self.runs.last().map_or(0.0, |last| best - last.score)
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = ["time", "score", "passed", "errors", "cost", "models"].map(String::from);
        let rows = self.runs[self.runs.len().saturating_sub(RUNS_SHOWN)..].iter().map(|run| {
            [
                httpdate::fmt_http_date(
                    UNIX_EPOCH + Duration::from_secs(run.unix_time.min(LATEST_TIME)),
                ),
                format!("{:.3}", run.score),
                format!("{} of {}", run.passed, run.cases),
                run.errors.to_string(),
                dollars(run.cost),
                line(&run.models.join(", "), MODELS_CHARS),
            ]
        });
        writeln!(f, "{}", table([header].into_iter().chain(rows)))?;
        for number in &self.torn_lines {
            writeln!(f, "line {number} was cut short while it was written, and is left out")?;
        }
        write!(
            f,
            "{:+.3} since the first run, {:.3} below the best",
            self.since_first(),
            self.below_best()
        )
    }
}
