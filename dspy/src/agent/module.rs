//! What `ReAct` and the code modules have in common. Each of them wraps an [`Agent`].

use std::fmt;
use std::sync::Arc;

use super::hand_off::HandOff;
use super::run::AgentRun;
use super::strategy::Strategy;
use crate::adapter::{check_input, with_embedded_demos};
use crate::context::Context;
use crate::error::Result;
use crate::lm::{Lm, Request};
use crate::predict::ask::Asker;
use crate::predict::attempt::{Dialogue, PredictorCall};
use crate::program::rules::Rules;
use crate::program::{Parameters, Predictor, Shape, Signature, field_path};
use crate::schema::{Grounding, deserialize};
use crate::tool::{ToolRunner, Tools};
use crate::util::options::check_nonzero;

/// The tool or function through which an answer is given. Its arguments are the output's fields.
pub(super) const SUBMIT: &str = "submit";

pub(super) struct Agent<S: Signature, K> {
    pub asker: Asker,
    pub rules: Rules<S::Input, S::Output>,
    pub strategy: K,
    pub hand_offs: Vec<HandOff<S>>,
}

/// What every agent has, and a predictor does not.
#[derive(Clone)]
pub(super) struct AgentSettings {
    /// The name of its predictor, as in Python DSPy.
    pub predictor_name: &'static str,
    /// The signature's own shape. The predictor has another output, such as code.
    pub shape: Arc<Shape>,
    pub tools: Tools,
    pub runner: ToolRunner,
    pub max_iters: usize,
}

impl AgentSettings {
    /// Refuses limits under which an agent could only guess.
    pub fn check_limits(&self) -> Result<()> {
        check_nonzero("max_iters", self.max_iters)?;
        self.runner.check()
    }
}

impl<S: Signature, K: Strategy> Agent<S, K> {
    pub fn new(asker: Asker, rules: Rules<S::Input, S::Output>, strategy: K) -> Self {
        Self { asker, rules, strategy, hand_offs: Vec::new() }
    }

    pub async fn forward(&self, cx: &Context, input: S::Input) -> Result<S::Output> {
        let json = self.checked_input(&input)?;
        let grounding = Grounding::of_call(&self.strategy.settings().shape.output, &json)?;
        let judge = |json: &str| {
            let output = deserialize(&grounding.apply(json)?)?;
            self.rules.judge(&input, &output).map(|missed| (output, missed))
        };
        let cx = &*cx.for_output::<S::Output>(&grounding);
        let with_demos = with_embedded_demos(&self.asker.predictor, cx, &json).await?;
        let call = PredictorCall::new(&self.asker, with_demos.as_ref().unwrap_or(cx), json);
        let mut run = AgentRun::new(&self.strategy, &call, &judge);
        let mut outcome = run.take_turns().await;
        if outcome.is_ok() {
            outcome = self.follow_hand_off(&call, &mut run, &input).await;
        }
        let best = run.into_best();
        call.finish(best, outcome).await
    }

    pub fn first_request(&self, cx: &Context, input: &S::Input) -> Result<(Request, Lm)> {
        let lm = self.asker.policy(cx).model().clone();
        let call = PredictorCall::new(&self.asker, cx, self.checked_input(input)?);
        let accept_all = |_: &str| Ok(((), Vec::new()));
        let request = AgentRun::new(&self.strategy, &call, &accept_all).render(&lm)?.request;
        Ok((Arc::unwrap_or_clone(request), lm))
    }

    fn checked_input(&self, input: &S::Input) -> Result<String> {
        self.strategy.check()?;
        check_input(&self.strategy.settings().shape.input, input, self.asker.typed)
    }

    /// Writes the `Debug` form of the module that is called `name`.
    pub fn debug_as(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = self.strategy.settings();
        f.debug_struct(name)
            .field("signature", &settings.shape.name)
            .field("tools", &settings.tools)
            .field("max_iters", &settings.max_iters)
            .finish_non_exhaustive()
    }
}

impl<S: Signature, K: Strategy> Parameters for Agent<S, K> {
    fn visit<'a>(&'a self, path: &str, visit: &mut dyn FnMut(&str, &'a Predictor)) {
        let settings = self.strategy.settings();
        self.asker.predictor.visit(&field_path(path, settings.predictor_name), visit);
        settings.tools.visit(&field_path(path, "tools"), visit);
    }

    fn visit_mut(&mut self, path: &str, visit: &mut dyn FnMut(&str, &mut Predictor)) {
        let settings = self.strategy.settings_mut();
        self.asker.predictor.visit_mut(&field_path(path, settings.predictor_name), visit);
        settings.tools.visit_mut(&field_path(path, "tools"), visit);
    }
}

impl<S: Signature, K: Clone> Clone for Agent<S, K> {
    fn clone(&self) -> Self {
        Self {
            asker: self.asker.clone(),
            rules: self.rules.clone(),
            strategy: self.strategy.clone(),
            hand_offs: self.hand_offs.clone(),
        }
    }
}
