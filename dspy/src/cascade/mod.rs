//! Model cascades: a cheap module answers when it is confident, and another answers the rest.
//!
//! [`Cascade::calibrate`] finds the confidence threshold that meets a statistical
//! [`Guarantee`](crate::Guarantee), and returns a [`Certificate`].

mod abstain;
mod audit;
mod calibrate;
mod escalation;
mod threshold;

use std::fmt;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde_json::{Value, json};

pub use self::abstain::Abstain;
pub use self::audit::Audit;
use self::audit::Auditor;
pub use self::calibrate::CalibrationRow;
use self::escalation::Escalation;
use crate::context::Context;
use crate::error::Result;
use crate::eval::stop::is_rejected;
use crate::predict::Recent;
use crate::predict::policy::Models;
use crate::program::learned::{Certified, fingerprint};
use crate::program::{
    Module, Parameters, Prediction, Predictor, Shape, Tuning, Visit, VisitMut, all_predictors,
    field_path,
};
use crate::record::{Certificate, Confidence, Reference, Trace};
use crate::schema::Schema;
use crate::util::canonical::comparable;
use crate::util::options::bad_option;
use crate::util::sync::lock;

const DEFAULT_AUDIT_RATE: f64 = 0.02;

type Select<T> = Arc<dyn Fn(&T) -> serde_json::Result<Value> + Send + Sync>;

/// Gives the cheap module's answer when it is sure, and otherwise asks the next.
///
/// The cheap module has to measure its [confidence](Prediction::confidence). Until
/// [`calibrate`](Self::calibrate) or [`load`](Parameters::load) has set a threshold it is not
/// even called. The same holds once either stage's signature, prompt, weights or model has changed.
///
/// ```no_run
/// # use dspy::prelude::*;
/// # sig!(Check: text -> is_spam: bool);
/// # async fn run(cx: Context, small: Lm, inputs: Vec<CheckInput>) -> dspy::Result<()> {
/// let cheap = Predict::<Check>::new().lm(small).probabilities(true);
/// let mut cascade = Cascade::new(cheap, Predict::<Check>::new());
/// let certificate = cascade.calibrate(&cx, &inputs, Guarantee::agreement(0.95)).await?;
/// println!("{certificate}");
/// cascade.save("program.json")?;
/// # Ok(()) }
/// ```
///
/// For three stages, calibrate a cascade of the first two, and make it the cheap stage of another.
#[derive(Clone)]
pub struct Cascade<A: Module, B> {
    cheap: A,
    next: B,
    /// It holds the certificate, so that it is saved and loaded with the stages.
    threshold: Predictor,
    /// Gives the part of an output that is compared, if that is not all of it.
    select: Option<Select<A::Output>>,
    abstains: bool,
    audit_rate: f64,
    auditor: Arc<Mutex<Auditor>>,
    fingerprints: Recent<Fingerprint>,
}

/// The digest of the stages, kept with what it was computed from.
struct Fingerprint {
    tunings: Vec<Arc<Tuning>>,
    models: Vec<String>,
    digest: String,
    signatures: String,
}

