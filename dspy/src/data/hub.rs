//! Files of data sets on the Hugging Face hub.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorKind, Result};
use crate::hub::{self, Hub, RepoKind};
use crate::util::stored::digest;

/// A file of a data set on the Hugging Face hub, downloaded once and kept on disk.
///
/// It shares its cache and its login with Python's `huggingface_hub`, and follows `HF_HOME`,
/// `HF_HUB_CACHE`, `HF_ENDPOINT`, `HF_TOKEN` and `HF_HUB_OFFLINE`.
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
        Self {
            data_set: data_set.into(),
            file: file.into(),
            revision: "main".into(),
            endpoint: None,
            token: None,
            cache_dir: None,
        }
    }

    /// Sets the commit, tag or branch. The default is `main`, as it was at the latest download.
    pub fn revision(mut self, revision: impl Into<String>) -> Self {
        self.revision = revision.into();
        self
    }

    /// Sets the hub's address, in place of `HF_ENDPOINT`. Neither `HF_TOKEN` nor the token of a
    /// login is sent there.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.endpoint = Some(url.into());
        self
    }

    /// Sets the access token, in place of `HF_TOKEN`.
    pub fn api_key(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into());
        self
    }

    /// Sets where files are kept. The default is the hub's shared cache.
    pub fn cache_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.cache_dir = Some(folder.as_ref().into());
        self
    }

    /// The file's path on disk, after downloading it if it is not there yet.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] if there is no such file, [`ErrorKind::Auth`] if it needs a token, and
    /// [`ErrorKind::Connection`] if the download still breaks off after three retries. Nothing
    /// is kept then.
    pub async fn download(&self) -> Result<PathBuf> {
        let Self { data_set, file, revision, .. } = self;
        self.check_names()?;
        let hub = self.hub();
        if let Some(path) = self.earlier_download(&hub) {
            return Ok(path);
        }
        let mut repo = hub.repo(RepoKind::DataSet, data_set, revision)?;
        repo.file(file).await?.ok_or_else(|| {
            let message = format!(
                "cannot download {file} of `{data_set}` at `{revision}`: \
                 the hub has no such file; check the names"
            );
            Error::new(ErrorKind::Config, message)
        })
    }

    /// Each name becomes part of a path or a URL, and must not lead out of it.
    fn check_names(&self) -> Result<()> {
        let is_segment =
            |name: &str| !matches!(name, "" | "." | "..") && !name.contains(['\\', ':']);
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
        hub.cache = self.cache_dir.clone().or(hub.cache);
        if let Some(endpoint) = &self.endpoint {
            let endpoint = endpoint.trim_end_matches('/');
            // Another server may have other content under the same names, so its files are kept
            // apart from the hub's.
            if endpoint != hub.endpoint.trim_end_matches('/') {
                let server = format!("server-{}", &digest(endpoint)[..16]);
                hub.cache = self.own_folder(&hub).map(|folder| folder.join(server));
                hub.is_cache_shared = false;
            }
            hub.endpoint = endpoint.into();
            hub.token = None;
        }
        hub.token = self.token.clone().or(hub.token);
        hub
    }

    fn own_folder(&self, hub: &Hub) -> Option<PathBuf> {
        self.cache_dir.clone().or_else(|| Some(hub.own_cache.as_ref()?.join("datasets")))
    }

    /// The file, if version 0.1 of this library downloaded it.
    fn earlier_download(&self, hub: &Hub) -> Option<PathBuf> {
        let source = digest(format!("{}\n{}", hub.endpoint.trim_end_matches('/'), self.revision));
        let folder = self.own_folder(hub)?.join(&self.data_set).join(&source[..16]);
        Some(folder.join(&self.file)).filter(|path| path.is_file())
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
