//! A process that is killed with `SIGKILL` at each point of a run.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use dspy::{Decision, JournalStore};

use super::*;

const PLAN: &str = "charge A;charge B|read x;helper charge C";
const FOLDER_VARIABLE: &str = "DSPY_CRASH_FOLDER";
const POINT_VARIABLE: &str = "DSPY_CRASH_POINT";
const READY: &str = "kill me";

/// One process's view of a run. What it does is logged in a file, which outlives it.
#[derive(Clone)]
struct Process {
    folder: PathBuf,
    journal: Journal,
    points: Arc<AtomicUsize>,
    last_point: usize,
}

impl Process {
    fn new(folder: &Path, last_point: usize) -> Self {
        let journal = Journal::open(folder.join("run.jsonl")).unwrap();
        Self { folder: folder.into(), journal, points: Arc::default(), last_point }
    }

    fn pass_point(&self) {
        if self.points.fetch_add(1, Ordering::Relaxed) == self.last_point {
            println!("{READY}");
            // This ends if the parent does, so that no process is left behind.
            let _ = std::io::stdin().read_line(&mut String::new());
            std::process::exit(1);
        }
    }

    fn log(&self, line: &str) {
        let log = fs::File::options().append(true).create(true).open(self.folder.join("log"));
        log.unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    fn logged(&self, start: &str) -> Vec<String> {
        let log = fs::read_to_string(self.folder.join("log")).unwrap_or_default();
        log.lines().filter(|line| line.starts_with(start)).map(str::to_owned).collect()
    }

    fn tool(&self, name: &'static str) -> Tool {
        let process = self.clone();
        Tool::new(name, "Do it.", move |cx, QaInput { question }| {
            process.log(&format!("{name} {question} {}", cx.call_id().unwrap()));
            async move { Ok(question) }
        })
    }

    async fn run(&self) -> Result<Prediction<QaOutput>> {
        let process = self.clone();
        let model = Scripted::new().otherwise(move |request| {
            process.log("model");
            follow_plan(request)
        });
        let helper = ReAct::<Qa>::new(self.tool("charge"))?;
        let helper = Tool::from_module("helper", "Help.", helper);
        let tools = [self.tool("charge"), self.tool("read").safe_to_repeat(), helper];
        let cx = World { model, ..World::new() }.cx().with_journal(Journal::new(self.clone()));
        ReAct::<Qa>::new(tools)?.call(&cx, plan(PLAN)).await
    }
}

/// Every model call and tool lies between two inserts, so these points cover every state.
impl JournalStore for Process {
    async fn get(&self, key: &str) -> Result<Option<String>> {
        self.journal.get(key).await
    }

    async fn insert(&self, key: &str, entry: &str) -> Result<bool> {
        self.pass_point();
        let is_new = self.journal.insert(key, entry).await?;
        if entry.contains("\"replied\"") {
            self.log("stored reply");
        }
        self.pass_point();
        Ok(is_new)
    }
}

fn kill_at(folder: &Path, point: usize) {
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "journal::crashes::a_killed_run_repeats_nothing", "--nocapture"])
        .env(FOLDER_VARIABLE, folder)
        .env(POINT_VARIABLE, point.to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with(READY)), "point {point} was not reached");
    child.kill().unwrap();
    child.wait().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_killed_run_repeats_nothing() {
    if let (Ok(folder), Ok(point)) = (std::env::var(FOLDER_VARIABLE), std::env::var(POINT_VARIABLE))
    {
        Process::new(folder.as_ref(), point.parse().unwrap()).run().await.unwrap();
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let whole = Process::new(folder.path(), usize::MAX);
    let expected = whole.run().await.unwrap();
    let mut interruptions = 0;
    for point in 0..whole.points.load(Ordering::Relaxed) {
        let folder = tempfile::tempdir().unwrap();
        kill_at(folder.path(), point);
        let process = Process::new(folder.path(), usize::MAX);
        let unstored_replies = process.logged("model").len() - process.logged("stored").len();
        let out = match process.run().await {
            Ok(out) => out,
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Interrupted, "point {point}: {error}");
                interruptions += 1;
                for call in error.pending() {
                    let has_landed =
                        process.logged("charge").iter().any(|line| line.ends_with(&call.id));
                    let landed = Decision::Answer(call.arguments["question"].clone());
                    let decision = if has_landed { landed } else { Decision::Approve };
                    process.journal.decide(call, decision).await.unwrap();
                }
                process.run().await.unwrap()
            }
        };
        assert_eq!((out.trajectory(), out.usage()), (expected.trajectory(), expected.usage()));
        assert_eq!(process.logged("model").len(), 6 + unstored_replies, "point {point}");
        assert_eq!(process.logged("charge").len(), 3, "point {point}");
        let reads = process.logged("read");
        assert!(reads.len() <= 2 && reads.iter().all(|read| *read == reads[0]), "{reads:?}");
    }
    // For each charge: after its start, around the note of side effects, and before its result.
    assert_eq!(interruptions, 3 * 4);
}

#[tokio::test(start_paused = true)]
async fn under_start_an_interrupted_call_is_pending_and_its_approval_is_used_up() {
    let world = World::new();
    let hanging = Tool::new("refund", "Refund.", |cx, _: QaInput| async move {
        Effects::add(&cx, cx.call_id().unwrap().into());
        std::future::pending::<Result<()>>().await
    });
    let agent = ReAct::<Qa>::new(hanging.needs_approval()).unwrap();
    let journal = Journal::memory();
    let cx = || world.cx().with_journal(journal.clone());
    let run = approve_all(paused(agent.start(&cx(), plan("refund A")).await));
    let id = run.pending()[0].id.clone();
    let limit = std::time::Duration::from_secs(5);
    assert!(tokio::time::timeout(limit, agent.resume(&cx(), run.clone())).await.is_err());

    for outcome in [agent.resume(&cx(), run).await, agent.start(&cx(), plan("refund A")).await] {
        let mut run = paused(outcome);
        assert!(run.pending()[0].was_interrupted);
        run.answer(&id, "it went through").unwrap();
        assert_eq!(done(agent.resume(&world.cx(), run).await).answer, "it went through");
    }
    assert_eq!(world.effects.all(), [id]);
}
