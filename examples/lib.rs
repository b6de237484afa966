//! What the examples share: a choice of model, and a task.

pub mod snips;

use dspy::{Lm, Result};

/// The model in `DSPY_MODEL`, or else the embedded one, which needs no key or server.
pub fn lm() -> Result<Lm> {
    match std::env::var_os("DSPY_MODEL") {
        Some(name) if !name.is_empty() => Lm::from_env(),
        _ => Lm::new("local"),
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

/// The first command-line argument, or else `default`.
pub fn argument_or(default: &str) -> String {
    std::env::args().nth(1).unwrap_or_else(|| default.into())
}
