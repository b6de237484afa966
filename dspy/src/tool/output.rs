//! What a tool returned: JSON, and any attachments in it.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::lm::{Media, Part};
use crate::schema::to_json_text;
use crate::util::canonical::{self, Tree};

/// Each attachment is paid for again in every later turn, so one result may not have any number.
const MAX_ATTACHMENTS: usize = 20;

/// A tool's result.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ToolOutput {
    /// The whole result. It is text, because a `Value` would widen the `f32` 0.1 and round a `u128`.
    pub(crate) json: String,
    /// The same with a label in place of each attachment, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    labelled_json: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) attachments: Vec<Media>,
}

impl ToolOutput {
    /// A result with no attachments.
    pub(crate) fn plain(json: String) -> Self {
        Self { json, labelled_json: None, attachments: Vec::new() }
    }

    /// Attachments are found by their type. Going by their looks would let any JSON that a tool
    /// passes on pose as one, and have the provider fetch a URL.
    pub(crate) fn of(result: &impl Serialize) -> Result<Self> {
        let mut output = Self::plain(to_json_text(result).map_err(not_json)?);
        // Every attachment has this field, so most results need no second look.
        if output.json.contains(r#""media_type""#) {
            let mut tree = Tree::of(result).map_err(not_json)?;
            take_attachments(&mut tree, &mut output.attachments).map_err(not_json)?;
            if !output.attachments.is_empty() {
                output.labelled_json = Some(serde_json::to_string(&tree).map_err(not_json)?);
            }
        }
        Ok(output)
    }

    /// The JSON that a model reads.
    pub(crate) fn shown_json(&self) -> &str {
        self.labelled_json.as_deref().unwrap_or(&self.json)
    }
}

fn take_attachments(tree: &mut Tree, attachments: &mut Vec<Media>) -> serde_json::Result<()> {
    match tree {
        Tree::Attachment(_) if attachments.len() >= MAX_ATTACHMENTS => {
            let note = format!("<not attached: a result may have {MAX_ATTACHMENTS} attachments>");
            *tree = Tree::Scalar(note.into());
        }
        Tree::Attachment(fields) => {
            let media: Media = serde_json::from_value(canonical::to_value(fields)?)?;
            *tree = Tree::Scalar(media.label(attachments.len() + 1).into());
            attachments.push(media);
        }
        Tree::List(items) | Tree::Set(items) => {
            for item in items {
                take_attachments(item, attachments)?;
            }
        }
        Tree::Object(entries) => {
            for (_, value) in entries {
                take_attachments(value, attachments)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// The attachments of one result as parts of a message, each after its label.
pub(crate) fn attachment_parts(tool: &str, attachments: &[Media]) -> Vec<Part> {
    let mut parts = Vec::new();
    for (index, media) in attachments.iter().enumerate() {
        let label = media.label(index + 1);
        parts.push(Part::Text(format!("{label} in the result of {tool}:")));
        parts.push(Part::Media(media.clone()));
    }
    parts
}

pub(super) fn not_json(cause: serde_json::Error) -> Error {
    Error::other(format!("the tool's result is not JSON: {cause}"))
}
