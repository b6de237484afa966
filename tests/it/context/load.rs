//! The stress benchmark, at a size that takes seconds.

#[path = "../../../dspy/benches/stress/call.rs"]
mod call;
#[path = "../../../dspy/benches/stress/mock.rs"]
mod mock;
#[path = "../../../dspy/benches/stress/run.rs"]
mod run;

use std::time::Duration;

use dspy::prelude::*;
use dspy_tests::{MockServer, Response};
use serde_json::json;

use self::call::Ending;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_accounts_hold_under_faults_and_cancellation() {
    let plan = run::Plan { seed: 7, calls: 2000, in_flight: 64, timeout: Duration::from_secs(1) };
    let listener = mock::listen().unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(mock::serve(listener, plan.seed, plan.calls, plan.in_flight));
    let totals = run::run(plan, &origin, |_, _| {}).await;

    assert!(totals.exact > totals.late && totals.abandoned > 0, "{totals:#?}");
    let failures = [ErrorKind::Budget, ErrorKind::Truncated, ErrorKind::Protocol];
    for ending in failures.map(Ending::Failed).into_iter().chain([Ending::Right, Ending::Twins]) {
        assert!(totals.endings.contains_key(&ending), "no {ending:?} in {totals:#?}");
    }
}

#[tokio::test]
async fn a_stream_that_breaks_after_stating_early_usage_is_charged_its_reservation() {
    let usage = json!({"input_tokens": 9, "output_tokens": 1});
    let events = Response::events([
        json!({"type": "message_start", "message": {"content": [], "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "word ".repeat(400)}}),
    ]);
    let server = MockServer::start([events.then_drop()]).await;
    let lm = server.lm_named("anthropic/claude-haiku-5-5").max_tokens(500).build().unwrap();
    let cx = Context::new(lm).with_budget(Budget::tokens(1000));
    let updates = cx.chat_stream([Message::user("Hello")]);
    let error =
        futures_util::StreamExt::collect::<Vec<_>>(updates).await.pop().unwrap().unwrap_err();
    assert_eq!((error.kind(), error.usage().total_tokens()), (ErrorKind::Connection, 10));
    assert!(cx.remaining().tokens < Some(500), "{:?}", cx.remaining());
}
