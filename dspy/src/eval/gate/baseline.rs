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
    /// How many times every case was run.
    #[serde(default = "one_run", skip_serializing_if = "is_one_run")]
    pub runs: usize,
    /// In order of name, so that the file changes only where a case does.
    pub cases: BTreeMap<String, Case>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Case {
    /// Whether it passed in every run.
    pub passed: bool,
    /// The score of the first run, whose output is kept.
    pub score: f64,
    /// The scores of the later runs that differ from it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_scores: Vec<f64>,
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
    /// The case's position among the gate's examples.
    pub index: usize,
    /// Whether its verdict changed, or its score recovered, when it was run again.
    pub is_flaky: bool,
    pub input: Value,
    pub remarks: String,
    pub has_output: bool,
}

fn one_run() -> usize {
    1
}

fn is_one_run(runs: &usize) -> bool {
    *runs == 1
}

impl Case {
    pub fn lowest_score(&self) -> f64 {
        self.other_scores.iter().copied().fold(self.score, f64::min)
    }

    /// Whether the two have the same input and label.
    pub fn is_same_test_as(&self, other: &Self) -> bool {
        self.input_hash == other.input_hash && self.expected == other.expected
    }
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
                other_scores: Vec::new(),
                input_hash: hash(&input),
                expected: sorted(values.expected),
                output: sorted(values.output.unwrap_or_default()),
                details: RunDetails {
                    index: row.index,
                    is_flaky: false,
                    input,
                    remarks: row.remarks(),
                    has_output: row.output.is_some(),
                },
            };
            Ok((name, case))
        });
        Ok(Self { gate: gate.into(), runs: 1, cases: cases.collect::<Result<_>>()? })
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

    /// The case of this name, unless its input or label is not that of `new`.
    pub fn earlier(&self, name: &str, new: &Case) -> Option<&Case> {
        self.cases.get(name).filter(|old| old.is_same_test_as(new))
    }

    pub fn flaky(&self) -> Vec<String> {
        let flaky = self.cases.iter().filter(|(_, case)| case.details.is_flaky);
        flaky.map(|(name, _)| name.clone()).collect()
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
