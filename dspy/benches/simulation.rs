//! The optimizers against the simulated model of `simulation.py`, which also runs Python DSPy's.
//!
//! ```sh
//! python3 dspy/benches/simulation.py serve &
//! cargo bench -p dspy --bench simulation -- [PORT] [SEEDS] [OPTIMIZER ...]
//! ```

mod task;

use dspy::prelude::*;
use dspy::serde_json::{self, Value};

use self::task::{Qa, QaInput, TwoSteps, exact, examples};

const OPTIMIZERS: [&str; 5] = ["mipro", "gepa", "random", "copro", "simba"];

/// The held-out score and the calls, both as the server tells them.
async fn trial(origin: &str, name: &str, steps: usize, seed: u64) -> Result<[f64; 2]> {
    let model = format!("{seed}.rust-{}-{name}-{steps}", std::process::id());
    let lm = Lm::builder(format!("openai-compatible/{model}")).base_url(format!("{origin}/v1"));
    let cx = &Context::new(lm.build()?);
    let program = &mut match steps {
        1 => Predict::<Qa>::new().boxed(),
        _ => TwoSteps::default().boxed(),
    };
    let optimizers = [
        Mipro::new(exact).boxed(),
        Gepa::new(exact).boxed(),
        RandomSearch::new(exact).boxed(),
        Copro::new(exact).boxed(),
        Simba::new(exact).boxed(),
    ];
    let Some((_, optimizer)) = OPTIMIZERS.iter().zip(optimizers).find(|(known, _)| **known == name)
    else {
        return Err(Error::other(format!("the optimizers are {OPTIMIZERS:?}")));
    };
    optimizer.seed(seed).compile(cx, program, &examples(1..101), &examples(101..201)).await?;
    program.call(cx, QaInput::new("Q0?")).await?;
    let response = dspy::reqwest::get(format!("{origin}/{model}")).await.map_err(Error::other)?;
    let body = response.bytes().await.map_err(Error::other)?;
    let result: Value = serde_json::from_slice(&body).map_err(Error::other)?;
    Ok(["score", "calls"].map(|key| result[key].as_f64().unwrap_or(f64::NAN)))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let number = |index: usize, default| {
        arguments.get(index).map_or(Ok(default), |text| text.parse::<u64>())
    };
    let origin = format!("http://127.0.0.1:{}", number(0, 8377).map_err(Error::other)?);
    let seeds = number(1, 20).map_err(Error::other)?;
    let named: Vec<_> = arguments.iter().skip(2).map(String::as_str).collect();
    for steps in [1, 2] {
        for name in if named.is_empty() { &OPTIMIZERS[..] } else { &named } {
            let mut scores = Vec::new();
            let mut calls = Vec::new();
            for seed in 0..seeds {
                let [score, spent] = trial(&origin, name, steps, seed).await?;
                scores.push(score);
                calls.push(spent);
            }
            let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
            let score = mean(&scores);
            let most = calls.iter().copied().fold(0.0, f64::max);
            let squares: Vec<_> = scores.iter().map(|trial| (trial - score).powi(2)).collect();
            let error = (mean(&squares) / seeds as f64).sqrt();
            let calls = mean(&calls);
            println!(
                "{steps} step(s) {name:8} {score:.3} ± {error:.3} {calls:6.0} calls, at most {most}"
            );
        }
    }
    Ok(())
}
