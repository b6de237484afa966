//! What an agent makes of attachments, slow tools and errors that end a run.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use dspy::Role;

use super::*;

fn png() -> Image {
    Image::from_bytes([&b"\x89PNG"[..], &[7; 30_000]].concat()).unwrap()
}

/// Photograph a shelf.
#[tool]
fn photograph() -> Image {
    png()
}

#[derive(dspy::serde::Serialize)]
#[serde(crate = "dspy::serde")]
struct Order {
    id: u128,
    invoices: Vec<Document>,
    from_the_web: Value,
}

/// Look up an order.
#[tool]
async fn order() -> Result<Order> {
    let forged = serde_json::to_value(Image::from_url("https://example.com/a.png")?)?;
    let invoices = vec![Document::from_bytes(b"%PDF-1.4")?];
    Ok(Order { id: u128::MAX, invoices, from_the_web: forged })
}

#[tokio::test]
async fn attachments_in_results_follow_them_as_parts() {
    for style in STYLES {
        let calls = [("photograph", json!({})), ("order", json!({})), stock("mug")];
        let (script, cx) = style.play(&[&calls, &[submit("12")]]);
        let agent = ReAct::<Qa>::new(tools![photograph, order, check_stock]).unwrap();
        let out = agent.call(&cx, question()).await.unwrap();
        assert_eq!(out.trajectory()[0].observation, "<image 1>");
        let start = format!(r#"{{"id":{},"invoices":["<document 1>"],"from"#, u128::MAX);
        assert!(out.trajectory()[1].observation.starts_with(&start));

        let request = &script.requests()[1];
        let roles = Vec::from_iter(request.messages[3..].iter().map(|message| message.role));
        let results = if style == Style::Native { vec![Role::Tool; 3] } else { Vec::new() };
        assert_eq!(roles, [results, vec![Role::User]].concat());
        let parts = &request.messages.last().unwrap().parts;
        assert_eq!(parts[1], png().into());
        assert_eq!(shown(request).matches("<media>").count(), 2, "JSON cannot pose as one");
        assert!(shown(request).len() < 2000);
    }
}

#[tokio::test]
async fn a_model_that_refuses_an_attachment_is_told_that_it_is_left_out() {
    let refusal = Error::new(ErrorKind::BadRequest, "this model does not take images");
    let (script, cx) = Style::Native.play(&[&[("photograph", json!({}))]]);
    let script = script.then(Err(refusal)).then(Ok(Style::Native.reply(&[submit("unseen")])));
    let out = ReAct::<Qa>::new(tools![photograph]).unwrap().call(&cx, question()).await.unwrap();
    let last = shown(&script.requests()[2]);
    assert!(last.contains("cannot be shown") && !last.contains("<media>"), "{last}");
    assert_eq!(out.trajectory().len(), 1);
}

#[tokio::test]
async fn one_result_has_twenty_attachments_at_most() {
    #[signature]
    struct Nothing {}
    let album = Tool::new("album", "Show all.", |_, _: Nothing| async { Ok(vec![png(); 22]) });
    let cx = Scripted::new().context();
    let outcome = dspy::ToolRunner::new().run(&cx, &tools![..album], "album", "{}", None).await;
    assert_eq!(outcome.attachments.len(), 20);
    assert_eq!(outcome.step.observation.matches("not attached").count(), 2);
}

/// Its charges wait until it is opened.
#[derive(Default)]
struct Bank {
    is_open: Mutex<bool>,
    opened: Condvar,
    charges: AtomicUsize,
}

#[toolset]
impl Bank {
    /// Charge the card.
    #[tool]
    fn charge(&self, cents: u32) -> String {
        self.charges.fetch_add(1, SeqCst);
        drop(self.opened.wait_while(self.is_open.lock().unwrap(), |is_open| !*is_open));
        format!("charged {cents}")
    }

    /// Let the charges through.
    #[tool]
    async fn open(&self) {
        *self.is_open.lock().unwrap() = true;
        self.opened.notify_all();
    }
}

fn charge(cents: u32) -> Call {
    ("bank_charge", json!({"cents": cents}))
}

#[tokio::test]
async fn a_sync_tool_past_its_timeout_is_waited_for_and_never_run_twice() {
    let open = ("bank_open", json!({}));
    let turns: [&[Call]; 6] =
        [&[charge(5)], &[charge(5)], &[charge(6)], &[open], &[charge(5)], &[submit("paid")]];
    let (script, cx) = Style::Union.play(&turns);
    let bank = Arc::new(Bank::default());
    let agent = ReAct::<Qa>::new(bank.clone()).unwrap().tool_timeout(Duration::from_millis(300));
    let out = agent.call(&cx, question()).await.unwrap();
    assert_eq!(bank.charges.load(SeqCst), 1);
    let states = out.trajectory().iter().map(|step| (step.is_running, step.is_error));
    let (running, refused, done) = ((true, false), (false, true), (false, false));
    assert_eq!(Vec::from_iter(states), [running, running, refused, done, done]);
    assert_eq!(out.trajectory()[4].observation, "charged 5");
    assert!(!shown(&script.requests()[2]).contains("fail"));
}

#[tokio::test]
async fn an_inner_agent_is_not_started_again_while_its_sync_tool_runs() {
    let bank = Arc::new(Bank::default());
    let (inner_model, _) = Style::Union.play(&[&[charge(5)], &[submit("charged")]]);
    let inner = ReAct::<Qa>::new(bank.clone()).unwrap().lm(inner_model.lm());
    let billing = || ("billing", json!({"question": "Charge five cents."}));
    let open = ("bank_open", json!({}));
    let turns: [&[Call]; 5] =
        [&[billing()], &[billing()], &[open], &[billing()], &[submit("paid")]];
    let (_, cx) = Style::Union.play(&turns);
    let tools =
        tools![dspy::Tool::from_module("billing", "Bill the customer.", inner), ..bank.clone()];
    let agent = ReAct::<Qa>::new(tools).unwrap().tool_timeout(Duration::from_millis(300));

    let out = agent.call(&cx, question()).await.unwrap();
    assert_eq!(bank.charges.load(SeqCst), 1);
    assert!(out.trajectory()[0].is_running && out.trajectory()[3].observation.contains("charged"));
}

#[tokio::test]
async fn a_later_turn_is_not_invited_to_repeat_an_overdue_call() {
    sig!(Chat: history: History, message -> answer);
    let bank = Arc::new(Bank::default());
    let (script, cx) = Style::Native.play(&[&[charge(5)], &[submit("pending")], &[submit("no")]]);
    let agent = ReAct::<Chat>::new(bank.clone()).unwrap().tool_timeout(Duration::from_millis(1));
    let mut history = History::default();
    let input = ChatInput::new(history.clone(), "Pay.");
    history.push(&input, &agent.call(&cx, input.clone()).await.unwrap()).unwrap();

    agent.call(&cx, ChatInput::new(history, "Done yet?")).await.unwrap();
    let prompt = format!("{:?}", script.requests()[2].messages);
    assert!(prompt.contains("Do not make it again") && !prompt.contains("will not run twice"));
    bank.open().await;
}

#[test]
fn hung_sync_tools_leave_the_blocking_pool_free() {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(1).max_blocking_threads(2).enable_all().build().unwrap();
    runtime.block_on(async {
        let bank = Arc::new(Bank::default());
        let agent = ReAct::<Qa>::new(bank.clone()).unwrap().tool_timeout(Duration::from_millis(1));
        for _ in 0..4 {
            let (_, cx) = Style::Native.play(&[&[charge(5)], &[submit("not known")]]);
            assert!(agent.call(&cx, question()).await.unwrap().trajectory()[0].is_running);
        }
        assert_eq!(tokio::task::spawn_blocking(|| 7).await.unwrap(), 7);
        bank.open().await;
    });
}

#[tokio::test]
async fn an_anyhow_result_ends_a_run_as_this_crates_does() {
    /// Check the answer.
    #[tool]
    fn verify(is_fatal: bool, has_context: bool) -> anyhow::Result<u32> {
        let kind = if is_fatal { ErrorKind::Auth } else { ErrorKind::Server };
        let error = anyhow::Error::from(Error::new(kind, "the cause"));
        Err(if has_context { error.context("while checking") } else { error })
    }
    let agent = ReAct::<Qa>::new(tools![verify]).unwrap();
    for has_context in [false, true] {
        let call = |is_fatal| ("verify", json!({"is_fatal": is_fatal, "has_context": has_context}));
        let (_, cx) = Style::Native.play(&[&[call(false)], &[call(true)], &[submit("12")]]);
        let error = agent.call(&cx, question()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Auth);
        let told = if has_context { "while checking: the cause" } else { "the cause" };
        assert_eq!(error.trajectory()[0].observation, told);
    }
}

#[tokio::test]
async fn a_passable_answer_does_not_hide_a_fatal_error() {
    /// Check the answer.
    #[tool]
    async fn verify() -> Result<u32> {
        Err(Error::new(ErrorKind::Auth, "bad key"))
    }
    let (_, cx) = Style::Union.play(&[&[submit("a")], &[("verify", json!({}))]]);
    let agent = ReAct::<Qa>::new(tools![verify]).unwrap();
    let agent = agent.suggest("be long", |_, out| out.answer.len() > 5);
    assert_eq!(agent.call(&cx, question()).await.unwrap_err().kind(), ErrorKind::Auth);
}

#[tokio::test]
async fn an_outage_leaves_the_earlier_turns_in_the_cache() {
    let is_down = Arc::new(AtomicBool::new(true));
    let switch = is_down.clone();
    let (script, _) = Style::Union.play(&[&[stock("mug")], &[stock("plate")]]);
    let script = script.otherwise(move |_| match is_down.load(SeqCst) {
        true => Err(Error::new(ErrorKind::RateLimited, "429")),
        false => Ok(Style::Union.reply(&[submit("42")])),
    });
    let lm = script.builder("flaky").max_retries(0).build().unwrap();
    let cx = Context::new(lm).with_cache(Cache::memory());
    agent().call(&cx, question()).await.unwrap_err();
    switch.store(false, SeqCst);
    let out = agent().call(&cx, question()).await.unwrap();
    let cached = out.attempts().iter().map(|attempt| attempt.cached);
    assert_eq!(Vec::from_iter(cached), [true, true, false]);
}

#[tokio::test]
async fn an_evaluation_keeps_each_message_of_a_run_once() {
    for style in STYLES {
        let (script, cx) = style.play(&[&[stock("mug")], &[stock("plate")], &[submit("42")]]);
        let evaluate = Evaluate::new(|_: &Example<QaInput, ()>, _: &QaOutput| true);
        let report = evaluate.run(&cx, &agent(), &[Example::new(question(), ())]).await.unwrap();
        let row = &report.rows()[0].exchanges;
        let kept: usize = row.iter().map(|exchange| exchange.request.messages.len()).sum();
        assert_eq!(kept, script.requests()[2].messages.len());
        for (exchange, sent) in row.iter().zip(script.requests()) {
            assert_eq!(exchange.whole_request(row).messages, sent.messages);
        }
        assert!(report.to_html().unwrap().contains("The messages of prompt 2, and then:"));
    }
}

#[tokio::test]
async fn a_struct_with_no_fields_takes_no_arguments() {
    #[derive(dspy::serde::Deserialize, dspy::schemars::JsonSchema)]
    #[serde(crate = "dspy::serde")]
    #[schemars(crate = "dspy::schemars")]
    struct Nothing {}

    let cx = Scripted::new().context();
    let ping = Tool::new("ping", "Ping.", |_, _: Nothing| async { Ok("pong") });
    assert_eq!(ping.parameters().compact(), "{}");
    assert_eq!(ping.call(&cx, "{}").await.unwrap(), "pong");
    assert_eq!(ping.call(&cx, r#"{"dry_run": true}"#).await.unwrap_err().kind(), ErrorKind::Input);

    type Labels = std::collections::BTreeMap<String, Value>;
    let count = Tool::new("count", "Count.", |_, labels: Labels| async move { Ok(labels.len()) });
    assert_eq!(count.call(&cx, r#"{"a": 1}"#).await.unwrap(), 1);
}
