//! Demos, agents, caches and batches.

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Reply, Usage};
use serde_json::json;

use crate::decoding::text_fields;
use crate::mock::Mock;
use crate::providers::{ANSWER, Qa, QaInput, QaOutput, call, context, prose};
use crate::table::{row, row_of_all_threads};

/// With its usage given, as the script would otherwise spend time on estimating it.
pub fn reply(text: impl Into<String>) -> Result<Reply> {
    Ok(Reply::new(text).with_usage(Usage::new(10, 10)))
}

pub fn scripted() -> Context {
    Scripted::new().otherwise(|_| reply(ANSWER)).keep_requests(0).context()
}

pub fn question(at: usize) -> QaInput {
    QaInput::new(format!("Does the tide at station {at} rise twice a day?"))
}

fn with_demos(count: usize) -> Predict<Qa> {
    Predict::new().demos((0..count).map(|at| (question(at), QaOutput { answer: "Yes.".into() })))
}

/// The model calls a tool in every turn, so each run ends at its limit.
fn agent(steps: usize, tools: usize, budget: Option<Budget>) -> impl AsyncFn() -> Result<()> {
    let tool = |at| {
        let parameters = Schema::from_json(text_fields(3)).unwrap();
        let description = "Look up the height of the tide at one station.";
        Tool::from_schema(format!("tool_{at}"), description, parameters, |_, _| async {
            Ok(prose(1))
        })
    };
    let agent = ReAct::<Qa>::new(Vec::from_iter((0..tools).map(tool))).unwrap().max_iters(steps);
    let arguments = json!({"field_0": "a", "field_1": "b", "field_2": "c"}).to_string();
    let function = json!({"name": "tool_7", "arguments": arguments});
    let message =
        json!({"tool_calls": [{"id": "call_1", "type": "function", "function": function}]});
    let body = json!({
        "choices": [{"message": message, "finish_reason": "tool_calls"}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 10},
    });
    let mock = Mock::with_body(&body.to_string());
    let lm = Lm::builder("openai-compatible/model").base_url(&mock.base_url).max_tokens(100);
    let cx = Context::new(lm.supports_tools(true).build().unwrap());
    let cx = budget.map_or(cx.clone(), |budget| cx.with_budget(budget));
    async move || match agent.call(&cx, question(0)).await {
        Err(error) if error.kind() == ErrorKind::StepLimit => Ok(()),
        outcome => outcome.and(Err(Error::other("the agent stopped early"))),
    }
}

/// The run that warms up fills the cache.
fn cached(cache: Cache, predict: Predict<Qa>, entries: usize) -> impl AsyncFn() -> Result<()> {
    let model = Scripted::always(ANSWER).keep_requests(0);
    let cx = model.context().with_cache(cache);
    async move || {
        for at in 0..entries {
            predict.call(&cx, question(at)).await?;
        }
        assert_eq!(model.calls(), entries);
        Ok(())
    }
}

pub async fn rows() {
    row("A call with n demos, over HTTP", 100, |n| {
        let mock = Mock::start(ANSWER);
        let job = call(context("openai-compatible", &mock), with_demos(n), question(0));
        let is_first = std::cell::Cell::new(true);
        async move || {
            job().await?;
            if is_first.take() {
                assert_eq!(mock.last_request()["messages"].as_array().unwrap().len(), 2 * n + 2);
            }
            Ok(())
        }
    })
    .await;
    row("Add n demos and make the first call", 100, |n| {
        let cx = scripted();
        async move || with_demos(n).call(&cx, question(0)).await.map(drop)
    })
    .await;
    row("Agent of n steps with 100 tools, over HTTP", 50, |n| agent(n, 100, None)).await;
    row("Agent of 50 steps with n tools, over HTTP", 100, |n| agent(50, n, None)).await;
    row("Agent of 50 steps with n tools and a token budget", 100, |n| {
        agent(50, n, Some(Budget::tokens(1 << 40)))
    })
    .await;
    row("n cache hits in memory", 100, |n| cached(Cache::memory(), Predict::new(), n)).await;
    row("One cache hit with n demos", 100, |n| cached(Cache::memory(), with_demos(n), 1)).await;
    let folder = tempfile::tempdir().unwrap();
    row_of_all_threads("n cache hits on disk", 100, |n| {
        cached(Cache::disk(folder.path().join(n.to_string())).unwrap(), Predict::new(), n)
    })
    .await;
    row("Batch of n, collected", 1000, |n| {
        let cx = scripted();
        let predict = Predict::<Qa>::new();
        async move || {
            let results = predict.batch(&cx, (0..n).map(question)).await;
            results.into_iter().try_for_each(|result| result.map(drop))
        }
    })
    .await;
    row("Batch of n, one by one", 1000, |n| {
        let cx = scripted();
        let predict = Predict::<Qa>::new();
        async move || {
            let mut results = predict.batch(&cx, (0..n).map(question));
            while results.next().await.transpose()?.is_some() {}
            Ok(())
        }
    })
    .await;
}
