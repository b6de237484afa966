//! Made-up responses, most of them modelled on the public bug report in their `source`.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use dspy::prelude::*;
use dspy::{Reply, Tools, Update};
use dspy_tests::{MockServer, Response};
use serde_json::{Value, json};

use super::{ask, hello, one_try};

sig!(Qa: question -> answer);
sig!(Count: question -> count: i64);

#[tokio::test]
async fn each_reported_response_has_its_right_result() {
    for line in include_str!("../../../fixtures/responses_reported.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let id = &case["id"];
        match observe(&case).await {
            Ok(seen) => match case["match"].as_str() {
                None => assert_eq!(seen, case["value"], "{id}"),
                Some(test) => {
                    let part = case["value"].as_str().unwrap().replace(' ', "");
                    assert_eq!(
                        seen.to_string().contains(&part),
                        test == "contains",
                        "{id}: {seen}"
                    );
                }
            },
            Err(error) => {
                let kind = format!("{:?}", error.kind());
                let words = case["error_mentions"].as_str().unwrap_or_default();
                assert_eq!(case["error"], true, "{id}: {error}");
                assert!(case["error_kind"].is_null() || case["error_kind"] == kind, "{id}: {kind}");
                assert!(error.to_string().contains(words), "{id}: {error}");
            }
        }
    }
}

/// Plays the case, and gives what its `value` is about.
async fn observe(case: &Value) -> Result<Value> {
    let responses = case["bodies"].as_array().unwrap().iter().enumerate().map(|(turn, body)| {
        let response = body.as_str().map_or_else(|| Response::json(body.clone()), Response::bytes);
        response.status(case["status"][turn].as_u64().unwrap_or(200) as u16)
    });
    let server = MockServer::start(responses).await;
    let lm = one_try(server.lm_named(&format!("{}/m", case["provider"].as_str().unwrap())));
    let is_streamed = case["via"] == "stream";
    let subject = case["observe"].as_str().unwrap_or_default();
    if case["schema"].is_null() {
        return Ok(part_of(&ask(&lm, hello(), is_streamed).await?, subject));
    }
    let cx = Context::new(lm);
    let Some(specs) = case["tools"].as_array() else {
        let out = run(&Predict::<Count>::new(), &cx, CountInput::new("?"), is_streamed).await?;
        return Ok(json!({"count": out.count}));
    };
    let ran = Arc::new(Mutex::new(Vec::new()));
    let agent = ReAct::<Qa>::new(logging_tools(specs, &ran))?;
    let out = run(&agent, &cx, QaInput::new("?"), is_streamed).await?;
    let sent = server.requests().pop().unwrap().body;
    Ok(match subject {
        "ran" => ran.lock().unwrap().clone().into(),
        "sent_tool_schema" => {
            let tool = &sent["tools"][0];
            tool.get("function").unwrap_or(tool)["parameters"].clone()
        }
        "replayed_arguments_are_json" => {
            let messages = sent["messages"].as_array().unwrap();
            let calls = messages.iter().find_map(|message| message.get("tool_calls")).unwrap();
            let arguments = calls[0]["function"]["arguments"].as_str().unwrap();
            serde_json::from_str::<Value>(arguments).is_ok().into()
        }
        _ => json!({"answer": out.answer}),
    })
}

fn part_of(reply: &Reply, subject: &str) -> Value {
    let calls = reply.tool_calls().iter();
    match subject {
        "reasoning" => reply.reasoning().into(),
        "output_tokens" => reply.usage().output_tokens.into(),
        "call_names" => calls.map(|call| call.name.as_str()).collect(),
        "distinct_call_ids" => calls.map(|call| &call.id).collect::<HashSet<_>>().len().into(),
        _ => reply.text().into(),
    }
}

fn logging_tools(specs: &[Value], ran: &Arc<Mutex<Vec<Value>>>) -> Tools {
    let tools = specs.iter().map(|spec| {
        let name = spec["name"].as_str().unwrap().to_owned();
        let parameters = Schema::from_json(spec["inputSchema"].clone()).unwrap();
        let ran = Arc::clone(ran);
        Tool::from_schema(name.clone(), "A tool.", parameters, move |_, arguments| {
            ran.lock().unwrap().push(json!([name, arguments]));
            async { Ok("Done.") }
        })
    });
    tools![..tools.collect::<Vec<_>>()]
}

pub async fn run<M: Module>(
    module: &M,
    cx: &Context,
    input: M::Input,
    is_streamed: bool,
) -> Result<Prediction<M::Output>> {
    if !is_streamed {
        return module.call(cx, input).await;
    }
    let mut updates = module.stream(cx, input);
    loop {
        if let Update::Done(prediction) = updates.next().await.unwrap()? {
            return Ok(prediction);
        }
    }
}

#[tokio::test]
async fn an_answer_that_the_server_refuses_is_asked_for_again_with_the_reason() {
    let report = json!({
        "code": "json_validate_failed",
        "message": "count must be an integer",
        "failed_generation": r#"{"count": "many"}"#,
    });
    let refusal = Response::json(json!({"error": report})).status(400);
    let server = MockServer::start([refusal, Response::chat(r#"{"count": 3}"#)]).await;
    let cx = Context::new(one_try(server.lm()));
    assert_eq!(Predict::<Count>::new().call(&cx, CountInput::new("?")).await.unwrap().count, 3);
    let second = server.requests()[1].body.to_string();
    assert!(second.contains("many") && second.contains("must be an integer"), "{second}");
    assert!(second.contains("response_format"), "{second}");
}
