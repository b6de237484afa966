//! Measures programs: metrics, reports, regression gates and the choice of a model.
//!
//! Start with [`Evaluate`].

mod evaluate;
mod judge;
mod metric;
pub(crate) mod outcome;
mod prompts;
mod report;
mod score;
pub(crate) mod stats;
pub(crate) mod stop;
mod summary;

pub use evaluate::Evaluate;
pub use judge::Judge;
pub use metric::{BoxMetric, Metric, shape};
pub use outcome::{Outcome, Spend};
pub use prompts::Exchange;
pub use report::{Report, Row};
pub use score::{IntoScore, Score};
pub use stats::Interval;
pub use summary::{Latency, Summary};
