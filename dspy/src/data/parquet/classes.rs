//! Hugging Face stores a class as its number, and lists the names in the file's metadata.

use parquet::file::metadata::FileMetaData;
use serde_json::Value;

use crate::data::side::entry_type;
use crate::schema::node::{Graph, Id, Kind};

/// Hugging Face's description of each column, or null if the file has none.
pub(super) fn features(file: &FileMetaData) -> Value {
    let entry =
        file.key_value_metadata().into_iter().flatten().find(|entry| entry.key == "huggingface");
    let json = entry.and_then(|entry| serde_json::from_str::<Value>(entry.value.as_ref()?).ok());
    json.map(|json| json["info"]["features"].clone()).unwrap_or_default()
}

/// Replaces class numbers with their names, at any depth, where the type `node` asks for names.
pub(super) fn name_classes(
    value: &mut Value,
    feature: &Value,
    graph: &Graph,
    node: Id,
) -> Result<(), String> {
    let kind = &graph.non_null(node).kind;
    match value {
        Value::Array(items) => {
            let node = if let Kind::List(list) = kind { list.item } else { node };
            let feature = item_feature(feature);
            items.iter_mut().try_for_each(|item| name_classes(item, feature, graph, node))
        }
        // Older releases of `datasets` store a sequence of objects as an object of lists.
        Value::Object(fields) => fields.iter_mut().try_for_each(|(key, field)| {
            name_classes(field, &item_feature(feature)[key], graph, entry_type(graph, node, key))
        }),
        Value::Number(number) => {
            let Some(names) = feature["names"].as_array() else { return Ok(()) };
            // This is the class of a row that has no label, as in a test set.
            if number.as_i64() == Some(-1) {
                *value = Value::Null;
            } else if takes_names(kind) {
                let name = number.as_u64().and_then(|class| names.get(class as usize));
                let unknown =
                    || format!("{number} is not one of the file's {} classes", names.len());
                *value = name.ok_or_else(unknown)?.clone();
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// The feature of a list's items, or the feature itself if it is not a list's.
fn item_feature(feature: &Value) -> &Value {
    let is_sequence = feature["_type"].is_string();
    feature.get(0).or(feature.get("feature").filter(|_| is_sequence)).unwrap_or(feature)
}

fn takes_names(kind: &Kind) -> bool {
    match kind {
        Kind::Text(_) => true,
        Kind::Enum(choices) => choices.list.iter().all(|choice| choice.value.is_string()),
        _ => false,
    }
}
