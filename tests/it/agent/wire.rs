use dspy_tests::{MockServer, Response};

use super::*;

/// A response in the model's API that makes one call, with a signature where the API has them.
fn calling(model: &str, (name, arguments): Call) -> Response {
    let text = arguments.to_string();
    Response::json(match model.split('/').next().unwrap() {
        "openai" => json!({"status": "completed", "output": [
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SIGNED"},
            {"type": "function_call", "call_id": "call_1", "name": name, "arguments": text},
        ]}),
        "anthropic" => json!({"stop_reason": "tool_use", "content": [
            {"type": "thinking", "thinking": "", "signature": "SIGNED"},
            {"type": "tool_use", "id": "toolu_1", "name": name, "input": arguments},
        ]}),
        "gemini" => {
            json!({"candidates": [{"finishReason": "STOP", "content": {"role": "model", "parts": [
                {"functionCall": {"name": name, "args": arguments}, "thoughtSignature": "SIGNED"},
            ]}}]})
        }
        "ollama" => json!({"done": true, "done_reason": "stop", "message": {
            "role": "assistant", "content": "", "tool_calls": [{"function": {"name": name, "arguments": arguments}}],
        }}),
        _ => {
            json!({"choices": [{"finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [
                {"id": "call_1", "type": "function", "function": {"name": name, "arguments": text}},
            ]}}]})
        }
    })
}

#[tokio::test]
async fn every_api_gets_native_tools_and_only_a_choice_that_it_takes() {
    let models = [
        ("openai/gpt-6-luna", true, true),
        ("anthropic/claude-sonnet-5-5", false, true),
        ("gemini/gemini-3-flash", true, true),
        ("ollama/qwen3", false, false),
        ("openrouter/anthropic/claude-sonnet-5.5", false, false),
    ];
    for (model, is_forced, is_signed) in models {
        let server =
            MockServer::start([stock("mug"), submit("12")].map(|call| calling(model, call))).await;
        let cx = Context::new(server.lm_named(model).build().unwrap());
        let out = agent().max_iters(1).call(&cx, question()).await.unwrap();
        assert_eq!((&out.answer[..], out.trajectory().len()), ("12", 1), "{model}");
        let bodies: Vec<_> = server.requests().into_iter().map(|request| request.body).collect();
        assert!(bodies[0]["tools"].to_string().contains("check_stock"), "{model}");
        for body in &bodies {
            let choice = body.get("tool_choice").or(body.get("toolConfig"));
            assert_eq!(choice.is_some(), is_forced, "{model}");
        }
        assert_eq!(bodies[1].to_string().contains("SIGNED"), is_signed, "{model}");
    }
}

#[tokio::test]
async fn a_server_with_a_grammar_is_forced_only_to_submit_and_only_once() {
    let [first, second] = [stock("mug"), submit("12")].map(|call| calling("chat", call));
    let server =
        MockServer::start([Response::chat("Let me see."), first.clone(), first, second]).await;
    let cx = Context::new(server.lm().build().unwrap());
    assert!(agent().max_iters(3).call(&cx, question()).await.unwrap().was_forced());
    let sent = |field: &str, value: Value| {
        Vec::from_iter(server.requests().iter().map(|request| request.body[field] == value))
    };
    assert_eq!(sent("tool_choice", json!("required")), [false, false, false, true]);
    assert_eq!(sent("parallel_tool_calls", json!(false)), [false, false, false, true]);
    assert!(!server.requests()[3].body["tools"].to_string().contains("check_stock"));
}

/// Runs an agent on a server with a grammar and no native calls. Gives the items of its steps.
async fn items_under_a_grammar(agent: ReAct<Qa>, turns: &[&[Call]]) -> Vec<String> {
    let replies = turns.iter().map(|calls| Response::chat(Style::Union.reply(calls).text()));
    let server = MockServer::start(replies).await;
    let cx = Context::new(server.lm().supports_tools(false).build().unwrap());
    let out = agent.call(&cx, question()).await.unwrap();
    assert_eq!(server.requests().len(), turns.len());
    let item = |step: &dspy::Step| step.arguments["item"].as_str().unwrap().to_owned();
    out.trajectory().iter().map(item).collect()
}

#[tokio::test]
async fn under_a_grammar_a_plan_is_run_one_new_call_at_a_time() {
    let plan = [stock("yak"), stock("mug"), stock("plate"), submit("42")];
    let turns: [&[Call]; 4] = [&plan, &plan, &plan[1..], &plan[1..]];
    assert_eq!(items_under_a_grammar(agent(), &turns).await, ["yak", "mug", "plate"]);
    let turns: [&[Call]; 2] = [&plan[1..], &plan[1..]];
    assert_eq!(items_under_a_grammar(agent().parallel_calls(true), &turns).await, ["mug", "plate"]);
}

