//! Recording a model and replaying it.

use std::fs;

use dspy::testing::{Recorder, Replay};
use dspy::{ChatUpdate, Enforcement, Finish, Price, Reply, Request, ToolCall, ToolSpec, Usage};
use dspy_tests::{MockServer, Response};
use futures_util::StreamExt;
use futures_util::future::join_all;
use tempfile::NamedTempFile;

use super::*;

const FROZEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/recording_v1.json");

/// Runs `run` on the real model and then on its recording.
async fn both<T>(real: &Lm, run: impl AsyncFn(Context) -> T) -> (T, T, NamedTempFile) {
    let file = NamedTempFile::new().unwrap();
    let recorder = Recorder::new(file.path());
    let live = run(Context::new(recorder.lm(real).unwrap())).await;
    recorder.save().unwrap();
    let replay = Replay::load(&file).unwrap();
    let replayed = run(replay.context()).await;
    assert_eq!((replay.first_miss().map(Error::to_string), replay.unused()), (None, 0));
    (live, replayed, file)
}

fn echo() -> Scripted {
    Scripted::new().stub_with::<Qa>(|input| QaOutput { answer: input.question })
}

#[tokio::test]
async fn a_replay_has_the_same_prompts_retries_usage_and_cost() {
    let script = || {
        let busy = Response::error(429, "slow down").header("retry-after", "0");
        [busy, Response::chat("{"), Response::chat(r#"{"answer": "Oslo"}"#)]
    };
    for name in ["openai-compatible/m", "openrouter/m"] {
        let server = MockServer::start(script()).await;
        let lm = server.lm_named(name).temperature(0.3).price(Price::new(0.15, 0.6));
        let (live, replayed, _) = both(&lm.build().unwrap(), async |cx| {
            let cx = cx.with_budget(Budget::usd(1.0)).with_budget(Budget::calls(9));
            let prompt = json!(Predict::<Qa>::new().render(&cx, &QaInput::new("?")).unwrap());
            let out = ask(&cx, "?").await.unwrap();
            let model = out.attempts()[1].model.clone();
            (out.cost(), out.usage(), cx.remaining().calls, prompt, model, out.into_inner())
        })
        .await;
        assert!(live.0 > Some(0.0));
        assert_eq!(live, replayed);
        assert_eq!(server.requests().len(), 3);
    }
}

#[tokio::test]
async fn a_schema_that_the_provider_cannot_enforce_is_remembered() {
    let lm =
        Lm::builder("anthropic/claude-haiku-5-5").base_url("http://127.0.0.1:9/v1").api_key("k");
    let programs = ["a -> b", "a -> b: Any"].map(|text| Predict::parse(text).unwrap());
    let (live, replayed, _) = both(&lm.build().unwrap(), async |cx| {
        programs.each_ref().map(|program| json!(program.render(&cx, &json!({"a": ""})).unwrap()))
    })
    .await;
    assert_eq!(live.each_ref().map(|request| request["schema"].is_null()), [false, true]);
    assert_eq!(live, replayed);
}

/// A tool call, a streamed answer to its result, and a reply that is cut short.
async fn converse(cx: Context) -> (Vec<ToolCall>, String, String, Option<String>, Usage) {
    let mut request =
        Request::new([Message::system("Be brief.\nUse tools."), Message::user("Rain?")]);
    let name = "weather".into();
    let description = "The forecast.".into();
    request.tools.push(ToolSpec { name, description, parameters: Schema::of::<QaInput>() });
    let first = cx.chat(request.clone()).await.unwrap();
    request.messages.extend([first.message(), Message::tool_result(&first.tool_calls()[0], "dry")]);
    let pieces = cx.chat_stream(request).map(|update| match update.unwrap() {
        ChatUpdate::Text(piece) | ChatUpdate::Reasoning(piece) => piece,
        _ => String::new(),
    });
    let streamed = pieces.collect::<Vec<_>>().await.concat();
    let cut = cx.chat([Message::user("Go on.")]).await.unwrap_err();
    (
        first.tool_calls().into(),
        streamed,
        format!("{cut:?}"),
        cut.raw_reply().map(Into::into),
        cut.usage(),
    )
}

#[tokio::test]
async fn tools_streams_and_failures_replay_from_the_frozen_recording() {
    let call = ToolCall { id: "1".into(), name: "weather".into(), arguments: "{}".into() };
    let replies = [
        Reply::new("").with_tool_call(call),
        Reply::new("No rain\ntoday.").with_reasoning("It is dry. "),
        Reply::new("Once upon").with_finish(Finish::Length),
    ];
    let billed = |reply: Reply| Ok(reply.with_usage(Usage::new(20, 5)).with_cost(0.25));
    let model = replies.map(billed).into_iter().fold(Scripted::new(), Scripted::then);
    let lm = model.builder("forecaster").supports_tools(true).enforcement(Enforcement::Native);
    let (live, replayed, file) = both(&lm.seed(1).build().unwrap(), converse).await;
    assert_eq!(live.1, "It is dry. No rain\ntoday.");
    assert_eq!(live, replayed);
    assert_eq!(fs::read_to_string(file).unwrap(), fs::read_to_string(FROZEN).unwrap());
}

#[tokio::test]
async fn repeats_come_in_order_and_then_run_out() {
    let hello = async |cx: &Context| cx.chat([Message::user("Hello")]).await;
    let (_, replayed, file) = both(&Scripted::replies(["one", "two"]).lm(), async |cx| {
        [hello(&cx).await, hello(&cx).await].map(|reply| reply.unwrap().text().to_owned())
    })
    .await;
    assert_eq!(replayed, ["one", "two"]);
    let cx = Replay::load(file).unwrap().context();
    let outcomes = join_all([hello(&cx), hello(&cx), hello(&cx)]).await;
    assert!(outcomes[2].as_ref().unwrap_err().to_string().contains("has 2 of this request"));
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_calls_give_one_file_in_any_order() {
    let mut files = Vec::new();
    for step in [1, 7] {
        let (live, replayed, file) = both(&echo().lm(), async |cx| {
            let tasks = (0..50).map(|at| (cx.clone(), (at * step % 50).to_string()));
            let tasks = tasks.map(|(cx, text)| tokio::spawn(async move { ask(&cx, &text).await }));
            let outs = join_all(tasks).await.into_iter();
            outs.map(|out| out.unwrap().unwrap().into_inner()).collect::<Vec<_>>()
        })
        .await;
        assert_eq!(live, replayed);
        files.push(fs::read(file).unwrap());
    }
    assert_eq!(files[0], files[1]);
}

#[tokio::test]
async fn an_unrecorded_request_shows_its_difference_from_the_nearest() {
    let long = |word| format!("{0} {word} {0}", "é".repeat(3000));
    let (.., file) = both(&echo().lm(), async |cx| {
        for question in ["Oslo?", &long("Bergen"), "Bodø?"] {
            ask(&cx, question).await.unwrap();
        }
    })
    .await;
    let replay = Replay::load(file).unwrap();
    let edited = Predict::<Qa>::new().instruction("Be brief.");
    let error = edited.call(&replay.context(), QaInput::new("Oslo?")).await.unwrap_err();
    assert_eq!((error.kind(), error.cost()), (ErrorKind::Load, Some(0.0)));
    let text = error.to_string();
    assert!(text.ends_with("\n+ Be brief.") && !text.contains("Oslo"), "{text}");

    let text = ask(&replay.context(), &long("Tromsø")).await.unwrap_err().to_string();
    assert!(text.contains("é Bergen é") && text.contains("é Tromsø é"), "{text}");
    assert!(replay.first_miss().unwrap().to_string().contains("Be brief."));
}

#[tokio::test]
async fn no_key_or_address_is_recorded() {
    const KEY: &str = "sk-test-0123456789";
    let server = MockServer::start([Response::chat(KEY), Response::error(401, KEY)]).await;
    let (live, replayed, file) = both(&server.lm().api_key(KEY).build().unwrap(), async |cx| {
        cx.chat([Message::user(format!("Repeat {KEY}"))]).await.unwrap();
        cx.chat([Message::user("Again")]).await.unwrap_err().status()
    })
    .await;
    assert_eq!((live, replayed), (Some(401), Some(401)));
    let text = fs::read_to_string(file).unwrap();
    assert!(!text.contains(KEY) && !text.contains("127.0.0.1"), "{text}");
}

#[tokio::test]
async fn an_escalation_is_recorded_past_a_warm_cache_and_saved_on_drop() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::memory();
    let path = folder.path().join("new/escalation.json");
    let run = async |lms: Vec<Lm>| {
        let cx = Scripted::new().context().with_cache(cache.clone());
        let out = Predict::<Qa>::new().escalate(lms).call(&cx, QaInput::new("?")).await.unwrap();
        out.attempts()
            .iter()
            .map(|attempt| (attempt.model.clone(), attempt.usage))
            .collect::<Vec<_>>()
    };
    let real = [Scripted::always("{").builder("small"), echo().builder("large")];
    let real = real.map(|builder| builder.build().unwrap());
    let plain = run(real.to_vec()).await;
    let recorder = Recorder::new(&path);
    run(real.iter().map(|lm| recorder.lm(lm).unwrap()).collect()).await;
    drop(recorder);
    assert_eq!(run(Replay::load(&path).unwrap().lms().to_vec()).await, plain);
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_SERVER"]
async fn a_real_models_stream_replays() {
    let url = std::env::var("DSPY_TEST_SERVER").unwrap();
    let lm = Lm::builder("openai-compatible/SmolLM2-360M-Instruct").base_url(url).max_tokens(40);
    let (live, replayed, _) = both(&lm.temperature(0.0).build().unwrap(), async |cx| {
        let count = Predict::<Count>::new();
        let updates = count.stream(&cx, CountInput::new("cat")).collect::<Vec<_>>().await;
        let Some(Ok(Update::Done(out))) = updates.into_iter().last() else { panic!("no answer") };
        (out.usage(), out.letters)
    })
    .await;
    assert!(live.0.total_tokens() > 0);
    assert_eq!(live, replayed);
}

#[tokio::test]
async fn an_agent_replays_whether_or_not_its_model_can_be_forced_to_call() {
    let function = json!({"name": "submit", "arguments": r#"{"answer": "Oslo"}"#});
    let message = json!({"tool_calls": [{"id": "1", "function": function}]});
    let server =
        MockServer::start([Response::json(json!({"choices": [{"message": message}]}))]).await;
    for model in ["openrouter/anthropic/claude-haiku-5-5", "openrouter/openai/gpt-6-luna"] {
        let (live, replayed, _) = both(&server.lm_named(model).build().unwrap(), async |cx| {
            let agent = ReAct::<Qa>::new(tools![]).unwrap();
            agent.call(&cx, QaInput::new("?")).await.unwrap().into_inner()
        })
        .await;
        assert_eq!(live, replayed);
    }
}

#[tokio::test]
async fn a_headers_value_is_replayed_as_it_was_answered() {
    let server = MockServer::start([Response::chat("Deploy to production")]).await;
    let lm = server.lm().header("x-environment", "production").build().unwrap();
    let (live, replayed, _) = both(&lm, async |cx| {
        cx.chat([Message::user("Staging or production?")]).await.unwrap().text().to_owned()
    })
    .await;
    assert_eq!([live, replayed], ["Deploy to production"; 2]);
}
