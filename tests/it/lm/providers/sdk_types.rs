//! Request bodies against the types of the vendors' own Python SDKs.

use std::io::Write;
use std::process::Command;

use dspy::lm::{ModelRules, Sampling};
use dspy::{ErrorKind, LmBuilder, MediaKind, Message, Reasoning, Request, ToolChoice};
use dspy_tests::MockServer;
use serde_json::json;

use super::fixtures::{any_api, attachment, city, follow_up, with_tool};
use super::recorded::recordings;
use super::{MODELS, ask, hello, one_try, variable};

const OTHER_FORMS: [&str; 9] = [
    "openai/gpt-6.3-astra",
    "openai/self-hosted",
    "anthropic/claude-sonnet-5-5",
    "anthropic/claude-opus-5-6",
    "gemini/gemini-4-neon",
    "anthropic/claude-haiku-4-5",
    "gemini/gemini-2.5-pro",
    "ollama/gpt-oss",
    "openrouter/anthropic/m",
];

fn requests() -> Vec<Request> {
    let mut structured = Request::new([
        Message::system("Be brief. ".repeat(500)),
        Message::user("Where?"),
        Message::assistant(r#"{"city": "Oslo"}"#),
        Message::user("And then?"),
    ]);
    structured.schema = Some(city());
    let choices = [
        ToolChoice::Auto,
        ToolChoice::Required,
        ToolChoice::None,
        ToolChoice::Named("weather".into()),
    ];
    let with_tools = choices.map(|choice| {
        let mut request = with_tool(hello());
        request.tool_choice = choice;
        request
    });
    let kinds = [MediaKind::Image, MediaKind::Document, MediaKind::Audio];
    let media =
        kinds.into_iter().flat_map(|kind| [attachment(kind, false), attachment(kind, true)]);
    [structured].into_iter().chain(with_tools).chain(media).collect()
}

async fn send(lm: LmBuilder, request: Request, stream: bool) {
    if let Err(error) = ask(&one_try(lm), request, stream).await {
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    }
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_PYTHON and DSPY_TEST_DATA"]
async fn every_kind_of_request_fits_the_sdk_types() {
    use Reasoning::{Budget, High, Low, Max, Medium, Off};
    let server = any_api().await;
    let mut requests = requests();
    for model in MODELS {
        let reply = ask(&one_try(server.lm_named(model)), hello(), true).await.unwrap();
        let long = Request::new([Message::user("Hello. ".repeat(700))]);
        requests.push(follow_up(with_tool(long), &reply));
    }
    for model in MODELS.into_iter().chain(OTHER_FORMS) {
        let lm = server.lm_named(model);
        for request in &requests {
            send(lm.clone(), request.clone(), false).await;
        }
        let takes_sampling = ModelRules::of(model).sampling == Sampling::Always;
        let tuned =
            if takes_sampling { lm.temperature(0.2).top_p(0.9) } else { lm }.max_tokens(4000);
        let seeded = tuned.clone().seed(u64::MAX);
        let tuned = if seeded.clone().build().is_ok() { seeded } else { tuned };
        for reasoning in [Off, Low, Medium, High, Max, Budget(3000)] {
            send(tuned.clone().reasoning(reasoning), hello(), true).await;
        }
    }
    for (entry, model, response) in recordings() {
        let recorded = MockServer::start([response]).await;
        if let Ok(reply) =
            ask(&one_try(recorded.lm_named(model)), hello(), entry["stream"] == true).await
        {
            send(server.lm_named(model), follow_up(hello(), &reply), false).await;
        }
    }

    let mut bodies = tempfile::NamedTempFile::new().unwrap();
    for request in server.requests() {
        writeln!(bodies, "{}", json!({"path": request.path, "body": request.body})).unwrap();
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/python/check_requests.py");
    let output =
        Command::new(variable("DSPY_TEST_PYTHON")).arg(script).arg(bodies.path()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    println!("{report}");
    assert!(
        output.status.success()
            && report.contains(&format!("{} bodies fit", server.requests().len()))
    );
}
