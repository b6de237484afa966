//! Rewrites a schema in the subset of JSON Schema that a provider accepts.
//!
//! A server that enforces a schema does so token by token, so it cannot refuse a value. It can only
//! steer the model to another one: under `"type": "integer"`, 19.99 comes out as 1999. A server is
//! therefore sent the shape alone. Ranges, lengths, patterns and formats are put into words for
//! the model, and the decoder checks them.
//!
//! A shape that a provider lacks is replaced by one that the aligner reads back.

mod constraints;
mod limits;
mod write;

use serde_json::Value;

use super::node::Graph;

/// A subset of JSON Schema that a server takes. See [`Schema::translate`](super::Schema::translate).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// OpenAI's strict mode, also on Azure and OpenRouter.
    OpenAi,
    /// Anthropic's structured outputs.
    Anthropic,
    /// Gemini's `responseJsonSchema`.
    Gemini,
    /// llama.cpp, vLLM, Ollama and gateways to hosted models.
    Compatible,
    /// The embedded model's grammar engine.
    Llguidance,
    /// The shape in ordinary JSON Schema, for tools that are not strict. A server may enforce
    /// their parameters all the same. Never fails.
    Tool,
    /// Ordinary JSON Schema with every constraint as a keyword, for prompts and files. It must not
    /// be sent to a server as a schema. Never fails.
    Plain,
}

pub(super) const DIALECTS: usize = Dialect::Plain as usize + 1;

impl Dialect {
    /// Whether every field has to be listed as required, and maps and tuples rewritten.
    ///
    /// Anthropic and llama.cpp allow optional fields but write them last, which would lose the
    /// field order. An OpenAI-compatible server may be a gateway to OpenAI itself.
    fn is_strict(self) -> bool {
        matches!(self, Self::OpenAi | Self::Anthropic | Self::Compatible)
    }

    fn is_hosted(self) -> bool {
        matches!(self, Self::OpenAi | Self::Anthropic | Self::Gemini)
    }
}

pub(super) fn has_constraints(graph: &Graph) -> bool {
    graph.nodes.iter().any(|node| !constraints::in_words(&node.kind).is_empty())
}

/// The schema in `dialect`, or why it cannot be written in it. `described` says whether it carries
/// the descriptions of its types and fields.
pub(super) fn translate(graph: &Graph, dialect: Dialect, described: bool) -> Result<Value, String> {
    limits::check_shape(graph, dialect)?;
    let schema = write::write(graph, dialect, described && dialect != Dialect::Llguidance);
    limits::check_size(&schema, dialect)?;
    Ok(schema)
}
