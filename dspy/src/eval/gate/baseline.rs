//! The baseline file: how each case went when it was last accepted.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::eval::Report;
use crate::eval::text::{brief, json, line};
use crate::program::Example;
use crate::util::files::io_error;
use crate::util::stored::{Header, read_json, refusal};

const HEADER: Header = Header { format: "dspy-baseline", version: 1 };
const NAME_CHARS: usize = 40;

#[derive(Serialize, Deserialize)]
pub(super) struct Baseline {
    gate: String,
    /// In order of name, so that the file changes only where a case does.
    pub cases: BTreeMap<String, Case>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Case {
    pub passed: bool,
    pub score: f64,
    /// Not the input itself, which may be a whole document.
    pub input_hash: String,
    pub expected: Value,
    pub output: Value,
    /// What only the run at hand knows.
    #[serde(skip)]
    pub details: RunDetails,
}

#[derive(Default)]
pub(super) struct RunDetails {
    pub input: Value,
    pub remarks: String,
    pub has_output: bool,
}

impl Baseline {
    pub fn of<I: Serialize, L: Serialize, O: Serialize>(
        gate: &str,
        names: Vec<String>,
        report: &Report<I, L, O>,
    ) -> Result<Self> {
        let cases = names.into_iter().zip(&report.rows).map(|(name, row)| {
            let values = row.values()?;
            let input = sorted(values.input);
            let case = Case {
                passed: row.score.passed(),
                score: row.score.value(),
                input_hash: hash(&input),
                expected: sorted(values.expected),
                output: sorted(values.output.unwrap_or_default()),
                details: RunDetails {
                    input,
                    remarks: row.remarks(),
                    has_output: row.output.is_some(),
                },
            };
            Ok((name, case))
        });
        Ok(Self { gate: gate.into(), cases: cases.collect::<Result<_>>()? })
    }

    pub fn read(path: &Path, gate: &str) -> Result<Option<Self>> {
        if !path.try_exists().map_err(|cause| io_error("read", path, cause))? {
            return Ok(None);
        }
        let baseline: Self = HEADER.open(path, read_json(path)?)?;
        if baseline.gate != gate {
            let cause = format!("it is the baseline of the gate `{}`, not `{gate}`", baseline.gate);
            return Err(refusal(path, cause));
        }
        Ok(Some(baseline))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        make_folder_of(path)?;
        HEADER.write(path, self)
    }

    /// The cases that pass here and not in `before`.
    pub fn passing_beyond(&self, before: &Self) -> Vec<String> {
        let passes =
            |baseline: &Self, name| baseline.cases.get(name).is_some_and(|case| case.passed);
        self.cases
            .keys()
            .filter(|name| passes(self, *name) && !passes(before, *name))
            .cloned()
            .collect()
    }
}

pub(super) fn make_folder_of(path: &Path) -> Result<()> {
    let Some(folder) = path.parent() else { return Ok(()) };
    fs::create_dir_all(folder).map_err(|error| io_error("create", folder, error))
}

/// The order of an object's keys has no part in a case's identity.
pub(super) fn sorted(mut value: Value) -> Value {
    value.sort_all_objects();
    value
}

pub(super) fn hash(input: &Value) -> String {
    crate::util::stored::digest(input.to_string())[..16].into()
}

/// The given names, and for the other cases names made from their inputs.
pub(super) fn case_names<I: Serialize, L>(
    given: &[Option<String>],
    examples: &[Example<I, L>],
) -> Result<Vec<String>> {
    let mut repeats = HashMap::<_, usize>::new();
    let mut seen = HashSet::new();
    let names = given.iter().zip(examples).map(|(given, example)| {
        let input = sorted(json(&example.input)?);
        let name = given.clone().unwrap_or_else(|| {
            let name = format!("{} [{}]", line(&brief(&input), NAME_CHARS), hash(&input));
            match *repeats.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
                1 => name,
                nth => format!("{name} #{nth}"),
            }
        });
        if !seen.insert(name.clone()) {
            return Err(Error::unspent(ErrorKind::Config, format!("two cases are named {name:?}")));
        }
        Ok(name)
    });
    names.collect()
}
