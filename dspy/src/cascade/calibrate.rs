//! Runs a cascade's stages on a sample, and sets its threshold.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::threshold::{Outcomes, allowed_misses, fewest_rows, lowest_threshold};
use super::{Cascade, certifiable};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::eval::runner::{Runner, Tolerance, progress_bar};
use crate::program::learned::Certified;
use crate::program::{DEFAULT_CONCURRENCY, Example, Module};
use crate::record::{Certificate, Confidence, Guarantee, Reference, Subject};
use crate::util::options::bad_option;

/// The next stage is asked about this many rows at a time, so that it can stop early.
const ROWS_A_ROUND: usize = 32;

/// A row that a cascade is calibrated on: an input, or an [`Example`] with its right output.
#[diagnostic::on_unimplemented(
    message = "a cascade of these modules cannot be calibrated on `{Self}`",
    note = "give it a list of `{I}`, or of `Example<{I}, {O}>` for a guarantee of accuracy"
)]
pub trait CalibrationRow<I, O>: Sync {
    /// The input.
    fn input(&self) -> &I;

    /// The right output, if it is known.
    fn expected(&self) -> Option<&O>;
}

impl<I: Sync, O> CalibrationRow<I, O> for I {
    fn input(&self) -> &I {
        self
    }

    fn expected(&self) -> Option<&O> {
        None
    }
}

impl<I: Sync, O: Sync> CalibrationRow<I, O> for Example<I, O> {
    fn input(&self) -> &I {
        &self.input
    }

    fn expected(&self) -> Option<&O> {
        Some(&self.expected)
    }
}

/// What a stage made of one row.
struct Answer {
    key: Value,
    confidence: Option<Arc<Confidence>>,
}

/// One row of the sample, with the cheap stage's answer unless it failed.
struct Sampled<'a, I> {
    input: &'a I,
    label: Option<Value>,
    cheap: Option<Answer>,
}

impl<I> Sampled<'_, I> {
    fn measured(&self) -> Option<&Confidence> {
        self.cheap.as_ref()?.confidence.as_deref()
    }

    fn was_trained_on(&self) -> bool {
        self.measured().is_some_and(|confidence| confidence.was_trained_on)
    }

    fn confidence(&self) -> Option<f64> {
        self.measured().and_then(certifiable)
    }

    fn cheap_key(&self) -> Option<&Value> {
        self.cheap.as_ref().map(|answer| &answer.key)
    }
}