impl<A, B> Cascade<A, B>
where
    A: Module<Input: Clone, Output: Serialize>,
    B: Module<Input = A::Input, Output = A::Output>,
{
    /// A cascade that has no threshold yet, and so leaves everything to `next`.
    pub fn new(cheap: A, next: B) -> Self {
        #[derive(schemars::JsonSchema)]
        struct NoFields {}
        let input = Schema::of::<NoFields>();
        let shape = Shape {
            name: "Cascade".into(),
            output: input.clone(),
            input,
            final_output: None,
            template: None,
        };
        Self {
            cheap,
            next,
            threshold: Predictor::without_prompt(shape),
            select: None,
            abstains: false,
            audit_rate: DEFAULT_AUDIT_RATE,
            auditor: Arc::default(),
            fingerprints: Recent::default(),
        }
    }

    /// Compares outputs by this part alone, such as a label without its explanation. By default
    /// they have to be equal as a whole.
    #[must_use]
    pub fn by<K: Serialize>(self, part: impl Fn(&A::Output) -> K + Send + Sync + 'static) -> Self {
        let select = Arc::new(move |output: &A::Output| comparable(&part(output)));
        Self { select: Some(select), ..self }
    }

    /// Sets the share of the cheap stage's answers that the next stage is asked about as well, to
    /// detect drift. The default is 0.02. See [`Audit`].
    #[must_use]
    pub fn audit_rate(self, audit_rate: f64) -> Self {
        Self { audit_rate, ..self }
    }

    /// The certificate, if there is one and it is for these stages with the models of `cx`.
    pub fn certificate<'a>(&'a self, cx: &'a Context) -> Option<&'a Certificate> {
        self.certified(cx).ok().map(|certified| &certified.certificate)
    }

    /// What the audit has found in this process, since the threshold was set. Clones share it.
    pub fn audit(&self) -> Audit {
        lock(&self.auditor).findings(self.threshold.tuning().learned.certified.as_ref())
    }

    fn certified<'a>(&'a self, cx: &'a Context) -> Result<&'a Certified, Escalation> {
        let certified = self.threshold.tuning_in(cx).learned.certified.as_ref();
        let certified = certified.ok_or(Escalation::NotCalibrated)?;
        let is_current = self.fingerprint(cx).is_ok_and(|stages| {
            stages.digest == certified.stages
                && certified.signatures.as_ref().is_none_or(|digest| *digest == stages.signatures)
        });
        if !is_current {
            lock(&self.auditor).warn_once(Escalation::ChangedStages);
            return Err(Escalation::ChangedStages);
        }
        Ok(certified)
    }

    /// The certificate and its threshold, if the cheap stage may answer at all.
    fn trusted<'a>(&'a self, cx: &'a Context) -> Result<(&'a Certified, f64), Escalation> {
        let certified = self.certified(cx)?;
        if lock(&self.auditor).has_drifted(certified) {
            return Err(Escalation::Drifted);
        }
        let threshold = certified.certificate.threshold.ok_or(Escalation::NoThreshold)?;
        Ok((certified, threshold))
    }

    /// Checks that the confidence in `trace` reaches the threshold.
    fn check_confidence(&self, trace: &Trace, threshold: f64) -> Result<(), Escalation> {
        let Some(confidence) = trace.confidence() else {
            lock(&self.auditor).warn_once(Escalation::NoConfidence);
            return Err(Escalation::NoConfidence);
        };
        let confidence = certifiable(confidence).ok_or(Escalation::TrainedOnInput)?;
        if confidence >= threshold { Ok(()) } else { Err(Escalation::Unsure) }
    }

    fn fingerprint(&self, cx: &Context) -> Result<Arc<Fingerprint>> {
        let predictors = [all_predictors(&self.cheap), all_predictors(&self.next)].concat();
        let mut tunings = Vec::new();
        let mut models = Vec::new();
        for (_, predictor) in &predictors {
            tunings.push(Arc::clone(predictor.tuning_in(cx)));
            if predictor.has_prompt() {
                models.push(Models::first_of(predictor, cx).model().to_owned());
            }
        }
        let is_current = |kept: &Fingerprint| {
            kept.models == models
                && kept.tunings.iter().map(Arc::as_ptr).eq(tunings.iter().map(Arc::as_ptr))
        };
        self.fingerprints.find_or_make(is_current, || {
            let mut stages = json!([tunings, models]);
            stages.sort_all_objects();
            let digest = fingerprint(stages.to_string());
            let signatures = predictors.iter().map(|(_, stage)| stage.signature_fingerprint());
            let signatures = fingerprint(String::from_iter(signatures));
            Ok(Fingerprint { tunings: tunings.clone(), models: models.clone(), digest, signatures })
        })
    }

    /// What is compared of an output.
    fn key(&self, output: &A::Output) -> Result<Value> {
        Ok(self.select.as_ref().map_or_else(|| comparable(output), |select| select(output))?)
    }

    /// The cheap stage's answer, unless it failed in a way that leaves the input to the next.
    async fn ask_cheap(
        &self,
        cx: &Context,
        input: A::Input,
    ) -> Result<Option<Prediction<A::Output>>> {
        match self.cheap.call(&cx.without_updates().aside(), input).await {
            Ok(prediction) => Ok(Some(prediction)),
            Err(error) if error.is_bad_answer() => Ok(None),
            Err(error) if is_rejected(&error) => {
                tracing::warn!(target: "dspy", "a cascade's cheap stage failed, so the next is asked: {error}");
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    async fn escalate(
        &self,
        cx: &Context,
        input: A::Input,
        reason: Escalation,
    ) -> Result<A::Output> {
        if self.abstains {
            return Err(reason.abstention());
        }
        let output = self.next.call(cx, input).await?.into_inner();
        cx.adopt(&Trace { was_escalated: Some(true), ..Trace::default() });
        Ok(output)
    }

    /// Asks the next stage about an input that the cheap one is sure of. If it fails, the audit is
    /// dropped, as the cheap answer is as good as it was.
    async fn second_opinion(&self, cx: &Context, input: A::Input) -> Option<Prediction<A::Output>> {
        self.next.call(&cx.without_updates().aside(), input).await.ok()
    }
}

/// The confidence to hold against a threshold. An input that the stage was trained on has none: the
/// stage repeats its training label there, right or wrong, and no sample has checked that.
fn certifiable(confidence: &Confidence) -> Option<f64> {
    (!confidence.was_trained_on).then_some(confidence.value)
}

impl<A, B> Module for Cascade<A, B>
where
    A: Module<Input: Clone, Output: Serialize>,
    B: Module<Input = A::Input, Output = A::Output>,
{
    type Input = A::Input;
    type Output = A::Output;

    async fn forward(&self, cx: &Context, input: A::Input) -> Result<A::Output> {
        if !(0.0..=1.0).contains(&self.audit_rate) {
            return Err(bad_option("`audit_rate` must be from 0 to 1"));
        }
        let (certified, threshold) = match self.trusted(cx) {
            Ok(trusted) => trusted,
            Err(reason) => return self.escalate(cx, input, reason).await,
        };
        let answer = self.ask_cheap(cx, input.clone()).await?;
        let is_audited = !self.abstains && lock(&self.auditor).draws(self.audit_rate);
        let sure = answer.ok_or(Escalation::NoAnswer).and_then(|answer| {
            let checked = self.check_confidence(answer.trace(), threshold);
            // The person who takes the row can then see what the cheap stage made of it.
            if checked.is_err() && self.abstains {
                cx.adopt(answer.trace());
            }
            checked.map(|()| answer)
        });
        let mut answer = match sure {
            Ok(answer) => answer,
            Err(reason) => {
                if is_audited {
                    lock(&self.auditor).record(certified, false);
                }
                return self.escalate(cx, input, reason).await;
            }
        };
        let mut was_escalated = false;
        if is_audited && let Some(second) = self.second_opinion(cx, input).await {
            let disagrees = self.key(&answer)? != self.key(&second)?;
            lock(&self.auditor).record(certified, disagrees);
            if disagrees && certified.certificate.guarantee.reference == Reference::LastModule {
                answer = second;
                was_escalated = true;
            }
        }
        cx.adopt(answer.trace());
        cx.adopt(&Trace { was_escalated: Some(was_escalated), ..Trace::default() });
        Ok(answer.into_inner())
    }

    fn module_name(&self) -> &'static str {
        "Cascade"
    }
}

impl<A: Module, B: Module> Parameters for Cascade<A, B> {
    fn visit<'a>(&'a self, path: &str, visit: Visit<'_, 'a>) {
        self.cheap.visit(&field_path(path, "cheap"), visit);
        self.next.visit(&field_path(path, "next"), visit);
        self.threshold.visit(&field_path(path, "threshold"), visit);
    }

    fn visit_mut(&mut self, path: &str, visit: VisitMut<'_>) {
        self.cheap.visit_mut(&field_path(path, "cheap"), visit);
        self.next.visit_mut(&field_path(path, "next"), visit);
        self.threshold.visit_mut(&field_path(path, "threshold"), visit);
    }
}

impl<A: Module + fmt::Debug, B: fmt::Debug> fmt::Debug for Cascade<A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cascade")
            .field("cheap", &self.cheap)
            .field("next", &self.next)
            .field("certified", &self.threshold.tuning().learned.certified)
            .finish_non_exhaustive()
    }
}
