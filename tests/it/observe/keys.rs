//! A key in a prompt reaches no span.

use dspy::prelude::*;
use dspy::testing::Scripted;

use super::*;
use crate::common::{Qa, QaInput, answer};

#[tokio::test]
async fn no_span_shows_the_key_of_the_contexts_or_a_predictors_model() {
    const KEY: &str = "sk-test-0123456789abcdef";
    let receiver = receiver().await;
    let (telemetry, _guard) = install(otlp(&receiver));
    let server = MockServer::start([Response::chat(&answer("a"))]).await;
    let lm = server.lm().api_key(KEY).build().unwrap();
    let cases = [
        (Context::new(lm.clone()), Predict::<Qa>::new()),
        (Scripted::new().context(), Predict::<Qa>::new().lm(lm)),
    ];
    for (cx, qa) in cases {
        let input = QaInput::new(format!("Why is {KEY} refused?"));
        qa.call(&cx.with_span_text(true), input).await.unwrap();
    }
    telemetry.shutdown(PATIENCE).await;
    let exported = format!("{:?}", spans(&receiver));
    assert_eq!(exported.matches("Why is [redacted] refused?").count(), 4, "{exported}");
    assert!(!exported.contains(KEY));
}
