//! `check_model`, on scripted models.

use dspy::check::{Capability, CheckOutcome};
use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{
    Enforcement, Finish, Part, Price, Provider, Reasoning, Reply, Request, Sink, ToolCall,
    ToolChoice, Usage, check_model,
};

/// A script whose provider says that it takes tools and schemas.
struct Capable(Scripted);

impl Provider for Capable {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        self.0.complete(request).await
    }

    async fn stream(&self, request: &Request, sink: Sink<'_>) -> Result<Reply> {
        self.0.stream(request, sink).await
    }

    fn enforcement(&self, _: &Schema) -> Enforcement {
        Enforcement::Native
    }

    fn supports_tools(&self) -> bool {
        true
    }

    fn forces_tools(&self) -> bool {
        true
    }
}

fn capable(script: &Scripted) -> Context {
    let lm = Lm::custom("capable", Capable(script.clone())).price(Price::new(1.0, 1.0));
    Context::new(lm.build().unwrap())
}

fn right_reply(request: &Request) -> Reply {
    let last = request.messages.last().unwrap();
    let question = last.text();
    let call = |city: &str| ToolCall {
        id: city.into(),
        name: "get_weather".into(),
        arguments: format!(r#"{{"city": "{city}"}}"#),
    };
    if matches!(last.parts[0], Part::ToolResult(_)) {
        return Reply::new("It is foggy.");
    }
    if question.contains("Rome") {
        return Reply::new("").with_tool_call(call("Oslo")).with_tool_call(call("Rome"));
    }
    if question.contains("Oslo") || request.tool_choice == ToolChoice::Required {
        return Reply::new("").with_tool_call(call("Oslo"));
    }
    if question.contains("the sea") {
        return Reply::new("The sea").with_finish(Finish::Length);
    }
    Reply::new(match &question {
        text if text.contains("mugs") => r#"{"item": {"count": 3, "size": "large"}}"#,
        _ if request.schema.is_some() => r#"{"city": "Paris"}"#,
        _ if !request.settings.stop.is_empty() => "one two three ",
        text if text.contains("Count") => "one two three four five",
        text if text.contains("color") => "Green",
        text if text.contains("animal") => "A walrus",
        _ => "Paris",
    })
}

#[tokio::test]
async fn a_capable_model_passes_and_every_request_is_priced() {
    let script = Scripted::new().otherwise(|request| {
        let reply = right_reply(request).with_usage(Usage::new(90, 10));
        Ok(match request.settings.reasoning {
            Some(Reasoning::Low) => reply.with_reasoning("Hmm."),
            _ => reply,
        })
    });
    let report = check_model(&capable(&script).with_cache(Cache::memory())).await.unwrap();
    assert!(report.checks.iter().all(|check| check.outcome == CheckOutcome::Passed), "{report}");
    assert_eq!(script.calls(), 18);
    let table = report.to_string();
    let total: Vec<_> = table.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(total, ["Total", "1800", "0.00180"]);
}

#[tokio::test]
async fn a_server_that_ignores_the_request_passes_only_what_its_reply_shows() {
    let report = check_model(&capable(&Scripted::always("Paris"))).await.unwrap();
    let passed = report.checks.iter().filter(|check| check.outcome == CheckOutcome::Passed);
    let passed: Vec<_> = passed.map(|check| check.capability).collect();
    assert_eq!(passed, [Capability::Text, Capability::Usage, Capability::ReasoningOff]);
    assert!(report.to_string().contains("expected JSON that fits the schema, and got: Paris"));
}

#[tokio::test]
async fn what_is_unsupported_or_unaffordable_is_not_called_a_failure() {
    let cx = Scripted::always("Paris").context();
    let report = check_model(&cx).await.unwrap();
    let tools = report.checks.iter().find(|check| check.capability == Capability::ToolCall);
    assert!(matches!(tools.unwrap().outcome, CheckOutcome::Unsupported(_)), "{report}");

    let report = check_model(&cx.with_budget(Budget::calls(1))).await.unwrap();
    assert!(report.passed(Capability::Text));
    assert!(matches!(report.checks[1].outcome, CheckOutcome::NotTried(_)), "{report}");
}

#[tokio::test]
async fn a_wrong_key_or_a_backup_is_an_error() {
    let script = Scripted::new().otherwise(|_| Err(Error::new(ErrorKind::Auth, "wrong key")));
    assert_eq!(check_model(&script.context()).await.unwrap_err().kind(), ErrorKind::Auth);
    assert_eq!(script.calls(), 1);

    let cx = Context::new(script.lm().or(Scripted::always("Paris").lm()));
    assert_eq!(check_model(&cx).await.unwrap_err().kind(), ErrorKind::Config);
}
