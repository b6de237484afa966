//! Rewrites a schema in the subset of JSON Schema that a provider accepts.
//!
//! A shape that a provider lacks is replaced by one that the aligner reads back. A constraint that
//! it lacks moves into the description, and is checked locally like every other.

mod limits;
mod write;

use serde_json::Value;

use super::node::Graph;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// OpenAI's strict mode, also on Azure and OpenRouter.
    OpenAi,
    Anthropic,
    Gemini,
    /// llama.cpp, vLLM, Ollama and gateways to hosted models.
    Compatible,
    /// The embedded model's grammar engine.
    #[cfg_attr(not(feature = "local"), allow(dead_code))]
    Llguidance,
    /// Plain JSON Schema, for tools that are not strict. Never fails.
    Plain,
}

pub(super) const DIALECTS: usize = Dialect::Plain as usize + 1;

const COMMON_FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

impl Dialect {
    /// Whether every field has to be listed as required, and maps and tuples rewritten.
    ///
    /// Anthropic and llama.cpp allow optional fields but write them last, which would lose the
    /// field order. An OpenAI-compatible server may be a gateway to OpenAI itself.
    fn is_strict(self) -> bool {
        matches!(self, Self::OpenAi | Self::Anthropic | Self::Compatible)
    }

    fn takes_any_value(self) -> bool {
        matches!(self, Self::Compatible | Self::Llguidance | Self::Plain)
    }

    fn takes_number_bound(self, bound: f64) -> bool {
        match self {
            Self::Anthropic => false,
            Self::Plain => true,
            // Servers read bounds as floats, which past this size are no longer exact.
            _ => bound.abs() < 2_f64.powi(53),
        }
    }

    fn takes_string_length(self, len: usize) -> bool {
        match self {
            Self::OpenAi | Self::Anthropic | Self::Gemini => false,
            _ => self.takes_item_count(len),
        }
    }

    fn takes_item_count(self, count: usize) -> bool {
        match self {
            Self::Anthropic => false,
            // Grammars spell out each repetition, and refuse to for long.
            Self::Compatible | Self::Llguidance => count <= 1000,
            _ => true,
        }
    }

    fn takes_format(self, format: &str) -> bool {
        match self {
            Self::Plain => true,
            Self::Gemini => COMMON_FORMATS[..3].contains(&format),
            _ => COMMON_FORMATS.contains(&format),
        }
    }

    /// Regex engines differ, so only syntax that they all share is sent.
    fn takes_pattern(self, pattern: &str) -> bool {
        let mut escapes = pattern.split('\\').skip(1).filter_map(|it| it.chars().next());
        let is_common = !["(?", "[[:", "&&", "--", "~~"].iter().any(|it| pattern.contains(it));
        match self {
            Self::Plain => true,
            Self::Gemini => false,
            // llama.cpp needs anchors at the ends only, knows no `\d`, and lets `.` or `[^a]` write
            // a bare quote.
            Self::Compatible => {
                let inner = pattern.strip_prefix('^').and_then(|it| it.strip_suffix('$'));
                is_common
                    && inner.is_some_and(|it| {
                        !it.contains(['^', '$', '\\', '"', '.'])
                            && !["*?", "+?", "??", "}?"].iter().any(|lazy| it.contains(lazy))
                    })
            }
            _ => is_common && escapes.all(|c| !c.is_alphanumeric() || "dws".contains(c)),
        }
    }
}

/// The schema in `dialect`, or why it cannot be written in it.
pub(super) fn translate(graph: &Graph, dialect: Dialect, described: bool) -> Result<Value, String> {
    limits::check_shape(graph, dialect)?;
    let schema = write::write(graph, dialect, described && dialect != Dialect::Llguidance);
    limits::check_size(&schema, dialect)?;
    Ok(schema)
}
