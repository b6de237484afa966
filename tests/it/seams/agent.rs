//! An agent of one's own, with tools, steps, a stream and an agent span.

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{ModuleKind, Reply, Request, ToolCall, ToolRunner, Tools};

#[derive(Parameters)]
pub struct Assistant {
    pub tools: Tools,
}

impl Module for Assistant {
    type Input = String;
    type Output = String;

    fn module_kind(&self) -> ModuleKind {
        ModuleKind::Agent
    }

    async fn forward(&self, cx: &Context, question: String) -> Result<String> {
        let runner = ToolRunner::new();
        let mut request = Request::new([Message::user(question)]);
        request.tools = self.tools.iter().map(|tool| tool.spec().clone()).collect();
        for _ in 0..5 {
            let reply = cx.chat(request.clone()).await?;
            if reply.tool_calls().is_empty() {
                return Ok(reply.text().into());
            }
            request.messages.push(reply.message());
            for call in reply.tool_calls() {
                let outcome = runner.run(cx, &self.tools, &call.name, &call.arguments, None).await;
                cx.record_step("assistant", outcome.step.clone());
                if let Some(error) = outcome.fatal() {
                    return Err(error.clone());
                }
                request.messages.push(outcome.message(call));
            }
        }
        Err(Error::new(ErrorKind::StepLimit, "no answer in five turns"))
    }
}

#[tokio::test]
async fn its_steps_are_streamed_and_recorded() {
    let arguments = r#"{"text": "one two", "words_only": true}"#.into();
    let call = ToolCall { id: "1".into(), name: "text_wc".into(), arguments };
    let script = Scripted::always("Two.").then(Ok(Reply::new("").with_tool_call(call)));
    let cx = Context::new(script.builder("model").supports_tools(true).build().unwrap());
    let assistant = Assistant { tools: tools![dspy::TextToolset] };

    let mut updates = assistant.stream(&cx, "How many words?".into());
    assert!(matches!(updates.next().await, Some(Ok(Update::ToolStart { .. }))));
    let Some(Ok(Update::Step { step, .. })) = updates.next().await else { panic!("no step") };
    let Some(Ok(Update::Done(out))) = updates.next().await else { panic!("no answer") };
    assert_eq!(step.observation, "Words: 2");
    assert_eq!(out.trajectory(), [step]);
    assert_eq!(out.into_inner(), "Two.");
}
