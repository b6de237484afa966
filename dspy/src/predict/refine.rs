use std::fmt;

use serde_json::Value;

use super::{BestOfN, Predict};
use crate::context::Context;
use crate::error::Result;
use crate::program::{Module, Parameters, UnlistedPredictors, delegate_parameters};
use crate::record::Trace;
use crate::signature;

/// Like [`BestOfN`], but after a try that falls short, a model reads its trace and writes advice
/// that each predictor gets on the next try. That is one more call between tries.
///
/// ```
/// # use dspy::prelude::*;
/// # use dspy::testing::Scripted;
/// sig!(Qa: question -> answer);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// let model = Scripted::replies([
///     r#"{"answer": "It is Oslo"}"#,
///     r#"{"advice": [{"step": "self", "advice": "Give only the name."}]}"#,
///     r#"{"answer": "Oslo"}"#,
/// ]);
/// let reward = |_: &QaInput, out: &QaOutput| f64::from(!out.answer.contains(' '));
/// let one_word = Refine::new(Predict::<Qa>::new(), 3, reward).goal("the answer is one word");
/// let out = one_word.call(&model.context(), QaInput::new("Capital of Norway?")).await?;
/// assert_eq!(out.answer, "Oslo");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Refine<M: Module> {
    search: BestOfN<M>,
    goal: Option<String>,
    advisor: Predict<Advise>,
}

/// A program's steps gave a result whose reward is below the target.
/// Tell each step that was at fault what to do differently on the same input.
#[signature]
struct Advise {
    #[input]
    goal: Option<String>,
    #[input]
    steps: Vec<StepRecord>,
    #[input]
    reward: f64,
    #[input]
    target: Option<f64>,
    #[output(min_len = 1, max_len = 8)]
    #[schemars(extend("x-enforce-length" = true))]
    advice: Vec<Advice>,
}

#[signature]
struct StepRecord {
    step: String,
    instruction: String,
    input: Value,
    output: Value,
}

#[signature]
struct Advice {
    step: String,
    /// One or two concrete sentences.
    advice: String,
}

/// Enough to judge a step by. It also keeps an attachment's bytes out of the prompt.
const LONGEST_STRING: usize = 2000;

impl<M: Module<Input: Clone>> Refine<M> {
    /// Wraps `module`. A higher reward is better.
    pub fn new(
        module: M,
        n: usize,
        reward: impl Fn(&M::Input, &M::Output) -> f64 + Send + Sync + 'static,
    ) -> Self {
        Self { search: BestOfN::new(module, n, reward), goal: None, advisor: Predict::new() }
    }

    /// Sets the reward that is good enough to stop at. The default is 1.
    #[must_use]
    pub fn threshold(self, threshold: f64) -> Self {
        Self { search: self.search.threshold(threshold), ..self }
    }

    /// Says in words what the reward measures, since the advisor cannot read its code.
    #[must_use]
    pub fn goal(self, goal: impl Into<String>) -> Self {
        Self { goal: Some(goal.into()), ..self }
    }

    /// Has this model write the advice, in place of the context's.
    #[must_use]
    pub fn advisor_lm(self, lm: crate::Lm) -> Self {
        Self { advisor: self.advisor.lm(lm), ..self }
    }

    async fn advised(
        &self,
        cx: &Context,
        trace: Trace,
        reward: f64,
        target: f64,
    ) -> Result<Context> {
        let predictors = self.named_predictors();
        let record = |call: &crate::TracedCall| {
            let predictor =
                predictors.iter().find(|(_, predictor)| predictor.name_in(cx) == call.predictor());
            let instruction = predictor
                .map(|(_, predictor)| predictor.tuning_in(cx).instruction.clone())
                .unwrap_or_default();
            StepRecord {
                step: call.predictor().into(),
                instruction,
                input: shortened(call.input()),
                output: shortened(call.output()),
            }
        };
        let steps = trace.calls().map(record).collect();
        let input = AdviseInput {
            goal: self.goal.clone(),
            steps,
            reward: reward.max(f64::MIN),
            target: target.is_finite().then_some(target),
        };
        let quiet = cx.aside().without_updates().without_value::<UnlistedPredictors>();
        let advice = match self.advisor.call(&quiet, input).await {
            Ok(out) => out.into_inner().advice,
            // A try without advice is still a try.
            Err(error) if error.is_bad_answer() => Vec::new(),
            Err(error) => return Err(error),
        };
        let mut next = cx.clone();
        for Advice { step, advice } in advice {
            let predictor = trace.last(&step).map(|_| step.as_str());
            next = next.with_advice(predictor, format!("Advice from an earlier try: {advice}"));
        }
        Ok(next)
    }
}

fn shortened(value: Value) -> Value {
    match value {
        Value::String(text) if text.len() > LONGEST_STRING => {
            format!("{}…", &text[..text.floor_char_boundary(LONGEST_STRING)]).into()
        }
        Value::Array(items) => items.into_iter().map(shortened).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(name, value)| (name, shortened(value))).collect()
        }
        other => other,
    }
}

delegate_parameters!([M: Module] Refine<M>, search);

impl<M: Module<Input: Clone>> Module for Refine<M> {
    type Input = M::Input;
    type Output = M::Output;

    async fn forward(&self, cx: &Context, input: M::Input) -> Result<M::Output> {
        self.search
            .search(cx, input, |trace, reward, target| self.advised(cx, trace, reward, target))
            .await
    }

    fn module_name(&self) -> &'static str {
        "Refine"
    }
}

impl<M: Module + fmt::Debug> fmt::Debug for Refine<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refine")
            .field("search", &self.search)
            .field("goal", &self.goal)
            .finish_non_exhaustive()
    }
}
