//! A second pass takes the path of the first.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use dspy::Provider;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::*;

fn outage() -> Error {
    Error::new(ErrorKind::Server, "down").with_status(503).with_retryable(false)
}

/// Numbers its replies, and takes as many seconds as the message says.
#[derive(Clone, Default)]
struct Slow(Arc<AtomicU32>);

impl Provider for Slow {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        let text = request.messages[0].text();
        tokio::time::sleep(Duration::from_secs(text.parse().unwrap())).await;
        Ok(Reply::new(format!("{text}#{}", self.0.fetch_add(1, Ordering::Relaxed))))
    }
}

#[tokio::test(start_paused = true)]
async fn parallel_branches_get_the_same_replies_in_the_same_order() {
    let racing = program(|cx, _| async move {
        let branch = async |seconds: u64| {
            let first = cx.chat([Message::user(seconds.to_string())]).await.unwrap();
            // Every branch sends this same request, and must get its own reply to it back.
            let second = cx.chat([Message::user("3")]).await.unwrap();
            format!("{} {}", first.text(), second.text())
        };
        let mut rng = fastrand::Rng::with_seed(7);
        let branches: FuturesUnordered<_> = (0..40).map(|_| branch(rng.u64(1..9))).collect();
        Ok(branches.collect::<Vec<_>>().await.join("\n"))
    });
    let model = Slow::default();
    let cx = Context::new(Lm::custom("slow", model.clone()).build().unwrap());
    let journal = Journal::memory();
    let first = racing.call(&cx.with_journal(journal.clone()), ()).await.unwrap();
    let second = racing.call(&cx.with_journal(journal), ()).await.unwrap();
    assert_eq!((&*second, model.0.load(Ordering::Relaxed)), (&*first, 80));
}

#[tokio::test]
async fn a_failure_that_ended_the_run_is_tried_again_and_a_finished_call_is_over() {
    let model = Scripted::new();
    let counted = model.clone();
    let model = model.otherwise(move |request| match counted.calls() {
        2 => Err(outage()),
        _ => follow_plan(request),
    });
    let world = World { model, effects: Effects::default() };
    let cx = world.cx().with_journal(Journal::memory());
    assert_eq!(ask(&cx, &agent(), "mail ann").await.unwrap_err().kind(), ErrorKind::Server);
    assert_eq!(ask(&cx, &agent(), "mail ann").await.unwrap(), "mailed ann");
    assert_eq!((world.effects.all().len(), world.model.calls()), (1, 3));
    ask(&cx, &agent(), "mail ann").await.unwrap();
    assert_eq!(world.effects.all().len(), 2);
}

#[tokio::test]
async fn a_failure_that_the_program_went_on_after_is_replayed() {
    let model = Scripted::new().then(Err(outage())).otherwise(follow_plan);
    let world = World { model, effects: Effects::default() };
    let fallback = program(|cx, agent| async move {
        match ask(&cx, &agent, "mail ann").await {
            Err(error) if error.status() == Some(503) => ask(&cx, &agent, "refund A").await,
            result => result,
        }
    });
    let run = approve_all(paused(fallback.start(&world.cx(), ()).await));
    assert_eq!(*done(fallback.resume(&world.cx(), run).await), "refunded A");
}

#[tokio::test]
async fn a_backups_reply_is_replayed_after_the_first_model_has_recovered() {
    let world = World::new();
    let first = World::new();
    let down = World { model: Scripted::new().otherwise(|_| Err(outage())), ..World::new() };
    let cx = |first: &World| world.cx().with_lm(first.lm("first").or(world.lm("backup")));
    let run = approve_all(paused(agent().start(&cx(&down), plan("mail ann;refund A")).await));
    let out = done(agent().resume(&cx(&first), run).await);
    assert_eq!(out.answer, "mailed ann, refunded A");
    assert_eq!((world.model.calls(), first.model.calls()), (2, 1));
}

#[tokio::test]
async fn passages_and_a_programs_own_steps_are_read_once() {
    let world = World::new();
    let reads = Arc::new(AtomicU32::new(0));
    let reading = program(|cx, agent| {
        let reads = Arc::clone(&reads);
        let next = move || reads.fetch_add(1, Ordering::Relaxed);
        async move {
            let now = cx.once("now", |_| async { Ok(next()) }).await?;
            let search = async move |_: Context, _: String, _: usize| {
                Ok(vec![Passage::new("policy", next().to_string())])
            };
            let found = search.retrieve(&cx, "policy", 1).await?;
            ask(&cx, &agent, &format!("refund {now}-{}", found[0].text)).await
        }
    });
    let run = approve_all(paused(reading.start(&world.cx(), ()).await));
    let out = done(reading.resume(&world.cx(), run).await);
    assert_eq!((&out[..], out.trace().retrievals().len()), ("refunded 0-1", 1));
}

#[tokio::test]
async fn a_second_outage_does_not_undo_a_fallback() {
    let call_mail = Reply::new("").with_tool_call(ToolCall {
        id: "1".into(),
        name: "mail".into(),
        arguments: json!({"question": "bob"}).to_string(),
    });
    let script = Scripted::new().then(Err(outage())).then(Ok(call_mail)).then(Err(outage()));
    let world = World { model: script.otherwise(follow_plan), effects: Effects::default() };
    let fallback = program(|cx, agent| async move {
        match ask(&cx, &agent, "mail ann").await {
            Err(_) => ask(&cx, &agent, "mail bob").await,
            result => result,
        }
    });
    let cx = world.cx().with_journal(Journal::memory());
    assert!(fallback.call(&cx, ()).await.is_err());
    assert_eq!(*fallback.call(&cx, ()).await.unwrap(), "mailed bob");
    assert_eq!(world.effects.all(), ["mailed bob"]);
}

#[tokio::test]
async fn a_paid_embedding_is_not_bought_again() {
    let body =
        json!({"data": [{"index": 0, "embedding": [0.6, 0.8]}], "usage": {"prompt_tokens": 3}});
    let server = dspy_tests::MockServer::start([dspy_tests::Response::json(body)]).await;
    let embedder = Embedder::builder("openai-compatible/any").base_url(server.base_url());
    let embedder = embedder.build().unwrap();
    let journal = Journal::memory();
    let embed = async || {
        let cx = World::new().cx().with_journal(journal.clone());
        embedder.embed_query(&cx, "mugs").await.unwrap()
    };
    assert_eq!((embed().await, server.requests().len()), (embed().await, 1));
}

#[tokio::test]
async fn a_tools_outage_that_the_model_went_on_from_is_replayed() {
    /// Look something up.
    #[tool(safe_to_repeat)]
    async fn look(cx: &Context, question: String) -> Result<String> {
        let is_first = cx.value::<Effects>().unwrap().all().len() == 1;
        let seen = Effects::add(cx, format!("looked {question}"));
        if is_first { Err(outage()) } else { Ok(seen) }
    }
    let calls = std::sync::atomic::AtomicUsize::new(0);
    let model = Scripted::new().otherwise(move |request| {
        match calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
            3 => Err(outage()),
            _ => follow_plan(request),
        }
    });
    let world = World { model, effects: Effects::default() };
    let agent = ReAct::<Qa>::new(tools![mail, look]).unwrap();
    let cx = world.cx().with_journal(Journal::memory());
    let input = plan("mail ann;look up;look down");
    assert!(agent.call(&cx, input.clone()).await.is_err());
    agent.call(&cx, input).await.unwrap();
    assert_eq!(world.effects.all(), ["mailed ann", "looked up", "looked down"]);
}
