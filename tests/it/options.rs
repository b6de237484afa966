//! An option that is out of range fails in one way, whichever module has it.

use std::fmt::Debug;
use std::time::Duration;

use dspy::Exa;
use dspy::prelude::*;
use dspy::testing::Scripted;

use crate::common::{Qa, QaOutput, question};

#[track_caller]
fn assert_refused(option: &str, result: Result<impl Debug>) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.cost()), (ErrorKind::Config, Some(0.0)), "{error}");
    assert!(error.to_string().contains(&format!("`{option}`")), "{error}");
}

#[test]
fn a_builder_refuses_a_zero() {
    let url = "http://127.0.0.1:1/v1";
    let lm = || Lm::builder("openai-compatible/m").base_url(url);
    assert_refused("timeout", lm().timeout(Duration::ZERO).build());
    assert_refused("concurrency", lm().concurrency(0).build());
    assert_refused("max_tokens", lm().max_tokens(0).build());
    assert_refused("max_reply_bytes", lm().max_reply_bytes(0).build());
    let embedder = || Embedder::builder("openai-compatible/m").base_url(url);
    assert_refused("dimensions", embedder().dimensions(0).build());
    assert_refused("batch_size", embedder().batch_size(0).build());
    let exa = || Exa::builder().base_url(url).api_key("k");
    assert_refused("timeout", exa().timeout(Duration::ZERO).build());
    assert_refused("max_page_chars", exa().max_page_chars(0).build());
}

#[tokio::test]
async fn a_module_refuses_a_zero_or_nan_before_any_call() {
    let model = Scripted::new();
    let cx = model.context();
    let qa = Predict::<Qa>::new;
    let agent = || ReAct::<Qa>::new(tools![dspy::TextToolset]).unwrap();
    let reward = |_: &_, _: &QaOutput| 0.0;
    let modules = [
        ("max_tokens", qa().max_tokens(0).boxed()),
        ("max_input_tokens", qa().max_input_tokens(0).boxed()),
        ("max_cost", qa().max_cost(f64::NAN).boxed()),
        ("max_cost", qa().max_cost(-1.0).boxed()),
        ("max_cost", agent().max_cost(f64::NAN).boxed()),
        ("max_iters", agent().max_iters(0).boxed()),
        ("tool_timeout", agent().tool_timeout(Duration::ZERO).boxed()),
        ("n", Majority::new(qa(), 0).boxed()),
        ("n", BestOfN::new(qa(), 0, reward).boxed()),
        ("threshold", Refine::new(qa(), 2, reward).threshold(f64::NAN).boxed()),
    ];
    for (option, module) in modules {
        assert_refused(option, module.call(&cx, question()).await);
    }
    assert_eq!(model.calls(), 0);
}

#[cfg(feature = "code")]
#[tokio::test]
async fn a_sandbox_with_no_time_ends_the_call() {
    let model = Scripted::always(r#"{"reasoning": "", "generated_code": "submit('Oslo')"}"#);
    let sandbox = dspy::JavaScript::new().timeout(Duration::ZERO);
    let module = ProgramOfThought::<Qa>::new().sandbox(sandbox);
    let error = module.call(&model.context(), question()).await.unwrap_err();
    assert_eq!((error.kind(), model.calls()), (ErrorKind::Config, 1), "{error}");
}

#[cfg(feature = "redis")]
#[tokio::test]
async fn redis_with_no_time_fails_its_check() {
    let redis = dspy::Redis::new("redis://127.0.0.1:1").unwrap().timeout(Duration::ZERO);
    assert_refused("timeout", redis.check().await);
}
