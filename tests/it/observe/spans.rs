use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Embedder, Price, Reply, Usage};
use tracing::Instrument;

use super::*;
use crate::common::{Qa, QaInput, QaOutput, answer, question};

#[derive(Parameters)]
struct Spawner {
    qa: Predict<Qa>,
}

impl Module for Spawner {
    type Input = QaInput;
    type Output = QaOutput;

    async fn forward(&self, cx: &Context, input: QaInput) -> Result<QaOutput> {
        let cx = cx.clone();
        let qa = self.qa.clone();
        let task = tokio::spawn(async move { qa.call(&cx, input).await });
        Ok(task.await.unwrap()?.into_inner())
    }
}

#[tokio::test]
async fn spans_nest_across_spawned_tasks_and_under_the_applications_own() {
    let receiver = receiver().await;
    let (telemetry, _guard) = install(otlp(&receiver));
    let cx = Scripted::always(answer("Oslo")).context();
    let program = Spawner { qa: Predict::new() };
    let request = |user| {
        let cx = cx.with_user(user).with_session("s-1");
        let program = &program;
        async move { program.call(&cx, question()).await.unwrap() }
            .instrument(tracing::info_span!("request"))
    };
    let (ann, _) = tokio::join!(request("u-1"), request("u-2"));
    telemetry.shutdown(PATIENCE).await;

    let spans = spans(&receiver);
    let one =
        ["request", "  Spawner", "    Predict<Qa>", "      attempt qa", "        chat scripted"];
    assert_eq!(tree(&spans), [one, one].concat());
    let id = ann.span_id().unwrap();
    assert_eq!(hex(&named(&spans, "Spawner")[0].span_id), id.observation_id());
    for span in spans.iter().filter(|span| span.name != "request") {
        let user = if hex(&span.trace_id) == id.trace_id() { "u-1" } else { "u-2" };
        assert_eq!([attribute(span, "user.id"), attribute(span, "session.id")], [user, "s-1"]);
    }
}

#[tokio::test]
async fn a_model_call_has_the_genai_attributes_and_its_retries() {
    let receiver = receiver().await;
    let (telemetry, _guard) = install(otlp(&receiver));
    let busy = Response::error(429, "slow down").header("retry-after", "0");
    let model =
        MockServer::start([busy, Response::chat("?"), Response::chat(&answer("Oslo"))]).await;
    let lm =
        model.lm().temperature(0.5).max_tokens(99).price(Price::new(1e5, 1e5)).build().unwrap();
    let cx = Context::new(lm).with_cache(Cache::memory());
    for _ in 0..2 {
        Predict::<Qa>::new().call(&cx, question()).await.unwrap();
    }
    telemetry.shutdown(PATIENCE).await;

    let spans = spans(&receiver);
    let chats = named(&spans, "chat mock");
    let module = named(&spans, "Predict<Qa>")[0];
    for (span, key, value) in [
        (chats[0], "gen_ai.operation.name", json!("chat")),
        (chats[0], "gen_ai.provider.name", json!("openai-compatible")),
        (chats[0], "gen_ai.request.model", json!("mock")),
        (chats[0], "gen_ai.request.temperature", json!(0.5)),
        (chats[0], "gen_ai.request.max_tokens", json!(99)),
        (chats[0], "gen_ai.usage.input_tokens", json!(10)),
        (chats[0], "gen_ai.usage.output_tokens", json!(5)),
        (chats[0], "dspy.cost_usd", json!(1.5)),
        (chats[2], "dspy.cached", json!(true)),
        (chats[2], "gen_ai.usage.input_tokens", json!(0)),
        (module, "dspy.input_tokens", json!(20)),
        (module, "dspy.cost_usd", json!(3.0)),
        (module, "gen_ai.usage.input_tokens", Value::Null),
    ] {
        assert_eq!(attribute(span, key), value, "{key}");
    }
    assert_eq!(chats[0].events.iter().map(|event| &event.name[..]).collect::<Vec<_>>(), ["retry"]);
    let attempts: Vec<_> = spans.iter().filter(|span| span.name.starts_with("attempt")).collect();
    let verdict =
        |span: &Span| (attribute(span, "dspy.attempt.status"), span.status.clone().unwrap().code);
    assert_eq!(verdict(attempts[0]), (json!("Undecodable"), 2));
    assert_eq!(verdict(attempts[1]), (json!("Ok"), 0));
}

