//! The optimizers on a simulated model that knows each prompt's true score.
//!
//! `cargo bench -p dspy --bench simulation -- WORLD STEPS SEEDS [OPTIMIZER[:CALLS] ...]`
//!
//! The world is `helpful`, `useless` or `harmful`, and the program has 1 or 2 steps. `mipro:275` is
//! `Mipro` with a budget of 275 calls. `simulation.py` runs Python DSPy on the same model.

mod task;
#[path = "task/world.rs"]
mod world;

use dspy::optimize::BoxAlgorithm;
use dspy::prelude::*;
use dspy::{Optimizer, State};

use self::task::{Qa, QaInput, QaOutput, TwoSteps, exact, examples};
use self::world::{Changes, World};

const USAGE: &str = "usage: simulation helpful|useless|harmful 1|2 SEEDS [OPTIMIZER[:CALLS] ...]";
const OPTIMIZERS: [&str; 8] =
    ["mipro", "gepa", "random", "copro", "simba", "labeled", "bootstrap", "knn"];

type QaOptimizer = Optimizer<'static, BoxAlgorithm, QaInput, QaOutput, QaOutput>;

fn optimizer(name: &str) -> Result<QaOptimizer> {
    if let Some((name, calls)) = name.split_once(':') {
        return Ok(optimizer(name)?.budget(Budget::calls(calls.parse().map_err(Error::other)?)));
    }
    Ok(match name {
        "mipro" => Mipro::new(exact).boxed(),
        "mipro-medium" => Mipro::new(exact).auto(Auto::Medium).boxed(),
        "gepa" => Gepa::new(exact).boxed(),
        "gepa-medium" => Gepa::new(exact).auto(Auto::Medium).boxed(),
        "random" => RandomSearch::new(exact).boxed(),
        "copro" => Copro::new(exact).boxed(),
        "simba" => Simba::new(exact).boxed(),
        "labeled" => LabeledFewShot::new(exact).boxed(),
        "bootstrap" => Bootstrap::new(exact).boxed(),
        "knn" => KnnFewShot::new(exact).boxed(),
        _ => return Err(Error::other(format!("the optimizers are {OPTIMIZERS:?}"))),
    })
}

/// What one run of an optimizer truly did.
struct Outcome {
    score: f64,
    /// The score if the winner had been installed without a confirmation.
    unconfirmed_score: f64,
    calls: f64,
    is_changed: bool,
    /// The reported gain less the true one.
    excess: f64,
    is_covered: bool,
    /// How many times as long the prompts have become.
    growth: f64,
}

async fn run_once(optimizer: QaOptimizer, steps: &str, world: World) -> Result<Outcome> {
    let mut program = match steps {
        "1" => Predict::<Qa>::new().boxed(),
        _ => TwoSteps::default().boxed(),
    };
    let original: State = program.state();
    let optimizer = optimizer.seed(world.seed).progress(false);
    let cx = world.context()?;
    let run = optimizer.compile(&cx, &mut program, &examples(1..101), &examples(101..201)).await?;
    let score = world.true_score(&program.state());
    let true_gain = score - world.true_score(&original);
    let winner = run.confirmation.winner.unwrap_or(0);
    Ok(Outcome {
        score,
        unconfirmed_score: world.true_score(&run.trials[winner].state),
        calls: run.calls as f64,
        is_changed: program.state() != original,
        excess: run.gain.mean - true_gain,
        is_covered: (run.gain.low..=run.gain.high).contains(&true_gain),
        growth: run.trials[run.best].prompt_tokens as f64 / run.trials[0].prompt_tokens as f64,
    })
}

fn summary(outcomes: &[Outcome]) -> String {
    let count = outcomes.len() as f64;
    let mean = |figure: &dyn Fn(&Outcome) -> f64| outcomes.iter().map(figure).sum::<f64>() / count;
    let score = mean(&|outcome| outcome.score);
    let error = (mean(&|outcome| (outcome.score - score).powi(2)) / count).sqrt();
    format!(
        "score {score:.3} ± {error:.3} ({:.3} unconfirmed), {:4.0} calls, changed {:3.0}%, reported less true {:+.3}, \
         covered {:3.0}%, length x{:.1}",
        mean(&|outcome| outcome.unconfirmed_score),
        mean(&|outcome| outcome.calls),
        100.0 * mean(&|outcome| outcome.is_changed.into()),
        mean(&|outcome| outcome.excess),
        100.0 * mean(&|outcome| outcome.is_covered.into()),
        mean(&|outcome| outcome.growth),
    )
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let [world, steps, seeds, named @ ..] = &arguments[..] else {
        println!("{USAGE}");
        return Ok(());
    };
    let changes = match *world {
        "helpful" => Changes::Helpful,
        "useless" => Changes::Useless,
        "harmful" => Changes::Harmful,
        _ => return Err(Error::other(USAGE)),
    };
    let seeds: u64 = seeds.parse().map_err(Error::other)?;
    for name in if named.is_empty() { &OPTIMIZERS[..] } else { named } {
        let mut outcomes = Vec::new();
        for seed in 0..seeds {
            outcomes.push(run_once(optimizer(name)?, steps, World { seed, changes }).await?);
        }
        println!("{world} {name:12} {}", summary(&outcomes));
    }
    Ok(())
}
