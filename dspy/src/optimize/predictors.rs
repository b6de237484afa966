//! The program's predictors, as a search sees and changes them.

use super::options::Options;
use crate::error::Result;
use crate::eval::Score;
use crate::eval::score::is_within;
use crate::program::{Parameters, Predictor, State};
use crate::record::Trace;
use crate::util::options::bad_option;

/// One of the predictors of the program that is being tuned.
#[derive(Debug)]
#[non_exhaustive]
pub struct NamedPredictor<'a> {
    /// Its name in the program.
    pub name: String,
    /// The predictor, with its schemas and its original tuning.
    pub predictor: &'a Predictor,
    /// Whether the user has asked that it stay as it is.
    pub is_frozen: bool,
    /// The texts in its instruction that every new instruction has to keep.
    pub frozen_texts: Vec<&'a str>,
}

/// Applies the options to the program's predictors, or says which option does not fit them.
pub(super) fn with_options<'a>(
    named: Vec<(String, &'a Predictor)>,
    options: &'a Options,
) -> Result<Vec<NamedPredictor<'a>>> {
    options.check()?;
    let mut predictors: Vec<NamedPredictor> = Vec::new();
    for (name, predictor) in named {
        if predictors.iter().any(|earlier| earlier.name == name) {
            return Err(bad_option(format!(
                "two predictors are named `{name}`, so they cannot be tuned apart"
            )));
        }
        let instruction = &predictor.tuning().instruction;
        let texts = options.frozen_texts.iter().map(String::as_str);
        predictors.push(NamedPredictor {
            is_frozen: options.frozen.iter().any(|frozen| is_within(&name, frozen)),
            frozen_texts: texts.filter(|text| instruction.contains(text)).collect(),
            name,
            predictor,
        });
    }
    for frozen in &options.frozen {
        if !predictors.iter().any(|predictor| is_within(&predictor.name, frozen)) {
            let names = list_names(&predictors);
            return Err(bad_option(format!(
                "there is no predictor `{frozen}` to freeze; the program has: {names}"
            )));
        }
    }
    for text in &options.frozen_texts {
        if !predictors.iter().any(|predictor| predictor.frozen_texts.contains(&text.as_str())) {
            return Err(bad_option(format!("no instruction has the text to freeze, {text:?}")));
        }
    }
    if predictors.iter().all(|predictor| predictor.is_frozen) {
        return Err(bad_option(
            "the program has no predictor to tune: keep each in a field, neither skipped nor \
             frozen, rather than making it inside `forward`",
        ));
    }
    Ok(predictors)
}

pub(super) fn list_names(predictors: &[NamedPredictor]) -> String {
    let names: Vec<_> = predictors.iter().map(|predictor| predictor.name.as_str()).collect();
    names.join(", ")
}

/// Refuses feedback for a name that no predictor has, because no proposer would ever see it.
pub(super) fn check_feedback(
    score: &Score,
    trace: &Trace,
    predictors: &[NamedPredictor],
) -> Result<()> {
    for addressee in score.notes().filter_map(|(addressee, _)| addressee) {
        let listed = predictors.iter().map(|predictor| predictor.name.as_str());
        let called = trace.calls().map(|call| call.predictor());
        if !listed.chain(called).any(|name| is_within(name, addressee)) {
            return Err(bad_option(format!(
                "the metric has feedback for `{addressee}`, but there is no such predictor; the \
                 program has: {}",
                list_names(predictors)
            )));
        }
    }
    Ok(())
}

/// Gives each of the program's predictors an identity of its own.
///
/// A candidate reaches a predictor by its identity, which clones and `Arc`s share, but the winner
/// is installed by name. Without this, two fields would be scored with one tuning and then be
/// given two.
pub(super) fn unshare(program: &mut impl Parameters) -> Result<()> {
    program.visit_mut("", &mut |_, predictor| {
        // Asking for the tuning to change is what sets a predictor apart from its clones.
        predictor.tuning_mut();
    });
    let named = program.named_predictors();
    for (index, (name, predictor)) in named.iter().enumerate() {
        let same = named[..index].iter().find(|(_, earlier)| earlier.key() == predictor.key());
        if let Some((earlier, _)) = same {
            return Err(bad_option(format!(
                "`{earlier}` and `{name}` are one predictor, so they cannot be tuned apart; list \
                 it under one name only"
            )));
        }
    }
    Ok(())
}

/// Gives the program the state that was scored, or else leaves it as it was.
pub(super) fn install(program: &mut impl Parameters, state: &State) -> Result<()> {
    let before = program.state();
    program.set_state(state)?;
    let taken = program.state();
    if state.iter().all(|(name, tuning)| taken.get(name) == Some(tuning)) {
        return Ok(());
    }
    program.set_state(&before)?;
    Err(bad_option(
        "the program did not take the state that won; its `visit_mut` has to reach the same \
         predictors as its `visit`",
    ))
}
