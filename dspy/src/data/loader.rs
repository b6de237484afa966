//! The options of loading, and the choice of a reader.

use std::path::Path;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::columns::{is_unnamed, same_name};
use super::date::DateOrder;
use super::error::{LoadError, LoadResult};
use super::rows::{RowHandler, Rows};
use super::side::{INPUT, LABEL, Side};
use super::table::{self, DecimalMark};
use super::text::decode;
use super::{gzip, json};
use crate::error::Result;
use crate::program::Example;
use crate::schema::{Schema, deserialize};
use crate::util::files::io_error;

const DEFAULT_MAX_UNPACKED_BYTES: u64 = 1 << 30;

/// How a data file is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileFormat {
    /// One object a line, a list of objects, or a table in one object: `.json`, `.jsonl`, `.ndjson`.
    Json,
    /// A table with a header, and commas, semicolons, tabs or bars between cells: `.csv`.
    Csv,
    /// The same, with tabs tried first: `.tsv`, `.tab`, `.txt`.
    Tsv,
    /// `.parquet`. Needs the feature `parquet`.
    Parquet,
    /// An Excel workbook: `.xlsx`, `.xlsm`. Needs the feature `xlsx`.
    Xlsx,
}

/// [`load`](super::load) with options. Column names match whatever their case and spacing.
///
/// ```
/// use dspy::data::{FileFormat, Loader};
/// use dspy::prelude::*;
///
/// sig!(Solve: question -> steps: Vec<String>, answer: f64);
///
/// let csv = "Task;Result\nHalf of 5?;2,5\n";
/// let loader = Loader::new().rename("task", "question").label("result");
/// let examples: Vec<Example<SolveInput, f64>> = loader.parse(csv, FileFormat::Csv)?;
/// assert_eq!(examples, [Example::new(SolveInput::new("Half of 5?"), 2.5)]);
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Loader {
    pub(super) renames: Vec<(String, String)>,
    pub(super) table: table::Options,
    pub(super) missing_values: Option<Vec<String>>,
    pub(super) rows_key: Option<String>,
    pub(super) sheet: Option<String>,
    max_unpacked_bytes: Option<u64>,
    ignored: Vec<String>,
    named: [Vec<String>; 2],
    schemas: [Option<Schema>; 2],
    format: Option<FileFormat>,
}

impl Loader {
    /// A loader with no option set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads `column` as `field`, in place of any column that has that name already.
    pub fn rename(mut self, column: impl Into<String>, field: impl Into<String>) -> Self {
        self.renames.push((column.into(), field.into()));
        self
    }

    /// Ignores the column with this name. You can also pass the name of a field that has no column,
    /// to confirm that the field should keep its default.
    pub fn ignore(mut self, column: impl Into<String>) -> Self {
        self.ignored.push(column.into());
        self
    }

    /// Names the column that holds the input. For a `Value`, call it once for each key.
    pub fn input(mut self, column: impl Into<String>) -> Self {
        self.named[INPUT].push(column.into());
        self
    }

    /// Names the column that holds the label. For a `Value`, call it once for each key.
    pub fn label(mut self, column: impl Into<String>) -> Self {
        self.named[LABEL].push(column.into());
        self
    }

    /// Reads inputs by a run-time schema, in place of their type's own.
    pub fn input_schema(mut self, schema: Schema) -> Self {
        self.schemas[INPUT] = Some(schema);
        self
    }

    /// Reads labels by a run-time schema, in place of their type's own.
    pub fn label_schema(mut self, schema: Schema) -> Self {
        self.schemas[LABEL] = Some(schema);
        self
    }

    /// Sets the format, for a file whose extension does not give it.
    pub fn format(mut self, format: FileFormat) -> Self {
        self.format = Some(format);
        self
    }

    /// Sets the delimiter between cells, such as `b';'`. By default it is detected from the header.
    pub fn separator(mut self, separator: u8) -> Self {
        self.table.separator = Some(separator);
        self
    }

