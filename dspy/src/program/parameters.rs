use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::{Predictor, State, save};
use crate::context::Context;
use crate::embed::Embedder;
use crate::error::{Error, ErrorKind, Result};

/// Something that holds predictors, which can be listed, tuned and saved by name.
///
/// Derive it. Names are paths as in Python DSPy: `extract`, `respond.predict`, `steps[0]`,
/// `routes['billing']`, and `self` for a bare predictor.
#[diagnostic::on_unimplemented(
    message = "cannot tell whether `{Self}` holds predictors",
    label = "does not implement `Parameters`",
    note = "if it is your own type, give it `#[derive(Parameters)]`",
    note = "if it is a field that holds nothing to tune or save, mark it `#[parameters(skip)]`"
)]
pub trait Parameters {
    /// Calls `visit` with each predictor and its name. `path` is the name of `self`.
    fn visit<'a>(&'a self, path: &str, visit: &mut dyn FnMut(&str, &'a Predictor));

    /// Like [`visit`](Self::visit), to change the predictors.
    fn visit_mut(&mut self, path: &str, visit: &mut dyn FnMut(&str, &mut Predictor));

    /// A clone, if the type is known to have one. An `Arc` with other owners needs it to be tuned.
    #[doc(hidden)]
    fn clone_if_possible(&self) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }

    /// Each predictor that [has a prompt](Predictor::has_prompt) with its name, in declaration order.
    fn named_predictors(&self) -> Vec<(String, &Predictor)> {
        let mut named = all_predictors(self);
        named.retain(|(_, predictor)| predictor.has_prompt());
        named
    }

    /// A copy of every predictor's instruction, demos and format, and of all that was fitted to data.
    fn state(&self) -> State {
        all_predictors(self)
            .into_iter()
            .map(|(name, predictor)| (name, predictor.tuning().clone()))
            .collect()
    }

    /// Gives each predictor that `state` names its tuning from there.
    ///
    /// # Errors
    /// [`ErrorKind::Load`] if it names a predictor that is not here, or has a demo or description
    /// for a field that was renamed or retyped: see [`State::rename_field`]. Then nothing changes.
    fn set_state(&mut self, state: &State) -> Result<()> {
        let named = all_predictors(self);
        check_names(&named, state)?;
        save::check_state(&named, state)?;
        apply(self, state)
    }

    /// Writes the [`state`](Self::state), with each field's name and type, as versioned JSON.
    ///
    /// The file is replaced atomically. It holds no model, key or rule: those stay in the code.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// # sig!(Qa: question -> answer);
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("qa.json");
    /// let tuned = Predict::<Qa>::new().instruction("Be brief.");
    /// tuned.save(&path)?;
    /// let mut served = Predict::<Qa>::new();
    /// served.load(&path)?;
    /// assert_eq!(served.state(), tuned.state());
    /// # Ok::<(), dspy::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`ErrorKind::Io`] if it cannot be written, and [`ErrorKind::Config`] if two predictors have
    /// one name.
    fn save(&self, path: impl AsRef<Path>) -> Result<()>
    where
        Self: Sized,
    {
        save::save(all_predictors(self), path.as_ref())
    }

    /// Takes the state in a file from [`save`](Self::save), or from Python DSPy's `save`.
    ///
    /// # Errors
    /// [`ErrorKind::Io`] if it cannot be read. [`ErrorKind::Load`] if it does not fit, with each
    /// renamed, missing or retyped part in [`Error::failures`]. Then nothing changes.
    fn load(&mut self, path: impl AsRef<Path>) -> Result<()>
    where
        Self: Sized,
    {
        let state = save::load(all_predictors(self), path.as_ref())?;
        apply(self, &state)
    }

    /// Like [`load`](Self::load), from the file's text. With `include_str!`, a binary carries its
    /// own prompts.
    ///
    /// # Errors
    /// [`ErrorKind::Load`] if it does not fit, as for `load`. Then nothing changes.
    fn load_str(&mut self, text: &str) -> Result<()> {
        let state = save::load_str(all_predictors(self), text)?;
        apply(self, &state)
    }

    /// Gives an embedder to the predictors that choose their demos with it. A save has only its
    /// name, so call this after [`load`](Self::load).
    ///
    /// # Errors
    /// [`ErrorKind::Config`] if no predictor uses an embedder of this name.
    fn attach_embedder(&mut self, embedder: &Embedder) -> Result<()> {
        check_writable(self)?;
        let mut is_used = false;
        self.visit_mut("", &mut |_, predictor| {
            let nearest = predictor.tuning().nearest.clone();
            if let Some(nearest) =
                nearest.filter(|nearest| nearest.embedder.as_deref() == Some(embedder.model()))
            {
                predictor.tuning_mut().nearest = Some(nearest.embedder(embedder));
                is_used = true;
            }
        });
        let message =
            format!("no predictor chooses its demos with the embedder `{}`", embedder.model());
        if is_used { Ok(()) } else { Err(Error::new(ErrorKind::Config, message)) }
    }

