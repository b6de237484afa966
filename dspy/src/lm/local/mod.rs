//! The embedded model: a Llama-architecture checkpoint on candle, held to schemas by llguidance.

mod bert;
mod bounds;
mod config;
mod embedder;
mod engine;
mod files;
mod grammar;
mod hub;
mod kv_cache;
mod llama;
mod sampler;
mod template;
mod vocabulary;
mod weights;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::{Mutex, mpsc};

use self::config::Config;
pub(crate) use self::embedder::LocalEmbedder;
use self::engine::Engine;
use self::grammar::Verdicts;
use self::hub::{Download, Models};
use super::hub::is_repo_id;
use super::{Delta, Part, Provider, Reply, Request, Sink};
use crate::error::{Error, ErrorKind, Result};
use crate::record::Enforcement;
use crate::schema::Schema;

const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// A model that runs in this process. It loads on first use, and answers one call at a time.
pub(crate) struct Local {
    source: Source,
    engine: Arc<Mutex<Option<Engine>>>,
    verdicts: Verdicts,
}

#[derive(Clone)]
enum Source {
    Folder(PathBuf),
    Hub(String),
}

/// What the worker thread tells the call that waits for it.
enum Progress {
    Text(String),
    Done(Box<Result<Reply>>),
}

/// The worker thread's line to the call.
struct Caller(mpsc::UnboundedSender<Progress>);

impl Caller {
    fn tell(&self, progress: Progress) {
        // A caller that has gone is noticed by `still_waits`.
        let _ = self.0.send(progress);
    }

    fn still_waits(&self) -> Result<()> {
        if self.0.is_closed() { Err(fault("the call was dropped")) } else { Ok(()) }
    }
}

impl Local {
    /// A model from a folder or a hub id. An empty name or `default` is the default model.
    pub(crate) fn new(name: &str) -> Result<Self> {
        let source = Source::new(name, DEFAULT_MODEL)?;
        if let Source::Folder(folder) = &source {
            Config::read(folder)?;
        }
        Ok(Self { source, engine: Arc::default(), verdicts: Verdicts::new() })
    }
}

impl Source {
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

    /// The model's folder, which `fill` downloads if need be. It blocks.
    fn folder(&self, fill: impl AsyncFn(&Download) -> Result<()>) -> Result<PathBuf> {
        match self {
            Self::Folder(folder) => Ok(folder.clone()),
            Self::Hub(id) => Models::from_env()?.folder(id, fill),
        }
    }
}

/// A thread of its own, not the runtime's blocking pool: a load goes on after its call has timed
/// out, so that the next call gains from it, and must not hold up a shutdown.
fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    std::thread::Builder::new().name("dspy-local".into()).spawn(work).map(drop).map_err(fault)
}

fn catching_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(fault(text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("it panicked")))
    })
}

impl Provider for Local {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        self.stream(request, &|_| {}).await
    }

    async fn stream(&self, request: &Request, sink: Sink<'_>) -> Result<Reply> {
        refuse_unsupported(request)?;
        let mut slot = Arc::clone(&self.engine).lock_owned().await;
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let (source, request, caller) = (self.source.clone(), request.clone(), Caller(sender));
        spawn(move || {
            let reply = catching_panics(|| {
                let load = || Engine::load(&source.folder(hub::language_model)?);
                // Out of its slot, so that a panic discards the engine and the next call reloads.
                let mut engine = slot.take().map_or_else(load, Ok)?;
                let reply = engine.answer(&request, &caller);
                *slot = Some(engine);
                reply
            });
            caller.tell(Progress::Done(Box::new(reply)));
        })?;
        loop {
            match receiver.recv().await {
                Some(Progress::Text(text)) => sink(Delta::Text(text)),
                Some(Progress::Done(reply)) => return *reply,
                None => return Err(fault("its thread ended without an answer")),
            }
        }
    }

    fn enforcement(&self, schema: &Schema) -> Enforcement {
        match self.verdicts.objection_to(schema) {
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
    let mut error = Error::new(ErrorKind::Server, format!("the embedded model failed: {cause}"));
    error.0.retryable = false;
    error
}
