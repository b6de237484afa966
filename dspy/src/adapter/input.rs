//! Checks an input and writes it as the user's message.

use std::fmt::Display;

use serde_json::{Map, Value};

use super::{attachments, template};
use crate::context::DataFormat;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Message, Part, Role};
use crate::program::Shape;
use crate::record::Failure;
use crate::schema::read::{Fault, Raw, read_whole};
use crate::schema::{MAX_DEPTH, Mode, Schema};

pub(super) fn invalid(cause: impl Display) -> Error {
    Error::new(ErrorKind::Input, format!("the input cannot be used: {cause}"))
}

/// The input as JSON text, if it meets its constraints.
///
/// The compiler has already seen to a typed input's fields. A run-time one may also lack a field
/// or misspell it, and has its defaults filled in here.
pub(crate) fn check_input(
    schema: &Schema,
    json: serde_json::Result<String>,
    typed: bool,
) -> Result<String> {
    let json = json.map_err(invalid)?;
    let raw = read_whole(&json).map_err(|fault| match fault {
        Fault::TooDeep => invalid(format_args!("it nests more than {MAX_DEPTH} levels deep")),
        _ => invalid("it is not JSON"),
    })?;
    let Raw::Object(entries) = &raw else {
        return Err(invalid("it must be an object of named fields"));
    };
    let mut fitted =
        schema.fit(&raw, json.len(), Mode { exact: true, partial: typed, ..Mode::default() });
    let graph = schema.graph();
    if !typed
        && graph.has_only_named_fields()
        && let Some((key, _)) =
            entries.iter().find(|(key, _)| graph.fields().iter().all(|field| field.name != *key))
    {
        fitted = Err(vec![Failure::new("only the signature's inputs", format!("the key {key:?}"))]);
    }
    match fitted {
        Ok(fitted) => Ok(if typed { json } else { fitted }),
        Err(failures) => Err(Error::new(ErrorKind::Input, "the input breaks its constraints")
            .with_failures(failures)),
    }
}

pub(super) fn user_message(
    shape: &Shape,
    format: DataFormat,
    fields: Map<String, Value>,
) -> Result<Message> {
    let (fields, attachments) = attachments::take_out(shape.input.graph(), fields)?;
    let text = match (shape.template, format) {
        (Some(template), _) => template::fill(template, &fields),
        // Providers refuse an empty message.
        _ if fields.is_empty() => "Go ahead.".into(),
        (None, DataFormat::Json) => lines(&fields),
        #[cfg(feature = "toon")]
        (None, DataFormat::Toon) => toon_format::encode_default(&fields).map_err(invalid)?,
    };
    Ok(Message::new(Role::User, attachments.into_iter().chain([Part::Text(text)])))
}

/// A value is JSON on one line, so nothing in it can start a line and pose as another field.
fn lines(fields: &Map<String, Value>) -> String {
    let line = |(name, value): (&String, &Value)| {
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | ' '));
        if is_plain {
            format!("{name}: {value}")
        } else {
            format!("{}: {value}", Value::from(&name[..]))
        }
    };
    let text = fields.iter().map(line).collect::<Vec<_>>().join("\n");
    // JSON leaves these line breaks unescaped.
    [('\u{85}', "\\u0085"), ('\u{2028}', "\\u2028"), ('\u{2029}', "\\u2029")].into_iter().fold(
        text,
        |text, (c, escape)| if text.contains(c) { text.replace(c, escape) } else { text },
    )
}
