//! Round trips with llama.cpp, which serves three of the APIs.

use dspy::{ErrorKind, Lm, LmBuilder, Message, Part, Request, Role, ToolCall, ToolChoice};
use serde_json::Value;

use super::fixtures::{city, follow_up, with_tool};
use super::{ask, one_try, variable};

fn served(prefix: &str) -> LmBuilder {
    let lm = Lm::builder(format!("{prefix}/served")).base_url(variable("DSPY_TEST_SERVER"));
    lm.api_key("unused").temperature(0.0).max_tokens(48)
}

async fn round_trips(prefix: &str) {
    let lm = one_try(served(prefix));
    let question = || Request::new([Message::user("What is the capital of France?")]);
    for stream in [false, true] {
        let reply = ask(&lm, question(), stream).await.unwrap();
        assert!(reply.text().contains("Paris") && reply.usage().input_tokens > 0, "{reply:?}");
        let error =
            ask(&one_try(lm.to_builder().max_tokens(2)), question(), stream).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.usage().output_tokens),
            (ErrorKind::Truncated, 2),
            "{error:?}"
        );
    }

    // Without an example, so small a model goes on calling until the token limit.
    let arguments = r#"{"city": "Oslo"}"#.into();
    let example = ToolCall { id: "call_1".into(), name: "weather".into(), arguments };
    let mut request = with_tool(Request::new([
        Message::user("Make a tool_call for the weather in Oslo."),
        Message::new(Role::Assistant, [Part::ToolCall(example.clone())]),
        Message::tool_result(&example, "rainy"),
        Message::assistant("It is rainy in Oslo."),
        Message::user("Make a tool_call for the weather in Paris."),
    ]));
    // It also rambles. The three APIs have two names for a stop sequence.
    let brief =
        lm.to_builder().extra_body("stop", vec!["."]).extra_body("stop_sequences", vec!["."]);
    let brief = one_try(brief);
    for stream in [false, true] {
        request.tool_choice = ToolChoice::Required;
        let reply = ask(&lm, request.clone(), stream).await.unwrap();
        let [call] = reply.tool_calls() else { panic!("{reply:?}") };
        assert_eq!(city().decode(&call.arguments).unwrap()["city"], "Paris");
        request.tool_choice = ToolChoice::None;
        let answer = ask(&brief, follow_up(request.clone(), &reply), stream).await.unwrap();
        assert!(answer.text().contains("sunny"), "{answer:?}");
    }
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_SERVER"]
async fn chat_completions() {
    round_trips("openai-compatible").await;
    let mut request = Request::new([Message::user("Name the capital of France, as JSON.")]);
    request.schema = Some(city());
    let reply = ask(&one_try(served("openai-compatible")), request, true).await.unwrap();
    assert!(serde_json::from_str::<Value>(reply.text()).unwrap()["city"].is_string());
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_SERVER"]
async fn responses() {
    round_trips("openai").await;
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_SERVER"]
async fn messages() {
    round_trips("anthropic").await;
}
