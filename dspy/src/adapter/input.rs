//! Checks an input and writes it as the user's message.

use std::fmt::{Display, Write};

use bumpalo::Bump;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{attachments, template};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Message, Part, Role};
use crate::program::{DataFormat, Shape};
use crate::record::Failure;
use crate::schema::node::{Kind, Node};
use crate::schema::read::{Fault, Raw, read_whole};
use crate::schema::{MAX_DEPTH, Mode, Schema, to_json_text};

pub(super) fn invalid(cause: impl Display) -> Error {
    Error::new(ErrorKind::Input, format!("the input cannot be used: {cause}"))
}

/// The input as JSON text, if it meets its constraints.
///
/// The compiler has already seen to a typed input's fields. A run-time one may also lack a field
/// or misspell it, and has its defaults filled in here.
pub(crate) fn check_input(schema: &Schema, input: &impl Serialize, typed: bool) -> Result<String> {
    check_json(schema, to_json_text(input).map_err(invalid)?, typed)
}

fn check_json(schema: &Schema, mut json: String, typed: bool) -> Result<String> {
    // The trace keeps this text, and a large one may have twice the room that it needs.
    json.shrink_to(4096);
    if typed && schema.is_plain() {
        return Ok(json);
    }
    let arena = Bump::new();
    let raw = read_whole(&json, &arena).map_err(|fault| match fault {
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
        (None, DataFormat::Json) => lines(&fields, 0),
        #[cfg(feature = "toon")]
        (None, DataFormat::Toon) => toon_format::encode_default(&fields).map_err(invalid)?,
    };
    Ok(Message::new(Role::User, attachments.into_iter().chain([Part::Text(text)])))
}

/// The message made straight from the input's JSON, where no field has to be taken apart.
pub(super) fn as_written(shape: &Shape, format: DataFormat, json: &str) -> Option<Message> {
    let is_special = |node: &Node| matches!(node.kind, Kind::Media | Kind::History);
    if shape.template.is_some()
        || format != DataFormat::Json
        || shape.input.graph().nodes.iter().any(is_special)
    {
        return None;
    }
    let fields: IndexMap<&str, &RawValue> = serde_json::from_str(json).ok()?;
    // Only a field that is raw JSON itself can hold a line break.
    let is_ready = !fields.is_empty() && memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_none();
    is_ready.then(|| Message::user(lines(fields, json.len())))
}

/// A value is JSON on one line, so nothing in it can start a line and pose as another field.
fn lines(fields: impl IntoIterator<Item = (impl AsRef<str>, impl Display)>, len: usize) -> String {
    let mut text = String::with_capacity(len);
    for (name, value) in fields {
        let name = name.as_ref();
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | ' '));
        // Writing to a string cannot fail.
        let _ = if is_plain {
            writeln!(text, "{name}: {value}")
        } else {
            writeln!(text, "{}: {value}", Value::from(name))
        };
    }
    text.pop();
    if text.is_ascii() {
        return text;
    }
    // JSON leaves these line breaks unescaped.
    [('\u{85}', "\\u0085"), ('\u{2028}', "\\u2028"), ('\u{2029}', "\\u2029")]
        .into_iter()
        .fold(text, |text, (c, escape)| text.replace(c, escape))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::json;

    use super::*;

    fn text(rng: &mut Rng) -> String {
        let odd = ['"', '\\', '\n', '\r', '\0', ':', ' ', '\u{85}', '\u{2028}', 'é', '🦀'];
        let len = rng.usize(..6);
        (0..len)
            .map(|_| if rng.u8(..4) == 0 { odd[rng.usize(..odd.len())] } else { rng.lowercase() })
            .collect()
    }

    fn fields(rng: &mut Rng, depth: u8) -> Map<String, Value> {
        (0..rng.usize(..4)).map(|_| (text(rng), value(rng, depth))).collect()
    }

    fn value(rng: &mut Rng, depth: u8) -> Value {
        match rng.u8(..if depth == 0 { 6 } else { 8 }) {
            0 => json!(rng.bool().then(|| rng.bool())),
            1 => rng.i64(..).into(),
            2 => rng.u64(..).into(),
            3 => f64::from_bits(rng.u64(..)).into(),
            4 => (f64::from(rng.i8(..)) / 10.0).into(),
            5 => text(rng).into(),
            6 => (0..rng.usize(..4)).map(|_| value(rng, depth - 1)).collect(),
            _ => fields(rng, depth - 1).into(),
        }
    }

    #[test]
    fn the_short_route_writes_the_same_message() {
        let any = Schema::of::<Value>();
        let shape = Shape { name: String::new(), input: any.clone(), output: any, template: None };
        let (mut rng, mut compared) = (Rng::with_seed(5), 0);
        for _ in 0..3000 {
            let json = to_json_text(&fields(&mut rng, 2)).unwrap();
            let Some(short) = as_written(&shape, DataFormat::Json, &json) else { continue };
            let long = user_message(&shape, DataFormat::Json, serde_json::from_str(&json).unwrap());
            assert_eq!(short, long.unwrap(), "{json}");
            compared += 1;
        }
        assert!(compared > 1000, "{compared}");
    }

    #[test]
    fn an_integer_that_a_prompt_would_round_is_refused() {
        #[derive(Serialize, schemars::JsonSchema)]
        struct Row<T> {
            id: T,
        }
        assert!(Schema::of::<Row<u64>>().is_plain() && Schema::of::<Row<i64>>().is_plain());
        let check = |id: i128| check_input(&Schema::of::<Row<i128>>(), &Row { id }, true);
        assert!(check(7).is_ok() && check(i128::MAX).is_err());
    }
}
