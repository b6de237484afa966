//! Regression gates, their baselines and their history.

use std::fs;
use std::path::Path;
use std::process::Command;

use dspy::eval::{Drift, GateMode};
use dspy::testing::{Recorder, Replay};
use tempfile::tempdir;

use super::*;

type ParityGate = Gate<'static, ClassifyInput, ClassifyOutput, ClassifyOutput>;

const FROZEN: &str = include_str!("../../fixtures/baseline_v1.json");

fn empty(folder: &Path) -> ParityGate {
    let baseline = folder.join("new/parity.json");
    Gate::new("parity", is_right).baseline(baseline).mode(GateMode::Local).min_score(0.3)
}

fn gate(folder: &Path, cases: &[(&str, usize)]) -> ParityGate {
    cases.iter().fold(empty(folder), |gate, &(name, number)| {
        gate.case(name, example(number).input, example(number).expected)
    })
}

const CASES: &[(&str, usize)] = &[("zero", 0), ("one", 1), ("two", 2)];

async fn check(gate: ParityGate, wrong: &'static [usize]) -> Result<(bool, Vec<String>)> {
    let task =
        tokio::spawn(async move { gate.check(&wrong_on(wrong).context(), &program()).await });
    task.await.unwrap().map(|passed| (passed.recorded, passed.unguarded))
}

#[tokio::test]
async fn the_first_run_records_and_a_regression_fails_until_accepted() {
    let folder = tempdir().unwrap();
    let gate = || gate(folder.path(), CASES).reruns(false);
    let file = folder.path().join("new/parity.json");
    assert_eq!(check(gate(), &[2]).await.unwrap(), (true, vec![]));
    assert_eq!(fs::read_to_string(&file).unwrap(), FROZEN);
    assert_eq!(check(gate(), &[]).await.unwrap(), (false, vec!["two".into()]));

    // The score is the same, but another case fails.
    let error = check(gate(), &[1]).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Contract);
    let values = [r#"expected    {"parity":"odd"}"#, r#"actual      {"parity":"even"}"#];
    assert_has(
        &error,
        &["`one` passed, and now fails", values[0], values[1], "DSPY_ACCEPT=parity"],
    );
    assert!(check(gate().mode(GateMode::Accept), &[0, 1, 2]).await.is_err());
    assert_eq!(fs::read_to_string(&file).unwrap(), FROZEN);

    assert!(check(gate().mode(GateMode::Accept), &[1]).await.unwrap().0);
    assert!(check(gate().mode(GateMode::Ci), &[1]).await.is_ok());
}

#[tokio::test]
async fn a_case_that_is_gone_or_changed_is_noticed() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    check(gate(folder, CASES), &[2]).await.unwrap();
    let gone = check(gate(folder, &CASES[1..]), &[]).await.unwrap_err();
    assert_has(gone, &["`zero` passed, and is gone"]);
    let changed = check(gate(folder, &[("zero", 4), ("one", 1)]), &[]).await.unwrap_err();
    assert_has(changed, &["`zero` has another input"]);
    let relabelled = gate(folder, &CASES[..2]).case("two", example(2).input, example(1).expected);
    assert_has(check(relabelled, &[2]).await.unwrap_err(), &["`two` has another label"]);
    assert!(check(gate(folder, &[("one", 1), ("new", 3), ("zero", 0)]), &[3]).await.is_ok());
}

#[tokio::test]
async fn unnamed_cases_go_by_their_input() {
    let folder = tempdir().unwrap();
    let gate = |numbers: &[usize]| empty(folder.path()).cases(numbers.iter().copied().map(example));
    check(gate(&[0, 1, 1, 2]), &[2]).await.unwrap();
    check(gate(&[2, 1, 0, 1]), &[2]).await.unwrap();
    assert_has(check(gate(&[4, 1, 1, 2]), &[2]).await.unwrap_err(), &["`#0# [", "is gone"]);
}

