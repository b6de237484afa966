//! Checks an input against its constraints.

use std::fmt::Display;

use bumpalo::Bump;
use serde::Serialize;

use crate::error::{Error, ErrorKind, Result};
use crate::record::Failure;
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

#[cfg(test)]
mod tests {
    use super::*;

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
