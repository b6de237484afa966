//! The built-in prompt format.

use serde_json::{Map, Value};

use super::{Adapter, PromptSpec};
use crate::error::Result;
use crate::program::rules::list_failures;
use crate::program::{DataFormat, SchemaFormat};
use crate::record::{Enforcement, Failure};
use crate::schema::notes::Detail;
use crate::schema::{Dialect, Schema};

/// The default [`Adapter`]: inputs as `name: value` lines, and replies in JSON.
///
/// It follows the predictor's [`SchemaFormat`] and [`DataFormat`]. Your own adapter can call it for
/// the messages that it does not change.
#[derive(Debug, Clone, Copy, Default)]
pub struct JsonAdapter;

impl Adapter for JsonAdapter {
    fn write_system(&self, spec: &PromptSpec) -> Result<String> {
        let format = schema_format(spec);
        let is_native = spec.enforcement == Enforcement::Native;
        let mut lines = vec![spec.instruction.clone()];
        if format != SchemaFormat::Hidden {
            lines.extend(spec.input.notes(Detail::Descriptions));
        }
        match format {
            SchemaFormat::Compact => {
                lines.push(format!("Reply in JSON:\n{}", spec.output.compact()));
            }
            SchemaFormat::JsonSchema => {
                let schema = spec.output.translate(Dialect::Plain);
                let schema = schema.unwrap_or(spec.output.json_schema());
                lines.push(format!("Reply in JSON that fits this schema:\n{schema}"));
            }
            _ if is_native => {}
            _ => lines.push("Reply in JSON.".into()),
        }
        let detail = match (format, is_native) {
            (SchemaFormat::Auto, false) => Some(Detail::Labels),
            (SchemaFormat::Notes, false) => Some(Detail::Constraints),
            (SchemaFormat::Notes, true) => Some(Detail::Descriptions),
            _ => None,
        };
        lines.extend(detail.into_iter().flat_map(|detail| spec.output.notes(detail)));
        Ok(lines.join("\n"))
    }

    fn write_input(&self, spec: &PromptSpec, fields: &Map<String, Value>) -> Result<String> {
        match spec.format.data {
            DataFormat::Json => Ok(field_lines(fields)),
            #[cfg(feature = "toon")]
            DataFormat::Toon => toon_format::encode_default(fields).map_err(super::input::invalid),
        }
    }

    fn write_output(&self, _: &PromptSpec, fields: &Map<String, Value>) -> Result<String> {
        Ok(serde_json::to_string(fields)?)
    }

    fn write_feedback(&self, spec: &PromptSpec, failures: &[Failure]) -> String {
        let mut text = format!("That reply was rejected:\n{}", list_failures(failures));
        let has_wrong_value = failures.iter().any(|failure| failure.found.is_some());
        // Told only to correct it, a model makes up a value that fits. A repeated one is an error.
        if has_wrong_value {
            text += "If a rejected value is the true one, keep it: never change a fact to fit. ";
        }
        text += "Reply again with the whole answer, corrected, in JSON";
        if has_wrong_value && !shows_type(spec) {
            format!("{text}:\n{}", spec.output.without_descriptions().compact())
        } else {
            text + "."
        }
    }

    fn replies_in_json(&self) -> bool {
        true
    }

    fn enforced_schema(&self, spec: &PromptSpec) -> Option<Schema> {
        match spec.enforcement {
            Enforcement::Prompt { .. } => None,
            // A hosted API shows the model the schema, which it should not see twice.
            Enforcement::Native if shows_type(spec) => None,
            Enforcement::Native if schema_format(spec) != SchemaFormat::Notes => {
                Some(spec.output.clone())
            }
            _ => Some(spec.output.without_descriptions()),
        }
    }
}

/// The predictor's format, made to suit what the server does with a schema.
fn schema_format(spec: &PromptSpec) -> SchemaFormat {
    use SchemaFormat::{Auto, Compact, Hidden, Notes};
    match (spec.format.schema, &spec.enforcement) {
        (Auto | Hidden | Notes, Enforcement::Prompt { .. }) => Compact,
        (format, _) => format,
    }
}

/// Whether the system message has the whole output type.
fn shows_type(spec: &PromptSpec) -> bool {
    matches!(schema_format(spec), SchemaFormat::Compact | SchemaFormat::JsonSchema)
}

/// A value is JSON on one line, so nothing in it can start a line and pose as another field.
fn field_lines(fields: &Map<String, Value>) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || "_- ".contains(character);
    let lines = fields.iter().map(|(name, value)| {
        if name.chars().all(is_plain) {
            format!("{name}: {value}")
        } else {
            format!("{}: {value}", Value::from(&name[..]))
        }
    });
    let mut text = lines.collect::<Vec<_>>().join("\n");
    // JSON leaves these line breaks unescaped.
    for (line_break, escape) in
        [("\u{85}", "\\u0085"), ("\u{2028}", "\\u2028"), ("\u{2029}", "\\u2029")]
    {
        if text.contains(line_break) {
            text = text.replace(line_break, escape);
        }
    }
    text
}
