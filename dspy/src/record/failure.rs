use std::fmt;

use serde::{Deserialize, Serialize};

/// One way in which a value misses its contract.
///
/// ```
/// let schema = dspy::Schema::of::<Vec<u8>>();
/// let error = schema.decode("[1, 2.5]").unwrap_err();
/// assert_eq!(error.failures()[0].to_string(), "[1]: expected an integer, found 2.5");
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// Where the fault is, such as `lines[2].qty`. Empty when it concerns the whole value.
    pub path: String,
    /// What the contract asks for. For a rule, its description or computed feedback.
    pub expected: String,
    /// What came instead, shortened. `None` for a rule.
    pub found: Option<String>,
}

impl Failure {
    pub(crate) fn new(expected: impl Into<String>, found: impl Into<String>) -> Self {
        Self { path: String::new(), expected: expected.into(), found: Some(found.into()) }
    }

    pub(crate) fn rule(feedback: impl Into<String>) -> Self {
        Self { path: String::new(), expected: feedback.into(), found: None }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        match &self.found {
            Some(found) => write!(f, "expected {}, found {found}", self.expected),
            None => f.write_str(&self.expected),
        }
    }
}
