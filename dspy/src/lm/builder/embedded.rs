//! What the builders need to know about models that run in this process.

use std::path::Path;
use std::sync::Arc;

use crate::error::{Error, ErrorKind, Result};
use crate::http::HttpOptions;
use crate::lm::boxed::DynProvider;

pub(crate) fn refuse_http_options(model: &str, http: &HttpOptions) -> Result<()> {
    let Some(option) = http.any_set() else { return Ok(()) };
    let message = format!(
        "{model} runs in this process, so `{option}` would do nothing; leave it unset, or reach a \
         server with the prefix `openai-compatible`"
    );
    Err(Error::new(ErrorKind::Config, message))
}

/// The model that `local` stands for.
const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
const FOUR_BIT_SUFFIX: &str = ":q4";

/// What follows the `local` prefix, or `default` if the name leaves the choice open.
pub(crate) fn after_local<'a>(model: &'a str, default: &'a str) -> Option<&'a str> {
    match model {
        "local" | "local/" | "local/default" => Some(default),
        _ => model.strip_prefix("local/"),
    }
}

/// The name of an embedded language model, taken apart.
#[derive(Debug, Clone, Copy)]
pub(crate) struct EmbeddedName<'a> {
    /// A folder, or an id on the hub.
    pub checkpoint: &'a str,
    #[cfg_attr(not(feature = "local"), expect(dead_code, reason = "only the engine reads it"))]
    pub is_4_bit: bool,
}

impl<'a> EmbeddedName<'a> {
    pub fn of(model: &'a str) -> Option<Self> {
        let stem = model.strip_suffix(FOUR_BIT_SUFFIX);
        let checkpoint = after_local(stem.unwrap_or(model), DEFAULT_MODEL)?;
        Some(Self { checkpoint, is_4_bit: stem.is_some() })
    }

    #[cfg(feature = "local")]
    pub fn is_default(self) -> bool {
        self.checkpoint == DEFAULT_MODEL
    }
}

/// The stamp of a model that is in a folder, so that new weights get no old cached replies.
pub(crate) fn folder_stamp(model: &str) -> String {
    EmbeddedName::of(model).map(|name| files_stamp(Path::new(name.checkpoint))).unwrap_or_default()
}

/// The sizes and times of the files in a folder.
pub(crate) fn files_stamp(folder: &Path) -> String {
    let files = std::fs::read_dir(folder).into_iter().flatten();
    let files = files.filter_map(|file| file.and_then(|entry| entry.path().metadata()).ok());
    let mut stamps: Vec<_> = files
        .filter(|file| file.is_file())
        .map(|file| format!(" {} {:?}", file.len(), file.modified().ok()))
        .collect();
    stamps.sort();
    stamps.concat()
}

#[cfg(feature = "local")]
pub(super) fn embedded_provider(name: EmbeddedName) -> Result<Arc<dyn DynProvider>> {
    Ok(Arc::new(crate::local::Local::new(name)?))
}

#[cfg(not(feature = "local"))]
pub(super) fn embedded_provider(_name: EmbeddedName) -> Result<Arc<dyn DynProvider>> {
    Err(missing_local_feature())
}

#[cfg(not(feature = "local"))]
pub(crate) fn missing_local_feature() -> Error {
    let message = "`local` models need the crate's `local` feature: `cargo add dspy -F local`";
    Error::new(ErrorKind::Config, message)
}
