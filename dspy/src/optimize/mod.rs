//! Tunes a program's instructions, demos and prompt formats against a metric.
//!
//! Every optimizer has `new(metric)` and `compile(&cx, &mut program, &train, &val)`, and gives a
//! [`Run`]. Start with [`Mipro`], or with [`Gepa`] where the metric can say what went wrong.

mod bootstrap;
mod copro;
mod engine;
mod export;
mod gepa;
mod knn;
mod labeled;
mod mipro;
mod options;
mod random_search;
mod run;
mod simba;

pub use bootstrap::Bootstrap;
pub use copro::Copro;
pub use engine::{Forecast, Strategy};
pub use gepa::Gepa;
pub use knn::KnnFewShot;
pub use labeled::LabeledFewShot;
pub use mipro::Mipro;
pub use options::Auto;
pub use random_search::RandomSearch;
pub use run::{Run, Trial};
pub use simba::Simba;