/// Look a word up.
#[tool]
async fn look_up(cx: &Context, word: String) -> Result<String> {
    let embedder =
        Embedder::custom("tiny", |texts| async move { Ok(vec![vec![1.0]; texts.len()]) });
    embedder.build()?.embed_query(cx, &word).await?;
    Ok("PRIVATE-result".into())
}

async fn agent_spans(shows_text: bool) -> Vec<Span> {
    let receiver = receiver().await;
    let (telemetry, _guard) = install(otlp(&receiver));
    let replies = [
        r#"{"calls": [{"_type": "look_up", "word": "PRIVATE-word"}]}"#,
        r#"{"calls": [{"_type": "submit", "answer": ["PRIVATE-misfit", 1]}]}"#,
        r#"{"calls": [{"_type": "submit", "answer": "PRIVATE-answer"}]}"#,
    ];
    let cx = Scripted::replies(replies).context();
    let cx = if shows_text { cx.with_span_text(true) } else { cx };
    let agent = ReAct::<Qa>::new(tools![look_up]).unwrap();
    agent.call(&cx, QaInput::new("PRIVATE-question")).await.unwrap();
    telemetry.shutdown(PATIENCE).await;
    spans(&receiver)
}

#[tokio::test]
async fn an_agent_of_ones_own_gets_an_agent_span_with_its_tools_under_it() {
    let receiver = receiver().await;
    let (telemetry, _guard) = install(otlp(&receiver));
    let arguments = r#"{"text": "one two"}"#.into();
    let call = dspy::ToolCall { id: "1".into(), name: "text_wc".into(), arguments };
    let script = Scripted::always("Two.").then(Ok(dspy::Reply::new("").with_tool_call(call)));
    let cx = Context::new(script.builder("model").supports_tools(true).build().unwrap());
    let assistant = crate::seams::agent::Assistant { tools: tools![dspy::TextToolset] };
    assistant.call(&cx, "How many words?".into()).await.unwrap();
    telemetry.shutdown(PATIENCE).await;
    let spans = spans(&receiver);
    assert_eq!(tree(&spans)[..3], ["Assistant", "  chat model", "  execute_tool text_wc"]);
    assert_eq!(attribute(&spans[0], "langfuse.observation.type"), "agent");
}

#[tokio::test]
async fn an_agent_has_its_tools_under_it_and_no_text_by_default() {
    let spans = agent_spans(false).await;
    let tree = tree(&spans);
    assert_eq!(tree[0], "ReAct<Qa>");
    assert_eq!(tree[2..5], ["    chat scripted", "  execute_tool look_up", "    embeddings tiny"]);
    let types = spans.iter().map(|span| attribute(span, "langfuse.observation.type"));
    assert_eq!(
        types.collect::<Vec<_>>()[..5],
        ["agent", "span", "generation", "tool", "embedding"]
    );
    assert!(!format!("{spans:?}").contains("PRIVATE"));
}

