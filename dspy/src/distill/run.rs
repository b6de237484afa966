use std::path::PathBuf;

use super::certify::Certifier;
use super::job::{Distilled, OutputSource};
use super::learn::Student;
use super::pool::Pool;
use super::task::{check_inputs, embed_names, identity_of, labels_in, output_with, shape_of};
use super::{Classifier, compute};
use crate::Journal;
use crate::context::{Budget, Context};
use crate::embed::Embedder;
use crate::error::{Error, Result};
use crate::eval::runner::{Fallible, Runner, Tolerance, progress_bar};
use crate::eval::stop::{is_unanswered, stopped_by};
use crate::program::{DEFAULT_CONCURRENCY, Module, OnlyChoices, OutputOf, Prediction, Signature};
use crate::record::{Certificate, Guarantee, Reference, Subject};
use crate::util::options::{bad_option, check_nonzero};

/// The rows that are kept from training, for [`Distilled::cascade`].
const MIN_HELD_OUT: usize = 200;
const MAX_HELD_OUT: usize = 2000;

/// Labels a data set with as few calls to a teacher model as a [`Guarantee`] allows.
///
/// A [`Classifier`] learns from the teacher's answers to the rows that it is least sure of. Then
/// it is frozen, and a fresh random sample shows that it agrees with the teacher often enough.
/// Until that is shown, more rows go to the teacher. So the guarantee holds on any task, and a task
/// that embeddings cannot learn costs at most one call a row.
///
/// ```no_run
/// # use dspy::prelude::*;
/// # sig!(Check: text -> is_spam: bool);
/// # async fn run(cx: Context, inputs: Vec<CheckInput>) -> dspy::Result<()> {
/// let teacher = Predict::<Check>::new();
/// let distill = Distill::new(Embedder::new("local")?, Guarantee::agreement(0.95));
/// let job = distill.budget(Budget::usd(5.0)).journal("job.jsonl").run(&cx, &teacher, &inputs).await?;
/// println!("{}", job.certificate()?);
/// let outputs: &[Result<CheckOutput>] = job.outputs();
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Distill {
    embedder: Embedder,
    guarantee: Guarantee,
    seed: u64,
    budget: Option<Budget>,
    journal: Option<PathBuf>,
    concurrency: usize,
    shows_progress: bool,
}

impl Distill {
    /// A job for a [`Guarantee::agreement`] with the teacher.
    pub fn new(embedder: Embedder, guarantee: Guarantee) -> Self {
        Self {
            embedder,
            guarantee,
            seed: 0,
            budget: None,
            journal: None,
            concurrency: DEFAULT_CONCURRENCY,
            shows_progress: true,
        }
    }

    /// Sets the seed of the random samples. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Limits what the teacher and the embedder spend together, within the context's own budgets.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Keeps the teacher's replies in a [`Journal`] at this path. A job with the same inputs and
    /// seed then goes on from where the last one stopped. A cache does the same for embeddings.
    pub fn journal(self, path: impl Into<PathBuf>) -> Self {
        Self { journal: Some(path.into()), ..self }
    }

    /// Sets how many calls to the teacher run at once. The default is 8.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// Whether to show a progress bar, if standard error is a terminal. The default is to.
    pub fn progress(self, shows_progress: bool) -> Self {
        Self { shows_progress, ..self }
    }

    /// Gives every input an output. The teacher is any module with a signature's input and output,
    /// whose fields are all [choices](crate::Choice).
    ///
    /// If a budget or an outage stops the job after the teacher has answered, those answers are
    /// still returned. The other rows and [`Distilled::certificate`] then have the error.
    ///
    /// # Errors
    /// [`ErrorKind::Config`](crate::ErrorKind::Config) for an option out of range or a guarantee of
    /// accuracy, and any failure that comes before the teacher's first answer.
    pub async fn run<M>(
        &self,
        cx: &Context,
        teacher: &M,
        inputs: &[M::Input],
    ) -> Result<Distilled<<M::Output as OutputOf<M::Input>>::Signature>>
    where
        M: Module<Output: OnlyChoices + OutputOf<M::Input>>,
    {
        self.run_as::<<M::Output as OutputOf<M::Input>>::Signature, M>(cx, teacher, inputs).await
    }

