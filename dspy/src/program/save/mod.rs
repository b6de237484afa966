//! Saves and loads a program's state, in this library's format and in Python DSPy's.

mod check;
mod diff;
mod fields;
mod migrate;
mod python;

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::check::demo as demo_misfits;
pub(crate) use self::diff::changed_lines;
pub use self::diff::{Change, Changed, Diff};
use self::fields::Fields;
pub(super) use self::migrate::check_state;
pub(super) use self::python::export;
use super::Predictor;
use crate::error::{Error, ErrorKind, Result};
use crate::program::{State, Tuning};
use crate::record::Failure;
use crate::util::stored::{Header, json_in, read_json, refusal};

const HEADER: Header = Header { format: "dspy-program", version: 1 };

/// A program's predictors, by name.
type Program<'a> = BTreeMap<String, &'a Predictor>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Save {
    predictors: BTreeMap<String, Entry>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    inputs: Fields,
    outputs: Fields,
    tuning: Tuning,
    /// The demos that already missed the signature when they were saved, as a labelled one may.
    /// Loading lets them pass, so that every save can be loaded by the program that made it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unchecked_demos: Vec<usize>,
}

impl Entry {
    fn of(predictor: &Predictor) -> Self {
        let mut tuning = predictor.tuning().clone();
        tuning.descriptions.retain(|name, _| fields::find(predictor, name).is_some());
        let misses = |at: &usize| !check::demo(predictor, &tuning.demos[*at]).is_empty();
        Self {
            inputs: fields::of(predictor.input_schema()),
            outputs: fields::of(predictor.output_schema()),
            unchecked_demos: (0..tuning.demos.len()).filter(misses).collect(),
            tuning,
        }
    }
}

impl Save {
    fn read(path: &Path) -> Result<Self> {
        let json = read_json(path)?;
        if is_python(&json) {
            let cause = "Python DSPy's saves name no fields; `load` it into its program instead";
            return Err(refusal(path, cause));
        }
        HEADER.open(path, json)
    }

    fn into_state(self) -> State {
        self.predictors.into_iter().map(|(name, entry)| (name, entry.tuning)).collect()
    }
}

impl State {
    /// The state in a file that [`save`](super::Parameters::save) wrote, with no check against
    /// any program.
    ///
    /// # Errors
    /// [`ErrorKind::Io`] if it cannot be read, and [`ErrorKind::Load`] if it is not such a save.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Save::read(path.as_ref()).map(Save::into_state)
    }
}

pub(super) fn save(named: Vec<(String, &Predictor)>, path: &Path) -> Result<()> {
    let predictors =
        by_name(named)?.into_iter().map(|(name, predictor)| (name, Entry::of(predictor))).collect();
    HEADER.write(path, &Save { predictors })
}

/// The saved state, if all of it fits these predictors.
pub(super) fn load(named: Vec<(String, &Predictor)>, path: &Path) -> Result<State> {
    load_json(named, path, read_json(path)?)
}

/// Like [`load`], for the text of a save.
pub(super) fn load_str(named: Vec<(String, &Predictor)>, text: &str) -> Result<State> {
    let name = Path::new("the text of a save");
    load_json(named, name, json_in(name, text)?)
}

fn load_json(named: Vec<(String, &Predictor)>, path: &Path, json: Value) -> Result<State> {
    let program = by_name(named)?;
    if is_python(&json) {
        return python::import(&program, path, json);
    }
    let save: Save = HEADER.open(path, json)?;
    refuse_any(path, check::save(&program, &save))?;
    Ok(save.into_state())
}

fn is_python(json: &Value) -> bool {
    !json["format"].is_string()
        && (json["metadata"]["dependency_versions"].is_object() || python::holds_predictors(json))
}

fn by_name(named: Vec<(String, &Predictor)>) -> Result<Program<'_>> {
    let mut program = Program::new();
    for (name, predictor) in named {
        if program.insert(name.clone(), predictor).is_some() {
            let message = format!("two predictors are named `{name}`, so a save would lose one");
            return Err(Error::new(ErrorKind::Config, message));
        }
    }
    Ok(program)
}

fn refuse_any(path: &Path, failures: Vec<Failure>) -> Result<()> {
    if failures.is_empty() {
        return Ok(());
    }
    Err(refusal(path, "it does not fit the program").with_failures(failures))
}
