//! Seeded simulations of how often each decision is wrong.
//!
//! `survey` prints the manual's figures.

use std::path::Path;
use std::sync::{Arc, Mutex};

use dspy::eval::{GateMode, Passed};
use fastrand::Rng;
use tempfile::tempdir;

use super::*;

/// A way to draw the score of the case with a number.
type Draw = fn(usize, &mut Rng) -> f64;

/// A program whose output is its score. It calls no model, so that thousands of runs are quick.
#[derive(Parameters)]
struct Simulated {
    #[parameters(skip)]
    draw: Draw,
    #[parameters(skip)]
    random: Arc<Mutex<Rng>>,
}

impl Module for Simulated {
    type Input = usize;
    type Output = f64;

    async fn forward(&self, _: &Context, number: usize) -> Result<f64> {
        let score = (self.draw)(number, &mut self.random.lock().unwrap());
        if score.is_nan() { Err(Error::new(ErrorKind::Timeout, "too slow")) } else { Ok(score) }
    }
}

fn simulated(draw: Draw, seed: u64) -> Simulated {
    Simulated { draw, random: Arc::new(Mutex::new(Rng::with_seed(seed))) }
}

fn pass(rate: f64, random: &mut Rng) -> f64 {
    (random.f64() < rate).into()
}

fn numbers(count: usize) -> Vec<Example<usize, ()>> {
    (0..count).map(|number| Example::new(number, ())).collect()
}

fn evaluate() -> Evaluate<'static, usize, (), f64> {
    Evaluate::new(|_: &Example<usize, ()>, score: &f64| *score).progress(false).keep_prompts(0)
}

fn gate(folder: &Path, cases: usize) -> Gate<'static, usize, (), f64> {
    let gate = evaluate().gate("simulated").baseline(folder.join("baseline.json"));
    (0..cases).fold(gate, |gate, number| gate.case(number.to_string(), number, ()))
}

/// Writes a baseline of one program, and checks another against it.
async fn check_change(
    gate: Gate<'static, usize, (), f64>,
    [before, after]: [Draw; 2],
    seed: u64,
) -> Result<Passed<usize, (), f64>> {
    let cx = Scripted::new().context();
    let accept = gate.clone().mode(GateMode::Accept);
    let before = simulated(before, 2 * seed);
    // Where every case must pass, a user tries until they do.
    while accept.check(&cx, &before).await.is_err() {}
    gate.mode(GateMode::Ci).check(&cx, &simulated(after, 2 * seed + 1)).await
}

async fn gate_failures(cases: usize, programs: [Draw; 2], runs: u64) -> f64 {
    let folder = tempdir().unwrap();
    let gate = gate(folder.path(), cases).min_score(0.01);
    let mut failures = 0.0;
    for seed in 0..runs {
        failures += f64::from(check_change(gate.clone(), programs, seed).await.is_err());
    }
    failures / runs as f64
}

const STEADY: Draw = |_, _| 1.0;
const TENTH_FLAKY: Draw = |number, random| if number % 10 == 0 { pass(0.5, random) } else { 1.0 };
const NOISY: Draw = |_, random| 0.4 + 0.6 * random.f64();

/// How often any of three models with these true scores is recommended for 0.95.
async fn recommendations(rates: [f64; 3], rows: usize, runs: u64) -> f64 {
    let test = examples(rows);
    let evaluate = Evaluate::new(is_right).progress(false).keep_prompts(0);
    let mut recommended = 0.0;
    for seed in 0..runs {
        let models = rates.into_iter().zip(1..).map(|(rate, position)| {
            let random = Mutex::new(Rng::with_seed(3 * seed + position));
            let script = model(move |number| {
                answer(number + usize::from(random.lock().unwrap().f64() >= rate))
            });
            priced(&script, "m", position as f64)
        });
        let cx = Scripted::new().context();
        let comparison = evaluate.compare_models(&cx, &program(), models, &test).await.unwrap();
        recommended += f64::from(comparison.recommend(0.95).is_ok());
    }
    recommended / runs as f64
}

async fn called_better(current: Draw, candidate: Draw, rows: usize, runs: u64) -> f64 {
    let cx = Scripted::new().context();
    let mut better = 0.0;
    for seed in 0..runs {
        let current = simulated(current, 2 * seed);
        let candidate = simulated(candidate, 2 * seed + 1);
        let test = evaluate().compare(&cx, &current, &candidate, &numbers(rows)).await;
        better += f64::from(test.is_ok_and(|test| test.is_better()));
    }
    better / runs as f64
}

/// It is never wrong, but times out on a third of the rows.
const SLOW: Draw = |number, _| if number % 3 == 1 { f64::NAN } else { 1.0 };
const SOMETIMES_WRONG: Draw = |_, random| pass(0.9, random);

#[tokio::test]
async fn a_gate_seldom_fails_an_unchanged_program() {
    assert!(gate_failures(30, [TENTH_FLAKY; 2], 60).await <= 0.05);
    assert!(gate_failures(10, [NOISY; 2], 60).await <= 0.05);
}

