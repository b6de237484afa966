//! Models that run in this process: a decoder that llguidance holds to schemas, and BERT encoders.

mod bert;
mod config;
mod cross_encoder;
mod decoder;
mod download;
mod draft;
mod embedder;
mod engine;
mod files;
mod grammar;
mod kv_cache;
mod linear;
mod peft;
mod prompter;
mod rope;
mod runaway;
mod sampler;
mod scoring;
mod template;
mod thought;
#[cfg(feature = "finetune")]
pub(crate) mod train;
mod utf8;
mod vocabulary;
mod weight_cache;
mod weights;
mod word_pieces;
mod worker;
mod writer;

use std::fmt::Display;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use dspy_kernels::Precision;
use lru::LruCache;

use self::config::Config;
pub(crate) use self::cross_encoder::LocalCrossEncoder;
pub(crate) use self::embedder::LocalEmbedder;
use self::engine::Engine;
use self::grammar::SchemaChecks;
use self::prompter::cannot_think;
use self::template::Template;
use self::worker::Worker;
use crate::error::{Error, ErrorKind, Result};
use crate::hub::{Hub, Repo, is_repo_id};
use crate::lm::builder::EmbeddedName;
use crate::lm::{Lora, Part, Provider, Reply, Request, Settings, Sink};
use crate::record::Enforcement;
use crate::schema::Schema;
use crate::util::sync::lock;

/// How many versions of a model stay loaded. Each adapter has its own, merged into the weights.
const MAX_LOADED: NonZero<usize> = NonZero::new(8).unwrap();

/// A language model that runs in this process. It loads on first use.
pub(crate) struct Local {
    source: ModelSource,
    precision: Precision,
    /// Whether the model is known to have no thinking, before it is loaded.
    never_thinks: bool,
    workers: Mutex<LruCache<Option<Lora>, Arc<Worker<Engine>>>>,
    schema_checks: SchemaChecks,
}

#[derive(Clone)]
enum ModelSource {
    Folder(PathBuf),
    Hub(String),
}

impl Local {
    pub(crate) fn new(name: EmbeddedName) -> Result<Self> {
        let source = ModelSource::new(name.checkpoint)?;
        let mut never_thinks = name.is_default();
        if let ModelSource::Folder(folder) = &source {
            Config::read(folder)?;
            never_thinks = Template::load(folder).is_ok_and(|template| !template.can_think);
        }
        Ok(Self {
            source,
            precision: precision_of(name),
            never_thinks,
            workers: Mutex::new(LruCache::new(MAX_LOADED)),
            schema_checks: SchemaChecks::new(),
        })
    }

    fn worker(&self, lora: &Option<Lora>) -> Result<Arc<Worker<Engine>>> {
        let start = || {
            let (source, precision, lora) = (self.source.clone(), self.precision, lora.clone());
            let load = move || {
                Engine::load(&source.folder(download::language_model)?, precision, lora.as_ref())
            };
            Worker::start(load).map(Arc::new)
        };
        lock(&self.workers).try_get_or_insert_ref(lora, start).cloned()
    }
}

fn precision_of(name: EmbeddedName) -> Precision {
    if name.is_4_bit { Precision::Bits4 } else { Precision::Bits8 }
}

impl ModelSource {
    fn new(name: &str) -> Result<Self> {
        if Path::new(name).is_dir() {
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
        self.worker(&request.lora)?.ask(request.clone(), sink).await
    }

    fn supports_probabilities(&self) -> bool {
        true
    }

    fn check_settings(&self, settings: &Settings) -> Result<()> {
        if self.never_thinks && settings.reasoning.is_some_and(|reasoning| reasoning.budget() > 0) {
            return Err(cannot_think());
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
