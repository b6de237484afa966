/// When a [`Gate`](super::Gate) writes its baseline. It never does after a run that fails.
///
/// ```
/// use dspy::eval::GateMode;
///
/// let mode = if std::env::args().any(|arg| arg == "--accept") { GateMode::Accept } else { GateMode::Ci };
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GateMode {
    /// Only if there is none. This is the default.
    Local,
    /// Never, and a missing one fails. The default where `CI` is set, whatever else is.
    Ci,
    /// Always, in place of the old one. The default where `DSPY_ACCEPT` is `all`, or has the gate's
    /// name in a list with commas.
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