impl<A, B> Cascade<A, B>
where
    A: Module<Input: Clone + Sync, Output: Serialize>,
    B: Module<Input = A::Input, Output = A::Output>,
{
    /// Sets the lowest threshold that `rows` show to keep the guarantee.
    ///
    /// The rows have to be a random sample of what the cascade will serve, and not have shaped
    /// either stage. Those that a `Classifier` was fitted on do not count, and go to the next
    /// stage whenever they come. More rows allow a lower threshold: several hundred suit a
    /// share of 0.95.
    ///
    /// The cheap stage is called for every row. For agreement, the next is called for the surest
    /// rows first, until no lower threshold can pass. For accuracy it is called for all.
    ///
    /// # Errors
    /// [`ErrorKind::Input`] if the rows are too few for the guarantee, and [`ErrorKind::Config`] if
    /// it needs labels that they lack or the cheap stage measures no confidence.
    /// [`ErrorKind::Contract`] if even the next stage alone is not shown to be accurate enough.
    /// A failure that would end an evaluation, such as a used-up budget, ends this too. After any
    /// error the cascade is as it was.
    pub async fn calibrate<R: CalibrationRow<A::Input, A::Output>>(
        &mut self,
        cx: &Context,
        rows: &[R],
        guarantee: Guarantee,
    ) -> Result<Certificate> {
        self.check(rows, guarantee)?;
        let runner =
            Runner::new(DEFAULT_CONCURRENCY, Tolerance::RetryOutages, progress_bar(false, 0));
        let mut sample = self.sample(cx, &runner, rows).await?;
        // Training rows could be many more here than in real inputs, so they allow no more misses.
        let new_rows = sample.iter().filter(|row| !row.was_trained_on()).count();
        let allowed =
            allowed_among(new_rows, "that the cheap stage was not trained on", guarantee)?;
        let outcomes = match guarantee.reference {
            Reference::LastModule => self.agreement(cx, &runner, &mut sample, allowed).await?,
            Reference::Labels => self.accuracy(cx, &runner, &sample, allowed).await?,
        };
        let threshold = lowest_threshold(&outcomes, allowed);
        let certificate = Certificate {
            guarantee,
            threshold: threshold.map(|threshold| threshold.confidence),
            coverage: threshold.map_or(0, |threshold| threshold.covered) as f64
                / sample.len() as f64,
            rows: new_rows,
            subject: if self.abstains { Subject::Abstaining } else { Subject::Cascade },
            compares_part: self.select.is_some(),
        };
        let stages = self.fingerprint(cx)?;
        let certified = Certified {
            certificate: certificate.clone(),
            stages: stages.digest.clone(),
            signatures: Some(stages.signatures.clone()),
        };
        self.threshold.tuning_mut().learned.certified = Some(certified);
        self.auditor = Arc::default();
        Ok(certificate)
    }

    fn check<R: CalibrationRow<A::Input, A::Output>>(
        &self,
        rows: &[R],
        guarantee: Guarantee,
    ) -> Result<()> {
        guarantee.check()?;
        match guarantee.reference {
            Reference::LastModule if self.abstains => Err(bad_option(
                "an abstaining cascade has no last module to agree with; use `Guarantee::accuracy`",
            )),
            Reference::Labels if rows.iter().any(|row| row.expected().is_none()) => {
                Err(bad_option(
                    "a guarantee of accuracy needs labels; give `Example`s, or use `Guarantee::agreement`",
                ))
            }
            _ => allowed_among(rows.len(), "in all", guarantee).map(drop),
        }
    }

    /// Runs the cheap stage on every row.
    async fn sample<'a, R: CalibrationRow<A::Input, A::Output>>(
        &self,
        cx: &Context,
        runner: &Runner,
        rows: &'a [R],
    ) -> Result<Vec<Sampled<'a, A::Input>>> {
        let inputs: Vec<_> = rows.iter().map(|row| row.input()).collect();
        // A few rows go first, so that a stage with no confidence is found before much is spent.
        let (first, rest) = inputs.split_at(inputs.len().min(DEFAULT_CONCURRENCY));
        let mut answers = self.answers(cx, runner, &self.cheap, first).await?;
        if answers
            .iter()
            .all(|answer| answer.as_ref().is_some_and(|answer| answer.confidence.is_none()))
        {
            return Err(bad_option(
                "the cheap stage measures no confidence; use a `Classifier`, a `Majority`, or a \
                 predictor with `probabilities(true)`",
            ));
        }
        answers.extend(self.answers(cx, runner, &self.cheap, rest).await?);
        let sampled = rows.iter().zip(answers).map(|(row, cheap)| {
            let label = row.expected().map(|expected| self.key(expected)).transpose()?;
            Ok(Sampled { input: row.input(), label, cheap })
        });
        sampled.collect()
    }

    async fn agreement(
        &self,
        cx: &Context,
        runner: &Runner,
        sample: &mut [Sampled<'_, A::Input>],
        allowed: usize,
    ) -> Result<Vec<Outcomes>> {
        let rank = |row: &Sampled<A::Input>| row.confidence().unwrap_or(-1.0);
        sample.sort_by(|left, right| rank(right).total_cmp(&rank(left)));
        // A row counts as a miss until the next stage has confirmed it.
        let unconfirmed = |row: &Sampled<A::Input>| Outcomes {
            confidence: row.confidence(),
            cheap_misses: true,
            next_misses: false,
        };
        let mut outcomes: Vec<_> = sample.iter().map(unconfirmed).collect();
        let measured = &sample[..sample.partition_point(|row| row.confidence().is_some())];
        let mut misses = 0;
        for (rows, outcomes) in measured.chunks(ROWS_A_ROUND).zip(outcomes.chunks_mut(ROWS_A_ROUND))
        {
            let inputs: Vec<_> = rows.iter().map(|row| row.input).collect();
            let answers = self.answers(cx, runner, &self.next, &inputs).await?;
            for ((row, outcome), answer) in rows.iter().zip(outcomes).zip(answers) {
                outcome.cheap_misses = answer.as_ref().map(|answer| &answer.key) != row.cheap_key();
                misses += usize::from(outcome.cheap_misses);
            }
            if misses > allowed {
                break;
            }
        }
        Ok(outcomes)
    }

    async fn accuracy(
        &self,
        cx: &Context,
        runner: &Runner,
        sample: &[Sampled<'_, A::Input>],
        allowed: usize,
    ) -> Result<Vec<Outcomes>> {
        let outcome = |row: &Sampled<A::Input>| Outcomes {
            confidence: row.confidence(),
            cheap_misses: row.cheap_key() != row.label.as_ref(),
            next_misses: false,
        };
        let mut outcomes: Vec<_> = sample.iter().map(outcome).collect();
        if self.abstains {
            return Ok(outcomes);
        }
        let inputs: Vec<_> = sample.iter().map(|row| row.input).collect();
        let answers = self.answers(cx, runner, &self.next, &inputs).await?;
        for ((row, outcome), answer) in sample.iter().zip(&mut outcomes).zip(answers) {
            outcome.next_misses = answer.map(|answer| answer.key) != row.label;
        }
        let misses = outcomes.iter().filter(|outcome| outcome.next_misses).count();
        if misses > allowed {
            let cheap_misses = outcomes.iter().filter(|outcome| outcome.cheap_misses).count();
            let advice = if cheap_misses < misses {
                format!(
                    "the cheap stage missed only {cheap_misses}, so use it alone or in \
                     `Cascade::abstaining`"
                )
            } else {
                "ask for less, or use more examples or a better last stage".into()
            };
            let message = format!(
                "the next stage alone missed {misses} of {} examples, and the guarantee allows \
                 {allowed}; {advice}",
                sample.len()
            );
            return Err(Error::new(ErrorKind::Contract, message));
        }
        Ok(outcomes)
    }

    /// A stage's answer to each input, or `None` where it failed on that input alone.
    async fn answers(
        &self,
        cx: &Context,
        runner: &Runner,
        stage: &impl Module<Input = A::Input, Output = A::Output>,
        inputs: &[&A::Input],
    ) -> Result<Vec<Option<Answer>>> {
        let ask = |index: usize| async move {
            let prediction = stage.call(&cx.aside(), inputs[index].clone()).await?;
            let confidence = prediction.trace().confidence.clone();
            Ok(Answer { key: self.key(&prediction)?, confidence })
        };
        let results: Vec<Result<Answer>> = runner.run(cx, inputs.len(), ask).await;
        runner.check()?;
        Ok(results.into_iter().map(Result::ok).collect())
    }
}

fn allowed_among(rows: usize, which: &str, guarantee: Guarantee) -> Result<usize> {
    allowed_misses(rows, guarantee.slack(), guarantee.risk).ok_or_else(|| {
        let fewest = fewest_rows(guarantee.slack(), guarantee.risk);
        let message = format!(
            "this guarantee takes at least {fewest} rows even if none misses, and there are {rows} \
             {which}; give more rows, or ask for a lower share or a higher risk"
        );
        Error::new(ErrorKind::Input, message)
    })
}
