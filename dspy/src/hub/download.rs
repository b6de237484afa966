//! Downloads one file from the hub into the cache.

use std::fs::File;
use std::io::{Write, stderr};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use reqwest::header::{ACCEPT_ENCODING, TRANSFER_ENCODING};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, Response, StatusCode, Url, Version};

use super::cache::is_commit;
use super::{Repo, RepoKind, is_plain_name};
use crate::error::{Error, ErrorKind, Result};
use crate::http::{causes, is_loopback, retry, status};
use crate::util::stored::digest;

const STALL_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_RETRIES: u32 = 3;
const MAX_REDIRECTS: usize = 10;
const MEGABYTE: u64 = 1_000_000;

/// Stores the file and returns its commit, or `None` if the hub has no such file.
pub(super) async fn download(repo: &Repo<'_>, name: &str) -> Result<Option<String>> {
    let download = Download::new(repo, name)?;
    let delay_after =
        |error: &Error, retries_so_far| retry::delay(error, retries_so_far, MAX_RETRIES);
    let outcome = retry::run(|_| download.try_once(), delay_after).await;
    outcome.map_err(|error| error.context(format_args!("cannot download {name} of `{}`", repo.id)))
}

struct Download<'a> {
    repo: &'a Repo<'a>,
    name: &'a str,
    client: Client,
    url: Url,
    /// The commit that stands for the revision on a mirror that names no commits.
    stand_in_commit: String,
    /// The commit that was asked for, if it was not a branch or a tag.
    pinned_commit: Option<&'a str>,
}

/// What the hub says of a file. It says so in its redirect to the server that has the content.
#[derive(Default)]
struct Metadata {
    commit: Option<String>,
    etag: Option<String>,
    size: Option<u64>,
}

impl<'a> Download<'a> {
    fn new(repo: &'a Repo<'a>, name: &'a str) -> Result<Self> {
        let endpoint = repo.hub.endpoint.trim_end_matches('/');
        let stand_in_commit = digest(format!("{endpoint}\n{}", repo.revision))[..40].to_owned();
        // A model's files must all come from one commit, while a data file stands alone.
        let pinned_commit = repo
            .commit
            .as_deref()
            .filter(|commit| repo.kind == RepoKind::Model || *commit == repo.revision);
        let revision = pinned_commit.filter(|commit| *commit != stand_in_commit);

        let config = |message| Error::new(ErrorKind::Config, message);
        let mut url = Url::parse(endpoint)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| config("the hub's address (HF_ENDPOINT) is not an HTTP URL".into()))?;
        // Every HTTP URL has a path.
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty()
                .extend((repo.kind == RepoKind::DataSet).then_some("datasets"))
                .extend(repo.id.split('/'))
                .extend(["resolve", revision.unwrap_or(repo.revision)])
                .extend(name.split('/'));
        }
        let client = Client::builder();
        let client = if is_loopback(&url) { client.no_proxy() } else { client }
            .user_agent(concat!("dspy-rs/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .connect_timeout(STALL_TIMEOUT)
            .read_timeout(STALL_TIMEOUT)
            .build()
            .map_err(|error| {
                config(format!("the HTTP client cannot be built: {}", causes(error)))
            })?;
        Ok(Self { repo, name, client, url, stand_in_commit, pinned_commit })
    }

    async fn try_once(&self) -> Result<Option<String>> {
        let (response, mut metadata) = self.follow_redirects(Method::GET).await?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Ok(None),
            _ => return Err(refusal(&response)),
        }
        // Some mirrors name the commit only in answer to HEAD, which is what Python's client sends.
        if metadata.commit.is_none() && self.repo.hub.is_cache_shared {
            (_, metadata) = self.follow_redirects(Method::HEAD).await?;
        }
        let Metadata { commit, etag, size } = metadata;
        let commit = self.pinned_commit.or(commit.as_deref()).unwrap_or(&self.stand_in_commit);
        let write = |file| self.save(response, size, file);
        self.repo.cache.store(commit, self.name, etag.as_deref(), write).await?;
        Ok(Some(commit.into()))
    }

    /// Redirects are followed here because the client would drop their headers.
    async fn follow_redirects(&self, method: Method) -> Result<(Response, Metadata)> {
        let mut url = self.url.clone();
        let mut metadata = Metadata::default();
        for _ in 0..=MAX_REDIRECTS {
            let is_hub = url.origin() == self.url.origin();
            let request = self.client.request(method.clone(), url.clone());
            // A compressed body would lose its stated length.
            let mut request = request.header(ACCEPT_ENCODING, "identity");
            if is_hub && let Some(token) = &self.repo.hub.token {
                request = request.bearer_auth(token.trim());
            }
            let response = request.send().await.map_err(connection_error)?;
            metadata.read(&response);
            match header(&response, "location").and_then(|location| url.join(location).ok()) {
                Some(next) if response.status().is_redirection() => url = next,
                _ => return Ok((response, metadata)),
            }
        }
        Err(Error::new(ErrorKind::Protocol, "the hub redirects without end; check HF_ENDPOINT"))
    }

    async fn save(&self, mut response: Response, size: Option<u64>, mut file: File) -> Result<()> {
        let size = size.or(response.content_length());
        let marks_its_end = size.is_some()
            || response.version() >= Version::HTTP_2
            || header(&response, TRANSFER_ENCODING.as_str()) == Some("chunked");
        if !marks_its_end {
            let message =
                "the server did not state its length, so it may be cut short; check HF_ENDPOINT";
            return Err(Error::new(ErrorKind::Protocol, message));
        }
        let bar = progress_bar(&format!("{} of {}", self.name, self.repo.id), size);
        let mut received = 0;
        while let Some(chunk) = response.chunk().await.map_err(connection_error)? {
            file.write_all(&chunk)?;
            received += chunk.len() as u64;
            bar.set_position(received);
        }
        match size {
            Some(size) if size != received => {
                let message = format!("it has {size} bytes, but {received} came");
                Err(Error::new(ErrorKind::Connection, message))
            }
            _ => Ok(()),
        }
    }
}

impl Metadata {
    /// Takes the headers of the first response that names a commit. The `etag` of any other server
    /// need not identify the content. Both names become paths, so both are checked.
    fn read(&mut self, response: &Response) {
        let commit = header(response, "x-repo-commit").filter(|commit| is_commit(commit));
        if self.commit.is_some() || commit.is_none() {
            return;
        }
        let own_etag = header(response, "etag").filter(|_| response.status().is_success());
        let etag = header(response, "x-linked-etag").or(own_etag);
        let etag = etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
        self.commit = commit.map(str::to_owned);
        self.etag = etag.filter(|etag| is_plain_name(etag)).map(str::to_owned);
        self.size = header(response, "x-linked-size").and_then(|size| size.parse().ok());
    }
}

fn header<'r>(response: &'r Response, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

fn refusal(response: &Response) -> Error {
    let error = status::refusal(response, &[], "");
    let advice = match error.kind() {
        ErrorKind::Auth => {
            "check the name, and set HF_TOKEN or run `hf auth login` if it is gated or private"
        }
        _ if error.is_retryable() => "try again later",
        _ => "check the names and HF_ENDPOINT",
    };
    error.with_message(format!("the hub answered {}; {advice}", response.status()))
}

fn connection_error(error: reqwest::Error) -> Error {
    let message = format!(
        "{}; check the network, or set HF_HUB_OFFLINE=1 to use only the files on disk",
        causes(error)
    );
    Error::new(ErrorKind::Connection, message)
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
