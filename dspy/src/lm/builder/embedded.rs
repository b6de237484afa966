//! What the builders need to know about models that run in this process.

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
pub(crate) const DEFAULT_EMBEDDED_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// What follows the `local` prefix. The prefix alone stands for the default model.
pub(crate) fn embedded_name(model: &str) -> Option<&str> {
    if model == "local" { Some("") } else { model.strip_prefix("local/") }
}

/// The sizes and times of a local model's files, so that new weights get no old cached replies.
pub(crate) fn folder_stamp(model: &str) -> String {
    let files = embedded_name(model)
        .and_then(|folder| std::fs::read_dir(folder).ok())
        .into_iter()
        .flatten();
    let files = files.filter_map(|file| file.and_then(|entry| entry.path().metadata()).ok());
    let mut stamps: Vec<_> = files
        .filter(|file| file.is_file())
        .map(|file| format!(" {} {:?}", file.len(), file.modified().ok()))
        .collect();
    stamps.sort();
    stamps.concat()
}

#[cfg(feature = "local")]
pub(super) fn embedded_provider(name: &str) -> Result<Arc<dyn DynProvider>> {
    Ok(Arc::new(crate::local::Local::new(name)?))
}

#[cfg(not(feature = "local"))]
pub(super) fn embedded_provider(_name: &str) -> Result<Arc<dyn DynProvider>> {
    Err(missing_local_feature())
}

#[cfg(not(feature = "local"))]
pub(crate) fn missing_local_feature() -> Error {
    let message = "`local` models need the crate's `local` feature: `cargo add dspy -F local`";
    Error::new(ErrorKind::Config, message)
}