#[tokio::test]
async fn limits_hold_and_a_failing_run_records_nothing() {
    let folder = tempdir().unwrap();
    let gate = || gate(folder.path(), CASES);
    assert_has(check(gate().min_score(0.9), &[1]).await.unwrap_err(), &["0.6667", "`one` fails"]);
    assert_has(check(gate().min_score(0.0), &[0, 1, 2]).await.unwrap_err(), &["zero"]);
    assert_has(check(gate().max_cost(1.0), &[]).await.unwrap_err(), &["cost is unknown"]);
    let strict = Gate::new("parity", is_right).without_baseline().cases(examples(3));
    assert_has(check(strict, &[1]).await.unwrap_err(), &["2 of 3 cases pass"]);

    let flaky = model(|n| if n == 1 { failure(ErrorKind::Server) } else { answer(n) });
    let cx = Context::new(priced(&flaky, "m", 0.1));
    let error = gate().history(folder.path().join("log")).check(&cx, &program()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Server);

    let cx = Context::new(priced(&model(answer), "m", 0.1)).with_cache(Cache::memory());
    gate().without_baseline().check(&cx, &program()).await.unwrap();
    gate().without_baseline().max_cost(0.3).check(&cx, &program()).await.unwrap();
    assert_has(gate().max_cost(0.2).check(&cx, &program()).await.unwrap_err(), &["cost $0.300"]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_bad_gate_or_baseline_costs_no_call_and_is_left_alone() {
    let folder = tempdir().unwrap();
    let script = model(answer);
    let folder = folder.path();
    let cx = script.context();
    let misused = [
        empty(folder),
        gate(folder, &[("same", 0), ("same", 1)]),
        gate(folder, CASES).min_score(90.0),
        gate(folder, CASES).max_cost(f64::NAN),
        Gate::new("../up", is_right).mode(GateMode::Local).cases(examples(1)),
    ];
    for gate in misused {
        assert_eq!(gate.check(&cx, &program()).await.unwrap_err().kind(), ErrorKind::Config);
    }
    let file = folder.join("parity.json");
    let newer = FROZEN.replace(r#""version": 1"#, r#""version": 2"#);
    for text in ["", "<<<<<<< HEAD", &newer, &FROZEN.replacen("parity", "other", 1)] {
        fs::write(&file, text).unwrap();
        let error = gate(folder, CASES).baseline(&file).check(&cx, &program()).await.unwrap_err();
        assert_eq!(
            (error.kind(), &fs::read_to_string(&file).unwrap()[..]),
            (ErrorKind::Load, text)
        );
    }
    assert!(script.requests().is_empty());
}

/// Runs itself in other processes, since a test cannot safely set its own environment.
#[tokio::test]
async fn the_environment_sets_the_mode() {
    if let Ok(wrong) = std::env::var("GATE_TEST_WRONG") {
        let gate = Gate::new("parity", is_right).cases(examples(3)).min_score(0.3);
        check(gate, if wrong == "yes" { &[1] } else { &[] }).await.unwrap();
        return;
    }
    let folder = tempdir().unwrap();
    let passes = |ci: &str, accept: &str, wrong: &str| {
        let mut test = Command::new(std::env::current_exe().unwrap());
        test.arg("gates::the_environment_sets_the_mode").current_dir(&folder);
        test.envs([("CI", ci), ("DSPY_ACCEPT", accept), ("GATE_TEST_WRONG", wrong)]);
        test.output().unwrap().status.success()
    };
    assert!(!passes("true", "", "no") && !passes("true", "all", "no"));
    assert!(passes("", "", "no") && folder.path().join("tests/baselines/parity.json").exists());
    assert!(passes("true", "", "no"));
    assert!(!passes("true", "parity", "yes") && !passes("false", "other", "yes"));
    assert!(passes("false", "other, parity", "yes") && passes("true", "", "yes"));
}

#[tokio::test]
async fn a_replayed_gate_runs_offline_and_a_stale_recording_fails_it() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("tape.json");
    let gate = gate(folder.path(), CASES).max_cost(0.3);
    let recorder = Recorder::new(&path);
    let live = recorder.lm(&priced(&wrong_on(&[2]), "m", 0.1)).unwrap();
    gate.check(&Context::new(live), &program()).await.unwrap();
    recorder.save().unwrap();

    let replay = || Replay::load(&path).unwrap().context();
    assert_near(gate.check(&replay(), &program()).await.unwrap().report.score(), 2.0 / 3.0);
    let gate = gate.cases([example(9)]);
    assert_has(gate.check(&replay(), &program()).await.unwrap_err(), &["record it again"]);
}

#[tokio::test]
async fn the_history_has_every_run_and_shows_drift() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("history.jsonl");
    fs::write(&path, include_str!("../../fixtures/history_v1.jsonl").trim_end()).unwrap();
    let gate = || gate(folder.path(), CASES).history(&path);
    check(gate(), &[]).await.unwrap();
    check(gate(), &[0, 1]).await.unwrap_err();
    let drift = Drift::load(&path).unwrap();
    assert_eq!(drift.runs().iter().map(|run| run.passed).collect::<Vec<_>>(), [2, 3, 1]);
    assert_has(drift, &["01 Jan 2027", "-0.167 since the first run, 0.667 below the best"]);

    fs::write(&path, fs::read_to_string(&path).unwrap() + "<<<<<<< HEAD").unwrap();
    assert_has(Drift::load(&path).unwrap_err(), &["line 4"]);
}

#[tokio::test]
async fn a_history_line_torn_at_any_byte_loses_no_other_run() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("history.jsonl");
    let line = include_str!("../../fixtures/history_v1.jsonl").trim_end().replace("[\"", "[\"é");
    for cut in 1..line.len() {
        fs::write(&path, [line.as_bytes(), b"\n", &line.as_bytes()[..cut]].concat()).unwrap();
        assert_eq!(Drift::load(&path).unwrap().torn_lines(), [2], "cut at {cut}");
    }
    check(gate(folder.path(), CASES).history(&path), &[]).await.unwrap();
    let drift = Drift::load(&path).unwrap();
    assert_eq!(drift.runs().iter().map(|run| run.passed).collect::<Vec<_>>(), [2, 3]);
    assert_has(drift, &["line 2 was cut short"]);

    // A whole run is on the damaged line, so leaving the line out would lose it.
    fs::write(&path, format!("{line}\n{}{line}\n", &line[..10])).unwrap();
    assert_has(Drift::load(&path).unwrap_err(), &["line 2"]);
}

#[test]
fn an_empty_history_is_not_a_steady_one() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_has(dspy::eval::Drift::load(file.path()).unwrap_err(), &["it has no runs"]);
}
