//! Tunes a program's instructions, demos and prompt formats against a metric.
//!
//! Every optimizer has `new(metric)` and `compile(&cx, &mut program, &train, &val)`, and gives a
//! [`Run`]. Start with [`Mipro`], or with [`Gepa`] where the metric can say what went wrong.
//!
//! The optimizer changes the program only if the best candidate also does better than the original
//! on held-out examples, which took no part in choosing it. The reported gain is measured on those
//! examples. A shorter prompt that scores as well is accepted too: see [`Verdict`].
//!
//! Each optimizer is an [`Optimizer`] with a different [`Algorithm`]. To write your own, implement
//! that trait with the tools in [`search`].
//!
//! # Terms
//!
//! A *demo* is a few-shot example in a prompt. A *candidate* is one version of the program's
//! instructions, demos and formats. The *proposer* is the model that writes new instructions, and
//! the *teacher* is the model whose passing runs become demos.
//!
//! A *race* is a search that scores candidates on a few validation examples at a time, and gives
//! more examples to the promising ones. Its best candidate is the *winner*. The *confirmation* is
//! the final comparison of the winner with the original program on held-out examples.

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
