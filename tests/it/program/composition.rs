use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use dspy::Reply;
use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy_tests::{MockServer, Response};

use crate::common::{Qa, QaInput, QaOutput, answer, question, texts};

/// Asks twice, the second time from another task.
#[derive(Default, Parameters)]
struct Twice {
    first: Predict<Qa>,
    second: Predict<Qa>,
}

impl Module for Twice {
    type Input = QaInput;
    type Output = QaOutput;

    async fn forward(&self, cx: &Context, input: QaInput) -> Result<QaOutput> {
        let next = QaInput::new(&self.first.call(cx, input).await?.answer);
        let cx = cx.clone();
        let second = self.second.clone();
        let task = tokio::spawn(async move { second.call(&cx, next).await });
        Ok(task.await.map_err(Error::other)??.into_inner())
    }
}

/// A model that answers with the first line of its instruction.
fn parrot() -> Context {
    Scripted::new()
        .otherwise(|request| Ok(Reply::new(answer(texts(request)[0].lines().next().unwrap()))))
        .context()
}

fn names(trace: &Trace) -> Vec<&str> {
    trace.calls().map(|call| call.predictor()).collect()
}

#[test]
fn predictors_are_named_through_any_nesting() {
    #[derive(Parameters)]
    struct Nest {
        maybe: Option<Box<ChainOfThought<Qa>>>,
        routes: HashMap<String, Vec<BoxModule<QaInput, QaOutput>>>,
        pair: (u8, BestOfN<Predict<Qa>>),
    }
    let nest = Nest {
        maybe: Some(Box::default()),
        routes: [
            ("b".into(), vec![Twice::default().boxed()]),
            ("a".into(), vec![Predict::<Qa>::new().boxed()]),
        ]
        .into(),
        pair: (0, BestOfN::new(Predict::new(), 2, |_, _| 0.0)),
    };
    let names: Vec<_> = nest.named_predictors().into_iter().map(|(name, _)| name).collect();
    assert_eq!(
        names,
        [
            "maybe.predict",
            "routes['a'][0]",
            "routes['b'][0].first",
            "routes['b'][0].second",
            "pair[1].module"
        ]
    );
}

#[tokio::test]
async fn usage_and_trace_cross_a_spawn() {
    let out = tokio::spawn(async { Twice::default().call(&parrot(), question()).await })
        .await
        .unwrap()
        .unwrap();
    assert_eq!(names(out.trace()), ["first", "second"]);
    assert_eq!(out.usage(), out.attempts()[0].usage + out.attempts()[1].usage);
}

#[tokio::test]
async fn an_error_holds_what_came_before_it() {
    let error = Twice::default()
        .call(&Scripted::always("no").then(Ok(Reply::new(answer("a")))).context(), question())
        .await
        .unwrap_err();
    let predictors: Vec<_> =
        error.attempts().iter().map(|attempt| &attempt.predictor[..]).collect();
    assert_eq!(
        (predictors, names(error.trace())),
        (vec!["first", "second", "second"], vec!["first"])
    );
}

#[tokio::test]
async fn candidates_run_at_once_as_overlays() {
    let program = Twice::default();
    let cx = parrot();
    let with = async |instruction: &str| {
        let mut state = program.state();
        state.get_mut("second").unwrap().instruction = instruction.into();
        program
            .call(&program.overlay(&cx, &state).unwrap(), question())
            .await
            .unwrap()
            .into_inner()
            .answer
    };
    assert_eq!(tokio::join!(with("one"), with("two")), ("one".into(), "two".into()));
    assert_eq!(program.call(&cx, question()).await.unwrap().answer, "Answer briefly.");
}

#[tokio::test]
async fn setting_the_state_separates_sibling_clones() {
    let shared = Predict::<Qa>::new();
    let mut program = Twice { first: shared.clone(), second: shared };
    program.set_state(&program.state()).unwrap();
    assert_eq!(
        names(program.call(&parrot(), question()).await.unwrap().trace()),
        ["first", "second"]
    );

    let foreign = ChainOfThought::<Qa>::new().state();
    assert_eq!(program.set_state(&foreign).unwrap_err().kind(), ErrorKind::Load);
}

#[tokio::test]
async fn a_predictor_can_have_its_own_model() {
    let program = Twice {
        first: Predict::new(),
        second: Predict::new().lm(Scripted::always(answer("mine")).lm()),
    };
    assert_eq!(program.call(&parrot(), question()).await.unwrap().answer, "mine");
}

