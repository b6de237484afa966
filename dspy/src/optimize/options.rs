//! The options that every optimizer has.

use std::path::PathBuf;

use crate::context::Budget;
use crate::error::Result;
use crate::eval::score::check_mark;
use crate::lm::Lm;
use crate::program::DEFAULT_CONCURRENCY;
use crate::util::options::{bad_option, check_nonzero, check_nonzero_if_set};

/// Each field is documented at its setter on [`Optimizer`](super::Optimizer).
#[derive(Debug, Clone)]
pub(super) struct Options {
    pub seed: u64,
    pub concurrency: usize,
    pub budget: Option<Budget>,
    pub checkpoint: Option<PathBuf>,
    pub teacher: Option<Lm>,
    pub proposer: Option<Lm>,
    pub frozen: Vec<String>,
    pub frozen_texts: Vec<String>,
    pub pass_at: Option<f64>,
    pub stop_at: Option<f64>,
    pub formats: Option<bool>,
    pub full_validation: bool,
    pub prune_demos: Option<bool>,
    pub max_prompt_tokens: Option<u64>,
    pub token_penalty: f64,
    pub progress: bool,
}

impl Options {
    pub fn check(&self) -> Result<()> {
        check_nonzero("concurrency", self.concurrency)?;
        if let Some(mark) = self.stop_at {
            check_mark("stop_at", mark)?;
        }
        if let Some(mark) = self.pass_at {
            check_mark("pass_at", mark)?;
        }
        check_nonzero_if_set("max_prompt_tokens", self.max_prompt_tokens)?;
        if !(self.token_penalty.is_finite() && self.token_penalty >= 0.0) {
            let penalty = self.token_penalty;
            return Err(bad_option(format!("`token_penalty` is {penalty}, but must be 0 or more")));
        }
        Ok(())
    }

    /// The score that one token of a prompt has to earn.
    pub fn penalty_per_token(&self) -> f64 {
        self.token_penalty / 1000.0
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seed: 0,
            concurrency: DEFAULT_CONCURRENCY,
            budget: None,
            checkpoint: None,
            teacher: None,
            proposer: None,
            frozen: Vec::new(),
            frozen_texts: Vec::new(),
            pass_at: None,
            stop_at: None,
            formats: None,
            full_validation: false,
            prune_demos: None,
            max_prompt_tokens: None,
            token_penalty: 0.0,
            progress: true,
        }
    }
}
