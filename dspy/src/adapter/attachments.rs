//! Moves attachments out of an input's fields and into message parts.
//!
//! The schema says where they are. Going by a value's looks would let any JSON from a user pose as
//! an attachment, and have the provider fetch a URL.

use serde_json::{Map, Value};

use super::input::invalid;
use crate::error::Result;
use crate::lm::{Media, Part};
use crate::schema::node::{Graph, Id, Kind, Others};

/// The fields with a label such as `<image 1>` in place of each attachment, and the labelled parts.
pub(super) fn take_out(
    graph: &Graph,
    fields: Map<String, Value>,
) -> Result<(Map<String, Value>, Vec<Part>)> {
    if !graph.nodes.iter().any(|node| matches!(node.kind, Kind::Media)) {
        return Ok((fields, Vec::new()));
    }
    let mut value = Value::Object(fields);
    let mut parts = Vec::new();
    walk(graph, graph.root, &mut value, &mut parts)?;
    Ok((value.as_object_mut().map(std::mem::take).unwrap_or_default(), parts))
}

fn walk(graph: &Graph, id: Id, value: &mut Value, parts: &mut Vec<Part>) -> Result<()> {
    let kind = &graph.non_null(id).kind;
    match (kind, &mut *value) {
        (Kind::Media, Value::Object(_)) => {
            let media: Media = serde_json::from_value(value.take()).map_err(invalid)?;
            let label = media.label(parts.len() / 2 + 1);
            parts.extend([Part::Text(label.clone()), Part::Media(media)]);
            *value = label.into();
            Ok(())
        }
        (Kind::List(list), Value::Array(items)) => {
            items.iter_mut().try_for_each(|inner| walk(graph, list.item, inner, parts))
        }
        (Kind::Tuple(ids), Value::Array(items)) => {
            ids.iter().zip(items).try_for_each(|(&id, inner)| walk(graph, id, inner, parts))
        }
        (Kind::Map(map), Value::Object(entries)) => {
            entries.values_mut().try_for_each(|inner| walk(graph, map.value, inner, parts))
        }
        (Kind::Object(object), Value::Object(entries)) => {
            entries.iter_mut().try_for_each(|(name, inner)| {
                match (object.names.exact(name), object.others) {
                    (Some(index), _) => walk(graph, object.fields[index].node, inner, parts),
                    (None, Others::Kept(id)) => walk(graph, id, inner, parts),
                    (None, _) => Ok(()),
                }
            })
        }
        (Kind::Tagged(union), Value::Object(entries)) if entries.contains_key(&union.key) => {
            let index = entries[&union.key].as_str().and_then(|tag| union.tags.names.exact(tag));
            index.map_or(Ok(()), |index| walk(graph, union.members[index], value, parts))
        }
        (Kind::Tagged(_) | Kind::Union(_), _) => {
            let fits = |id: &Id| match (&graph.non_null(*id).kind, &*value) {
                (Kind::Media, value) => {
                    value.get("media_type").is_some() && value.get("source").is_some()
                }
                (Kind::Object(object), Value::Object(entries)) => {
                    entries.keys().all(|name| object.names.exact(name).is_some())
                }
                (Kind::List(_) | Kind::Tuple(_), value) => value.is_array(),
                (kind, value) => kind.is_container() && value.is_object(),
            };
            kind.children()
                .into_iter()
                .find(fits)
                .map_or(Ok(()), |id| walk(graph, id, value, parts))
        }
        _ => Ok(()),
    }
}
