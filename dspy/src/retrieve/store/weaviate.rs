//! Weaviate's hybrid search, in GraphQL.

use serde_json::{Value, json};

use super::{Access, Hit, Query, Settings, Vendor};
use crate::error::{ErrorKind, Result};
use crate::retrieve::service::without_nulls;

pub(super) static VENDOR: Vendor = Vendor {
    name: "weaviate",
    access: Access {
        subject: "that the URL has no `/v1`",
        key_variables: &["WEAVIATE_API_KEY"],
        needs_key: false,
        key_header: "authorization",
        headers: &[],
    },
    options: &["embedder", "text_field", "filter", "namespace", "vector_name"],
    objection: |settings| document(settings, "", None, 1).err(),
    search: |query| Box::pin(search(query)),
};

async fn search(query: Query<'_>) -> Result<Vec<Hit>> {
    let (settings, service) = (query.settings, &query.store.service);
    let document = document(settings, query.text, query.vector.as_deref(), query.k)
        .map_err(|fault| service.fault(ErrorKind::Config, fault))?;
    let answer: Value = query.post("v1/graphql", json!({"query": document})).await?;
    // GraphQL reports failures under the status 200.
    if let Some(error) = answer["errors"].get(0) {
        let message = error["message"].as_str().map_or_else(|| error.to_string(), String::from);
        return Err(service.fault(ErrorKind::BadRequest, message));
    }
    let objects = answer["data"]["Get"][class(settings)].as_array();
    let hit = |object: &Value| {
        let Value::Object(extra) = &object["_additional"] else { return None };
        let score = extra.get("score")?;
        let score = score.as_f64().or_else(|| score.as_str()?.parse().ok())?;
        score.is_finite().then_some(Hit {
            id: extra.get("id")?.clone(),
            score,
            fields: object.clone(),
        })
    };
    let hits = objects.and_then(|objects| objects.iter().map(hit).collect());
    hits.ok_or_else(|| service.malformed("it has no list of objects with ids and scores"))
}

/// Weaviate capitalizes each collection's name.
fn class(settings: &Settings) -> String {
    let mut name = settings.collection.clone();
    if let Some(initial) = name.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    name
}

/// The GraphQL for a search, or why a setting cannot be written in it.
fn document(
    settings: &Settings,
    text: &str,
    vector: Option<&[f32]>,
    k: usize,
) -> Result<String, String> {
    let targets = settings.vector_name.as_ref().map(|name| [name]);
    let hybrid = without_nulls(json!({"query": text, "vector": vector, "targetVectors": targets}));
    let arguments = json!({
        "hybrid": hybrid, "limit": k, "where": settings.filter, "tenant": settings.namespace,
    });
    Ok(format!(
        "{{Get{{{}({}){{{} {} _additional{{id score}}}}}}}}",
        name(&class(settings))?,
        entries(&without_nulls(arguments))?,
        name(settings.text_field())?,
        settings.source_field.as_deref().map_or(Ok(""), name)?,
    ))
}

fn name(text: &str) -> Result<&str, String> {
    let is_name = text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_name {
        Ok(text)
    } else {
        Err(format!("{text:?} is not a GraphQL name; use `A-Z a-z 0-9 _`"))
    }
}

/// An object's fields, without the braces.
fn entries(object: &Value) -> Result<String, String> {
    let entry = |(key, value): (&String, &Value)| match value {
        // A filter's operator is an enum, which has no quotes.
        Value::String(operator) if key == "operator" => Ok(format!("{key}:{}", name(operator)?)),
        _ => Ok(format!("{}:{}", name(key)?, literal(value)?)),
    };
    let entries: Result<Vec<_>, String> =
        object.as_object().into_iter().flatten().map(entry).collect();
    Ok(entries?.join(","))
}

fn literal(value: &Value) -> Result<String, String> {
    Ok(match value {
        Value::Object(_) => format!("{{{}}}", entries(value)?),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(literal).collect::<Result<Vec<_>, _>>()?.join(","))
        }
        // Each JSON string is a GraphQL string with the same meaning, so text stays text.
        scalar => scalar.to_string(),
    })
}
