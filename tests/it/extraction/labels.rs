use std::collections::BTreeSet;

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Dialect, Enforcement};
use dspy_tests::{MockServer, Response};
use serde_json::{Value, json};

use crate::common::texts;

sig!(Route: ticket, teams: Vec<String> -> #[field(one_of = teams)] team: String);

fn ticket(teams: &[&str]) -> RouteInput {
    RouteInput::new("It broke.", teams.iter().map(|team| team.to_string()).collect())
}

fn sent_labels(request: &dspy::Request) -> Value {
    let schema = request.schema.as_ref().unwrap();
    schema.translate(Dialect::Llguidance).unwrap()["properties"]["team"]["enum"].clone()
}

#[tokio::test]
async fn each_call_has_its_own_labels_in_its_schema_and_one_system_message() {
    let model = Scripted::always(r#"{"team": "Billing"}"#);
    let cx = Context::new(model.builder("m").enforcement(Enforcement::Grammar).build().unwrap());
    let route = Predict::<Route>::new();
    let first = route.call(&cx, ticket(&["billing", "sales", "billing"])).await.unwrap();
    let second = route.call(&cx, ticket(&["billing", "Billing"])).await.unwrap();
    assert_eq!((&*first.team, &*second.team), ("billing", "Billing"));
    let requests = model.requests();
    assert_eq!(sent_labels(&requests[0]), json!(["billing", "sales"]));
    assert_eq!(sent_labels(&requests[1]), json!(["billing", "Billing"]));
    assert_eq!(texts(&requests[0])[0], texts(&requests[1])[0]);
    assert!(texts(&requests[0])[0].contains("team: one of the teams"));
}

#[tokio::test]
async fn a_label_outside_the_list_is_asked_for_again_and_never_returned() {
    let model = Scripted::always(r#"{"team": "legal"}"#);
    let error = Predict::<Route>::new().call(&model.context(), ticket(&["a", "b"])).await;
    let failure = error.unwrap_err().failures()[0].to_string();
    assert_eq!(failure, r#"team: expected one of "a", "b", found "legal""#);
    assert_eq!(model.calls(), 2);
}

#[tokio::test]
async fn an_empty_list_allows_only_no_label() {
    #[signature]
    struct Tag {
        #[input]
        tags: BTreeSet<String>,
        #[output(one_of = tags)]
        best: Option<String>,
        #[output(one_of = tags, unique)]
        all: Vec<String>,
    }
    let tag = async |tags: &[&str], written: Value| {
        let input = TagInput::new(tags.iter().map(|tag| tag.to_string()).collect());
        Predict::<Tag>::new().call(&Scripted::always(written.to_string()).context(), input).await
    };
    let none = json!({ "best": null, "all": [] });
    assert!(tag(&[], none.clone()).await.is_ok() && tag(&["a"], none).await.is_ok());
    let some = json!({ "best": "A", "all": ["b", "A"] });
    let out = tag(&["a", "b"], some.clone()).await.unwrap().into_inner();
    assert_eq!(out, TagOutput { best: Some("a".into()), all: vec!["b".into(), "a".into()] });
    assert_eq!(tag(&["a"], some.clone()).await.unwrap_err().failures()[0].path, "all[0]");
    assert_eq!(tag(&[], some).await.unwrap_err().failures().len(), 3);

    let model = Scripted::new();
    let error = Predict::<Route>::new().call(&model.context(), ticket(&[])).await.unwrap_err();
    assert_eq!((error.kind(), model.calls()), (ErrorKind::Input, 0));
}

#[tokio::test]
async fn a_list_too_long_for_the_provider_is_still_checked() {
    let teams: Vec<String> = (0..3000).map(|number| format!("team {number}")).collect();
    let replies = [r#"{"team": "team 3000"}"#, r#"{"team": "team 2999"}"#];
    let server = MockServer::start(replies.map(Response::chat)).await;
    let cx = Context::new(server.lm_named("openrouter/openai/gpt-4o").build().unwrap());
    let out = Predict::<Route>::new().call(&cx, RouteInput::new("x", teams)).await.unwrap();
    assert_eq!((&*out.team, out.attempts().len()), ("team 2999", 2));
    let schema = server.requests()[0].body["response_format"].to_string();
    assert!(schema.contains("one of the teams") && !schema.contains("team 2999"), "{schema}");
}

#[tokio::test]
async fn a_majority_votes_on_the_label() {
    sig!(Why: teams: Vec<String> -> reason, #[field(one_of = teams)] team: String);
    let replies = [("x", "b"), ("y", "a"), ("z", "a")]
        .map(|(reason, team)| json!({ "reason": reason, "team": team }).to_string());
    let vote = Majority::new(Predict::<Why>::new(), 3);
    let input = WhyInput::new(vec!["a".into(), "b".into()]);
    assert_eq!(vote.call(&Scripted::replies(replies).context(), input).await.unwrap().team, "a");
}

#[tokio::test]
async fn the_labels_of_a_call_have_probabilities() {
    let entry = |token: &str, share: f64| json!({ "token": token, "logprob": share.ln() });
    let position = |token: &str, share: f64, other: &str| {
        let mut position = entry(token, share);
        position["top_logprobs"] = json!([entry(token, share), entry(other, 1.0 - share)]);
        position
    };
    let content = [
        position("{\"team\": \"", 0.5, "Sure"),
        position("sales", 0.75, "billing"),
        position("\"}", 0.5, "\","),
    ];
    let message = json!({ "content": r#"{"team": "sales"}"# });
    let choice =
        json!({ "message": message, "finish_reason": "stop", "logprobs": { "content": content } });
    let server = MockServer::start([Response::json(json!({ "choices": [choice] }))]).await;
    let cx = Context::new(server.lm().build().unwrap());
    let route = Predict::<Route>::new().probabilities(true);
    let out = route.call(&cx, ticket(&["billing", "sales"])).await.unwrap();
    let odds: Vec<(String, f64)> = out.probabilities("team").unwrap();
    let percents: Vec<_> =
        odds.iter().map(|(team, share)| (&team[..], (share * 100.0).round())).collect();
    assert_eq!(percents, [("sales", 75.0), ("billing", 25.0)]);
}
