//! An agent's answer, as the reader of a stream sees it.

use dspy_tests::{MockServer, Response};

use super::*;

const ANSWER: &str = "We have twelve mugs.";

/// Each update that a reader would show, as a short text.
async fn updates(agent: &ReAct<Qa>, cx: &Context) -> Vec<String> {
    let mut told = Vec::new();
    let mut updates = agent.stream(cx, question());
    while let Some(update) = updates.next().await {
        match update.unwrap() {
            Update::ToolStart { tool, arguments } => told.push(format!("<{tool} {arguments}>")),
            Update::Step { step, .. } => told.push(format!("<{}>", step.observation)),
            Update::Restart { .. } => told.push("<restart>".into()),
            Update::Text { text, .. } => told.push(text),
            _ => {}
        }
    }
    told
}

fn replying(style: Style, calls: &[Call]) -> Reply {
    if style == Style::Native {
        return style.reply(calls);
    }
    // As under a grammar, each call begins with its `_type`.
    let calls = calls.iter().map(|(name, arguments)| {
        format!(r#"{{"_type": "{name}", {}"#, &arguments.to_string()[1..])
    });
    Reply::new(format!(r#"{{"calls": [{}]}}"#, Vec::from_iter(calls).join(", ")))
}

fn playing(style: Style, turns: &[&[Call]]) -> Context {
    let add = |script: Scripted, calls: &&[Call]| script.then(Ok(replying(style, calls)));
    style.context(&turns.iter().fold(Scripted::new(), add))
}

#[tokio::test]
async fn a_tool_is_announced_and_the_answer_comes_as_it_is_written() {
    for style in STYLES {
        let cx = playing(style, &[&[stock("mug")], &[submit(ANSWER)]]).with_cache(Cache::memory());
        let told = updates(&agent(), &cx).await;
        let start = r#"<check_stock {"item":"mug"}>"#;
        assert_eq!(told, [start, "<12>", "We ", "have ", "twelve ", "mugs."]);
        assert_eq!(updates(&agent(), &cx).await, [start, "<12>", ANSWER], "from the cache");
    }
    let bare = Scripted::always(json!({"answer": ANSWER}).to_string()).context();
    assert_eq!(updates(&agent(), &bare).await, ["We ", "have ", "twelve ", "mugs."]);
}

#[tokio::test]
async fn an_answer_that_is_turned_down_is_taken_back() {
    for style in STYLES {
        let turns: [&[Call]; 3] =
            [&[submit("guess"), stock("mug")], &[submit("no")], &[submit("12")]];
        let agent = agent().require("give a number", |_, out| out.answer == "12");
        let mut told = updates(&agent, &playing(style, &turns)).await;
        told.retain(|update| !update.contains("check_stock"));
        assert_eq!(told, ["guess", "<restart>", "<12>", "no", "<restart>", "12"]);
    }
}

#[tokio::test]
async fn the_reader_ends_with_the_answer_that_is_returned() {
    let agent = agent().suggest("be calm", |_, out| !out.answer.contains('!'));
    let agent = agent.suggest("be brief", |_, out| out.answer.len() < 5);
    let cx = playing(Style::Native, &[&[submit("12!")], &[submit("twelve!")]]);
    assert_eq!(updates(&agent, &cx).await, ["12!", "<restart>", "twelve!", "<restart>", "12!"]);
}

fn events(events: impl IntoIterator<Item = Value>) -> Response {
    Response::events(events.into_iter().map(|event| event.to_string()))
}

#[tokio::test]
async fn each_api_that_streams_arguments_streams_the_answer() {
    let pieces = [r#"{"answer": "We "#, "have", r#" 12."}"#];
    let chat = |call: Value| json!({"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]});
    let chat_events = [chat(json!({"index": 0, "id": "c", "function": {"name": "submit"}}))]
        .into_iter()
        .chain(pieces.map(|piece| chat(json!({"index": 0, "function": {"arguments": piece}}))))
        .chain([json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]})]);

    let block = json!({"type": "tool_use", "id": "c", "name": "submit", "input": {}});
    let anthropic = [json!({"type": "content_block_start", "index": 0, "content_block": block})]
        .into_iter()
        .chain(pieces.map(|piece| {
            let delta = json!({"type": "input_json_delta", "partial_json": piece});
            json!({"type": "content_block_delta", "index": 0, "delta": delta})
        }))
        .chain([json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}})]);

    let item = json!({"type": "function_call", "call_id": "c", "name": "submit", "arguments": ""});
    let responses = [json!({"type": "response.output_item.added", "output_index": 0, "item": item})]
        .into_iter()
        .chain(pieces.map(|piece| {
            json!({"type": "response.function_call_arguments.delta", "output_index": 0, "delta": piece})
        }))
        .chain([json!({"type": "response.completed", "response": {"status": "completed"}})]);

    for (model, response) in [
        ("openai-compatible/any", events(chat_events)),
        ("anthropic/claude-haiku-5-5", events(anthropic)),
        ("openai/gpt-6-luna", events(responses)),
    ] {
        let server = MockServer::start([response]).await;
        let cx = Context::new(server.lm_named(model).build().unwrap());
        assert_eq!(updates(&agent(), &cx).await, ["We ", "have", " 12."], "{model}");
    }
}