    /// Writes a file that Python DSPy's `load` reads, into a program with the same predictor
    /// names and the same fields in the same order.
    ///
    /// # Errors
    /// [`ErrorKind::Unsupported`] for what Python cannot load, such as a demo with an attachment.
    fn save_for_python(&self, path: impl AsRef<Path>) -> Result<()>
    where
        Self: Sized,
    {
        save::export(all_predictors(self), path.as_ref())
    }

    /// A context in which these predictors use `state`, and are not changed. Many candidates can
    /// run at once against one program this way.
    ///
    /// # Errors
    /// [`ErrorKind::Load`] if it names a predictor that is not here.
    fn overlay(&self, cx: &Context, state: &State) -> Result<Context> {
        let named = all_predictors(self);
        check_names(&named, state)?;
        let tunings = named.iter().map(|(name, predictor)| {
            let tuning = state.get(name).map(|tuning| Arc::new(tuning.clone()));
            (predictor.key(), tuning.unwrap_or_else(|| Arc::clone(predictor.tuning_in(cx))))
        });
        Ok(cx.with_overlay(tunings))
    }
}

/// Each predictor with its name, those without a prompt included.
pub(crate) fn all_predictors(program: &(impl Parameters + ?Sized)) -> Vec<(String, &Predictor)> {
    let mut named = Vec::new();
    program.visit("", &mut |name, predictor| named.push((name.to_owned(), predictor)));
    named
}

fn apply(program: &mut (impl Parameters + ?Sized), state: &State) -> Result<()> {
    check_writable(program)?;
    program.visit_mut("", &mut |name, predictor| {
        let tuning = predictor.tuning_mut();
        if let Some(new) = state.get(name) {
            tuning.clone_from(new);
        }
    });
    Ok(())
}

fn check_names(named: &[(String, &Predictor)], state: &State) -> Result<()> {
    let Some((unknown, _)) =
        state.iter().find(|(name, _)| named.iter().all(|(own, _)| own != name))
    else {
        return Ok(());
    };
    let names: Vec<_> = named.iter().map(|(name, _)| &name[..]).collect();
    let message = format!("the program has no predictor `{unknown}`; it has: {}", names.join(", "));
    Err(Error::new(ErrorKind::Load, message))
}

/// Refuses a program that only borrows or shares a predictor, as a change would not reach it.
pub(crate) fn check_writable(program: &mut (impl Parameters + ?Sized)) -> Result<()> {
    let mut writable = HashSet::new();
    program.visit_mut("", &mut |name, _| {
        writable.insert(name.to_owned());
    });
    let named = all_predictors(program);
    let Some((name, _)) = named.iter().find(|(name, _)| !writable.contains(name)) else {
        return Ok(());
    };
    let message = format!(
        "the predictor `{name}` cannot be changed, because it is behind a `&` or an `Arc` that has \
         other owners; load or tune the module before you share it"
    );
    Err(Error::new(ErrorKind::Config, message))
}

/// The name of `field` in something named `path`.
pub(crate) fn field_path(path: &str, field: &str) -> String {
    if path.is_empty() { field.into() } else { format!("{path}.{field}") }
}

/// Implements [`Parameters`] for a type whose predictors are all in one field, under `$name` or,
/// without one, under the type's own name.
macro_rules! delegate_parameters {
    ([$($generics:tt)*] $type:ty, $field:ident $(as $name:literal)?) => {
        impl<$($generics)*> $crate::Parameters for $type {
            fn visit<'a>(&'a self, path: &str, visit: &mut dyn FnMut(&str, &'a $crate::Predictor)) {
                $(let path = &$crate::program::field_path(path, $name);)?
                self.$field.visit(path, visit);
            }

            fn visit_mut(&mut self, path: &str, visit: &mut dyn FnMut(&str, &mut $crate::Predictor)) {
                $(let path = &$crate::program::field_path(path, $name);)?
                self.$field.visit_mut(path, visit);
            }

            fn clone_if_possible(&self) -> Option<Self> {
                use $crate::__private::TryClone;
                (&&$crate::__private::CloneProbe(self)).try_clone()
            }
        }
    };
}
pub(crate) use delegate_parameters;