#[tokio::test]
async fn text_is_recorded_when_asked_for() {
    let spans = agent_spans(true).await;
    let tool = named(&spans, "execute_tool look_up")[0];
    assert_eq!(attribute(tool, "gen_ai.tool.call.arguments"), r#"{"word":"PRIVATE-word"}"#);
    assert_eq!(attribute(tool, "gen_ai.tool.call.result"), "PRIVATE-result");
    let last = named(&spans, "chat scripted")[2];
    let parsed = |key| attribute(last, key).as_str().unwrap().parse::<Value>().unwrap();
    assert!(parsed("gen_ai.input.messages").to_string().contains("PRIVATE-question"));
    let reply = &parsed("gen_ai.output.messages")[0];
    assert!(reply["parts"][0]["content"].as_str().unwrap().contains("PRIVATE-answer"));
}

#[tokio::test]
async fn recorded_text_is_bounded_and_holds_no_key() {
    let receiver = receiver().await;
    let (telemetry, _guard) = install(otlp(&receiver));
    let model = MockServer::start([Response::chat("your key is test-key-0123456789")]).await;
    let cx = Context::new(model.lm_named("openai-compatible/mock").build().unwrap());
    cx.with_span_text(true).chat([dspy::Message::user("é".repeat(1 << 20))]).await.unwrap();
    telemetry.shutdown(PATIENCE).await;
    let sent = format!("{:?}", spans(&receiver));
    assert!(sent.contains("your key is [redacted]") && sent.len() < 100_000);
}

#[tokio::test]
async fn a_cancelled_call_ends_its_spans() {
    let receiver = receiver().await;
    let (telemetry, _guard) = install(otlp(&receiver));
    let model = MockServer::start([Response::chat("").delay(PATIENCE)]).await;
    let cx = Context::new(model.lm().build().unwrap());
    let qa = Predict::<Qa>::new();
    let call = tokio::time::timeout(Duration::from_millis(50), qa.call(&cx, question()));
    assert!(call.await.is_err());
    telemetry.shutdown(PATIENCE).await;
    let marks: Vec<_> =
        spans(&receiver).iter().map(|span| attribute(span, "dspy.cancelled")).collect();
    assert_eq!(marks, [true; 3]);
}

#[tokio::test]
async fn langfuse_gets_buckets_that_do_not_overlap() {
    let receiver = receiver().await;
    let (telemetry, _guard) = install(langfuse(&receiver).environment("staging"));
    let mut usage = Usage::new(100, 30);
    (usage.cache_read_tokens, usage.cache_write_tokens, usage.reasoning_tokens) = (60, 10, 25);
    let reply = Reply::new("Hi").with_usage(usage).with_cost(0.25);
    let cx = Scripted::new().then(Ok(reply)).context().with_span_text(true);
    cx.chat([dspy::Message::user("Hello")]).await.unwrap();
    telemetry.shutdown(PATIENCE).await;

    let span = &spans(&receiver)[0];
    let text = |key| attribute(span, &format!("langfuse.observation.{key}"));
    let buckets: Value = text("usage_details").as_str().unwrap().parse().unwrap();
    let expected = json!({"input": 30, "output": 5, "input_cached_tokens": 60,
        "input_cache_creation": 10, "output_reasoning_tokens": 25});
    assert_eq!(buckets, expected);
    assert_eq!(text("cost_details"), r#"{"total":0.25}"#);
    assert!(text("input").as_str().unwrap().contains("Hello"));
    assert_eq!(attribute(span, "langfuse.environment"), "staging");
}

#[tokio::test]
async fn an_optimizer_has_steps_to_which_its_examples_link() {
    let receiver = receiver().await;
    let (telemetry, _guard) = install(otlp(&receiver));
    let cx = Scripted::always(answer("Oslo")).context();
    let example =
        |n| Example::new(QaInput::new(format!("Q{n}")), QaOutput { answer: "Oslo".into() });
    let examples: Vec<_> = (0..16).map(example).collect();
    let optimizer =
        Bootstrap::new(|example: &ExampleOf<Qa>, out: &QaOutput| example.expected == *out);
    let (mut qa, (train, val)) = (Predict::<Qa>::new(), examples.split_at(8));
    let run = optimizer.compile(&cx, &mut qa, train, val).await.unwrap();
    telemetry.shutdown(PATIENCE).await;

    let spans = spans(&receiver);
    assert_eq!(tree(&spans)[..2], ["optimize Bootstrap", "  step"]);
    assert_eq!(attribute(&spans[0], "dspy.score"), run.score());
    let steps = named(&spans, "step");
    let examples = named(&spans, "example");
    assert!(examples.len() >= 8);
    for example in examples {
        assert!(steps.iter().any(|step| step.span_id == example.links[0].span_id));
    }
}

#[tokio::test]
async fn a_retrieval_is_a_span_with_what_it_called_under_it() {
    let receiver = receiver().await;
    let (telemetry, _guard) = install(otlp(&receiver));
    let rewriting = |cx: Context, query: String, _| async move {
        cx.chat([dspy::Message::user(query)]).await.map(|_| Vec::<dspy::Passage>::new())
    };
    rewriting.retrieve(&Scripted::always("Hi").context(), "PRIVATE", 3).await.unwrap();
    telemetry.shutdown(PATIENCE).await;
    let spans = spans(&receiver);
    assert_eq!(attribute(&spans[0], "langfuse.observation.type"), "retriever");
    assert_eq!(tree(&spans)[1..], ["  chat scripted"]);
    assert!(!format!("{spans:?}").contains("PRIVATE"));
}
