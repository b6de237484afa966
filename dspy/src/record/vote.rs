use serde::{Deserialize, Serialize};

/// How the runs of a [`Majority`](crate::Majority) voted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VoteCount {
    /// The runs that voted for the winner.
    pub votes: usize,
    /// The runs that gave a valid answer, and so had a vote.
    pub valid_runs: usize,
    /// All the runs that were made. A vote that is decided early has fewer than its limit.
    pub runs: usize,
}
