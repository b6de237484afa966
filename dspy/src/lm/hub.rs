//! Fetches files from the Hugging Face hub, for the embedded model and for data sets.

use std::fs::File;
use std::io::{Write, stderr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use reqwest::header::{ACCEPT_ENCODING, TRANSFER_ENCODING};
use reqwest::{Client, Response, StatusCode, Url, Version};

use super::providers::{causes, is_loopback, read_env};
use crate::error::{Error, ErrorKind, Result};
use crate::util::files::io_error;

const STALL_TIMEOUT: Duration = Duration::from_secs(120);
const MEGABYTE: u64 = 1_000_000;

/// Whether `name` is `owner/name`, and safe in both a path and a URL.
pub(crate) fn is_repo_id(name: &str) -> bool {
    name.split_once('/').is_some_and(|(owner, repo)| is_plain_name(owner) && is_plain_name(repo))
}

/// Whether `name` is safe as one segment of both a path and a URL.
pub(crate) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first| first != '.')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// The folder that keeps downloads of one kind.
pub(crate) fn cache_folder(kind: &str) -> Result<PathBuf> {
    let cache = read_env("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))
        .ok_or_else(|| {
            Error::new(ErrorKind::Config, "set XDG_CACHE_HOME to a folder for downloads")
        })?;
    Ok(cache.join("dspy").join(kind))
}

#[derive(Clone)]
pub(crate) struct Hub {
    pub endpoint: String,
    pub token: Option<String>,
    pub offline: bool,
}

/// One revision of a model or a data set.
pub(crate) struct Repo<'a> {
    hub: &'a Hub,
    client: Client,
    id: &'a str,
    /// The address below which its files are.
    root: Url,
}

/// What came of asking for a file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fetched {
    Whole,
    /// The server marked the end only by closing the connection, as an interruption would.
    Unverified,
    Missing,
}

impl Hub {
    pub fn from_env() -> Self {
        let is_on = |value: String| ["1", "on", "true", "yes"].contains(&&*value.to_lowercase());
        Self {
            endpoint: read_env("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            token: read_env("HF_TOKEN"),
            offline: read_env("HF_HUB_OFFLINE").is_some_and(is_on),
        }
    }

    /// `section` is `datasets`, or `None` for a model.
    pub fn repo<'a>(
        &'a self,
        section: Option<&str>,
        id: &'a str,
        revision: &str,
    ) -> Result<Repo<'a>> {
        let config = |message| Error::new(ErrorKind::Config, message);
        if self.offline {
            return Err(config(format!(
                "`{id}` is not downloaded yet; unset HF_HUB_OFFLINE to fetch it"
            )));
        }
        let endpoint = Url::parse(&self.endpoint)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| config("the hub's address (HF_ENDPOINT) is not an HTTP URL".into()))?;
        let client = Client::builder();
        let client = if is_loopback(&endpoint) { client.no_proxy() } else { client }
            .user_agent(concat!("dspy-rs/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(STALL_TIMEOUT)
            .read_timeout(STALL_TIMEOUT)
            .build()
            .map_err(|error| {
                config(format!("the HTTP client cannot be built: {}", causes(error)))
            })?;
        let path = section.into_iter().chain(id.split('/')).chain(["resolve", revision]);
        Ok(Repo { hub: self, client, id, root: below(endpoint, path) })
    }
}

fn below<'a>(mut url: Url, segments: impl Iterator<Item = &'a str>) -> Url {
    // Every HTTP URL has a path.
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

impl Repo<'_> {
    /// Saves a file of the repository at `path`. After an error, part of it may be there.
    pub async fn fetch(&self, name: &str, path: &Path) -> Result<Fetched> {
        // A compressed body would lose its stated length.
        let url = below(self.root.clone(), name.split('/'));
        let mut request = self.client.get(url).header(ACCEPT_ENCODING, "identity");
        if let Some(token) = &self.hub.token {
            request = request.bearer_auth(token.trim());
        }
        let response = request.send().await.map_err(|error| self.broken(name, error))?;
        let status = response.status();
        let (kind, advice) = match status {
            StatusCode::OK => return self.save(name, response, path).await,
            StatusCode::NOT_FOUND => return Ok(Fetched::Missing),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                (ErrorKind::Auth, "check the name, and set HF_TOKEN if it is gated or private")
            }
            StatusCode::TOO_MANY_REQUESTS => (ErrorKind::RateLimited, "try again later"),
            _ => (ErrorKind::Server, "try again later"),
        };
        let message = format!("the hub answered {status} for {name} of `{}`; {advice}", self.id);
        Err(Error::new(kind, message))
    }

    async fn save(&self, name: &str, mut response: Response, path: &Path) -> Result<Fetched> {
        let marks_its_end = response.content_length().is_some()
            || response.version() >= Version::HTTP_2
            || response.headers().get(TRANSFER_ENCODING).is_some_and(|it| it == "chunked");
        let unwritten = |cause| io_error("write", path, cause);
        let mut file = File::create(path).map_err(unwritten)?;
        let bar = progress_bar(&format!("{name} of {}", self.id), response.content_length());
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(name, error))? {
            file.write_all(&chunk).map_err(unwritten)?;
            bar.inc(chunk.len() as u64);
        }
        file.sync_all().map_err(unwritten)?;
        Ok(if marks_its_end { Fetched::Whole } else { Fetched::Unverified })
    }

    fn broken(&self, name: &str, error: reqwest::Error) -> Error {
        let cause = causes(error);
        let message = format!(
            "cannot download {name} of `{}`: {cause}; check the network, or use a copy on disk",
            self.id
        );
        Error::new(ErrorKind::Connection, message)
    }
}

/// A bar for a large file, on a terminal. A log gets only the line that announces the download.
fn progress_bar(what: &str, length: Option<u64>) -> ProgressBar {
    let Some(length) = length.filter(|&bytes| bytes >= 20 * MEGABYTE) else {
        return ProgressBar::hidden();
    };
    // A closed stderr must not fail the download.
    let _ = writeln!(stderr(), "Downloading {what} ({} MB, once)", length / MEGABYTE);
    let style = ProgressStyle::with_template("{bar:40} {decimal_bytes}, {eta} left");
    ProgressBar::new(length).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}
