//! What an optimizer reports is what the program then does, and what it was expected to cost.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use dspy::optimize::Search;
use dspy::optimize::search::{Job, ORIGINAL, Submission};
use dspy::{Finish, Price};

use super::*;

/// Each step answers the question in a task of its own, and the last answer is the output.
#[derive(Parameters)]
struct Repeat(Vec<Arc<Predict<Qa>>>);

impl Module for Repeat {
    type Input = QaInput;
    type Output = QaOutput;

    async fn forward(&self, cx: &Context, input: QaInput) -> Result<QaOutput> {
        let mut output = QaOutput { answer: String::new() };
        for step in &self.0 {
            let step = Predict::clone(step);
            let cx = cx.clone();
            let input = input.clone();
            let task = tokio::spawn(async move { step.call(&cx, input).await });
            output = task.await.unwrap()?.into_inner();
        }
        Ok(output)
    }
}

#[tokio::test]
async fn fields_that_share_a_predictor_score_as_reported() {
    let cx = model(|asked| asked.system.contains("Tactic"), numbered).context();
    let predict = Predict::<Qa>::new();
    let shared = Arc::new(predict.clone());
    let one_arc = vec![Arc::clone(&shared), shared];
    let two_clones = vec![Arc::new(predict.clone()), Arc::new(predict)];
    for steps in [one_arc, two_clones] {
        let mut program = Repeat(steps);
        let run = compile(Copro::new(exact), &cx, &mut program).await.unwrap();
        let report = Evaluate::new(exact).run(&cx, &program, &data().1).await.unwrap();
        assert_eq!((run.score(), report.score()), (1.0, 1.0));
    }
}