#[tokio::test]
async fn a_gate_catches_a_fall_of_all_scores_or_of_one() {
    let folder = tempdir().unwrap();
    let falls: [(usize, [Draw; 2], &str); 5] = [
        (1, [STEADY, |_, _| 0.5], "`0` scored 1.000, and now scores 0.500"),
        (20, [STEADY, |_, _| 0.5], "the mean score fell by 0.500"),
        (20, [STEADY, |_, _| 0.95], "`7` scored 1.000, and now scores 0.950"),
        (20, [NOISY, |number, random| NOISY(number, random) - 0.25], "the mean score fell"),
        (
            30,
            [TENTH_FLAKY, |number, random| TENTH_FLAKY(number, random) * f64::from(number != 7)],
            "`7` passed, and now fails",
        ),
    ];
    for (cases, programs, message) in falls {
        let gate = gate(folder.path(), cases).min_score(0.01);
        assert_has(check_change(gate, programs, 0).await.unwrap_err(), &[message]);
    }
    let slight: Draw = |number, _| if number == 0 { 0.95 } else { 1.0 };
    check_change(gate(folder.path(), 20), [STEADY, slight], 0).await.unwrap();
}

#[tokio::test]
async fn a_case_that_recovers_is_flaky_even_where_all_must_pass() {
    let folder = tempdir().unwrap();
    let mut flaky = Vec::new();
    for seed in 0..10 {
        let passed = check_change(gate(folder.path(), 10), [TENTH_FLAKY; 2], seed).await.unwrap();
        flaky.extend(passed.flaky);
    }
    assert!(!flaky.is_empty() && flaky.iter().all(|name| name == "0"), "{flaky:?}");
    let broken: Draw = |number, _| f64::from(number != 0);
    assert!(check_change(gate(folder.path(), 10), [TENTH_FLAKY, broken], 0).await.is_err());
}

#[tokio::test]
async fn reruns_skip_the_cache_are_counted_and_keep_to_the_budget() {
    let folder = tempdir().unwrap();
    let gate = Gate::new("parity", is_right).cases(examples(4)).mode(GateMode::Local);
    let gate = gate.baseline(folder.path().join("parity.json"));
    let context = |script| Context::new(priced(script, "m", 1.0)).with_cache(Cache::memory());
    let good = model(answer);
    let recorded = gate.check(&context(&good), &program()).await.unwrap();
    assert_near(recorded.rerun_spend.cost.unwrap(), 4.0);
    gate.check(&context(&good), &program()).await.unwrap();
    assert_eq!(good.requests().len(), 4 + 4 + 4);

    let worse = wrong_on(&[1]);
    let error = gate.check(&context(&worse), &program()).await.unwrap_err();
    assert_near(error.cost().unwrap(), 4.0 + 10.0);
    let capped = context(&worse).with_budget(Budget::calls(6));
    let error = gate.check(&capped, &program()).await.unwrap_err();
    assert_has(error, &["passed, and now fails", "could not be run again", "6 calls"]);
}

#[tokio::test]
async fn models_below_the_score_are_seldom_recommended() {
    assert!(recommendations([0.92, 0.94, 0.949], 90, 12).await <= 0.1);
    assert_eq!(recommendations([0.8, 0.9, 1.0], 90, 1).await, 1.0);
}

#[tokio::test]
async fn a_candidate_that_is_no_better_is_seldom_called_so() {
    assert_eq!(called_better(SOMETIMES_WRONG, SLOW, 120, 20).await, 0.0);
    assert!(called_better(SOMETIMES_WRONG, SOMETIMES_WRONG, 60, 100).await <= 0.03);
}

#[tokio::test]
#[ignore = "takes long; set DSPY_SURVEY_RUNS for more runs than 10"]
async fn survey() {
    let runs = std::env::var("DSPY_SURVEY_RUNS").map_or(10, |runs| runs.parse().unwrap());
    let gates: [(&str, [Draw; 2]); 7] = [
        ("a tenth flaky, unchanged", [TENTH_FLAKY; 2]),
        ("all pass 90% of runs, unchanged", [SOMETIMES_WRONG; 2]),
        ("all pass 30% of runs, unchanged", [|_, random| pass(0.3, random); 2]),
        ("noisy scores, unchanged", [NOISY; 2]),
        ("noisy scores fall by 0.1", [NOISY, |number, random| NOISY(number, random) - 0.1]),
        ("steady, then 90% of runs", [STEADY, SOMETIMES_WRONG]),
        ("90% of runs, then 70%", [SOMETIMES_WRONG, |_, random| pass(0.7, random)]),
    ];
    for (name, programs) in gates {
        for cases in [20, 100] {
            let rate = gate_failures(cases, programs, runs).await;
            println!("gate, {cases} cases, {name}: fails {rate:.3}");
            assert!(!name.ends_with("unchanged") || rate <= 0.05 + 1.0 / runs as f64);
        }
    }
    for (rates, rows) in [([0.9, 0.92, 0.949], 100), ([0.949; 3], 200), ([0.9, 0.92, 0.99], 200)] {
        let rate = recommendations(rates, rows, runs).await;
        println!("recommend(0.95), {rows} rows, true scores {rates:?}: names a model {rate:.3}");
    }
}
