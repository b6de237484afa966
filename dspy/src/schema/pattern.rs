//! A string's `pattern`, compiled.

use std::fmt;

use regex::Regex;

#[derive(Clone)]
pub(crate) struct Pattern {
    /// The pattern as the schema has it, which is what a model is shown.
    source: String,
    regex: Regex,
}

impl Pattern {
    /// A pattern in the `regex` crate's syntax, as a Rust type declares it.
    pub fn rust(source: &str) -> Option<Self> {
        Some(Self { source: source.into(), regex: Regex::new(source).ok()? })
    }

    /// A pattern from a JSON Schema, where `\d`, `\w` and `\b` are about ASCII alone.
    pub fn json_schema(source: &str) -> Option<Self> {
        let mut translated = String::with_capacity(source.len());
        let mut chars = source.chars();
        while let Some(c) = chars.next() {
            if c != '\\' {
                translated.push(c);
                continue;
            }
            match chars.next()? {
                'd' => translated.push_str("[0-9]"),
                'D' => translated.push_str("[^0-9]"),
                'w' => translated.push_str("[0-9A-Za-z_]"),
                'W' => translated.push_str("[^0-9A-Za-z_]"),
                'b' => translated.push_str(r"(?-u:\b)"),
                // The `regex` crate would take these two for word boundaries.
                literal @ ('<' | '>') => translated.push(literal),
                other => translated.extend(['\\', other]),
            }
        }
        Some(Self { source: source.into(), regex: Regex::new(&translated).ok()? })
    }

    pub fn as_str(&self) -> &str {
        &self.source
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}
