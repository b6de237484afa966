//! Finds a number that a server's grammar may have cut short.
//!
//! llama.cpp's grammar ends a number after 16 digits on either side of the point, so a 19-digit id
//! comes back as a valid but wrong number. No schema lifts that limit for every number.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;

use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Lm, Reply, Request};
use crate::record::Enforcement;
use crate::schema::Schema;

/// A model that writes three digits to a token may stop at 15, where its next token does not fit.
const DIGITS_AT_LIMIT: RangeInclusive<usize> = 15..=16;

/// The cause of the error that [`check`] gives.
#[derive(Debug)]
pub(super) struct CutNumber;

impl fmt::Display for CutNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the server's grammar may have cut a long number short")
    }
}

impl std::error::Error for CutNumber {}

/// Passes the reply on, unless it was written under a grammar and has a number at the limit.
pub(super) fn check(lm: &Lm, request: &Request, reply: Reply) -> Result<Reply> {
    let is_grammar = |schema: &Schema| lm.enforcement(schema) == Enforcement::Grammar;
    let in_text = request
        .schema
        .as_ref()
        .is_some_and(|schema| is_grammar(schema) && has_number_at_limit(reply.text()));
    let in_calls = reply.tool_calls().iter().any(|call| has_number_at_limit(&call.arguments))
        && request.tools.iter().any(|tool| is_grammar(&tool.parameters));
    if in_text || in_calls {
        let error = Error::other(CutNumber).with_kind(ErrorKind::Truncated);
        return Err(error.with_raw_reply(reply.text()));
    }
    Ok(reply)
}

/// The same model, asked in a way that no grammar applies to. A server holds a native tool call to
/// a grammar too, so the tools go in the prompt with the schema.
pub(super) fn without_grammar(lm: &Lm) -> Result<Lm> {
    lm.to_builder().enforcement(fallback_enforcement()).supports_tools(false).build()
}

/// What becomes of a schema in the one request that follows a cut number.
pub(crate) fn fallback_enforcement() -> Enforcement {
    Enforcement::Prompt { reason: CutNumber.to_string() }
}

fn has_number_at_limit(json: &str) -> bool {
    // Few replies have so many digits in a row, and this is far quicker than the search below.
    let mut digit_runs = json.as_bytes().split(|byte| !byte.is_ascii_digit());
    if !digit_runs.any(|run| DIGITS_AT_LIMIT.contains(&run.len())) {
        return false;
    }
    // Strings are matched too, so that the digits inside them are passed over.
    static STRING_OR_DIGITS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|[0-9]+"#).expect("the pattern is valid"));
    STRING_OR_DIGITS
        .find_iter(json)
        .any(|found| !found.as_str().starts_with('"') && DIGITS_AT_LIMIT.contains(&found.len()))
}
