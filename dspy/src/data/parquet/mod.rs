//! Parquet. Only the columns that are asked for are decoded.

mod column;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bumpalo::Bump;
use bytes::Bytes;
use parquet::basic::ConvertedType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Row;
use parquet::schema::types::Type;

use self::column::Column;
use super::columns::Plan;
use super::fault::{Fault, Outcome};
use super::json;
use super::rows::Rows;
use crate::schema::read::Raw;

pub(super) fn read(bytes: Vec<u8>, rows: &mut Rows) -> Outcome {
    let file = guarded(|| SerializedFileReader::new(Bytes::from(bytes)))?;
    let metadata = file.metadata().file_metadata();
    let types = metadata.schema().get_fields();
    let arena = Bump::new();
    let outlines: Vec<_> = types.iter().map(|it| (it.name(), outline(it, &arena))).collect();
    let plan = rows.plan_like(&outlines)?;
    rows.null_omits = true;

    let mut columns = Vec::new();
    for (side, slots) in rows.sides.iter().zip(&plan) {
        for slot in slots {
            let column = Column::new(metadata, slot, side.graph());
            columns.push(column.map_err(|cause| Fault::new(cause).in_column(&slot.column))?);
        }
    }
    columns.sort_by_key(|column| column.index);
    let wanted = columns.iter().map(|column| Arc::clone(&types[column.index])).collect();
    let projection = Type::group_type_builder(metadata.schema().name()).with_fields(wanted);
    let mut records = guarded(|| file.get_row_iter(Some(projection.build()?)))?;

    let mut values = vec![String::new(); types.len()];
    for number in 1..=metadata.num_rows() {
        let mut add = || {
            let row = guarded(|| records.next().transpose())?;
            let row = row.ok_or_else(|| Fault::new("the file ends before this row"))?;
            push(&row, &columns, &mut values, &plan, rows)
        };
        add().map_err(|fault| fault.at(format!("row {number}")))?;
    }
    match guarded(|| records.next().transpose())? {
        Some(_) => Err(Fault::new("it has more rows than it says, so it is damaged")),
        None => Ok(()),
    }
}

fn push(
    row: &Row,
    columns: &[Column],
    values: &mut [String],
    plan: &Plan,
    rows: &mut Rows,
) -> Outcome {
    let mut len = 0;
    for (column, (name, field)) in columns.iter().zip(row.get_column_iter()) {
        let value = column.value(field).map_err(|cause| Fault::new(cause).in_column(name))?;
        values[column.index] = value.to_string();
        len += values[column.index].len();
    }
    let (values, arena) = (&*values, Bump::new());
    rows.push(plan, len, |_, slot| json::parse(&values[slot.index], &arena).map(Some))
}

/// Enough of a column's values to tell a nested row from a flat one.
fn outline<'a>(column: &'a Type, arena: &'a Bump) -> Raw<'a> {
    if column.is_primitive() || column.get_basic_info().converted_type() == ConvertedType::LIST {
        return Raw::List(&[]);
    }
    let fields = column.get_fields().iter().map(|it| (it.name(), Raw::Null));
    Raw::Object(arena.alloc_slice_fill_iter(fields))
}

/// The `parquet` crate panics on some damaged files, and on types that it does not know.
fn guarded<T>(read: impl FnOnce() -> parquet::errors::Result<T>) -> Outcome<T> {
    let cause = match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "its reader gave up".into(),
    };
    Err(Fault::new(format!(
        "it is damaged, or is not Parquet with Snappy, Zstandard or no compression ({cause})"
    )))
}
