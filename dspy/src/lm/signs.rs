//! Reads the cause of a refusal from a server's words.

use crate::error::{Error, ErrorKind};

/// Whether a server's refusal may be about the request's schema.
pub(crate) fn blames_schema(error: &Error) -> bool {
    const SIGNS: &[&str] = &[
        "schema",
        "grammar",
        "responseformat",
        "outputformat",
        "outputconfig.format",
        "text.format",
        "structuredoutput",
        "jsonmode",
        // This is all that Gemini says of a schema that is too complex.
        "requestcontainsaninvalidargument",
    ];
    error.kind() == ErrorKind::BadRequest && mentions_any(error, SIGNS)
}

/// Whether the error's message has one of `signs`, whatever its case and its word separators.
pub(crate) fn mentions_any(error: &Error, signs: &[&str]) -> bool {
    let message = error.message().to_lowercase().replace([' ', '_', '-'], "");
    signs.iter().any(|sign| message.contains(sign))
}