    async fn run_as<S, M>(
        &self,
        cx: &Context,
        teacher: &M,
        inputs: &[S::Input],
    ) -> Result<Distilled<S>>
    where
        S: Signature,
        M: Module<Input = S::Input, Output = S::Output>,
    {
        let cx = &self.context(cx)?;
        let shape = shape_of::<S>();
        check_inputs(&shape)?;
        let bar = progress_bar(self.shows_progress, inputs.len());
        let pool =
            Pool::embed(cx, &self.embedder, &shape, inputs, |rows| bar.inc(rows as u64)).await?;
        let names = embed_names(cx, &self.embedder, &pool.choices).await?;
        bar.reset();

        let mut random = fastrand::Rng::with_seed(self.seed);
        let held_out = (pool.len() / 20).clamp(MIN_HELD_OUT, MAX_HELD_OUT).min(pool.len() / 5);
        let student = Student::new(pool, &names, held_out, &mut random);
        let mut job = Job::<S, M> {
            cx,
            teacher,
            inputs,
            runner: Runner::new(self.concurrency, Tolerance::RetryOutages, bar.clone()),
            outputs: vec![None; inputs.len()],
            sources: vec![OutputSource::Unanswered; inputs.len()],
            // The small term keeps 0.05 times 1,000 from rounding down to 49.
            allowed_misses: (self.guarantee.slack() * inputs.len() as f64 + 1e-9) as usize,
        };
        let student = job.train(student).await?;
        job.certify(&student, self.guarantee.risk, &mut random).await;
        job.ask_again_where_unanswered().await;
        job.fill_in(&student).await;
        bar.finish_and_clear();

        let spend = cx.take_tally().spend;
        let outcome = job.check().map(|()| self.certificate(&job.sources));
        if let Err(error) = &outcome
            && !job.outputs.iter().flatten().any(Result::is_ok)
        {
            return Err(spend.charge_to(error.clone()));
        }
        let unanswered =
            outcome.clone().err().unwrap_or_else(|| Error::other("the row was not asked"));
        let output = |output: Option<_>| output.unwrap_or_else(|| Err(unanswered.clone()));
        let held_out =
            student.held_out().iter().map(|&row| inputs[student.pool.places[row]].clone());
        Ok(Distilled {
            outputs: job.outputs.into_iter().map(output).collect(),
            sources: job.sources,
            outcome,
            spend,
            student: Classifier::with_heads(
                self.embedder.clone(),
                student.heads(identity_of(&self.embedder)),
            ),
            held_out: held_out.collect(),
            budget_left: self.budget.map(|_| Budget::of(cx.remaining())),
            guarantee: self.guarantee,
        })
    }

    /// Checks the options, and gives the job's own context.
    fn context(&self, cx: &Context) -> Result<Context> {
        self.guarantee.check()?;
        check_nonzero("concurrency", self.concurrency)?;
        if self.guarantee.reference != Reference::LastModule {
            return Err(bad_option(
                "a distilling job has no labels to measure accuracy on; use `Guarantee::agreement`",
            ));
        }
        let mut cx = cx.aside();
        if let Some(budget) = self.budget {
            cx = cx.with_budget(budget);
        }
        if let Some(path) = &self.journal {
            cx = cx.with_journal(Journal::open(path)?);
        }
        Ok(cx)
    }

    fn certificate(&self, sources: &[OutputSource]) -> Certificate {
        let by_student = sources.iter().filter(|source| **source == OutputSource::Student).count();
        Certificate {
            guarantee: self.guarantee,
            threshold: None,
            coverage: by_student as f64 / sources.len().max(1) as f64,
            rows: sources.len(),
            subject: Subject::File,
            compares_part: false,
        }
    }
}

/// A job in progress. Once its runner has stopped, each step returns at once.
struct Job<'a, S: Signature, M> {
    cx: &'a Context,
    teacher: &'a M,
    inputs: &'a [S::Input],
    runner: Runner,
    outputs: Vec<Option<Result<S::Output>>>,
    sources: Vec<OutputSource>,
    allowed_misses: usize,
}

/// The teacher's answer for the input at one place in the file.
struct Answer<T> {
    place: usize,
    result: Result<T>,
}

impl<T> Fallible for Answer<T> {
    fn error(&self) -> Option<&Error> {
        self.result.as_ref().err()
    }
}

