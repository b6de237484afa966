use std::sync::Arc;
use std::{fs, io::Write};

use dspy::{Finish, Provider};
use tokio::sync::Notify;

use super::*;

/// Some replies are cut off or unreadable, and after so many it never answers.
struct Flaky(Scripted, usize, Arc<Notify>);

impl Provider for Flaky {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        if self.0.calls() >= self.1 {
            self.2.notify_one();
            std::future::pending::<()>().await;
        }
        let reply = self.0.complete(request).await?;
        Ok(match Asked::of(request).map_or(0, |asked| asked.question % 11) {
            1 if request.messages[1].text().contains("clue") => reply.with_finish(Finish::Length),
            2 => Reply::new("no JSON"),
            _ => reply,
        })
    }
}

#[tokio::test]
async fn a_killed_run_resumes_without_paying_again() {
    for optimizer in searches() {
        let name = optimizer.algorithm().name();
        let folder = tempfile::tempdir().unwrap();
        let stalled = Arc::new(Notify::new());
        let cx = |model: &Scripted, most| {
            let flaky = Flaky(model.clone(), most, Arc::clone(&stalled));
            Context::new(Lm::custom("flaky", flaky).build().unwrap())
        };
        let whole = noisy();
        let mut expected = TwoSteps::default();
        compile(optimizer.clone(), &cx(&whole, usize::MAX), &mut expected).await.unwrap();

        let model = noisy();
        let mut program = TwoSteps::default();
        let path = folder.path().join("run");
        tokio::select! {
            _ = async { compile(optimizer.clone().checkpoint(&path).concurrency(1), &cx(&model, whole.calls() / 2), &mut program).await } => {
                panic!("{name} ended");
            }
            () = stalled.notified() => {}
        }
        assert_eq!(program.state(), TwoSteps::default().state());
        fs::File::options()
            .append(true)
            .open(&path)
            .unwrap()
            .write_all(b"{\"reply\":{\"k")
            .unwrap();

        compile(optimizer.clone().checkpoint(&path), &cx(&model, usize::MAX), &mut program)
            .await
            .unwrap();
        assert_eq!((program.state(), model.calls()), (expected.state(), whole.calls()), "{name}");
        let again =
            compile(optimizer.clone().checkpoint(&path), &cx(&model, 0), &mut TwoSteps::default())
                .await;
        assert_eq!(again.unwrap().calls, 0);
    }
}

#[tokio::test]
async fn version_1_is_still_read_and_holds_no_scores() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    fs::write(&path, include_str!("../../fixtures/checkpoint_v1.jsonl")).unwrap();
    let train = examples(0..1);
    let val = examples(1..3);
    let cx = Scripted::new().context();
    for (worth, score) in [(1.0, 0.5), (0.5, 0.25)] {
        let metric = |example: &Ex, out: &QaOutput| worth * f64::from(exact(example, out));
        let few_shot = LabeledFewShot::new(metric).checkpoint(&path);
        let run = few_shot.compile(&cx, &mut Predict::<Qa>::new(), &train, &val).await.unwrap();
        assert_eq!((run.score(), run.calls), (score, 0));
    }
}

#[tokio::test]
async fn the_failures_in_a_stored_file_hold_only_while_the_program_is_the_same() {
    let fixtures = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
    let train = examples(0..1);
    let val = examples(1..3);
    let cx = model(|_| true, numbered).context();
    for fixture in ["checkpoint_v1.jsonl", "checkpoint_v1_failed_requests.jsonl"] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.jsonl");
        fs::copy(fixtures.join(fixture), &path).unwrap();
        let few_shot = LabeledFewShot::new(exact).checkpoint(&path);
        let same = few_shot.compile(&cx, &mut Predict::<Qa>::new(), &train, &val).await.unwrap();
        assert_eq!((same.baseline(), same.calls), (0.5, 0), "{fixture}");
        let mut fixed = Predict::<Qa>::new().max_tokens(1000);
        let run = few_shot.compile(&cx, &mut fixed, &train, &val).await.unwrap();
        assert_eq!((run.baseline(), run.calls), (1.0, 4), "{fixture}");
    }
}

#[tokio::test]
async fn another_kind_of_file_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    for (text, expected) in [
        ("my notes\n", "its `format` is not `dspy-checkpoint`"),
        ("{\"format\":\"dspy-checkpoint\",\"version\":2}\n", "upgrade the `dspy` crate"),
    ] {
        fs::write(&path, text).unwrap();
        let run = compile(
            Mipro::new(exact).checkpoint(&path),
            &noisy().context(),
            &mut Predict::<Qa>::new(),
        )
        .await;
        assert!(run.unwrap_err().to_string().contains(expected));
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[tokio::test]
async fn a_file_with_half_of_its_first_line_is_continued() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    fs::write(&path, r#"{"format":"dspy-che"#).unwrap();
    let cx = noisy().context();
    for calls in [88, 0] {
        let optimizer = LabeledFewShot::new(exact).checkpoint(&path);
        assert_eq!(compile(optimizer, &cx, &mut Predict::<Qa>::new()).await.unwrap().calls, calls);
    }
}
