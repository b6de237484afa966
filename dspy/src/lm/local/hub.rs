//! Downloads a model from the Hugging Face hub, once.

use std::fs::{self, File};
use std::io::{Write, stderr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use reqwest::{Client, Response, StatusCode};

use super::config::Config;
use super::fault;
use super::files::{self, io_error};
use super::template::Template;
use super::weights::{self, Weights};
use crate::error::{Error, ErrorKind, Result};

const STALL_TIMEOUT: Duration = Duration::from_secs(120);
const MEGABYTE: u64 = 1_000_000;

pub(super) fn is_model_id(name: &str) -> bool {
    name.split_once('/').is_some_and(|(owner, model)| is_plain_name(owner) && is_plain_name(model))
}

/// Whether `name` is safe as one segment of both a path and a URL.
pub(super) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first| first != '.')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

pub(super) struct Hub {
    endpoint: String,
    token: Option<String>,
    offline: bool,
    cache: PathBuf,
}

impl Hub {
    pub fn from_env() -> Result<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let cache = variable("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cache")))
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::Config,
                    "set XDG_CACHE_HOME to a folder for the model's files",
                )
            })?;
        let is_on = |value: String| ["1", "on", "true", "yes"].contains(&&*value.to_lowercase());
        Ok(Self {
            endpoint: variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            token: variable("HF_TOKEN"),
            offline: variable("HF_HUB_OFFLINE").is_some_and(is_on),
            cache: cache.join("dspy").join("models"),
        })
    }

    /// The folder that holds the model, downloaded if need be. It blocks.
    ///
    /// The folder gets its name only once every file is whole, so one that exists can be trusted.
    pub fn folder(&self, id: &str) -> Result<PathBuf> {
        let folder = self.cache.join(id);
        if folder.is_dir() {
            return Ok(folder);
        }
        if self.offline {
            let message = format!("`{id}` is not downloaded yet; unset HF_HUB_OFFLINE to fetch it");
            return Err(Error::new(ErrorKind::Config, message));
        }
        // No model's name has a `+`.
        let [staging, lock] = ["partial", "lock"].map(|end| self.cache.join(format!("{id}+{end}")));
        let owner = folder.parent().unwrap_or(&self.cache);
        fs::create_dir_all(owner).map_err(io_error(owner))?;
        let turn = File::create(&lock).map_err(io_error(&lock))?;
        turn.lock().map_err(io_error(&lock))?;
        // Another process may have finished it while this one waited.
        if folder.is_dir() {
            return Ok(folder);
        }
        if staging.exists() {
            fs::remove_dir_all(&staging).map_err(io_error(&staging))?;
        }
        fs::create_dir(&staging).map_err(io_error(&staging))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        if let Err(error) = runtime.map_err(fault)?.block_on(self.download(id, &staging)) {
            // Only to free the space: the next try clears it too.
            let _ = fs::remove_dir_all(&staging);
            return Err(error);
        }
        fs::rename(&staging, &folder).map_err(io_error(&folder))?;
        Ok(folder)
    }

    async fn download(&self, id: &str, folder: &Path) -> Result<()> {
        let client = Client::builder()
            .user_agent(concat!("dspy-rs/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(STALL_TIMEOUT)
            .read_timeout(STALL_TIMEOUT)
            .build()
            .map_err(fault)?;
        let download = Download { hub: self, client, id, folder };
        // A model that cannot run is refused before its weights are fetched.
        download.require(files::CONFIG).await?;
        Config::read(folder)?;
        for name in [files::TOKENIZER_CONFIG, files::CHAT_TEMPLATE] {
            download.fetch(name).await?;
        }
        Template::load(folder)?;
        download.require(files::TOKENIZER).await?;
        for name in [files::GENERATION_CONFIG, files::WEIGHTS_INDEX] {
            download.fetch(name).await?;
        }
        for name in weights::shard_names(folder)? {
            download.require(&name).await?;
        }
        // A body with no stated length can end early and look whole.
        Config::read(folder)?;
        files::read_json::<serde::de::IgnoredAny>(&folder.join(files::TOKENIZER))?;
        Weights::open(folder).map(drop)
    }
}

struct Download<'a> {
    hub: &'a Hub,
    client: Client,
    id: &'a str,
    folder: &'a Path,
}

