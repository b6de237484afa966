use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use dspy::optimize::Strategy;

use super::*;

#[tokio::test]
async fn each_optimizer_gains_reports_truly_and_pays_once() {
    for optimizer in all_optimizers() {
        let name = optimizer.algorithm().name();
        let model = noisy();
        let mut program = Predict::<Qa>::new();
        let run = compile(optimizer.clone(), &model.context(), &mut program).await.unwrap();
        assert!(run.score() > run.baseline(), "{run}");
        assert_eq!(run.calls, model.calls() as u64, "{name}");
        let requests = model.requests();
        let distinct: HashSet<_> =
            requests.iter().map(|request| serde_json::to_string(request).unwrap()).collect();
        assert_eq!(distinct.len(), requests.len(), "{name}");
        assert!(
            requests
                .iter()
                .filter_map(Asked::of)
                .all(|asked| !asked.demos.contains(&asked.question))
        );
        assert!(run.tokens_per_call_before.is_some() && run.tokens_per_call_after.is_some());

        let cx = model.context();
        let (train, val) = data();
        let val = compared(&run, &train, &val);
        let evaluate = Evaluate::new(exact);
        assert_eq!(evaluate.run(&cx, &program, &val).await.unwrap().score(), run.score());
        let original = evaluate.run(&cx, &Predict::<Qa>::new(), &val).await.unwrap();
        assert_eq!(original.score(), run.baseline());
    }
}

#[tokio::test]
async fn a_seed_gives_one_result_at_any_concurrency_even_at_the_cap() {
    for optimizer in searches() {
        let name = optimizer.algorithm().name();
        for cap in [Budget::calls(100_000), Budget::calls(90)] {
            let mut results = Vec::new();
            for concurrency in [1, 32] {
                let cx = noisy().context().with_budget(cap);
                let mut program = TwoSteps::default();
                let run =
                    compile(optimizer.clone().seed(3).concurrency(concurrency), &cx, &mut program)
                        .await;
                results.push((program.state(), run.unwrap().after));
            }
            assert_eq!(results[0], results[1], "{name}");
        }
    }
}

#[tokio::test]
async fn nothing_worse_is_returned() {
    for optimizer in all_optimizers() {
        let name = optimizer.algorithm().name();
        let is_right = |asked: &Asked| {
            asked.demos.is_empty() && !asked.system.contains("Tactic") && asked.question % 2 == 1
        };
        let mut program = Predict::<Qa>::new();
        let run = compile(optimizer.clone(), &model(is_right, numbered).context(), &mut program)
            .await
            .unwrap();
        assert_eq!((run.best, run.gain.mean, run.changes.is_empty()), (0, 0.0, true), "{name}");
        assert_eq!(program.state(), Predict::<Qa>::new().state());
    }
}

#[tokio::test]
async fn a_search_stays_within_its_forecast() {
    let train = examples(0..100);
    let val = examples(100..200);
    let cx = noisy().context();
    let program = Predict::<Qa>::new();
    let forecast = Mipro::new(exact).estimate(&cx, &program, &train, &val).unwrap();
    assert!(forecast.usage.total_tokens() > 0);
    for strategy in [Strategy::Bayesian, Strategy::Greedy, Strategy::Adaptive] {
        let mipro = Mipro::new(exact).strategy(strategy);
        let mut program = program.clone();
        let run = mipro.compile(&cx, &mut program, &train, &val).await.unwrap();
        assert!(run.calls <= run.runs && run.runs <= forecast.runs, "{run}");
        assert!(run.examples.len() >= 50 && run.gain.low > 0.0, "{run}");
        let title = format!("compared on {} of 100 validation examples", run.examples.len());
        assert!(run.to_string().contains(&title) && run.to_string().contains("was confirmed"));
    }
    let full = Mipro::new(exact).full_validation(true);
    let run = full.compile(&cx, &mut program.clone(), &train, &val).await.unwrap();
    let raced = run.trials.iter().map(|trial| trial.examples).max().unwrap();
    assert_eq!(raced + run.examples.len(), 100);
}

#[tokio::test]
async fn a_cap_holds_and_its_refusals_are_not_scores() {
    for optimizer in all_optimizers() {
        let name = optimizer.algorithm().name();
        for calls in [1, 2, 9, 40] {
            let model = model(|_| true, numbered);
            let mut program = Predict::<Qa>::new();
            let run = compile(
                optimizer.clone().budget(Budget::calls(calls)),
                &model.context(),
                &mut program,
            )
            .await;
            assert!(model.calls() as u64 <= calls, "{name}");
            match run {
                Ok(run) => assert!(run.trials.iter().all(|trial| trial.score.mean == 1.0)),
                Err(error) => {
                    assert!(error.kind() == ErrorKind::Budget && calls < 9, "{name} {error}")
                }
            }
        }
    }
    let model = noisy();
    let mut program = Predict::<Qa>::new();
    let cx = Context::new(model.builder("scripted").max_tokens(64).build().unwrap());
    let run =
        compile(Mipro::new(exact).budget(Budget::tokens(14_000)), &cx, &mut program).await.unwrap();
    assert!(run.spend.usage.total_tokens() <= 14_000 && run.score() >= run.baseline());
    assert!(run.to_string().contains("Stopped early: the budget"), "{run}");
}