#[tokio::test]
async fn a_checkpoint_replays_a_failure_only_for_the_same_request() {
    let right = model(|_| true, numbered);
    let needs_room = Scripted::new().otherwise(|request| {
        let question = Asked::of(request).map_or(0, |asked| asked.question);
        Ok(match request.settings.max_tokens {
            Some(..100) if !question.is_multiple_of(5) => {
                Reply::new("{").with_finish(Finish::Length)
            }
            _ => Reply::new(format!(r#"{{"answer": "A{question}"}}"#)),
        })
    });
    for optimizer in [LabeledFewShot::new(exact).boxed(), RandomSearch::new(exact).boxed()] {
        let folder = tempfile::tempdir().unwrap();
        let optimizer = optimizer.checkpoint(folder.path().join("run"));
        let run_with = async |model: &Scripted, tokens| {
            let mut program = Predict::<Qa>::new().max_tokens(tokens);
            compile(optimizer.clone(), &model.context(), &mut program).await.unwrap()
        };
        let cramped = run_with(&needs_room, 16).await;
        assert!(cramped.baseline() < 0.4, "{cramped}");
        assert!(cramped.to_string().contains("raise `max_tokens`"), "{cramped}");
        let replayed = run_with(&right, 16).await;
        assert_eq!((replayed.before, replayed.calls), (cramped.before, 0));
        let fixed = run_with(&needs_room, 1000).await;
        assert_eq!((fixed.baseline(), fixed.gain.mean, fixed.errors), (1.0, 0.0, 0));
    }
}

#[tokio::test]
async fn a_metric_that_always_fails_is_an_error() {
    let (train, val) = data();
    let down = |_: &Ex, _: &QaOutput| -> Result<bool> { Err(Error::other("the database is down")) };
    for optimizer in [LabeledFewShot::new(down).boxed(), Mipro::new(down).boxed()] {
        for val in [&val[..], &val[..3]] {
            let mut program = Predict::<Qa>::new();
            let result = optimizer.compile(&noisy().context(), &mut program, &train, val).await;
            assert!(result.unwrap_err().to_string().contains("the database is down"));
            assert_eq!(program.state(), Predict::<Qa>::new().state());
        }
    }
}

#[tokio::test]
async fn a_metric_that_was_down_at_first_shows_no_gain() {
    let (train, val) = data();
    let calls = AtomicUsize::new(0);
    let metric = |_: &Ex, _: &QaOutput| match calls.fetch_add(1, Relaxed) {
        ..5 => Err(Error::other("the database is down")),
        _ => Ok(true),
    };
    let cx = noisy().context();
    let mut program = Predict::<Qa>::new();
    let run = LabeledFewShot::new(metric).compile(&cx, &mut program, &train, &val).await.unwrap();
    assert_eq!((run.baseline(), run.gain.mean), (1.0, 0.0));
}

#[tokio::test]
async fn a_candidate_that_fails_does_not_tie_with_one_that_answers() {
    let small_window = Scripted::new().otherwise(|request| match request.messages.len() {
        ..10 => Ok(Reply::new(r#"{"answer": "no idea"}"#)),
        _ => Err(Error::new(ErrorKind::ContextOverflow, "the prompt is too long")),
    });
    let mut program = Predict::<Qa>::new();
    let run = compile(LabeledFewShot::new(exact), &small_window.context(), &mut program).await;
    let run = run.unwrap();
    assert_eq!((run.best, run.errors), (0, run.confirmation.examples));
    assert!(run.to_string().contains("the prompt is too long"), "{run}");
}

#[tokio::test]
async fn the_estimate_prices_each_call_at_its_own_model() {
    let (train, val) = data();
    let model = noisy();
    let priced = |name, usd| model.builder(name).price(Price::new(usd, usd)).build().unwrap();
    let cx = Context::new(priced("cheap", 0.01));
    let dear = priced("dear", 100.0);
    for (optimizer, mut program) in [
        (Copro::new(exact).proposer_lm(dear.clone()).boxed(), Predict::<Qa>::new()),
        (Gepa::new(exact).proposer_lm(dear.clone()).boxed(), Predict::new()),
        (Mipro::new(exact).teacher_lm(dear.clone()).boxed(), Predict::new()),
        (Mipro::new(exact).boxed(), Predict::new().lm(dear.clone())),
    ] {
        let estimate = optimizer.estimate(&cx, &program, &train, &val).unwrap().cost.unwrap();
        let run = optimizer.compile(&cx, &mut program, &train, &val).await.unwrap();
        let spent = run.spend.cost.unwrap();
        assert!((0.5..5.0).contains(&(estimate / spent)), "{estimate} for {spent}: {run}");
    }
}

#[tokio::test]
async fn a_vote_keeps_its_samples_under_sample_zero_and_gets_new_ones_under_others() {
    let model = Scripted::always(r#"{"answer": "a"}"#);
    let cx = model.context().with_cache(Cache::memory());
    let vote = Majority::new(Predict::<Qa>::new(), 3).stop_early(false);
    vote.call(&cx, QaInput::new("q")).await.unwrap();
    for (sample, calls) in [(0, 3), (1, 6), (2, 9)] {
        vote.call(&cx.with_sample(sample), QaInput::new("q")).await.unwrap();
        assert_eq!(model.calls(), calls);
    }
}

#[derive(Clone, Copy)]
enum Misuse {
    ChangesFrozen,
    RunsValidationRow,
    DropsPredictor,
}

impl Algorithm for Misuse {
    fn name(&self) -> &'static str {
        "Misuse"
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        let mut candidate = search.original();
        match self {
            Self::ChangesFrozen => candidate[0].instruction = search.add_instruction("Guess."),
            Self::DropsPredictor => candidate.truncate(1),
            Self::RunsValidationRow => {
                search.run(vec![Job::new(&candidate, search.train().len())]).await?;
            }
        }
        search.submit(vec![Submission::new(candidate, [ORIGINAL])]).await
    }
}

#[tokio::test]
async fn an_algorithm_is_held_to_the_users_options() {
    let cx = noisy().context();
    let misuse = |misuse| Optimizer::with_algorithm(misuse, exact).freeze("find").boxed();
    for (optimizer, expected) in [
        (misuse(Misuse::ChangesFrozen), "changes what is frozen in `find`"),
        (misuse(Misuse::RunsValidationRow), "no training row 30"),
        (misuse(Misuse::DropsPredictor), "does not fit the program"),
        (Copro::new(exact).teacher_lm(cx.lm().clone()).boxed(), "no use for `teacher_lm`"),
    ] {
        let error = compile(optimizer, &cx, &mut TwoSteps::default()).await.unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}
