use std::collections::HashSet;
use std::process::Command;

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Rating, SpanId};

use super::*;
use crate::common::{Qa, QaInput, QaOutput, answer, question};

fn scores(receiver: &MockServer) -> Vec<Value> {
    let lists = requests_to(receiver, "/api/public/scores").into_iter();
    lists.flat_map(|request| request.body.as_array().unwrap().clone()).collect()
}

/// Scores one call in each of the three ways.
async fn score_a_call(receiver: &MockServer) -> dspy::observe::Delivery {
    let (telemetry, _guard) = install(langfuse(receiver).environment("staging"));
    let cx = Scripted::always(answer("Oslo")).context();
    let qa = Predict::<Qa>::new()
        .after(|cx, out| cx.score(Rating::new("length", out.answer.len() as u32)));
    let out = qa.call(&cx, question()).await.unwrap();
    cx.score(Rating::new("helpful", true).of(out.span_id())).unwrap();
    let stored: SpanId = out.span_id().unwrap().to_string().parse().unwrap();
    cx.score(Rating::new("tone", "dry").comment("a \"quote\"\n").of(stored)).unwrap();
    telemetry.shutdown(PATIENCE).await
}

#[tokio::test]
async fn scores_of_each_type_carry_the_exported_ids() {
    let receiver = receiver().await;
    assert_eq!(score_a_call(&receiver).await.scores.sent, 3);
    let scores = scores(&receiver);
    let root = &spans(&receiver)[0];
    let shown =
        scores.iter().map(|score| json!([score["name"], score["value"], score["dataType"]]));
    let expected = json!([
        ["length", 4.0, "NUMERIC"],
        ["helpful", 1, "BOOLEAN"],
        ["tone", "dry", "CATEGORICAL"]
    ]);
    assert_eq!(shown.collect::<Value>(), expected);
    assert_eq!(scores[2]["comment"], "a \"quote\"\n");
    for score in &scores {
        assert_eq!(score["traceId"], hex(&root.trace_id));
        assert_eq!(score["observationId"], hex(&root.span_id));
    }
    assert_eq!(scores.iter().map(|score| &score["id"]).collect::<HashSet<_>>().len(), 3);
}

/// A Langfuse that takes all spans, and answers scores so.
async fn project(mut respond: impl FnMut(&Value) -> Response + Send + 'static) -> MockServer {
    MockServer::answering(move |request| match request.path.ends_with("/scores") {
        true => respond(&request.body),
        false => Response::bytes(""),
    })
    .await
}

#[tokio::test]
async fn a_retry_is_the_same_request_and_rejections_are_counted() {
    let partly = Response::json(json!({"accepted": 2, "rejected": 1, "errors": []})).status(207);
    let mut script = vec![partly, Response::error(429, "").header("retry-after", "0")];
    let receiver = project(move |_| script.pop().unwrap()).await;
    let count = score_a_call(&receiver).await.scores;
    assert_eq!((count.sent, count.dropped), (2, 1));
    let requests = requests_to(&receiver, "/scores");
    assert!(requests.len() == 2 && requests[0].bytes == requests[1].bytes);
}

#[tokio::test]
async fn a_server_that_takes_no_lists_gets_single_scores() {
    let status = |body: &Value| if body.is_array() { 400 } else { 200 };
    let receiver = project(move |body| Response::json(json!({})).status(status(body))).await;
    assert_eq!(score_a_call(&receiver).await.scores.sent, 3);
    assert_eq!(
        requests_to(&receiver, "/scores").iter().filter(|request| request.body.is_object()).count(),
        3
    );
}

#[tokio::test]
async fn what_cannot_be_delivered_is_refused_or_counted() {
    let receiver = receiver().await;
    let (telemetry, _guard) = install(langfuse(&receiver));
    let cx = Scripted::new().context();
    for wrong in [
        Rating::new("x", f64::NAN),
        Rating::new(" ", 1),
        Rating::new("x", ""),
        Rating::new("x", 1).comment("y".repeat(20_000)),
    ] {
        assert_eq!(cx.score(wrong).unwrap_err().kind(), ErrorKind::Input);
    }
    cx.score(Rating::new("outside any span", 1)).unwrap();
    tracing::info_span!("unrelated").in_scope(|| cx.score(Rating::new("x", 1).of(None))).unwrap();
    let count = telemetry.shutdown(PATIENCE).await.scores;
    assert_eq!((count.sent, count.dropped), (0, 2));
}

#[tokio::test]
async fn each_example_of_an_evaluation_is_a_trace_with_its_own_score() {
    let receiver = receiver().await;
    let (telemetry, _guard) = install(langfuse(&receiver));
    let model = MockServer::answering(|request| match request.body.to_string().contains("third") {
        true => Response::error(400, "no"),
        false => Response::chat(&answer("Oslo")),
    })
    .await;
    let examples = [("first", "Oslo"), ("second", "Lima"), ("third", "Oslo"), ("fourth", "Oslo")];
    let examples = examples.map(|(text, label)| Example::new(QaInput::new(text), label));
    let metric = |example: &Example<QaInput, &str>, out: &QaOutput| {
        Score::from(example.expected == out.answer).feedback("PRIVATE")
    };
    let cx = Context::new(model.lm().build().unwrap());
    let qa = Predict::<Qa>::new();
    let report = Evaluate::new(metric).run(&cx, &qa, &examples).await.unwrap();
    telemetry.shutdown(PATIENCE).await;

    let spans = spans(&receiver);
    let scores = scores(&receiver);
    assert!(!format!("{spans:?} {scores:?}").contains("PRIVATE"));
    let evaluation = named(&spans, "evaluate Predict<Qa>")[0];
    assert_eq!((attribute(evaluation, "dspy.score"), scores.len()), (json!(0.5), 4));
    for (row, value) in report.rows().iter().zip([1.0, 0.0, 0.0, 1.0]) {
        let trace = row.span_id.unwrap().trace_id();
        let own: Vec<_> =
            spans.iter().filter(|span| hex(&span.trace_id) == trace).cloned().collect();
        assert_eq!(tree(&own)[..2], ["example", "  Predict<Qa>"]);
        assert_eq!(named(&own, "metric").len(), usize::from(row.error.is_none()));
        assert_eq!(own[0].links[0].span_id, evaluation.span_id);
        let given =
            scores.iter().filter(|score| score["traceId"] == trace).map(|score| &score["value"]);
        assert_eq!(given.collect::<Vec<_>>(), [&json!(value)]);
    }
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_PYTHON"]
async fn scores_and_attributes_fit_the_langfuse_sdk() {
    let receiver = receiver().await;
    score_a_call(&receiver).await;
    let (telemetry, _guard) = install(langfuse(&receiver));
    let cx = Scripted::replies(["no", &answer("Oslo")]).context().with_span_text(true);
    Predict::<Qa>::new().call(&cx.with_user("u").with_session("s"), question()).await.unwrap();
    telemetry.shutdown(PATIENCE).await;

    let spans = spans(&receiver);
    let attributes = spans.iter().flat_map(|span| {
        span.attributes.iter().map(move |pair| json!([pair.key, attribute(span, &pair.key)]))
    });
    let sent = json!({"scores": scores(&receiver), "attributes": attributes.collect::<Value>()});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, sent.to_string()).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/python/check_langfuse.py");
    let python = std::env::var("DSPY_TEST_PYTHON").expect("set DSPY_TEST_PYTHON");
    let output = Command::new(python).arg(script).arg(file.path()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && report.contains("3 scores fit"), "{report}");
}