#[tokio::test]
async fn a_failed_example_scores_zero_and_a_bad_key_stops_at_once() {
    let refusing = Scripted::new().otherwise(|request| match Asked::of(request) {
        Some(asked) if asked.question % 2 == 1 => {
            Ok(Reply::new(format!(r#"{{"answer": "A{}"}}"#, asked.question)))
        }
        _ => Err(Error::new(ErrorKind::Refusal, "no")),
    });
    let run =
        compile(Mipro::new(exact), &refusing.context(), &mut Predict::<Qa>::new()).await.unwrap();
    assert!(run.errors > 0 && (0.3..0.7).contains(&run.baseline()), "{run}");
    assert!(run.to_string().contains("proposals were skipped; the last: "), "{run}");

    for (kind, after) in [
        (ErrorKind::Auth, 0),
        (ErrorKind::Auth, 60),
        (ErrorKind::Server, 0),
        (ErrorKind::Server, 60),
        (ErrorKind::Connection, 60),
    ] {
        let calls = AtomicUsize::new(0);
        let failing =
            Scripted::new().otherwise(move |_| match calls.fetch_add(1, Relaxed) < after {
                true => Ok(Reply::new(r#"{"answer": "x"}"#)),
                false => Err(Error::new(kind, "down")),
            });
        let cx = Context::new(failing.builder("scripted").max_retries(0).build().unwrap());
        let mut program = Predict::<Qa>::new();
        let error =
            compile(RandomSearch::new(exact).concurrency(1), &cx, &mut program).await.unwrap_err();
        assert_eq!((error.kind(), program.state()), (kind, Predict::<Qa>::new().state()));
        assert!(failing.calls() <= after + if kind == ErrorKind::Auth { 1 } else { 16 });
    }
}

#[tokio::test]
async fn an_outage_is_never_a_gain_or_a_loss() {
    // Every prompt is right, so any score below 1 comes from the server.
    let cx = |kind, outage: Range<usize>| {
        let calls = AtomicUsize::new(0);
        let script = Scripted::new().otherwise(move |request| {
            if outage.contains(&calls.fetch_add(1, Relaxed)) {
                return Err(Error::new(kind, "down"));
            }
            let question = Asked::of(request).map_or(0, |asked| asked.question);
            Ok(Reply::new(format!(r#"{{"answer": "A{question}"}}"#)))
        });
        Context::new(script.builder("scripted").max_retries(0).build().unwrap())
    };
    let run = async |cx| {
        compile(Bootstrap::new(exact).concurrency(1), &cx, &mut Predict::<Qa>::new()).await
    };
    let blip = run(cx(ErrorKind::RateLimited, 1..5)).await.unwrap();
    assert_eq!((blip.baseline(), blip.score()), (1.0, 1.0));
    let end = run(cx(ErrorKind::Server, 0..0)).await.unwrap().calls as usize;
    assert_eq!(run(cx(ErrorKind::Server, 1..2)).await.unwrap().unanswered, 1);
    assert!(run(cx(ErrorKind::Server, 1..5)).await.is_err());
    assert!(run(cx(ErrorKind::Timeout, end - 3..end)).await.is_err());
    assert!(run(cx(ErrorKind::Connection, end - 1..usize::MAX)).await.is_err());

    let (train, val) = data();
    for kind in [ErrorKind::Connection, ErrorKind::Server] {
        let gepa = Gepa::new(exact).proposer_lm(cx(kind, 0..usize::MAX).lm().clone());
        let run = gepa.compile(&noisy().context(), &mut Predict::<Qa>::new(), &train, &val).await;
        assert_eq!(run.unwrap_err().kind(), kind);
    }
}

#[tokio::test]
async fn a_metric_is_paid_once_for_each_answer() {
    let seen = Mutex::new(HashSet::new());
    let metric = |example: &Ex, out: &QaOutput| {
        assert!(seen.lock().unwrap().insert((example.input.question.clone(), out.answer.clone())));
        exact(example, out)
    };
    let (train, val) = data();
    let mut program = Predict::<Qa>::new();
    let run =
        Mipro::new(metric).compile(&noisy().context(), &mut program, &train, &val).await.unwrap();
    assert!(run.calls as usize > seen.lock().unwrap().len());
}

#[tokio::test]
async fn leaks_and_wrong_settings_are_refused_before_any_call() {
    let (train, val) = data();
    let model = noisy();
    let refusal =
        async |mipro: Mipro<'_, _, _, _>, mut program: Predict<Qa>, train: &[Ex], val: &[Ex]| {
            let error =
                mipro.compile(&model.context(), &mut program, train, val).await.unwrap_err();
            assert_eq!((error.kind(), model.calls()), (ErrorKind::Config, 0));
            error.to_string()
        };
    let new = || Mipro::new(exact);
    let plain = Predict::<Qa>::new;
    let leaky = plain().demo(val[2].input.clone(), val[2].expected.clone());
    for (message, expected) in [
        (
            refusal(new(), plain(), &train, &examples(28..40)).await,
            "val[0] has the input of train[28]",
        ),
        (refusal(new(), leaky, &train, &val).await, "val[2] is already a demo of `self`"),
        (refusal(new(), plain(), &[], &val).await, "no training examples"),
        (refusal(new(), plain(), &train, &[]).await, "no validation examples"),
        (refusal(new().freeze("sel"), plain(), &train, &val).await, "no predictor `sel`"),
        (refusal(new().freeze("self"), plain(), &train, &val).await, "no predictor to tune"),
        (refusal(new().freeze_text("Hush"), plain(), &train, &val).await, "\"Hush\""),
        (
            refusal(new().concurrency(0), plain(), &train, &val).await,
            "`concurrency` must be more than zero",
        ),
        (refusal(new().stop_at(90.0), plain(), &train, &val).await, "`stop_at` is 90"),
    ] {
        assert!(message.contains(expected), "{message}");
    }
    let too_wide = Copro::new(exact).breadth(33).estimate(&model.context(), &plain(), &train, &val);
    assert_eq!(too_wide.unwrap_err().to_string(), "`breadth` is 33, but the most is 32");
}

#[derive(Parameters)]
struct Mixed {
    solve: Predict<Qa>,
    #[parameters(skip)]
    skipped: Predict<Find>,
    makes_its_own: bool,
}

impl Module for Mixed {
    type Input = QaInput;
    type Output = QaOutput;

    async fn forward(&self, cx: &Context, input: QaInput) -> Result<QaOutput> {
        self.skipped.call(cx, FindInput::new(&input.question)).await?;
        if self.makes_its_own {
            Predict::<Solve>::new().call(cx, SolveInput::new(&input.question, "")).await?;
        }
        let refine = Refine::new(self.solve.clone(), 2, |_, _| 0.0);
        let cx = cx.clone();
        tokio::spawn(async move { refine.forward(&cx, input).await }).await.unwrap()
    }
}

#[tokio::test]
async fn only_a_predictor_made_in_forward_is_an_error() {
    let cx = model(|asked| !asked.demos.is_empty(), numbered).context();
    let (train, val) = data();
    let judge = Judge::new(
        Predict::<Find>::new(),
        |example: &Ex, _: &QaOutput| FindInput::new(&example.input.question),
        |verdict| verdict.clue == "bad",
    );
    let mut program =
        Mixed { solve: Predict::new(), skipped: Predict::new(), makes_its_own: false };
    let run = LabeledFewShot::new(judge).compile(&cx, &mut program, &train, &val).await.unwrap();
    assert_eq!((run.score(), run.trials[1].state.get("solve").unwrap().demos.len()), (1.0, 16));

    program.makes_its_own = true;
    let error = Mipro::new(exact).compile(&cx, &mut program, &train, &val).await.unwrap_err();
    assert!(error.to_string().contains("`Solve` ran but is not among"), "{error}");
}

#[tokio::test]
async fn it_runs_in_a_task_chains_and_tells_of_each_step() {
    let steps = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&steps);
    let cx = noisy().context().with_subscriber(move |event: &Event| {
        if let Event::OptimizerStep { optimizer, step, .. } = event {
            seen.lock().unwrap().push((optimizer.clone(), *step));
        }
    });
    let runs = tokio::spawn(async move {
        let (train, val) = data();
        let mut program = TwoSteps::default();
        let metric = |example: &Ex, out: &QaOutput| example.expected.answer == out.answer;
        let first = Mipro::new(metric)
            .auto(Auto::Light)
            .seed(0)
            .compile(&cx, &mut program, &train, &val)
            .await?;
        let second = Gepa::new(metric)
            .auto(Auto::Light)
            .seed(0)
            .compile(&cx, &mut program, &train, &val)
            .await?;
        Ok::<_, Error>((first, second))
    });
    let (first, second) = runs.await.unwrap().unwrap();
    assert_eq!(first.trials[first.best].state, second.trials[0].state);
    let steps = steps.lock().unwrap();
    assert_eq!(steps[1], ("Mipro".into(), 1));
    assert!(steps.contains(&("Gepa".into(), 5)));
}

#[tokio::test]
async fn tiny_sets_work() {
    let cx = noisy().context();
    let train = examples(0..1);
    let val = examples(1..2);
    let program = &mut TwoSteps::default();
    for run in [
        Mipro::new(exact).auto(Auto::Heavy).compile(&cx, program, &train, &val).await,
        Gepa::new(exact).compile(&cx, program, &train, &val).await,
        Copro::new(exact).compile(&cx, program, &train, &val).await,
        Simba::new(exact).compile(&cx, program, &train, &val).await,
        RandomSearch::new(exact).compile(&cx, program, &train, &val).await,
    ] {
        assert_eq!(run.unwrap().examples, [0]);
    }
}