#[tokio::test]
async fn under_a_grammar_a_call_is_made_twice_in_a_row_only_if_that_is_safe() {
    let mug: &[Call] = &[stock("mug")];
    let turns = [mug, mug, mug, &[submit("12")]];
    assert_eq!(items_under_a_grammar(agent(), &turns).await, ["mug"]);
    let polling = ReAct::new(check_stock::tool().safe_to_repeat()).unwrap();
    assert_eq!(items_under_a_grammar(polling, &turns).await, ["mug"; 3]);
    let turns = [mug, &[stock("plate")], mug, &[submit("12")]];
    assert_eq!(items_under_a_grammar(agent(), &turns).await, ["mug", "plate", "mug"]);
}

#[tokio::test]
async fn a_server_that_cannot_force_a_call_is_asked_without() {
    let refusal = Response::error(400, "this model does not support this tool_choice");
    let [first, second] = [stock("mug"), submit("12")].map(|call| calling("chat", call));
    let server = MockServer::start([refusal, first, second]).await;
    let cx = Context::new(server.lm_named("openrouter/any/model").build().unwrap());
    assert_eq!(agent().call(&cx, question()).await.unwrap().answer, "12");
    let forced =
        server.requests().into_iter().map(|request| request.body.get("tool_choice").is_some());
    assert_eq!(Vec::from_iter(forced), [true, false, false]);
}

#[tokio::test]
async fn the_union_holds_each_tools_own_types() {
    mod trees {
        #[dspy::signature]
        pub struct Node {
            pub children: Vec<Node>,
        }
    }
    #[signature]
    struct Node {
        next: Option<Box<Node>>,
    }

    /// Measure a tree.
    #[tool]
    fn width(tree: trees::Node) -> usize {
        tree.children.len()
    }

    let last =
        Tool::new("is_last", "Look ahead.", |_, node: Node| async move { Ok(node.next.is_none()) });
    let reply = r#"{"calls": [{"_type": "width", "tree": {"children": [{"children": []}]}},
        {"_type": "is_last", "next": {"next": null}}]}"#;
    let server =
        MockServer::start([Response::chat(reply), Response::chat(r#"{"answer": "1"}"#)]).await;
    let cx = Context::new(server.lm().supports_tools(false).build().unwrap());
    let agent = ReAct::<Qa>::new(tools![width, ..last]).unwrap().max_iters(1);
    let out = agent.call(&cx, question()).await.unwrap();
    assert_eq!(
        Vec::from_iter(out.trajectory().iter().map(|step| &step.observation[..])),
        ["1", "false"]
    );

    let sent = |at: usize| {
        let schema = server.requests()[at].body["response_format"]["json_schema"]["schema"].clone();
        Schema::from_json(schema).unwrap()
    };
    assert!(sent(0).decode(reply).is_ok());
    assert!(sent(0).decode(&reply.replace(r#"{"next": null}"#, r#"{"children": []}"#)).is_err());
    assert_eq!(sent(1).compact(), "{answer: string}");
}

#[tokio::test]
async fn the_last_turn_keeps_the_tools_that_thinking_was_signed_with() {
    for model in ["anthropic/claude-haiku-5-5", "openai/gpt-6-luna", "gemini/gemini-3-flash"] {
        let replies = [stock("mug"), submit("12")].map(|call| calling(model, call));
        let server = MockServer::start(replies).await;
        let cx = Context::new(server.lm_named(model).build().unwrap());
        assert!(agent().max_iters(1).call(&cx, question()).await.unwrap().was_forced());
        let requests = server.requests();
        let last = &requests[1].body;
        assert_eq!(last["tools"], requests[0].body["tools"], "{model}");
        let choice = last.get("tool_choice").or(last.get("toolConfig"));
        assert!(choice.is_none_or(|choice| choice.to_string().contains("submit")), "{model}");
    }
}

#[tokio::test]
async fn thinking_that_was_signed_before_a_turn_was_dropped_does_not_go_back() {
    let model = "anthropic/claude-haiku-5-5";
    let look = || calling(model, stock("mug"));
    let overflow = Response::error(400, "prompt is too long");
    let replies = [look(), look(), overflow, look(), calling(model, submit("12"))];
    let server = MockServer::start(replies).await;
    let cx = Context::new(server.lm_named(model).build().unwrap());
    agent().call(&cx, question()).await.unwrap();
    let signatures =
        |request: &dspy_tests::Received| request.body.to_string().matches("SIGNED").count();
    assert_eq!(Vec::from_iter(server.requests().iter().map(signatures)), [0, 1, 2, 0, 1]);
}

#[tokio::test]
async fn a_backup_goes_on_from_the_same_turn_in_its_own_style() {
    let model = "anthropic/claude-haiku-5-5";
    let server =
        MockServer::start([calling(model, stock("mug")), Response::error(529, "busy")]).await;
    let (backup, _) = Style::Union.play(&[&[submit("12")]]);
    let cx = Context::new(server.lm_named(model).build().unwrap().or(Style::Union.lm(&backup)));
    let out = agent().max_iters(2).call(&cx, question()).await.unwrap();
    assert_eq!(out.trajectory().len(), 1);
    assert!(!out.was_forced());
    assert!(shown(&backup.requests()[0]).contains("check_stock returned: 12"));
    assert!(!serde_json::to_string(&backup.requests()[0]).unwrap().contains("SIGNED"));
}
