//! The embedded model: a Llama-architecture checkpoint on candle, held to schemas by llguidance.

mod attention;
mod bert;
mod config;
mod download;
mod embedder;
mod engine;
mod files;
mod grammar;
mod kv_cache;
mod linear;
mod llama;
mod runaway;
mod sampler;
mod scoring;
mod template;
mod vocabulary;
mod weights;
mod worker;
mod writer;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use self::config::Config;
pub(crate) use self::embedder::LocalEmbedder;
use self::engine::Engine;
use self::grammar::SchemaChecks;
use self::worker::Worker;
use crate::error::{Error, ErrorKind, Result};
use crate::hub::{Hub, Repo, is_repo_id};
use crate::lm::builder::DEFAULT_EMBEDDED_MODEL;
use crate::lm::{Delta, Part, Provider, Reply, Request, Settings, Sink};
use crate::record::Enforcement;
use crate::schema::Schema;

type Computed<T = candle_core::Tensor> = candle_core::Result<T>;

/// A model that runs in this process. It loads on first use.
pub(crate) struct Local {
    worker: Worker<Engine>,
    schema_checks: SchemaChecks,
}

enum ModelSource {
    Folder(PathBuf),
    Hub(String),
}

impl Local {
    /// A model from a folder or a hub id. An empty name or `default` is the default model.
    pub(crate) fn new(name: &str) -> Result<Self> {
        let source = ModelSource::new(name, DEFAULT_EMBEDDED_MODEL)?;
        if let ModelSource::Folder(folder) = &source {
            Config::read(folder)?;
        }
        let worker =
            Worker::start(move || Engine::load(&source.folder(download::language_model)?))?;
        Ok(Self { worker, schema_checks: SchemaChecks::new() })
    }
}

impl ModelSource {
    fn or_default<'a>(name: &'a str, default: &'a str) -> &'a str {
        if matches!(name, "" | "default") { default } else { name }
    }

    fn new(name: &str, default: &str) -> Result<Self> {
        if Self::or_default(name, default) != name {
            Ok(Self::Hub(default.into()))
        } else if Path::new(name).is_dir() {
            // Absolute, because the working directory may change before the first call.
            let folder = std::path::absolute(name).map_err(files::io_error(Path::new(name)))?;
            Ok(Self::Folder(folder))
        } else if is_repo_id(name) {
            Ok(Self::Hub(name.into()))
        } else {
            let message = format!(
                "`{name}` is neither a folder nor a Hugging Face model id; \
                 write `local/<owner>/<model>`, `local/./relative/folder` or `local//absolute/folder`"
            );
            Err(Error::new(ErrorKind::Config, message))
        }
    }

    /// The model's folder, which `fetch_files` fills if need be. It blocks.
    fn folder(&self, fetch_files: impl AsyncFn(&mut Repo) -> Result<PathBuf>) -> Result<PathBuf> {
        match self {
            Self::Folder(folder) => Ok(folder.clone()),
            Self::Hub(id) => download::model_folder(&Hub::from_env(), id, fetch_files),
        }
    }
}

impl Provider for Local {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        self.stream(request, &|_| {}).await
    }

    async fn stream(&self, request: &Request, sink: Sink<'_>) -> Result<Reply> {
        refuse_unsupported(request)?;
        self.worker.ask(request.clone(), |text| sink(Delta::Text(text))).await
    }

    fn supports_probabilities(&self) -> bool {
        true
    }

    fn check_settings(&self, settings: &Settings) -> Result<()> {
        if settings.reasoning.is_some_and(|reasoning| reasoning.budget() > 0) {
            let message = "the embedded model has no `reasoning`; use `ChainOfThought`";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(())
    }

    fn enforcement(&self, schema: &Schema) -> Enforcement {
        match self.schema_checks.why_unenforceable(schema) {
            None => Enforcement::Grammar,
            Some(reason) => Enforcement::Prompt { reason },
        }
    }
}

fn refuse_unsupported(request: &Request) -> Result<()> {
    let mut parts = request.messages.iter().flat_map(|message| &message.parts);
    let message = match parts.find(|part| !matches!(part, Part::Text(_))) {
        None if request.tools.is_empty() => return Ok(()),
        Some(Part::Media(_)) => {
            "the embedded model reads text only; use a hosted model for images, documents and audio"
        }
        _ => "the embedded model has no native tool calls; ask for the call as a typed output",
    };
    Err(Error::new(ErrorKind::Unsupported, message))
}

/// A failure inside the engine. The same request would fail again, so it is not retried.
fn fault(cause: impl Display) -> Error {
    Error::new(ErrorKind::Server, format!("the embedded model failed: {cause}"))
        .with_retryable(false)
}
