//! A Parquet column's values as JSON.

use parquet::basic::{LogicalType, TimeUnit};
use parquet::file::metadata::FileMetaData;
use parquet::record::Field;
use serde_json::Value;

pub(super) struct Column {
    /// Whether its integers are timestamps, which the reader does not convert from nanoseconds.
    nanoseconds: bool,
    utc: bool,
}

impl Column {
    pub fn new(file: &FileMetaData, index: usize) -> Result<Self, String> {
        let schema = file.schema_descr();
        let column = &file.schema().get_fields()[index];
        let mut nanoseconds = false;
        let mut zones = Vec::new();
        for leaf in (0..schema.num_columns()).filter(|&at| schema.get_column_root_idx(at) == index)
        {
            match schema.column(leaf).logical_type_ref() {
                Some(LogicalType::Timestamp(time)) => {
                    nanoseconds |= time.unit == TimeUnit::NANOS;
                    zones.push(time.is_adjusted_to_u_t_c);
                }
                Some(LogicalType::Time(time)) if time.unit == TimeUnit::NANOS => {
                    return Err("times in nanoseconds cannot be read; save them as text".into());
                }
                _ => {}
            }
        }
        if nanoseconds && !column.is_primitive() || zones.contains(&true) && zones.contains(&false)
        {
            return Err("its nested timestamps cannot be read; save them as text".into());
        }
        Ok(Self { nanoseconds, utc: zones.contains(&true) })
    }

    pub fn value(&self, field: &Field) -> Result<Value, String> {
        Ok(match field {
            Field::Null => Value::Null,
            Field::Bool(value) => (*value).into(),
            Field::Str(text) => text.as_str().into(),
            Field::Bytes(bytes) => bytes.as_utf8().map_err(|_| "it holds bytes, not text")?.into(),
            Field::Long(count) if self.nanoseconds => self.timestamp(*count, 9),
            Field::TimestampMicros(count) => self.timestamp(*count, 6),
            Field::TimestampMillis(count) => self.timestamp(*count, 3),
            Field::Date(_) | Field::TimeMillis(_) | Field::TimeMicros(_) => {
                field.to_string().into()
            }
            Field::Group(row) => row
                .get_column_iter()
                .map(|(name, field)| Ok((name.clone(), self.value(field)?)))
                .collect::<Result<_, String>>()?,
            Field::ListInternal(list) => {
                list.elements().iter().map(|item| self.value(item)).collect::<Result<_, _>>()?
            }
            Field::MapInternal(map) => self.map(map.entries())?,
            // As text, so that no digit passes through a float.
            Field::Decimal(_) => field.to_string().trim_end_matches('.').into(),
            number => number_value(&number.to_string())?,
        })
    }

    fn map(&self, entries: &[(Field, Field)]) -> Result<Value, String> {
        let mut map = serde_json::Map::new();
        for (key, value) in entries {
            let key = self.value(key)?;
            let name = key.as_str().map_or_else(|| key.to_string(), str::to_owned);
            if map.insert(name, self.value(value)?).is_some() {
                return Err(format!("its map has the key {key} twice"));
            }
        }
        Ok(map.into())
    }

    /// ISO 8601, from a count of seconds with this many decimal places.
    fn timestamp(&self, count: i64, places: usize) -> Value {
        let unit = 10_i64.pow(places as u32);
        let whole = Field::TimestampMillis(count.div_euclid(unit).saturating_mul(1000)).to_string();
        let whole = whole.split('.').next().unwrap_or_default().replace(' ', "T");
        let fraction = format!(".{:0places$}", count.rem_euclid(unit));
        let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
        [&whole[..], fraction, if self.utc { "Z" } else { "" }].concat().into()
    }
}

/// NaN is how NumPy and pandas mark a missing number.
fn number_value(digits: &str) -> Result<Value, String> {
    if digits == "NaN" {
        return Ok(Value::Null);
    }
    digits.parse().map_err(|_| format!("expected a finite number, found {digits}"))
}
