//! Servers whose schemas, lists and replies depart from the protocol, as real ones do.

use std::sync::Mutex;

use dspy::Dialect;
use dspy_tests::{MockServer, Response};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::*;

type Calls = Arc<Mutex<Vec<Value>>>;

/// A server that gives `list` as every page, and writes `reply` for each call with its id for `ID`.
/// With no reply, it stops reading at the first call.
async fn scripted(list: Value, reply: Option<String>) -> (McpClient, Calls) {
    let (near, far) = tokio::io::duplex(1 << 12);
    let calls = Calls::default();
    let received = Arc::clone(&calls);
    tokio::spawn(async move {
        let (reader, mut writer) = tokio::io::split(far);
        let mut lines = BufReader::new(reader).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            let message: Value = serde_json::from_str(&line).unwrap();
            let id = &message["id"];
            let answer = |result: &Value| json!({"jsonrpc": "2.0", "id": id, "result": result});
            let text = match message["method"].as_str() {
                Some("initialize") => answer(&json!({"protocolVersion": "2024-11-05"})).to_string(),
                Some("tools/list") => answer(&list).to_string(),
                Some("tools/call") => {
                    received.lock().unwrap().push(message["params"].clone());
                    let Some(reply) = &reply else {
                        tokio::time::sleep(Duration::from_secs(3600)).await;
                        continue;
                    };
                    reply.replace("ID", &id.to_string())
                }
                _ => continue,
            };
            writer.write_all(format!("{text}\n").as_bytes()).await.unwrap();
        }
    });
    let (reader, writer) = tokio::io::split(near);
    (McpClient::connect(reader, writer).await.unwrap(), calls)
}

fn with_result(result: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":ID,"result":{result}}}"#)
}

fn one_tool(schema: Value) -> Value {
    json!({"tools": [{"name": "t", "description": "A tool.", "inputSchema": schema}]})
}

