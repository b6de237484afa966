//! What a run counts, and when it stops.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use dspy_tests::{MockServer, Response};

use super::*;

/// Takes as many milliseconds as 100 less the example's number, and notes the most calls at once.
#[derive(Default)]
struct Slow {
    running: AtomicUsize,
    most: Arc<AtomicUsize>,
}

impl dspy::Provider for Slow {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        self.most.fetch_max(self.running.fetch_add(1, SeqCst) + 1, SeqCst);
        tokio::time::sleep(Duration::from_millis(100 - number_in(request) as u64)).await;
        self.running.fetch_sub(1, SeqCst);
        answer(number_in(request))
    }
}

#[tokio::test(start_paused = true)]
async fn rows_keep_their_order_under_bounded_concurrency() {
    let slow = Slow::default();
    let most = Arc::clone(&slow.most);
    let test = examples(100);
    let cx = Context::new(Lm::custom("slow", slow).build().unwrap());
    let report = Evaluate::new(is_right).concurrency(5).run(&cx, &program(), &test).await.unwrap();
    assert_eq!(most.load(SeqCst), 5);
    assert!(report.rows().iter().map(|row| &row.example).eq(&test));
    let latency = report.summary().latency;
    let millis = [latency.p50, latency.p95, latency.p99, latency.max].map(|time| time.as_millis());
    assert_eq!(millis, [50, 95, 99, 100]);
}

#[tokio::test]
async fn a_failed_call_scores_zero_and_its_tokens_count() {
    let script = model(|n| if n == 0 { nonsense() } else { answer(n + usize::from(n == 1)) });
    let cx = Context::new(priced(&script, "m", 0.01));
    let report = Evaluate::new(is_right).run(&cx, &program(), &examples(4)).await.unwrap();
    let summary = report.summary();
    assert_eq!((report.score(), summary.passed, summary.errors), (0.5, 2, 1));
    assert_eq!(summary.spend.usage.total_tokens(), 500);
    assert_near(summary.spend.cost.unwrap(), 0.05);
    let failed = &report.rows()[0];
    assert_eq!(failed.error.as_ref().unwrap().kind(), ErrorKind::Decode);
    assert_eq!((failed.attempts.len(), failed.exchanges.len()), (2, 2));
}

#[tokio::test]
async fn a_judge_is_counted_apart_and_stays_out_of_the_trace() {
    let grader = model(|n| if n == 2 { nonsense() } else { verdict(true) });
    let evaluate = Evaluate::new(judge().lm(priced(&grader, "judge", 1.0)));
    let cx = Context::new(priced(&model(answer), "m", 0.01));
    let report = evaluate.run(&cx, &program(), &examples(4)).await.unwrap();
    assert_near(report.summary().spend.cost.unwrap(), 0.04);
    assert_near(report.summary().judge_spend.cost.unwrap(), 5.0);
    assert_eq!((report.score(), &report.summary().models[..]), (0.75, &["m".to_owned()][..]));
    assert!(
        report.rows().iter().all(|row| row.trace.calls().len() == 1 && row.exchanges.len() == 1)
    );
    assert!(report.rows()[2].output.is_some());
    assert_has(report.rows()[2].error.as_ref().unwrap(), &["while scoring"]);
}

