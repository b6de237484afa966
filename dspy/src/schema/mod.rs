//! Placeholder with the final signatures; the real module replaces it shortly.
use crate::error::{Error, Result};
use serde_json::Value;
use std::sync::Arc;

/// The subset of JSON Schema that a provider accepts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// OpenAI's strict mode, also on Azure and OpenRouter.
    OpenAi,
    Anthropic,
    Gemini,
    /// llama.cpp, vLLM, Ollama and gateways to hosted models.
    Compatible,
    /// The embedded model's grammar engine.
    Llguidance,
    /// Plain JSON Schema, for tools that are not strict. Never fails.
    Plain,
}

/// A compiled schema.
#[derive(Debug, Clone, serde::Serialize)]
pub struct Schema(Arc<Value>);

impl Schema {
    /// Of a type.
    pub fn of<T: schemars::JsonSchema + ?Sized>() -> Self {
        Self(Arc::new(schemars::schema_for!(T).to_value()))
    }
    /// From JSON.
    pub fn from_json(json: Value) -> Result<Self> {
        Ok(Self(Arc::new(json)))
    }
    /// The JSON Schema.
    pub fn json_schema(&self) -> &Value {
        &self.0
    }
    /// Decodes.
    pub fn decode(&self, reply: &str) -> Result<Value> {
        serde_json::from_str(reply).map_err(Error::other)
    }
    /// The schema in a provider's dialect (made once, then cached), or why it cannot be expressed.
    pub(crate) fn translate(&self, _dialect: Dialect) -> Result<&Value, &str> {
        Ok(&self.0)
    }
}
