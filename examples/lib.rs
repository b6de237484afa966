//! What the examples share: a choice of model, and some tasks.

pub mod islands;
pub mod snips;
pub mod tickets;

use dspy::lm::{LmBuilder, Sampling};
use dspy::{Embedder, Lm, Prediction, Result};

/// The model in `DSPY_MODEL`, or else the embedded one, which needs no key or server.
pub fn lm() -> Result<Lm> {
    match std::env::var_os("DSPY_MODEL") {
        Some(name) if !name.is_empty() => Lm::from_env(),
        _ => Lm::new("local"),
    }
}

/// The model at temperature 0, where it takes a temperature.
pub fn least_random(lm: &Lm) -> LmBuilder {
    match lm.rules().sampling {
        Sampling::Always => lm.to_builder().temperature(0.0),
        _ => lm.to_builder(),
    }
}

/// The model named by this environment variable, or else the one from [`lm`].
pub fn lm_from(variable: &str) -> Result<Lm> {
    match (std::env::var(variable), std::env::var("DSPY_BASE_URL")) {
        (Ok(name), Ok(url)) if name.starts_with("openai-compatible/") => {
            Lm::builder(name).base_url(url).build()
        }
        (Ok(name), _) => Lm::new(name),
        (Err(_), _) => lm(),
    }
}

/// The model from [`lm`], told to use no native tool calls if `DSPY_NATIVE_TOOLS` is `0`.
pub fn agent_lm() -> Result<Lm> {
    match std::env::var("DSPY_NATIVE_TOOLS").as_deref() {
        Ok("0") => lm()?.to_builder().supports_tools(false).build(),
        _ => lm(),
    }
}

/// Prints an agent's tool calls, which an error holds too.
pub fn print_steps<T>(result: &Result<Prediction<T>>) {
    for step in result.as_ref().map_or_else(|error| error.trajectory(), |out| out.trajectory()) {
        println!("{}({}) -> {}", step.tool, step.arguments, step.observation);
    }
    if result.as_ref().is_ok_and(Prediction::was_forced) {
        println!("(the agent had to be told to answer)");
    }
}

/// The embedder in `DSPY_EMBEDDER`, or else the embedded one.
pub fn embedder() -> Result<Embedder> {
    Embedder::new(std::env::var("DSPY_EMBEDDER").unwrap_or_else(|_| "local".into()))
}

/// The first command-line argument, or else `default`.
pub fn argument_or(default: &str) -> String {
    std::env::args().nth(1).unwrap_or_else(|| default.into())
}
