//! Files of data sets on the Hugging Face hub.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorKind, Result};
use crate::lm::hub::{self, Fetched, Hub};
use crate::util::files::io_error;
use crate::util::stored::digest;

/// A file of a data set on the Hugging Face hub, downloaded once and kept on disk.
///
/// It follows `HF_ENDPOINT`, `HF_TOKEN` and `HF_HUB_OFFLINE`.
///
/// ```no_run
/// use dspy::data::HubFile;
/// use dspy::prelude::*;
///
/// sig!(Solve: question -> answer);
///
/// # async fn run() -> Result<()> {
/// let path = HubFile::new("openai/gsm8k", "main/test-00000-of-00001.parquet").download().await?;
/// let test: Vec<ExampleOf<Solve>> = dspy::data::load(path)?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct HubFile {
    data_set: String,
    file: String,
    revision: String,
    endpoint: Option<String>,
    token: Option<String>,
    cache_dir: Option<PathBuf>,
}

impl HubFile {
    /// The file at this path in the data set `owner/name`.
    pub fn new(data_set: impl Into<String>, file: impl Into<String>) -> Self {
        let (data_set, file, revision) = (data_set.into(), file.into(), "main".into());
        Self { data_set, file, revision, endpoint: None, token: None, cache_dir: None }
    }

    /// Sets the commit, tag or branch. The default is `main`, as it was at the first download.
    pub fn revision(mut self, revision: impl Into<String>) -> Self {
        self.revision = revision.into();
        self
    }

    /// Sets the hub's address, in place of `HF_ENDPOINT`. `HF_TOKEN` is not sent there.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.endpoint = Some(url.into());
        self
    }

    /// Sets the access token, in place of `HF_TOKEN`.
    pub fn api_key(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into());
        self
    }

    /// Sets where files are kept. The default is `dspy/datasets` in `XDG_CACHE_HOME` or `~/.cache`.
    pub fn cache_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.cache_dir = Some(folder.as_ref().into());
        self
    }

    /// The file's path on disk, after downloading it if it is not there yet.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] if there is no such file, [`ErrorKind::Auth`] if it needs a token, and
    /// [`ErrorKind::Connection`] if the download breaks off. Nothing is kept then.
    pub async fn download(&self) -> Result<PathBuf> {
        let Self { data_set, file, revision, .. } = self;
        self.check_names()?;
        let hub = self.hub();
        let folder = self.folder(&hub)?;
        let path = folder.join(file);
        if path.is_file() {
            return Ok(path);
        }
        let repo = hub.repo(Some("datasets"), data_set, revision)?;
        let unwritten = |cause| io_error("write", &path, cause);
        std::fs::create_dir_all(path.parent().unwrap_or(&folder)).map_err(unwritten)?;
        // The file gets its name only once it is whole, so one that exists can be trusted.
        let partial = tempfile::NamedTempFile::new_in(&folder).map_err(unwritten)?.into_temp_path();
        let (kind, cause) = match repo.fetch(file, &partial).await? {
            Fetched::Whole => {
                partial.persist(&path).map_err(|failure| unwritten(failure.error))?;
                return Ok(path);
            }
            Fetched::Missing => (ErrorKind::Config, "the hub has no such file; check the names"),
            Fetched::Unverified => (
                ErrorKind::Protocol,
                "the server did not state its length, so it may be cut short; check HF_ENDPOINT",
            ),
        };
        Err(Error::new(
            kind,
            format!("cannot download {file} of `{data_set}` at `{revision}`: {cause}"),
        ))
    }

    /// Each name becomes part of a path or a URL, and must not lead out of it.
    fn check_names(&self) -> Result<()> {
        let is_segment = |it: &str| !matches!(it, "" | "." | "..") && !it.contains(['\\', ':']);
        let message = if !hub::is_repo_id(&self.data_set) {
            format!("`{}` is not a data set's name, which is `owner/name`", self.data_set)
        } else if !self.file.split('/').all(is_segment) {
            format!("`{}` is not a path in a data set, such as `data/train.csv`", self.file)
        } else if !self.revision.split('/').all(is_segment) {
            format!("`{}` is not a commit, tag or branch", self.revision)
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Config, message))
    }

    fn hub(&self) -> Hub {
        let mut hub = Hub::from_env();
        if let Some(endpoint) = &self.endpoint {
            (hub.endpoint, hub.token) = (endpoint.clone(), None);
        }
        Hub { token: self.token.clone().or(hub.token), ..hub }
    }

    /// Another server or revision may have other content under the same name.
    fn folder(&self, hub: &Hub) -> Result<PathBuf> {
        let cache = self.cache_dir.clone().map_or_else(|| hub::cache_folder("datasets"), Ok)?;
        let source = digest(format!("{}\n{}", hub.endpoint.trim_end_matches('/'), self.revision));
        Ok(cache.join(&self.data_set).join(&source[..16]))
    }
}

/// Leaves out the token, and the address, which may hold one.
impl fmt::Debug for HubFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HubFile")
            .field("data_set", &self.data_set)
            .field("file", &self.file)
            .field("revision", &self.revision)
            .finish_non_exhaustive()
    }
}