async fn listing(list: Value) -> (McpClient, Calls) {
    scripted(list, Some(with_result(r#"{"content":[{"type":"text","text":"ok"}]}"#))).await
}

async fn replying(reply: String) -> Result<Value> {
    let (client, _) = scripted(one_tool(json!({"type": "object"})), Some(reply)).await;
    call(&client, "t", json!({})).await
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn issue() -> Value {
    object(json!({"id": {"type": "integer"}, "type": {"type": ["string", "null"]}}))
}

fn url_or_file() -> Value {
    let member = |name: &str| json!({"properties": {name: {"type": "string"}}, "required": [name]});
    json!({"anyOf": [member("url"), {"$ref": "#/$defs/File"}], "$defs": {"File": member("file")}})
}

#[tokio::test]
async fn arguments_reach_the_server_as_they_were_written() {
    let ttl = json!({"type": "integer", "minimum": 0, "exclusiveMinimum": true});
    let cases = [
        (issue(), json!({"id": 7})),
        (issue(), json!({"id": 7, "type": null})),
        (
            object(json!({"edits": {"type": "array", "items": issue()}})),
            json!({"edits": [{"id": 1}]}),
        ),
        (object(json!({"project": {"type": "string", "default": null}})), json!({})),
        (object(json!({"page": {"type": "integer", "default": 1}})), json!({})),
        (object(json!({"params": object(json!({}))})), json!({"params": {"page": 2}})),
        (object(json!({"ttl": ttl})), json!({"ttl": 300})),
        (object(json!({"target": {"$ref": "#/$defs/Block"}})), json!({"target": {"id": "b1"}})),
        (object(json!({"v": {"type": "any"}})), json!({"v": 1})),
        (json!({"type": "object", "properties": [], "required": null}), json!({"any": 1})),
        (json!({"$ref": "#/nowhere"}), json!({"any": 1})),
        (json!(null), json!({})),
        (url_or_file(), json!({"url": "a"})),
        (url_or_file(), json!({"file": "b"})),
    ];
    for (schema, arguments) in cases {
        let (client, calls) = listing(one_tool(schema.clone())).await;
        let result = call(&client, "t", arguments.clone()).await;
        assert_eq!(result.unwrap_or_else(|error| panic!("{schema}: {error}")), "ok");
        assert_eq!(*calls.lock().unwrap(), [json!({"name": "t", "arguments": arguments})]);

        let model = Scripted::always(r#"{"calls": [{"_type": "submit", "answer": "done"}]}"#);
        let agent = ReAct::<Qa>::new(client).unwrap();
        agent.call(&model.context(), QaInput::new("?")).await.unwrap();
    }
}

#[tokio::test]
async fn no_model_is_made_to_write_null_for_an_omitted_argument() {
    let (client, calls) = listing(one_tool(issue())).await;
    let parameters = client.tools().get("t").unwrap().parameters();
    assert!(parameters.translate(Dialect::OpenAi).is_err());
    assert_eq!(parameters.translate(Dialect::Tool).unwrap()["required"], json!([]));

    // Without native calls, the server would hold the whole reply to a schema.
    let replies = [r#"{"_type": "t", "id": 7}"#, r#"{"_type": "submit", "answer": "done"}"#];
    let replies = replies.map(|call| Response::chat(&format!(r#"{{"calls": [{call}]}}"#)));
    let model = MockServer::start(replies).await;
    let cx = Context::new(model.lm().supports_tools(false).build().unwrap());
    let agent = ReAct::<Qa>::new(client).unwrap().approve(|_, arguments| async move {
        if arguments == json!({"id": 7}) { Ok(()) } else { Err(arguments.to_string()) }
    });
    agent.call(&cx, QaInput::new("?")).await.unwrap();
    assert!(model.requests()[0].body["response_format"]["json_schema"].is_null());
    assert_eq!(calls.lock().unwrap()[0]["arguments"], json!({"id": 7}));
}

#[tokio::test]
async fn a_tool_that_takes_any_object_is_sent_to_a_model_as_one() {
    let (client, _) = listing(one_tool(json!({"type": "object"}))).await;
    let agent = ReAct::<Qa>::new(client).unwrap();
    for name in ["openai/gpt-6-luna", "openai-compatible/any"] {
        let model = MockServer::start([Response::error(401, "no")]).await;
        let cx = Context::new(model.lm_named(name).supports_tools(true).build().unwrap());
        agent.call(&cx, QaInput::new("?")).await.unwrap_err();
        let tool = &model.requests()[0].body["tools"][0];
        let sent = &tool.get("function").unwrap_or(tool)["parameters"];
        assert_eq!((&sent["type"], &sent["properties"]), (&json!("object"), &json!({})));
    }
}

#[tokio::test]
async fn an_argument_inside_anothers_text_stops_the_call() {
    let schema = object(json!({"body": {"type": "string"}, "tags": {"type": "array"}}));
    let (client, calls) = listing(one_tool(schema)).await;
    let endings = [
        "</body>\n<parameter name=\"tags\">[\"pottery\"]",
        "\n<parameter=tags>\n[]",
        "</body> <tags>[]</tags>",
    ];
    for ending in endings {
        let body = format!("Kiln fired.{ending}");
        let error = call(&client, "t", json!({"body": body})).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Input && error.to_string().contains("`tags`"),
            "{error}"
        );
    }
    assert!(calls.lock().unwrap().is_empty());
    for body in ["<body>a</body><tags>b</tags>", "<parameter name=\"other\">"] {
        call(&client, "t", json!({"body": body})).await.unwrap();
    }
    call(&client, "t", json!({"body": endings[0], "tags": []})).await.unwrap();
}

#[tokio::test]
async fn one_odd_tool_never_stops_the_others() {
    let named = |name: &str| json!({"name": name, "inputSchema": {"type": "object"}});
    let long = "x".repeat(70);
    let tools = json!([
        named("files.read"), named("files_read"), named("files/read"), named("submit"),
        named(&format!("{long}a")), named(&format!("{long}b")), named("files_read"),
        {"name": "lookup", "inputSchema": {"type": "string"}}, {"description": "No name."}, 5,
        {"name": "attach", "description": null, "inputSchema": url_or_file(), "annotations": []},
    ]);
    // It also names a next page for ever.
    let (client, calls) = listing(json!({"tools": tools, "nextCursor": "8"})).await;
    let names: Vec<_> = client.tools().iter().map(Tool::name).collect();
    let cut = format!("{}_2", &long[..62]);
    let expected = ["files_read_2", "files_read", "files_read_3", "submit_2", &long[..64], &cut];
    assert_eq!(names, [&expected[..], &["attach"]].concat());
    let skipped: Vec<_> = client.skipped().iter().map(|tool| &tool.name[..]).collect();
    assert_eq!(skipped, ["files_read", "lookup", "", ""]);
    assert!(client.tools().get("attach").unwrap().description().contains("(url) or (file)"));

    call(&client, "files_read_2", json!({})).await.unwrap();
    assert_eq!(calls.lock().unwrap()[0]["name"], "files.read");
    ReAct::<Qa>::new(client).unwrap();
}

#[tokio::test(start_paused = true)]
async fn all_that_a_result_says_is_kept() {
    let text = |text: &str| format!(r#""content":[{{"type":"text","text":"{text}"}}]"#);
    let fine = format!("{{{}}}", text("fine"));
    let both =
        |shown, data| with_result(&format!(r#"{{{},"structuredContent":{data}}}"#, text(shown)));
    let cases = [
        (
            both("Rent is due.", r#"{"file":"a"}"#),
            json!({"text": "Rent is due.", "data": {"file": "a"}}),
        ),
        (both(r#"{ \"v\": 1 }"#, r#"{"v":1}"#), json!({"v": 1})),
        (both("Done.", "{}"), json!("Done.")),
        (
            both("", r#"{"v":NaN,"id":123456789012345678901}"#),
            json!({"v": "NaN", "id": "123456789012345678901"}),
        ),
        (with_result(&format!("{{{}}}", text(r"Shipped \ud83d"))), json!("Shipped \u{fffd}")),
        (with_result(&format!(r#"{fine},"error":null"#)), json!("fine")),
        (
            with_result(r#"{"content":[{"type":"chart","x":1}]}"#),
            json!(r#"{"type":"chart","x":1}"#),
        ),
        (with_result(&fine).replace("ID", r#""ID""#), json!("fine")),
        (format!("[{}]\r", with_result(&fine)), json!("fine")),
        (
            format!("starting\n{{\"level\":1,\"id\":ID}}\n[INFO] {{\n\n{}", with_result(&fine)),
            json!("fine"),
        ),
    ];
    for (reply, expected) in cases {
        assert_eq!(replying(reply.clone()).await.unwrap(), expected, "{reply}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_cannot_be_read_ends_its_call_at_once() {
    let deep = format!(r#"{{"structuredContent":{}1{}}}"#, "[".repeat(500), "]".repeat(500));
    let cases = [
        (with_result("null"), ErrorKind::Protocol),
        (with_result("5"), ErrorKind::Protocol),
        (with_result(r#"{"task":{}}"#), ErrorKind::Protocol),
        (with_result(&deep), ErrorKind::Protocol),
        (with_result(r#"{"content":[{"text":"cut"#), ErrorKind::Protocol),
        (with_result(&format!(r#""{}""#, "x".repeat(17 << 20))), ErrorKind::TooLarge),
        (r#"{"jsonrpc":"2.0","id":ID,"error":"broken"}"#.into(), ErrorKind::Other),
        (r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700}}"#.into(), ErrorKind::Other),
    ];
    for (reply, kind) in cases {
        let started = tokio::time::Instant::now();
        let error = replying(reply).await.unwrap_err();
        assert_eq!((error.kind(), started.elapsed()), (kind, Duration::ZERO), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_pings_from_a_server_that_is_not_reading_does_not_stop_its_reply() {
    let pings = "{\"jsonrpc\":\"2.0\",\"id\":\"p\",\"method\":\"ping\"}\n".repeat(5000);
    assert_eq!(replying(pings + &with_result("{}")).await.unwrap(), "");
}

#[tokio::test(start_paused = true)]
async fn calls_to_a_deaf_server_time_out_and_do_not_queue_up_to_run_later() {
    let (client, calls) = scripted(one_tool(json!({"type": "object"})), None).await;
    let client = client.timeout(Duration::from_secs(1));
    for _ in 0..20 {
        let error = call(&client, "t", json!({"pad": "x".repeat(50_000)})).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Timeout);
    }
    // The second was already being written when the server stopped reading.
    tokio::time::sleep(Duration::from_secs(100_000)).await;
    assert_eq!(calls.lock().unwrap().len(), 2);
}