impl Download<'_> {
    async fn require(&self, name: &str) -> Result<()> {
        if self.fetch(name).await? {
            return Ok(());
        }
        let message = format!(
            "`{}` is not a folder, and the hub has no {name} for it; \
             check the name, and that the model has safetensors weights",
            self.id
        );
        Err(Error::new(ErrorKind::Config, message))
    }

    /// Saves the file, and says whether the model has it.
    async fn fetch(&self, name: &str) -> Result<bool> {
        let Self { hub, id, .. } = self;
        let url = format!("{}/{id}/resolve/main/{name}", hub.endpoint.trim_end_matches('/'));
        let mut request = self.client.get(url);
        if let Some(token) = &hub.token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await.map_err(|error| self.broken(name, error))?;
        let status = response.status();
        let (kind, advice) = match status {
            StatusCode::OK => return self.save(name, response).await.map(|()| true),
            StatusCode::NOT_FOUND => return Ok(false),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => (
                ErrorKind::Auth,
                "check the name, and set HF_TOKEN if the model is gated or private",
            ),
            StatusCode::TOO_MANY_REQUESTS => (ErrorKind::RateLimited, "try again later"),
            _ => (ErrorKind::Server, "try again later"),
        };
        Err(Error::new(kind, format!("the hub answered {status} for {name} of `{id}`; {advice}")))
    }

    async fn save(&self, name: &str, mut response: Response) -> Result<()> {
        let path = self.folder.join(name);
        let mut file = File::create(&path).map_err(io_error(&path))?;
        let bar = progress_bar(&format!("{name} of {}", self.id), response.content_length());
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(name, error))? {
            file.write_all(&chunk).map_err(io_error(&path))?;
            bar.inc(chunk.len() as u64);
        }
        file.sync_all().map_err(io_error(&path))
    }

    fn broken(&self, name: &str, error: reqwest::Error) -> Error {
        // A redirect's URL carries a signature.
        let error = error.without_url();
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |e| (*e).source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let message = format!(
            "cannot download {name} of `{}`: {cause}; check the network, or name a folder that \
             holds the model",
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

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;

    use super::*;

    const CONFIG: &str = r#"{"model_type": "llama", "vocab_size": 8, "hidden_size": 8,
        "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}"#;

    fn weights() -> Vec<u8> {
        let header = br#"{"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}"#;
        [&(header.len() as u64).to_le_bytes()[..], header, &[0; 8]].concat()
    }

    /// A hub that answers the requests for the weights with these raw responses, in turn.
    fn hub(cache: &Path, config: &'static str, mut responses: Vec<Vec<u8>>) -> Hub {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let response = match head[0].split(' ').nth(1).unwrap().rsplit('/').next().unwrap()
                {
                    files::CONFIG => ok("", config.as_bytes()),
                    files::TOKENIZER | files::CHAT_TEMPLATE => ok("", b"{}"),
                    files::WEIGHTS => responses.remove(0),
                    _ => b"HTTP/1.1 404 Not Found\r\nconnection: close\r\n\r\n".to_vec(),
                };
                stream.write_all(&response).unwrap();
            }
        });
        Hub { endpoint, token: None, offline: false, cache: cache.into() }
    }

    fn ok(header: &str, body: &[u8]) -> Vec<u8> {
        [format!("HTTP/1.1 200 OK\r\nconnection: close\r\n{header}\r\n").as_bytes(), body].concat()
    }

    #[test]
    fn an_interrupted_download_is_never_taken_as_whole() {
        let (cache, whole) = (tempfile::tempdir().unwrap(), weights());
        let (length, cut) =
            (format!("content-length: {}\r\n", whole.len()), &whole[..whole.len() - 1]);
        let mut hub =
            hub(cache.path(), CONFIG, vec![ok(&length, cut), ok("", cut), ok(&length, &whole)]);
        for kind in [ErrorKind::Connection, ErrorKind::Load] {
            assert_eq!(hub.folder("a/b").unwrap_err().kind(), kind);
            assert!(!cache.path().join("a/b").exists());
        }
        let folder = hub.folder("a/b").unwrap();
        assert_eq!(fs::read(folder.join(files::WEIGHTS)).unwrap(), whole);

        hub.offline = true;
        assert_eq!(hub.folder("a/b").unwrap(), folder);
        assert_eq!(hub.folder("a/c").unwrap_err().kind(), ErrorKind::Config);
    }

    #[test]
    fn another_architecture_is_refused_before_its_weights_are_fetched() {
        let cache = tempfile::tempdir().unwrap();
        let hub = hub(cache.path(), r#"{"model_type": "gpt2"}"#, Vec::new());
        assert_eq!(hub.folder("a/b").unwrap_err().kind(), ErrorKind::Unsupported);
    }

    #[test]
    fn ids_cannot_leave_the_cache() {
        assert!(is_model_id("HuggingFaceTB/SmolLM2-1.7B-Instruct"));
        for name in ["../a", "a/..", "./a", "/a", "a/", "a", "a/b/c", "a/b?c", "a\\b/c"] {
            assert!(!is_model_id(name), "{name}");
        }
    }
}
