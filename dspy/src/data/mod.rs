//! Data sets: typed examples from files, seeded splits, and folders of documents.
//!
//! Rows take the same schema path as a model's replies, so constraints hold and `"RateBook"` names
//! the variant `rate_book`. A row that does not fit is an error, and none is left out.

mod columns;
mod date;
mod documents;
mod error;
mod gzip;
mod hub;
mod json;
mod loader;
mod missing;
#[cfg(feature = "parquet")]
mod parquet;
mod rows;
mod side;
mod split;
mod table;
mod text;
mod typed;
#[cfg(feature = "xlsx")]
mod xlsx;

use std::path::Path;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub use self::date::DateOrder;
pub use self::documents::{Document, Folder, FolderContents, SkipReason, Skipped};
pub use self::hub::HubFile;
pub use self::loader::{FileFormat, Loader};
pub use self::split::{split, split_by_key, split_stratified};
pub use self::table::DecimalMark;
use crate::error::Result;
use crate::program::Example;

/// Reads a JSON Lines, JSON, CSV, TSV, Excel or Parquet file, by its extension, and unpacks it if
/// it is gzipped. [`Loader`] has options.
///
/// A row is flat, or `{"input": .., "expected": ..}`. Columns that name no field are ignored,
/// unless a field has no column.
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
