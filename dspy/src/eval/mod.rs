//! Measures programs: metrics, reports, regression gates and the choice of a model.
//!
//! Start with [`Evaluate`].

mod ab_test;
mod agreement;
mod batched;
pub(crate) mod cascades;
mod chain;
mod comparison;
mod confidence;
mod confusion;
mod evaluate;
mod export;
mod gate;
mod highlight;
pub(crate) mod html;
mod judge;
mod load;
mod metric;
pub mod metrics;
pub(crate) mod outcome;
mod page;
mod partial;
mod print;
mod prompts;
mod recommend;
mod report;
pub(crate) mod runner;
pub(crate) mod score;
pub(crate) mod stats;
pub(crate) mod stop;
mod summary;
pub(crate) mod text;

pub use crate::record::Spend;
pub use ab_test::AbTest;
pub use agreement::Agreement;
pub use comparison::{Comparison, ModelRun};
pub use evaluate::Evaluate;
pub use gate::{Drift, Gate, GateMode, Passed, PastRun};
pub use highlight::highlight;
pub use judge::Judge;
pub use metric::{BoxMetric, Metric, shape};
pub use outcome::Outcome;
pub use prompts::{Exchange, Repeated};
pub use recommend::Recommendation;
pub use report::{Report, Row};
pub use score::{IntoScore, Score};
pub use stats::Interval;
pub use summary::{Latency, Summary};
