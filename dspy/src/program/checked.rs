use std::fmt;

use super::rules::{Passable, Rules, list_failures, rule_methods};
use super::{Module, ModuleKind, Update, delegate_parameters};
use crate::context::Context;
use crate::error::Result;

/// A module with rules on its final output, from [`Module::checked`].
///
/// When a rule fails, the whole module runs again, once by default, and each of its predictors is
/// told what was wrong.
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Translate: text -> english);
/// # sig!(Summarize: article -> summary);
/// let pipeline = Predict::<Translate>::new()
///     .then_with(|out| SummarizeInput::new(out.english), Predict::<Summarize>::new())
///     .checked()
///     .require("the summary is shorter than the text", |input, out| out.summary.len() < input.text.len());
/// ```
#[derive(Clone)]
pub struct Checked<M: Module> {
    module: M,
    rules: Rules<M::Input, M::Output>,
    max_reasks: u32,
}

impl<M: Module> Checked<M> {
    pub(super) fn new(module: M) -> Self {
        Self { module, rules: Rules::new(), max_reasks: 1 }
    }

    rule_methods!(M::Input, M::Output, rules);

    /// Sets how often the module may run again. The default is 1.
    #[must_use]
    pub fn max_reasks(self, max_reasks: u32) -> Self {
        Self { max_reasks, ..self }
    }
}

impl<M: Module + fmt::Debug> fmt::Debug for Checked<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checked").field("module", &self.module).finish_non_exhaustive()
    }
}

delegate_parameters!([M: Module] Checked<M>, module);

impl<M: Module<Input: Clone>> Module for Checked<M> {
    type Input = M::Input;
    type Output = M::Output;

    async fn forward(&self, cx: &Context, input: M::Input) -> Result<M::Output> {
        let tries = cx.aside();
        let mut next = tries.clone();
        let mut passable = Passable(None);
        let mut reasks = 0;
        let error = loop {
            let this_try = next.aside();
            let result = self.module.forward(&this_try, input.clone()).await;
            let trace = this_try.take_tally().trace;
            let judged = result.map(|output| (self.rules.judge(&input, &output), output));
            let error = match judged {
                Ok((Ok(missed), output)) => {
                    passable.offer((output, trace), &missed);
                    crate::Error::unfit(missed)
                }
                Ok((Err(error), _)) => error.with_trace(trace),
                Err(error) => break error,
            };
            if error.failures().is_empty() || reasks == self.max_reasks {
                break error;
            }
            reasks += 1;
            let failures = error.failures().to_vec();
            let advice =
                format!("The last try at the whole task failed:\n{}", list_failures(&failures));
            next = tries.with_sample(reasks - 1).with_advice(None, advice);
            cx.send_update(Update::Restart { predictor: None, failures });
        };
        let Some(((output, mut trace), missed)) = passable.0 else {
            if error.is_misfit() {
                tries.forget_replies().await;
            }
            return Err(error);
        };
        trace.missed_suggestions.extend(missed);
        cx.adopt(&trace);
        Ok(output)
    }

    fn module_name(&self) -> &'static str {
        self.module.module_name()
    }

    fn module_kind(&self) -> ModuleKind {
        self.module.module_kind()
    }
}