    /// Sets the line of a table's header, counted from 1. Everything above it is skipped.
    pub fn header_line(mut self, line: usize) -> Self {
        self.table.header_line = Some(line);
        self
    }

    /// Whether a table's quotation marks are text, as in tab-separated files that never quote.
    pub fn literal_quotes(mut self, literal: bool) -> Self {
        self.table.literal_quotes = literal;
        self
    }

    /// Says how to read `1,234` and `1.234` in a table.
    pub fn decimal_mark(mut self, mark: DecimalMark) -> Self {
        self.table.decimal_mark = Some(mark);
        self
    }

    /// Says how to read `03/04/2026` in a table.
    pub fn date_order(mut self, order: DateOrder) -> Self {
        self.table.date_order = Some(order);
        self
    }

    /// Lists the cells that mean a missing value in a table, beside empty ones. Every other cell
    /// is then a value, even `NA` or `#N/A`.
    pub fn missing_values(mut self, cells: &[&str]) -> Self {
        self.missing_values = Some(cells.iter().map(|&cell| cell.into()).collect());
        self
    }

    /// Names the sheet to read, in a workbook where several could hold the examples.
    pub fn sheet(mut self, name: impl Into<String>) -> Self {
        self.sheet = Some(name.into());
        self
    }

    /// Names the key that holds the rows, in JSON such as `{"train": [..], "test": [..]}`.
    pub fn rows_key(mut self, key: impl Into<String>) -> Self {
        self.rows_key = Some(key.into());
        self
    }

    /// Sets the most bytes that a gzip file or a workbook may unpack to. The default is 1 GiB.
    pub fn max_unpacked_bytes(mut self, bytes: u64) -> Self {
        self.max_unpacked_bytes = Some(bytes);
        self
    }

    /// Reads a file. It blocks.
    ///
    /// # Errors
    /// As for [`load`](super::load).
    pub fn load<Input, Label>(&self, path: impl AsRef<Path>) -> Result<Vec<Example<Input, Label>>>
    where
        Input: DeserializeOwned + JsonSchema,
        Label: DeserializeOwned + JsonSchema,
    {
        let path = path.as_ref();
        let name = path.display().to_string();
        let format = self.format_of(path).map_err(|error| error.into_error(&name))?;
        let bytes = std::fs::read(path).map_err(|cause| io_error("read", path, cause))?;
        self.examples(bytes, format).map_err(|error| error.into_error(&name))
    }

    /// Reads a file's content, such as that of `include_str!`.
    ///
    /// # Errors
    /// [`Load`](crate::ErrorKind::Load), with the line, column and cause, if a row does not fit.
    pub fn parse<Input, Label>(
        &self,
        content: impl Into<Vec<u8>>,
        format: FileFormat,
    ) -> Result<Vec<Example<Input, Label>>>
    where
        Input: DeserializeOwned + JsonSchema,
        Label: DeserializeOwned + JsonSchema,
    {
        self.examples(content.into(), format).map_err(|error| error.into_error("the data"))
    }

    fn examples<Input, Label>(
        &self,
        bytes: Vec<u8>,
        format: FileFormat,
    ) -> LoadResult<Vec<Example<Input, Label>>>
    where
        Input: DeserializeOwned + JsonSchema,
        Label: DeserializeOwned + JsonSchema,
    {
        let mut examples = Vec::new();
        let schemas = [Schema::of::<Input>, Schema::of::<Label>];
        self.read(bytes, format, schemas, &mut |input, label| {
            let input = deserialize(input).map_err(|error| (INPUT, error))?;
            examples.push(Example::new(input, deserialize(label).map_err(|error| (LABEL, error))?));
            Ok(())
        })?;
        Ok(examples)
    }

