//! The history file: one line of JSON for each run of a gate.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::baseline::make_folder_of;
use crate::error::Result;
use crate::eval::Summary;
use crate::eval::text::{dollars, line, not_json, table};
use crate::util::files::io_error;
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
pub struct Drift(Vec<PastRun>);

/// One line of a history file.
///
/// ```
/// fn failures(run: &dspy::eval::PastRun) -> usize {
///     run.cases.saturating_sub(run.passed)
/// }
/// ```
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

/// One write, so that the lines of tests that run at once do not mix.
fn append_line(path: &Path, line: &str) -> io::Result<()> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    let mut last = [b'\n'];
    if file.seek(SeekFrom::End(-1)).is_ok() {
        file.read_exact(&mut last)?;
    }
    let gap = if last == [b'\n'] { "" } else { "\n" };
    file.write_all(format!("{gap}{line}\n").as_bytes())
}

impl Drift {
    /// Reads a history file.
    ///
    /// # Errors
    /// A file that is unreadable or damaged, or has no runs.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = fs::read_to_string(path).map_err(|error| io_error("read", path, error))?;
        let lines = text.trim_start_matches('\u{FEFF}').lines().zip(1_usize..);
        let runs = lines.filter(|(line, _)| !line.trim().is_empty()).map(|(line, number)| {
            let place = PathBuf::from(format!("{}, line {number}", path.display()));
            let json = serde_json::from_str(line);
            HEADER.open(&place, json.map_err(|_| refusal(&place, "it is not JSON"))?)
        });
        let runs: Vec<_> = runs.collect::<Result<_>>()?;
        if runs.is_empty() { Err(refusal(path, "it has no runs")) } else { Ok(Self(runs)) }
    }

    /// Every run, oldest first.
    pub fn runs(&self) -> &[PastRun] {
        &self.0
    }

    /// The latest score less the first.
    pub fn since_first(&self) -> f64 {
        self.0.first().zip(self.0.last()).map_or(0.0, |(first, last)| last.score - first.score)
    }

    /// How far the latest score is below the best.
    pub fn below_best(&self) -> f64 {
        let best = self.0.iter().map(|run| run.score).fold(0.0, f64::max);
        self.0.last().map_or(0.0, |last| best - last.score)
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = ["time", "score", "passed", "errors", "cost", "models"].map(String::from);
        let rows = self.0[self.0.len().saturating_sub(RUNS_SHOWN)..].iter().map(|run| {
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
        write!(
            f,
            "{:+.3} since the first run, {:.3} below the best",
            self.since_first(),
            self.below_best()
        )
    }
}
