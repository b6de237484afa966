//! Decides which model takes each attempt, and whether there is to be another.
//!
//! Two kinds of failure are kept apart. A bad *answer* is asked for again, from the same model or
//! from the next one of an escalation, and only so many times. A failed *request* is sent again,
//! to a backup or without its schema, and that uses up none of those times.

use std::sync::Arc;

use super::cut_number::{CutNumber, without_grammar};
use crate::context::Context;
use crate::error::{Error, ErrorKind};
use crate::lm::signs::blames_schema;
use crate::lm::{Lm, Reply};
use crate::program::Predictor;
use crate::schema::Schema;

/// The models that a predictor was given.
#[derive(Debug, Clone)]
pub(crate) enum Models {
    OfContext,
    Own(Lm),
    /// Never empty.
    Escalating(Arc<[Lm]>),
}

impl Models {
    /// The model of a predictor's first attempt under `cx`, for code that has only the predictor.
    pub fn first_of(predictor: &Predictor, cx: &Context) -> Lm {
        let models = predictor.attached().unwrap_or(&Self::OfContext);
        ModelPolicy::new(cx, models, 0).chosen
    }
}

/// How a rejected answer is asked for again.
#[derive(Clone, Copy)]
pub(crate) enum Retry {
    /// The same model is shown its reply, and what was wrong with it.
    Reask,
    /// The next model is told what was wrong.
    Escalate,
}

/// The choices of one call.
pub(crate) struct ModelPolicy {
    /// The model that answers for now, with all of its backups.
    chosen: Lm,
    /// The model that takes the request in progress, with the backups that have not had it yet.
    current: Lm,
    retries: Retries,
    /// Whether `current` is being asked without the schema that it has just rejected.
    is_without_schema: bool,
    /// Whether `current` is being asked without the grammar that may have cut a number short.
    has_left_grammar: bool,
}

/// What is left to try after a bad answer.
enum Retries {
    Reasks { left: u32 },
    Escalation { models: Arc<[Lm]>, next: usize },
}

impl ModelPolicy {
    pub fn new(cx: &Context, models: &Models, max_reasks: u32) -> Self {
        let models = if cx.forced_lm().is_some() { &Models::OfContext } else { models };
        let reasks = Retries::Reasks { left: max_reasks };
        let (chosen, retries) = match models {
            Models::OfContext => (cx.lm(), reasks),
            Models::Own(lm) => (lm, reasks),
            Models::Escalating(models) => {
                (&models[0], Retries::Escalation { models: Arc::clone(models), next: 1 })
            }
        };
        Self {
            chosen: chosen.clone(),
            current: chosen.clone(),
            retries,
            is_without_schema: false,
            has_left_grammar: false,
        }
    }

    /// The model of the next attempt.
    pub fn model(&self) -> &Lm {
        &self.current
    }

    /// Starts a new request, which goes to the first model that has not failed lately.
    pub fn begin_request(&mut self) {
        self.current = self.chosen.first_available();
        self.is_without_schema = false;
        self.has_left_grammar = false;
    }

    pub fn note_answer(&self, reply: &Reply) {
        self.current.note_answer(reply);
    }

    /// Finds another way to send a failed request, and tells whether there is one. `schema` is
    /// the predictor's output schema, and `sent_schema` whether the server was asked to enforce it.
    pub fn reroute(&mut self, error: &Error, schema: &Schema, sent_schema: bool) -> bool {
        if let Some(backup) = self.current.fail_over(error) {
            self.current = backup;
            self.is_without_schema = false;
            self.has_left_grammar = false;
            return true;
        }
        if error.downcast_ref::<CutNumber>().is_some() {
            return self.leave_grammar();
        }
        if self.is_without_schema {
            if error.kind() == ErrorKind::BadRequest {
                // The server refuses the request without the schema too, so that was not the cause.
                self.current.forget_schema_rejection(schema);
            }
            return false;
        }
        if sent_schema && blames_schema(error) {
            self.current.note_schema_rejection(schema, error);
            self.is_without_schema = true;
        }
        self.is_without_schema
    }

    /// Sends the request in progress without a grammar, and tells whether that can be done.
    fn leave_grammar(&mut self) -> bool {
        // A middleware could insist on the grammar, so this is tried only once.
        if std::mem::replace(&mut self.has_left_grammar, true) {
            return false;
        }
        without_grammar(&self.current).map(|lm| self.current = lm).is_ok()
    }

    /// How to ask again for an answer that missed its contract, or `None` to give up.
    pub fn after_rejection(&mut self) -> Option<Retry> {
        match &mut self.retries {
            Retries::Reasks { left } => {
                *left = left.checked_sub(1)?;
                Some(Retry::Reask)
            }
            Retries::Escalation { .. } => self.escalate().then_some(Retry::Escalate),
        }
    }

    /// Whether to try again after `error` left no answer to correct. Only another model can do
    /// better after a refusal or a cut-off reply, and none can after a failure of a key or budget.
    pub fn after_failure(&mut self, error: &Error) -> bool {
        error.is_bad_answer() && self.escalate()
    }

    /// Moves on to the next model of an escalation, and tells whether there is one.
    pub fn escalate(&mut self) -> bool {
        let Retries::Escalation { models, next } = &mut self.retries else { return false };
        let Some(lm) = models.get(*next) else { return false };
        self.chosen = lm.clone();
        *next += 1;
        true
    }
}