    fn read(
        &self,
        bytes: Vec<u8>,
        format: FileFormat,
        schemas: [fn() -> Schema; 2],
        sink: RowHandler,
    ) -> LoadResult {
        let sides = [(INPUT, "input", "input"), (LABEL, "expected", "label")];
        let sides = sides.map(|(side, key, noun)| Side {
            schema: self.schemas[side].clone().unwrap_or_else(schemas[side]),
            typed: self.schemas[side].is_none(),
            key,
            noun,
            named: &self.named[side],
        });
        self.check_options(format)?;
        let bytes = gzip::unpack(bytes, self.unpacked_limit())?;
        let mut rows = Rows::new(self, sides, sink);
        match format {
            FileFormat::Json => json::read(&decode(bytes)?, &mut rows),
            FileFormat::Csv => table::read(&decode(bytes)?, b',', &mut rows),
            FileFormat::Tsv => table::read(&decode(bytes)?, b'\t', &mut rows),
            #[cfg(feature = "parquet")]
            FileFormat::Parquet => super::parquet::read(bytes, &mut rows),
            #[cfg(not(feature = "parquet"))]
            FileFormat::Parquet => {
                Err(LoadError::new("turn on dspy's feature `parquet` to read it"))
            }
            #[cfg(feature = "xlsx")]
            FileFormat::Xlsx => super::xlsx::read(&bytes, &mut rows),
            #[cfg(not(feature = "xlsx"))]
            FileFormat::Xlsx => Err(LoadError::new("turn on dspy's feature `xlsx` to read it")),
        }?;
        rows.finish()
    }

    /// An option that selects rows must not be ignored, or other rows than those would be loaded.
    fn check_options(&self, format: FileFormat) -> LoadResult {
        let cause = if self.sheet.is_some() && format != FileFormat::Xlsx {
            "`sheet` is set, but it is not a workbook"
        } else if self.rows_key.is_some() && format != FileFormat::Json {
            "`rows_key` is set, but it is not JSON"
        } else if self.table.header_line == Some(0) {
            "`header_line` counts from 1, so it cannot be 0"
        } else {
            return Ok(());
        };
        Err(LoadError::new(cause))
    }

    pub(super) fn unpacked_limit(&self) -> u64 {
        self.max_unpacked_bytes.unwrap_or(DEFAULT_MAX_UNPACKED_BYTES)
    }

    pub(super) fn ignores(&self, name: &str) -> bool {
        self.ignored.iter().any(|ignored| same_name(ignored, name))
    }

    fn format_of(&self, path: &Path) -> LoadResult<FileFormat> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let unpacked = name.strip_suffix(".gz").or(name.strip_suffix(".gzip")).unwrap_or(&name);
        let extension = unpacked.rsplit_once('.').map_or("", |(_, extension)| extension);
        match (self.format, extension) {
            (Some(format), _) => Ok(format),
            (_, "json" | "jsonl" | "ndjson") => Ok(FileFormat::Json),
            (_, "csv") => Ok(FileFormat::Csv),
            (_, "tsv" | "tab" | "txt") => Ok(FileFormat::Tsv),
            (_, "parquet") => Ok(FileFormat::Parquet),
            (_, "xlsx" | "xlsm") => Ok(FileFormat::Xlsx),
            _ => Err(LoadError::new(
                "its extension is not .jsonl, .json, .csv, .tsv, .xlsx or .parquet, with or \
                 without .gz; save it as one of those, or say which it is with `Loader::format`",
            )),
        }
    }

    /// Each column's name after renaming, or `None` if it is left out.
    pub(super) fn names_of<'a>(&'a self, columns: &[&'a str]) -> Vec<Option<&'a str>> {
        let new_name = |column: &str| {
            self.renames.iter().find(|(from, _)| same_name(from, column)).map(|(_, to)| &to[..])
        };
        let new_names: Vec<_> = columns.iter().filter_map(|column| new_name(column)).collect();
        let is_kept = |column: &&str| {
            let is_replaced = new_names.iter().any(|name| same_name(name, column));
            !is_unnamed(column) && !self.ignores(column) && !is_replaced
        };
        columns.iter().map(|&column| new_name(column).or(Some(column).filter(is_kept))).collect()
    }
}