impl<S: Signature, M: Module<Input = S::Input, Output = S::Output>> Job<'_, S, M> {
    async fn train(&mut self, mut student: Student) -> Result<Student> {
        let allowed_misses = self.allowed_misses;
        let mut rows = student.next_round(allowed_misses);
        while !rows.is_empty()
            && let Some(labels) = self.labels_of(&student.pool, &rows).await
        {
            (student, rows) = compute(move || {
                student.learn(rows.into_iter().zip(labels).collect());
                let rows = student.next_round(allowed_misses);
                (student, rows)
            })
            .await?;
        }
        Ok(student)
    }

    async fn certify(&mut self, student: &Student, risk: f64, random: &mut fastrand::Rng) {
        let mut certifier = Certifier::new(student.unasked(), self.allowed_misses, risk, random);
        while let rows = certifier.next_round()
            && !rows.is_empty()
            && let Some(labels) = self.labels_of(&student.pool, &rows).await
        {
            // A row that the teacher fails on counts as a miss.
            let agrees = |(row, labels): (usize, Option<Vec<usize>>)| {
                labels.is_some_and(|labels| student.labels(row).eq(labels))
            };
            certifier.record(rows.into_iter().zip(labels).map(|answer| !agrees(answer)));
        }
    }

    /// The places where the teacher gave no reply, with the errors.
    fn unanswered(&self) -> impl Iterator<Item = (usize, &Error)> {
        self.outputs.iter().enumerate().filter_map(|(place, output)| match output {
            Some(Err(error)) if is_unanswered(error) => Some((place, error)),
            _ => None,
        })
    }

    async fn ask_again_where_unanswered(&mut self) {
        let places: Vec<_> = self.unanswered().map(|(place, _)| place).collect();
        self.ask(&places).await;
    }

    /// The error that keeps the job from promising anything.
    fn check(&self) -> Result<()> {
        self.runner.check()?;
        let mut answers = self.outputs.iter().flatten();
        if let Some(Err(error)) = answers.clone().next()
            && answers.all(Result::is_err)
        {
            return Err(stopped_by("the teacher failed on every row", error));
        }
        match self.unanswered().nth(self.allowed_misses) {
            Some((_, error)) => {
                Err(stopped_by("more rows got no reply than the guarantee allows", error))
            }
            None => Ok(()),
        }
    }

    /// Gives the rest the student's labels. The teacher takes those that the student could not
    /// read, and those where its labels break the signature's rule.
    async fn fill_in(&mut self, student: &Student) {
        if self.check().is_err() {
            return;
        }
        for (row, &place) in student.pool.places.iter().enumerate() {
            if self.outputs[place].is_none()
                && let Ok(output) = output_with::<S>(
                    &self.inputs[place],
                    &student.pool.choices,
                    student.labels(row),
                )
            {
                self.outputs[place] = Some(Ok(output));
                self.sources[place] = OutputSource::Student;
            }
        }
        let rest: Vec<_> =
            (0..self.inputs.len()).filter(|&place| self.outputs[place].is_none()).collect();
        self.ask(&rest).await;
    }

    /// The teacher's labels for these rows of the pool, or `None` if the job has stopped.
    async fn labels_of(&mut self, pool: &Pool, rows: &[usize]) -> Option<Vec<Option<Vec<usize>>>> {
        let places: Vec<_> = rows.iter().map(|&row| pool.places[row]).collect();
        self.ask(&places).await;
        let labels =
            |place: usize| labels_in(self.outputs[place].as_ref()?.as_ref().ok()?, &pool.choices);
        self.runner.stop_cause().is_none().then(|| places.into_iter().map(labels).collect())
    }

    async fn ask(&mut self, places: &[usize]) {
        let Self { cx, teacher, inputs, .. } = *self;
        let ask = |index: usize| async move {
            let place = places[index];
            let result = teacher.call(&cx.aside(), inputs[place].clone()).await;
            Answer { place, result: result.map(Prediction::into_inner) }
        };
        for Answer { place, result } in self.runner.run(cx, places.len(), ask).await {
            if !result.as_ref().is_err_and(|error| self.runner.was_cut_short(cx, error)) {
                self.outputs[place] = Some(result);
                self.sources[place] = OutputSource::Teacher;
            }
        }
    }
}
