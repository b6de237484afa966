//! The mocks themselves: a rule that never refuses anything would prove nothing.

use dspy::{Context, ErrorKind, Message};
use dspy_tests::vendors::{Answer, VendorMock};
use serde_json::json;

use super::lm_on;

#[tokio::test]
async fn each_mock_refuses_a_request_that_breaks_a_rule() {
    let claude = "anthropic/claude-opus-5-6";
    let gemini = "gemini/gemini-3.8-flash";
    let said = json!({"role": "user", "content": [{"type": "text", "text": "Hi"}]});
    let claude_says = |block| json!([said, {"role": "assistant", "content": [block]}, said]);
    let gemini_call = json!({"functionCall": {"name": "f"}, "thoughtSignature": "c2lnbmVk"});
    let mixed = json!([
        {"role": "user", "parts": [{"text": "Hi"}]},
        {"role": "model", "parts": [gemini_call]},
        {"role": "user", "parts": [{"functionResponse": {"name": "f"}}, {"text": "Go on."}]},
    ]);
    let open_object = json!({"format": {"schema": {"type": "object"}}});
    let listed =
        json!([{"type": "function", "function": {"name": "f", "parameters": {"type": "array"}}}]);
    let cases = [
        (claude, "seed", json!(1), "unknown field"),
        (claude, "thinking", json!({"type": "disabled"}), "not supported"),
        (claude, "tool_choice", json!({"type": "any"}), "forced"),
        (claude, "output_config", open_object.clone(), "additionalProperties"),
        (claude, "messages", claude_says(json!({"type": "thinking", "signature": "1"})), "bound"),
        (
            claude,
            "messages",
            claude_says(json!({"type": "tool_use", "id": "a", "input": {}})),
            "tool_result",
        ),
        ("openai/gpt-6.2-astra", "reasoning", json!({"effort": "none"}), "not supported"),
        ("openai/gpt-6-luna", "text", open_object, "additionalProperties"),
        ("openai/gpt-6-luna", "input", json!([{"type": "reasoning"}]), "not persisted"),
        (
            gemini,
            "generationConfig",
            json!({"thinkingConfig": {"thinkingLevel": "MINIMAL"}}),
            "MINIMAL",
        ),
        (gemini, "contents", mixed, "mixes"),
        ("openai-compatible/any", "tools", listed, "must be an object"),
        ("openai-compatible/any", "messages", json!([{"role": "tool"}]), "preceding call"),
        ("openai-compatible/mistral-large", "seed", json!(1), "unknown field"),
        (
            "openai-compatible/deepseek-v4-pro",
            "response_format",
            json!({"type": "json_schema"}),
            "unavailable",
        ),
        ("bedrock/claude-opus-5-6", "toolConfig", json!({"toolChoice": {"any": {}}}), "forced"),
        ("bedrock/llama4", "messages", json!([{"role": "assistant"}]), "alternate"),
        ("vertex/claude-opus-5-6", "model", json!("claude"), "in the path"),
        ("ollama/qwen3", "think", json!("always"), "think"),
    ];
    let mock = VendorMock::start(|_| Answer::Text("Hello".into())).await;
    for (model, field, value, complaint) in cases {
        let lm = lm_on(&mock, model).extra_body(field, value).build().unwrap();
        let error = Context::new(lm).chat([Message::user("Hi")]).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadRequest, "{model} {field}");
        assert!(mock.take_complaints()[0].contains(complaint), "{model} {field}: {error}");
    }
}
