//! Parquet. Only the columns that are asked for are decoded.

mod classes;
mod column;

use std::sync::Arc;

use bumpalo::Bump;
use bytes::Bytes;
use parquet::basic::ConvertedType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Row;
use parquet::schema::types::Type;
use serde_json::Value;

use self::column::Column;
use super::columns::{MappedColumn, Plan};
use super::error::{LoadError, LoadResult, catch_damage};
use super::json;
use super::rows::Rows;
use super::typed::Converter;
use crate::schema::read::Raw;

const FORMAT: &str = "Parquet";

pub(super) fn read(bytes: Vec<u8>, rows: &mut Rows) -> LoadResult {
    let file = catch_damage(FORMAT, || SerializedFileReader::new(Bytes::from(bytes)))?;
    let metadata = file.metadata().file_metadata();
    let types = metadata.schema().get_fields();
    let arena = Bump::new();
    let outlines: Vec<_> =
        types.iter().map(|column| (column.name(), outline(column, &arena))).collect();
    let plan = rows.plan_like(&outlines)?;
    let features = classes::features(metadata);

    let mut columns = Vec::new();
    for mapped in plan.iter().flatten() {
        let column = Column::new(metadata, mapped.index);
        columns
            .push((mapped, column.map_err(|cause| LoadError::new(cause).in_column(&mapped.name))?));
    }
    columns.sort_by_key(|(mapped, _)| mapped.index);
    let wanted = columns.iter().map(|(mapped, _)| Arc::clone(&types[mapped.index])).collect();
    let projection = Type::group_type_builder(metadata.schema().name()).with_fields(wanted);
    let mut records = catch_damage(FORMAT, || file.get_row_iter(Some(projection.build()?)))?;

    let mut values = vec![String::new(); types.len()];
    for number in 1..=metadata.num_rows() {
        let mut add = || {
            let row = catch_damage(FORMAT, || records.next().transpose())?;
            let row = row.ok_or_else(|| LoadError::new("the file ends before this row"))?;
            push(&row, &columns, &features, &mut values, &plan, rows)
        };
        add().map_err(|error| error.at(format!("row {number}")))?;
    }
    match catch_damage(FORMAT, || records.next().transpose())? {
        Some(_) => Err(LoadError::new("it has more rows than it says, so it is damaged")),
        None => Ok(()),
    }
}

fn push(
    row: &Row,
    columns: &[(&MappedColumn, Column)],
    features: &Value,
    values: &mut [String],
    plan: &Plan,
    rows: &mut Rows,
) -> LoadResult {
    let mut len = 0;
    for ((mapped, column), (name, field)) in columns.iter().zip(row.get_column_iter()) {
        let in_column = |cause| LoadError::new(cause).in_column(name);
        let mut value = column.value(field).map_err(in_column)?;
        let graph = rows.sides[mapped.side].graph();
        classes::name_classes(&mut value, &features[name], graph, mapped.node)
            .map_err(in_column)?;
        values[mapped.index] = value.to_string();
        len += values[mapped.index].len();
    }
    let values = &*values;
    let arena = Bump::new();
    let date_order = rows.loader.table.date_order;
    rows.push(plan, len, |graph, column| {
        let value = json::parse(&values[column.index], &arena)?;
        Converter { graph, date_order, arena: &arena }.read(column, value)
    })
}

/// Enough of a column's values to tell a nested row from a flat one.
fn outline<'a>(column: &'a Type, arena: &'a Bump) -> Raw<'a> {
    if column.is_primitive() || column.get_basic_info().converted_type() == ConvertedType::LIST {
        return Raw::List(&[]);
    }
    let fields = column.get_fields().iter().map(|field| (field.name(), Raw::Null));
    Raw::Object(arena.alloc_slice_fill_iter(fields))
}
