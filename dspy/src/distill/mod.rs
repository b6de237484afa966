//! Classifiers on embeddings, and labelling a whole file with few calls to a language model.
//!
//! A [`Classifier`] learns from labelled examples. [`Distill`] starts with none, and gets its labels
//! from a teacher.

mod certify;
mod classifier;
mod job;
mod learn;
mod linear;
mod pool;
mod run;
mod task;

pub use classifier::Classifier;
pub use job::{Distilled, OutputSource};
pub use run::Distill;

use crate::error::{Error, Result};

/// Runs a long computation where it does not hold up other tasks.
async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::other)
}
