//! Data sets: typed examples from files, and seeded splits.
//!
//! Rows take the same schema path as a model's replies, so constraints hold and `"RateBook"` names
//! the variant `rate_book`. A row that does not fit is an error, and none is left out.

mod columns;
mod fault;
mod hub;
mod json;
mod loader;
#[cfg(feature = "parquet")]
mod parquet;
mod rows;
mod side;
mod split;
mod table;
mod text;

use std::path::Path;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub use self::hub::HubFile;
pub use self::loader::{FileFormat, Loader};
pub use self::split::{split, split_stratified};
pub use self::table::{DateOrder, DecimalMark};
use crate::error::Result;
use crate::program::Example;

/// Reads a JSON Lines, JSON, CSV, TSV or Parquet file, by its extension. [`Loader`] has options.
///
/// A row is flat, or `{"input": .., "expected": ..}`. Columns that name no field are ignored.
///
/// ```no_run
/// use dspy::prelude::*;
///
/// sig!(Qa: question -> answer);
/// let train: Vec<ExampleOf<Qa>> = dspy::data::load("train.jsonl")?;
/// # Ok::<(), dspy::Error>(())
/// ```
///
/// # Errors
/// [`Io`](crate::ErrorKind::Io) if the file cannot be read, and [`Load`](crate::ErrorKind::Load),
/// with the file, line, column and cause, if a row does not fit or there are none.
pub fn load<Input, Label>(path: impl AsRef<Path>) -> Result<Vec<Example<Input, Label>>>
where
    Input: DeserializeOwned + JsonSchema,
    Label: DeserializeOwned + JsonSchema,
{
    Loader::new().load(path)
}
