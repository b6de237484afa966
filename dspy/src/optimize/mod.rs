//! Tunes a program's instructions, demos and prompt formats against a metric.
//!
//! Every optimizer has `new(metric)` and `compile(&cx, &mut program, &train, &val)`, and gives a
//! [`Run`]. Start with [`Mipro`], or with [`Gepa`] where the metric can say what went wrong.
//!
//! A change is installed only if its gain holds on examples that took no part in choosing it, and
//! that is the gain which is reported.
//!
//! Each of them is an [`Optimizer`] with another [`Algorithm`]. To write your own, implement that
//! trait with the tools in [`search`].

mod algorithm;
pub mod algorithms;
mod checkpoint;
mod confirmation;
mod dataset;
mod export;
mod forecast;
mod optimizer;
mod options;
mod page;
mod plan;
mod predictors;
mod run;
mod schedule;
pub mod search;
mod task;

pub use algorithm::{Algorithm, BoxAlgorithm};
pub use algorithms::Auto;
pub use algorithms::bootstrap::Bootstrap;
pub use algorithms::copro::Copro;
#[cfg(feature = "finetune")]
pub use algorithms::finetune::Finetune;
pub use algorithms::gepa::Gepa;
pub use algorithms::knn::KnnFewShot;
pub use algorithms::labeled::LabeledFewShot;
pub use algorithms::mipro::Mipro;
pub use algorithms::random_search::RandomSearch;
pub use algorithms::simba::Simba;
pub use confirmation::{Confirmation, Verdict};
pub use forecast::Forecast;
pub use optimizer::Optimizer;
pub use plan::{Plan, TaskSize};
pub use run::{Run, Trial};
pub use search::{Search, Strategy};
