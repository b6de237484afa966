//! Reads a tool's result. All that it says reaches the model, and nothing does so twice.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::Value;

use super::json;
use super::message::malformed;
use crate::error::{Error, Result};
use crate::program::{Audio, Document, Image};
use crate::tool::mcp::WRAPPER;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Returned {
    /// A text alone, or structured content alone.
    One(Value),
    Several {
        #[serde(skip_serializing_if = "String::is_empty")]
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        data: Option<Value>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Attachment {
    Image(Image),
    Document(Document),
    Audio(Audio),
}

pub(super) fn read(mut result: Value, keeps_attachments: bool) -> Result<Returned> {
    let mut take =
        |key: &str| result.get_mut(key).map(Value::take).filter(|value| !value.is_null());
    let is_error = take("isError").is_some_and(|flag| flag == true || flag == "true");
    let structured = take("structuredContent");
    let blocks = match take("content") {
        Some(Value::Array(blocks)) => blocks,
        Some(block) => vec![block],
        None if structured.is_some() || is_error || is_empty_object(&result) => Vec::new(),
        None => return Err(malformed("it is not the result of a tool")),
    };
    let mut texts = Vec::new();
    let mut attachments = Vec::new();
    for block in &blocks {
        match attachment(block).filter(|_| keeps_attachments) {
            Some(attachment) => attachments.push(attachment),
            None => texts.push(as_text(block)),
        }
    }
    let data = structured.and_then(|data| without_repeats(data, &mut texts));
    if is_error {
        texts.extend(data.as_ref().map(Value::to_string));
        return Err(Error::other(texts.join("\n")));
    }
    let text = texts.join("\n");
    Ok(match data {
        None if attachments.is_empty() => Returned::One(text.into()),
        Some(data) if attachments.is_empty() && text.is_empty() => Returned::One(data),
        data => Returned::Several { text, data, attachments },
    })
}

fn is_empty_object(value: &Value) -> bool {
    value.as_object().is_some_and(serde_json::Map::is_empty)
}

/// The structured content out of its wrapper, unless it is empty beside a text. The texts that only
/// repeat it are removed.
fn without_repeats(mut data: Value, texts: &mut Vec<String>) -> Option<Value> {
    let says = |text: &String, value: &Value| {
        value == text || json::read(text).is_ok_and(|shown| shown == *value)
    };
    let count = texts.len();
    texts.retain(|text| !says(text, &data));
    if texts.len() < count {
        return Some(data);
    }
    if is_empty_object(&data) && !texts.is_empty() {
        return None;
    }
    if data.as_object().is_some_and(|fields| fields.len() == 1 && fields.contains_key(WRAPPER)) {
        data = data[WRAPPER].take();
        texts.retain(|text| !says(text, &data));
    }
    // The Python package writes a text for each item of a list.
    if let Value::Array(items) = &data
        && items.len() == texts.len()
        && texts.iter().zip(items).all(|(text, item)| says(text, item))
    {
        texts.clear();
    }
    Some(data)
}

/// The block's bytes, if they are in a format that models take.
fn attachment(block: &Value) -> Option<Attachment> {
    let encoded = match block["type"].as_str()? {
        "image" | "audio" => &block["data"],
        "resource" => &block["resource"]["blob"],
        _ => return None,
    };
    let bytes = BASE64_STANDARD.decode(encoded.as_str()?).ok()?;
    let image = Image::from_bytes(&bytes).map(Attachment::Image);
    let audio = || Audio::from_bytes(&bytes).map(Attachment::Audio);
    let document = || Document::from_bytes(&bytes).map(Attachment::Document);
    image.or_else(|_| audio()).or_else(|_| document()).ok()
}

fn as_text(block: &Value) -> String {
    if let Some(text) =
        [block, &block["text"], &block["resource"]["text"]].iter().find_map(|text| text.as_str())
    {
        return text.into();
    }
    let field = |value: &Value, key: &str| value[key].as_str().unwrap_or("unknown").to_owned();
    match block["type"].as_str() {
        Some("image") => format!("[an image ({}) that cannot be shown]", field(block, "mimeType")),
        Some("audio") => format!("[audio ({}) that cannot be played]", field(block, "mimeType")),
        Some("resource_link") => format!("[{}]({})", field(block, "name"), field(block, "uri")),
        Some("resource") => {
            format!(
                "[a binary resource ({}) that cannot be shown]",
                field(&block["resource"], "uri")
            )
        }
        _ => block.to_string(),
    }
}
