//! The three wire formats for embeddings: OpenAI's, Gemini's and Ollama's.

use serde::Deserialize;
use serde_json::Value;

use crate::embed::{CANNOT_TRUNCATE, Shaping};
use crate::error::{Error, ErrorKind, Result};
use crate::http::{HttpOptions, read_env, status};
use crate::lm::hosts::Endpoint;
use crate::lm::hosts::table::{self, GEMINI, OLLAMA};
use crate::lm::wire::json::{Json, object};
use crate::lm::wire::{gemini, malformed, parse};
use crate::record::{Spend, Usage};

#[derive(Clone, Copy)]
enum Format {
    OpenAi,
    Gemini,
    Ollama,
}

pub(crate) struct EmbeddingEndpoint {
    pub endpoint: Endpoint,
    format: Format,
}

/// The fields of all three formats' responses.
#[derive(Deserialize)]
struct EmbeddingResponse {
    #[serde(alias = "embeddings")]
    data: Option<Vec<Entry>>,
    #[serde(default, alias = "usageMetadata")]
    usage: Value,
    prompt_eval_count: Option<u64>,
    error: Option<Value>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of numbers for each text")]
enum Entry {
    Bare(Vec<f32>),
    Wrapped {
        #[serde(alias = "values")]
        embedding: Vec<f32>,
        index: Option<usize>,
    },
}

impl EmbeddingEndpoint {
    pub fn new(model: &str, options: HttpOptions, shaping: &Shaping) -> Result<Self> {
        let unsupported = |cause| Error::new(ErrorKind::Config, format!("{model}: {cause}"));
        let (host, _) = table::find(model)?;
        if !host.has_embeddings {
            let cause =
                "there are no embeddings under this prefix; use another provider, or `local`";
            return Err(unsupported(cause));
        }
        let mut endpoint = Endpoint::new(model, options, &read_env)?;
        let (format, path) = match endpoint.host.prefix {
            prefix if prefix == GEMINI.prefix => (
                Format::Gemini,
                format!("{}:batchEmbedContents", gemini::resource(endpoint.model())),
            ),
            prefix if prefix == OLLAMA.prefix => (Format::Ollama, "api/embed".into()),
            _ => (Format::OpenAi, "embeddings".into()),
        };
        if shaping.truncate && !matches!(format, Format::Ollama) {
            return Err(unsupported(CANNOT_TRUNCATE));
        }
        endpoint.url = endpoint.link.url(&path);
        Ok(Self { endpoint, format })
    }

    /// How many texts go in one request.
    pub fn batch_size(&self) -> usize {
        match self.format {
            Format::Gemini => 100,
            // OpenAI takes 2048, but their vectors as JSON could pass the limit on a response.
            Format::OpenAi | Format::Ollama => 256,
        }
    }

    pub async fn embed(&self, texts: &[&str], shaping: &Shaping) -> Result<(Vec<Vec<f32>>, Spend)> {
        let Endpoint { link, url, .. } = &self.endpoint;
        let body = self.endpoint.encode(self.body(texts, shaping), None)?;
        let answer: EmbeddingResponse = parse(&link.fetch(url, Some(body)).await?)?;
        let entries = match (answer.data, answer.error) {
            (_, Some(report)) => return Err(status::from_report(&report)),
            (entries, None) => entries.ok_or_else(|| malformed("it holds no embeddings"))?,
        };
        let counts = ["prompt_tokens", "promptTokenCount", "total_tokens"];
        let tokens = counts.iter().find_map(|name| answer.usage[name].as_u64());
        let usage = Usage::new(tokens.or(answer.prompt_eval_count).unwrap_or(0), 0);
        Ok((in_order(entries)?, Spend::new(usage, answer.usage["cost"].as_f64())))
    }

    fn body<'a>(&'a self, texts: &[&'a str], shaping: &Shaping) -> Json<'a> {
        let model = self.endpoint.model();
        let dimensions = shaping.dimensions;
        let input = || texts.iter().copied().map(Json::from).collect::<Json>();
        match self.format {
            Format::OpenAi => object! {
                "model": model, "input": input(), "dimensions": dimensions, "encoding_format": "float",
            },
            Format::Ollama => object! {
                "model": model, "input": input(), "dimensions": dimensions, "truncate": shaping.truncate,
            },
            Format::Gemini => {
                let request = |text: &&'a str| {
                    object! {
                        "model": gemini::resource(model),
                        "content": object! {"parts": vec![object! {"text": *text}]},
                        "outputDimensionality": dimensions,
                    }
                };
                object! {"requests": texts.iter().map(request).collect::<Json>()}
            }
        }
    }
}

/// Puts each vector where its `index` says, if it has one.
fn in_order(entries: Vec<Entry>) -> Result<Vec<Vec<f32>>> {
    let mut vectors = vec![None; entries.len()];
    for (place, entry) in entries.into_iter().enumerate() {
        let (place, vector) = match entry {
            Entry::Bare(vector) => (place, vector),
            Entry::Wrapped { embedding, index } => (index.unwrap_or(place), embedding),
        };
        match vectors.get_mut(place) {
            Some(slot @ None) => *slot = Some(vector),
            _ => return Err(malformed(&format!("the index {place} is repeated or out of range"))),
        }
    }
    Ok(vectors.into_iter().flatten().collect())
}