#[tokio::test]
async fn max_errors_counts_errors_and_not_wrong_answers() {
    let evaluate = Evaluate::new(is_right).concurrency(1).max_errors(1);
    let all_wrong = model(|n| answer(n + 1));
    let test = examples(10);
    assert_eq!(evaluate.run(&all_wrong.context(), &program(), &test).await.unwrap().score(), 0.0);

    let flaky = model(|n| if n % 3 == 2 { nonsense() } else { answer(n) });
    let error = evaluate.run(&flaky.context(), &program(), &test).await.unwrap_err();
    assert_has(&error, &["stopped after 6 of 10", "max_errors(1)"]);
    let partial = evaluate.partial(&error).unwrap();
    assert_eq!((partial.rows().len(), partial.summary().errors), (6, 2));
    for form in [Ok(partial.to_string()), partial.to_csv(), partial.to_html()] {
        assert_has(form.unwrap(), &["INCOMPLETE: stopped after 6 of 10"]);
    }
    assert_has(partial.to_json().unwrap(), &[r#""complete":false"#]);
}

#[tokio::test]
async fn a_bad_key_or_quota_stops_at_once() {
    for kind in [ErrorKind::Auth, ErrorKind::Quota] {
        let script = model(move |_| failure(kind));
        let cx = script.context();
        let evaluate = Evaluate::new(is_right);
        let error = evaluate.run(&cx, &program(), &examples(5000)).await.unwrap_err();
        assert_eq!(error.kind(), kind);
        assert!(script.requests().len() <= 8);
        assert!(evaluate.partial(&error).unwrap().rows().is_empty());
    }
}

/// Fails on the examples that `is_down` names.
fn down(kind: ErrorKind, is_down: impl Fn(usize) -> bool + Send + Sync + 'static) -> Context {
    let script = model(move |n| if is_down(n) { failure(kind) } else { answer(n) });
    Context::new(priced(&script, "m", 0.0))
}

#[tokio::test]
async fn a_server_that_dies_gives_no_score() {
    use ErrorKind::{Connection, Protocol, RateLimited, Server, Timeout};
    let lenient = Evaluate::new(is_right).max_errors(100);
    let test = examples(40);
    for kind in [Connection, RateLimited, Server, Timeout, Protocol] {
        for outage in [0..40, 10..40, 38..40, 10..13] {
            for evaluate in [&Evaluate::new(is_right), &lenient] {
                let gap = outage.clone();
                let cx = down(kind, move |n| gap.contains(&n));
                let error = evaluate.run(&cx, &program(), &test).await.unwrap_err();
                let summary = evaluate.partial(&error).unwrap().summary();
                assert_eq!((error.kind(), summary.errors), (kind, 0));
                assert!(summary.passed > 0 || outage.start == 0);
            }
        }
    }
    for kind in [ErrorKind::BadRequest, ErrorKind::Unsupported] {
        let error = lenient.run(&down(kind, |_| true), &program(), &test[..5]).await.unwrap_err();
        assert_has(error, &["none of the first 5 examples got a reply"]);
    }
}

#[tokio::test]
async fn the_status_tells_an_outage_from_one_examples_failure() {
    let even = || Response::chat(r#"{"parity": "even"}"#);
    let failures = [400, 500, 404, 429, 503].map(|status| Response::error(status, "no"));
    let dropped = even().split(10).first_chunks(1).then_drop();
    let mut scores = Vec::new();
    for failure in failures.into_iter().chain([dropped]) {
        let server = MockServer::start([even(), failure, even(), even()]).await;
        let cx = Context::new(server.lm().max_retries(0).build().unwrap());
        let report =
            Evaluate::new(is_right).concurrency(1).run(&cx, &program(), &examples(4)).await;
        scores.push(report.ok().map(|report| report.score()));
    }
    assert_eq!(scores, [Some(0.5), Some(0.5), None, None, None, None]);
}

#[tokio::test]
async fn a_failure_that_an_example_may_cause_scores_zero() {
    let evaluate = Evaluate::new(is_right);
    let test = examples(40);
    let report = evaluate.run(&down(ErrorKind::Timeout, |n| n % 4 == 3), &program(), &test).await;
    assert_has(report.unwrap(), &["0.750", "10 (10 with no reply)"]);
    let report = evaluate.run(&down(ErrorKind::BadRequest, |n| n >= 20), &program(), &test).await;
    assert_eq!(report.unwrap().score(), 0.5);
    let report = evaluate.run(&model(|_| nonsense()).context(), &program(), &test).await;
    assert_eq!(report.unwrap().summary().errors, 40);

    let busy = down(ErrorKind::RateLimited, |n| n % 4 == 0);
    assert_has(evaluate.run(&busy, &program(), &test).await.unwrap_err(), &["away or busy"]);
    assert_eq!(evaluate.max_errors(10).run(&busy, &program(), &test).await.unwrap().score(), 0.75);
}

#[tokio::test]
async fn a_fallback_hides_no_outage_or_used_up_budget() {
    #[derive(Parameters)]
    struct OrEven(Predict<Classify>);

    impl Module for OrEven {
        type Input = ClassifyInput;
        type Output = ClassifyOutput;

        async fn forward(&self, cx: &Context, input: ClassifyInput) -> Result<ClassifyOutput> {
            let parity = self.0.call(cx, input).await.map_or(Parity::Even, |out| out.parity);
            Ok(ClassifyOutput { parity })
        }
    }

    let run = async |cx| Evaluate::new(is_right).run(&cx, &OrEven(program()), &examples(10)).await;
    for kind in [ErrorKind::Connection, ErrorKind::Timeout, ErrorKind::Auth] {
        assert_eq!(run(down(kind, |n| n > 4)).await.unwrap_err().kind(), kind);
    }
    let short = model(answer).context().with_budget(Budget::calls(5));
    assert_eq!(run(short).await.unwrap_err().kind(), ErrorKind::Budget);
    assert_eq!(run(down(ErrorKind::Refusal, |_| true)).await.unwrap().score(), 0.5);
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_budget_stops_the_run_and_keeps_the_rows_paid_for() {
    let budgets = [
        Budget::calls(7),
        Budget::tokens(800),
        Budget::usd(0.08),
        Budget::time(Duration::from_millis(250)),
    ];
    for budget in budgets {
        let lm = Lm::custom("slow", Slow::default()).price(Price::new(100.0, 100.0));
        let cx = Context::new(lm.build().unwrap()).with_budget(budget);
        let evaluate = Evaluate::new(is_right).concurrency(4);
        let error = evaluate.run(&cx, &program(), &examples(50)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Budget);
        let partial = evaluate.partial(&error).unwrap();
        assert_eq!(partial.score(), 1.0, "{budget:?}");
        assert_eq!(error.usage().total_tokens(), 100 * partial.rows().len() as u64);
    }
}

#[tokio::test]
async fn a_limit_on_one_step_fails_only_its_example() {
    let mut test = examples(4);
    test[1].input.text += &" padding".repeat(2000);
    let cx = Context::new(priced(&model(answer), "m", 0.01)).with_budget(Budget::usd(100.0));
    for program in [program().max_input_tokens(500), program().max_cost(0.05)] {
        let report = Evaluate::new(is_right).run(&cx, &program, &test).await.unwrap();
        assert_eq!((report.score(), report.summary().errors), (0.75, 1));
    }
}

#[tokio::test]
async fn what_is_not_a_score_is_an_error_and_zero_never_passes() {
    let cx = model(answer).context();
    let test = examples(2);
    let constant = |value: f64| Evaluate::new(move |_: &Ex, _: &ClassifyOutput| value);
    for value in [f64::NAN, f64::INFINITY, -0.1, 85.0] {
        let error = constant(value).run(&cx, &program(), &test).await.unwrap_err();
        assert_has(error, &[&format!("the metric gave {value}")]);
    }
    for (value, mark, rate) in [(0.0, 0.0, 0.0), (0.1, 0.0, 1.0), (0.7, 0.8, 0.0)] {
        let report = constant(value).pass_at(mark).run(&cx, &program(), &test).await.unwrap();
        assert_eq!(report.pass_rate(), rate);
    }
    assert!(constant(1.0).pass_at(80.0).run(&cx, &program(), &test).await.is_err());
    assert!(constant(1.0).concurrency(0).run(&cx, &program(), &test).await.is_err());
    assert!(constant(1.0).run(&cx, &program(), &[]).await.is_err());
}

#[tokio::test]
async fn late_failures_keep_their_prompts() {
    let cx = wrong_on(&[6, 7, 8]).context();
    let evaluate = Evaluate::new(is_right).keep_prompts(2);
    let report = evaluate.concurrency(1).run(&cx, &program(), &examples(10)).await.unwrap();
    let kept = report.rows().iter().filter(|row| !row.exchanges.is_empty());
    assert_eq!(kept.map(|row| row.index).collect::<Vec<_>>(), [0, 1, 6, 7]);
}

#[tokio::test]
async fn a_panic_loses_no_rows() {
    #[derive(Parameters)]
    struct Brittle {
        classify: Predict<Classify>,
    }

    impl Module for Brittle {
        type Input = ClassifyInput;
        type Output = ClassifyOutput;

        async fn forward(&self, cx: &Context, input: ClassifyInput) -> Result<ClassifyOutput> {
            let out = self.classify.call(cx, input.clone()).await?;
            assert!(input.text != "#1#", "in the program");
            Ok(out.into_inner())
        }
    }

    let metric = |ex: &Ex, _: &ClassifyOutput| ex.input.text != "#3#" || panic!("in the metric");
    let cx = model(answer).context();
    let brittle = Brittle { classify: program() };
    let evaluate = Evaluate::new(metric).concurrency(1);
    let error = evaluate.run(&cx, &brittle, &examples(9)).await.unwrap_err();
    assert_has(&error, &["after 3 of 9", "the metric panicked: in the metric"]);
    let report = evaluate.partial(&error).unwrap();
    assert_eq!((report.summary().errors, error.usage().total_tokens()), (1, 400));
    assert_has(report.to_json().unwrap(), &["Brittle panicked: in the program"]);
}
