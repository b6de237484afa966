//! A request handler: JSON in, a call, JSON out.

use dspy::prelude::*;
use dspy::serde_json;
use dspy::testing::Scripted;

sig!(Qa: question -> answer);

async fn handle(body: &str) -> Result<String> {
    let cx = Scripted::replies([r#"{"answr": "rejected"}"#, r#"{"answer": "Oslo"}"#]).context();
    let out = Predict::<Qa>::new().call(&cx, serde_json::from_str(body)?).await?;
    Ok(serde_json::to_string(&out)?)
}

#[tokio::test]
async fn a_prediction_serializes_as_its_output_alone() {
    let answer = handle(r#"{"question": "Capital of Norway?"}"#).await.unwrap();
    assert_eq!(answer, r#"{"answer":"Oslo"}"#);
}

#[tokio::test]
async fn a_json_error_converts_and_can_be_got_back() {
    let error = handle("{}").await.unwrap_err();
    assert_eq!(error.kind(), dspy::ErrorKind::Other);
    assert!(error.downcast_ref::<serde_json::Error>().unwrap().is_data(), "{error}");
}
