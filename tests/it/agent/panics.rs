//! A panic's text may hold anything, so no model is shown it.

use super::*;

const SECRET: &str = "postgres://app:hunter2@db";

/// Panics on its own thread.
#[tool]
fn in_thread() {
    panic!("{SECRET}")
}

/// Passes on the error of a task that panicked.
#[tool]
async fn in_task() -> Result<(), tokio::task::JoinError> {
    tokio::spawn(async { panic!("{SECRET}") }).await
}

#[derive(Parameters)]
struct Panicking;

impl Module for Panicking {
    type Input = QaInput;
    type Output = String;

    async fn forward(&self, _: &Context, _: QaInput) -> Result<String> {
        panic!("{SECRET}")
    }
}

fn panicking_tools() -> dspy::Tools {
    tools![in_thread, in_task].with(Tool::from_module("in_module", "Panics.", Panicking))
}

#[tokio::test]
async fn the_model_learns_only_that_the_tool_panicked() {
    for style in STYLES {
        let in_module = ("in_module", json!({"question": "?"}));
        let calls = [("in_thread", json!({})), ("in_task", json!({})), in_module];
        let (script, cx) = style.play(&[&calls, &[submit("none")]]);
        let agent = ReAct::<Qa>::new(panicking_tools()).unwrap();
        agent.call(&cx, question()).await.unwrap();
        let text = shown(&script.requests()[1]);
        assert_eq!(text.matches("the tool panicked").count(), 3, "{text}");
        assert!(!text.contains("hunter2"), "{text}");
    }
}

#[cfg(feature = "code")]
#[tokio::test]
async fn code_cannot_catch_the_text() {
    let code = "try { in_thread() } catch (error) { submit(String(error.message ?? error)) }";
    let script = Scripted::always(json!({"reasoning": "", "generated_code": code}).to_string());
    let agent = CodeAct::<Qa>::new(panicking_tools()).unwrap();
    let out = agent.call(&script.context(), question()).await.unwrap();
    assert!(out.answer.ends_with("the tool panicked"), "{}", out.answer);
}