#[tokio::test]
async fn hooks_wrap_a_module_and_keep_its_names() {
    let model = Scripted::replies(["no".into(), answer("oslo")]);
    let hooked = Predict::<Qa>::new()
        .max_reasks(0)
        .before(|_, input| {
            input.question.insert_str(0, "Q: ");
            Ok(())
        })
        .after(|_, out| {
            out.answer.make_ascii_uppercase();
            Ok(())
        })
        .around(|cx, input, inner| {
            Box::pin(async move {
                match inner.forward(cx, input.clone()).await {
                    Err(_) => inner.forward(cx, input).await,
                    result => result,
                }
            })
        });
    let out = hooked.call(&model.context(), question()).await.unwrap();
    assert_eq!(
        (&out.answer[..], out.attempts().len(), names(out.trace())),
        ("OSLO", 2, vec!["self"])
    );
    assert!(texts(&model.requests()[1])[1].contains("Q: Capital"));
}

#[tokio::test]
async fn a_pipeline_names_the_failed_step_with_the_outputs_before_it() {
    let again = |out: QaOutput| QaInput::new(out.answer);
    let qa = || Predict::<Qa>::new().max_reasks(0);
    let pipeline = qa()
        .then_with(again, qa())
        .then_with(again, ChainOfThought::from(qa()))
        .then_with(again, qa());
    let model = Scripted::replies([answer("a"), answer("b"), "no".into()]);
    let error = pipeline.call(&model.context(), question()).await.unwrap_err();

    let step = error.failed_step().unwrap();
    assert_eq!(
        step.earlier_outputs,
        [serde_json::json!({"answer": "a"}), serde_json::json!({"answer": "b"})]
    );
    assert!(error.to_string().starts_with("steps[2] (ChainOfThought<Qa>) failed: "), "{error}");
    assert_eq!((error.kind(), model.requests().len()), (ErrorKind::Decode, 3));
}

#[tokio::test]
async fn a_rule_can_span_a_module() {
    let model = Scripted::replies(["a", "Bergen", "b", "Oslo"].map(answer));
    let checked = Twice::default().checked().require("it is Oslo", |_, out| out.answer == "Oslo");
    let out = checked.call(&model.context(), question()).await.unwrap();
    assert_eq!((out.attempts().len(), names(out.trace())), (4, vec!["first", "second"]));
    assert_eq!(out.trace().last("first").unwrap().output()["answer"], "b");
    let told: Vec<_> =
        model.requests().iter().map(|request| texts(request)[1].contains("it is Oslo")).collect();
    assert_eq!(told, [false, false, true, true]);
}

#[tokio::test]
async fn a_batch_keeps_order_and_bounds_concurrency() {
    let server = MockServer::answering(|request| {
        let text = request.body["messages"][1]["content"].to_string();
        let number: u64 = text.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap();
        let reply = if number == 3 { "no".into() } else { answer(&number.to_string()) };
        Response::chat(&reply).delay(Duration::from_millis(30 - number))
    })
    .await;
    let cx = Context::new(server.lm().build().unwrap());
    let task = tokio::spawn(async move {
        Predict::<Qa>::new()
            .batch(&cx, (0..20).map(|number| QaInput::new(number.to_string())))
            .concurrency(4)
            .progress(true)
            .await
    });
    let answers: Vec<_> = task
        .await
        .unwrap()
        .into_iter()
        .map(|result| result.ok().map(|out| out.into_inner().answer))
        .collect();
    assert_eq!(
        answers,
        (0..20).map(|number| (number != 3).then(|| number.to_string())).collect::<Vec<_>>()
    );
    assert!((2..=4).contains(&server.peak_in_flight()));
}

#[tokio::test]
async fn a_batch_with_no_concurrency_refuses_each_input() {
    let results =
        Predict::<Qa>::new().batch(&parrot(), [question(), question()]).concurrency(0).await;
    let kinds: Vec<_> = results.into_iter().map(|result| result.unwrap_err().kind()).collect();
    assert_eq!(kinds, [ErrorKind::Config; 2]);
}

#[tokio::test]
async fn a_batch_reads_its_inputs_only_as_results_are_taken() {
    let read = AtomicUsize::new(0);
    let qa = Predict::<Qa>::new();
    let endless =
        std::iter::repeat_with(question).inspect(|_| _ = read.fetch_add(1, Ordering::Relaxed));
    let mut batch = qa.batch(&parrot(), endless).concurrency(2);
    for _ in 0..100 {
        batch.next().await.unwrap().unwrap();
    }
    assert!(read.load(Ordering::Relaxed) <= 100 + 32);
}
