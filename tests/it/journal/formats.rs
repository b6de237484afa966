//! The frozen copies of what earlier releases stored.

use std::fs;
use std::path::Path;

use super::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");

/// It has a step of each kind, and no prompt whose wording the library chooses.
#[derive(Parameters)]
struct Steps;

impl Module for Steps {
    type Input = String;
    type Output = String;

    async fn forward(&self, cx: &Context, order: String) -> Result<String> {
        let failure = cx.chat([Message::user("Anybody there?")]).await.unwrap_err();
        let day = cx.once("day", |_| async { Ok(1) }).await?;
        let name = cx.chat([Message::user("Whose is it?")]).await?;
        let mailed = mail::tool().call(cx, &json!({"question": name.text()}).to_string()).await?;
        let arguments = json!({ "question": order }).to_string();
        let refund_inside = |cx| async move { refund::tool().call(&cx, &arguments).await };
        let refunded = cx.once("refund", refund_inside).await?;
        Ok(format!("{:?} {day} {mailed} {refunded}", failure.kind()))
    }
}

const EXPECTED: &str = r#"Refusal 1 "mailed ann" "refunded A""#;

fn world_with_no_replies() -> World {
    World { model: Scripted::new(), effects: Effects::default() }
}

#[tokio::test]
async fn a_paused_run_of_version_1_resumes() {
    let text = fs::read_to_string(Path::new(FIXTURES).join("paused_run_v1.json")).unwrap();
    let world = world_with_no_replies();
    let out = done(Steps.resume(&world.cx(), serde_json::from_str(&text).unwrap()).await);
    assert_eq!((&out[..], out.usage().total_tokens()), (EXPECTED, 12));
    assert_eq!(world.effects.all(), ["refunded A"]);

    let newer = text.replace(r#""version": 1"#, r#""version": 2"#);
    let error = serde_json::from_str::<PausedRun>(&newer).unwrap_err();
    assert!(error.to_string().contains("upgrade the `dspy` crate"), "{error}");
}

#[tokio::test]
async fn a_journal_of_version_1_replays() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    fs::copy(Path::new(FIXTURES).join("journal_v1.jsonl"), &path).unwrap();
    let world = world_with_no_replies();
    let cx = world.cx().with_journal(Journal::open(&path).unwrap());
    assert_eq!(*done(Steps.start(&cx, "A".into()).await), EXPECTED);
    assert_eq!(world.effects.all().len(), 0);
}
