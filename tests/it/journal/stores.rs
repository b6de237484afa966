use std::fs;

use dspy::JournalStore;

use super::*;

/// Two replicas resume one approval at once, and a third does so later.
pub async fn assert_resumed_once(open: impl Fn() -> Journal) {
    let world = World::new();
    let billing = Tool::from_module("billing", "Handle money.", agent());
    let boss = ReAct::<Qa>::new(billing).unwrap();
    let mut run = approve_all(paused(boss.start(&world.cx(), plan("billing refund A")).await));
    let resume = async |run| boss.resume(&world.cx().with_journal(open()), run).await;
    let (first, second) = tokio::join!(resume(run.clone()), resume(run.clone()));
    assert!(first.is_ok() && second.is_ok());
    assert!(done(resume(run.clone()).await).answer.contains("refunded A"));
    assert_eq!(world.effects.all(), ["refunded A"]);

    let id = run.pending()[0].id.clone();
    run.refuse(&id, "On second thought, no.").unwrap();
    assert_eq!(resume(run).await.unwrap_err().kind(), ErrorKind::Approval);
}

#[tokio::test]
async fn a_shared_file_lets_an_approval_run_once() {
    let folder = tempfile::tempdir().unwrap();
    assert_resumed_once(|| Journal::open(folder.path().join("run.jsonl")).unwrap()).await;
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_cut_anywhere_opens() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    let world = World::new();
    let run = async || {
        let cx = world.cx().with_journal(Journal::open(&path).unwrap());
        Predict::<Qa>::new().call(&cx, plan("Hi")).await.unwrap();
    };
    run().await;
    let whole = fs::read(&path).unwrap();
    for end in (0..whole.len()).step_by(19).chain([whole.len() - 1]) {
        fs::write(&path, &whole[..end]).unwrap();
        let before = world.model.calls();
        run().await;
        run().await;
        // Only the line's ending is missing in the last case.
        assert_eq!(world.model.calls() - before, usize::from(end < whole.len() - 1), "{end}");
    }
}

#[test]
fn a_foreign_damaged_or_newer_file_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    for (text, expected) in [
        ("my notes", "its `format` is not"),
        ("{\"format\":\"dspy-journal\",\"version\":2}\n", "upgrade the `dspy` crate"),
        ("{\"format\":\"dspy-journal\",\"version\":1}\n{\"key\":\n", "at byte 38 is damaged"),
    ] {
        fs::write(&path, text).unwrap();
        assert!(Journal::open(&path).unwrap_err().message().contains(expected), "{text}");
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[tokio::test]
async fn no_tool_runs_once_the_store_has_failed() {
    struct Full(Journal);

    impl JournalStore for Full {
        async fn get(&self, key: &str) -> Result<Option<String>> {
            self.0.get(key).await
        }

        async fn insert(&self, key: &str, entry: &str) -> Result<bool> {
            if entry.contains("started") {
                return Err(Error::new(ErrorKind::Io, "the disk is full"));
            }
            self.0.insert(key, entry).await
        }
    }

    let world = World::new();
    let cx = world.cx().with_journal(Journal::new(Full(Journal::memory())));
    let error = ask(&cx, &agent(), "mail ann").await.unwrap_err();
    assert_eq!((error.kind(), error.usage().total_tokens()), (ErrorKind::Io, 100));
    assert_eq!(world.effects.all().len(), 0);
}
