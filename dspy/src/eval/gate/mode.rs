/// When a [`Gate`](super::Gate) writes its baseline. It never does after a run that fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GateMode {
    /// Writes the baseline only if there is none. This is the default.
    Local,
    /// Never writes the baseline, and fails if it is missing. This is the default if the
    /// environment variable `CI` is set to anything but `0`, `false` or nothing, even if
    /// `DSPY_ACCEPT` is set.
    Ci,
    /// Replaces the baseline. This is the default if the environment variable `DSPY_ACCEPT` is
    /// `all`, or is a comma-separated list that has the gate's name.
    Accept,
}

impl GateMode {
    pub(super) fn from_env(gate: &str) -> Self {
        let [ci, accept] =
            ["CI", "DSPY_ACCEPT"].map(|name| std::env::var(name).unwrap_or_default());
        if !["", "0", "false"].contains(&ci.trim().to_lowercase().as_str()) {
            Self::Ci
        } else if accept.split(',').any(|name| [gate, "all"].contains(&name.trim())) {
            Self::Accept
        } else {
            Self::Local
        }
    }
}
