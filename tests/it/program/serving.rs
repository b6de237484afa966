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

#[test]
fn an_anyhow_error_converts_with_its_causes() {
    use anyhow::Context as _;

    fn read_port() -> Result<u16> {
        Ok("http".parse().context("reading the port").context("loading the settings")?)
    }
    let error = read_port().unwrap_err();
    let text = "loading the settings: reading the port: invalid digit found in string";
    assert_eq!(error.to_string(), text);
    assert!(error.downcast_ref::<std::num::ParseIntError>().is_some());
    assert!(std::error::Error::source(&error).is_some());
}

#[test]
fn our_error_keeps_its_kind_on_its_way_through_anyhow() {
    let refused = Error::new(ErrorKind::Auth, "bad key").with_status(401);
    let error = Error::from(anyhow::Error::from(refused).context("asking").context("replying"));
    assert_eq!(error.kind(), ErrorKind::Auth);
    assert_eq!(error.status(), Some(401));
    assert_eq!(error.to_string(), "replying: asking: bad key");
}
