//! Downloads a model from the Hugging Face hub, once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::config::Config;
use super::fault;
use super::files::{self, io_error};
use super::template::Template;
use super::weights::{self, Weights};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::hub::{self, Fetched, Hub, Repo};

pub(super) struct Models {
    hub: Hub,
    cache: PathBuf,
}

impl Models {
    pub fn from_env() -> Result<Self> {
        Ok(Self { hub: Hub::from_env(), cache: hub::cache_folder("models")? })
    }

    /// The folder that holds the model, downloaded if need be. It blocks.
    ///
    /// The folder gets its name only once every file is whole, so one that exists can be trusted.
    pub fn folder(&self, id: &str, fill: impl AsyncFn(&Download) -> Result<()>) -> Result<PathBuf> {
        let folder = self.cache.join(id);
        if folder.is_dir() {
            return Ok(folder);
        }
        let repo = self.hub.repo(None, id, "main")?;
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
        let download = Download { repo, id, folder: &staging };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        if let Err(error) = runtime.map_err(fault)?.block_on(fill(&download)) {
            // Only to free the space: the next try clears it too.
            let _ = fs::remove_dir_all(&staging);
            return Err(error);
        }
        fs::rename(&staging, &folder).map_err(io_error(&folder))?;
        Ok(folder)
    }
}

pub(super) struct Download<'a> {
    repo: Repo<'a>,
    id: &'a str,
    pub folder: &'a Path,
}

/// Fetches what a language model needs.
pub(super) async fn language_model(download: &Download<'_>) -> Result<()> {
    let folder = download.folder;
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

impl Download<'_> {
    pub async fn require(&self, name: &str) -> Result<()> {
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
        Ok(self.repo.fetch(name, &self.folder.join(name)).await? != Fetched::Missing)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    const CONFIG: &str = r#"{"model_type": "llama", "vocab_size": 8, "hidden_size": 8,
        "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}"#;

    fn weights() -> Vec<u8> {
        let header = br#"{"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}"#;
        [&(header.len() as u64).to_le_bytes()[..], header, &[0; 8]].concat()
    }

    /// A hub that answers the requests for the weights with these raw responses, in turn.
    fn hub(cache: &Path, config: &'static str, mut responses: Vec<Vec<u8>>) -> Models {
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
        Models { hub: Hub { endpoint, token: None, offline: false }, cache: cache.into() }
    }

    fn ok(header: &str, body: &[u8]) -> Vec<u8> {
        [format!("HTTP/1.1 200 OK\r\nconnection: close\r\n{header}\r\n").as_bytes(), body].concat()
    }

    #[test]
    fn an_interrupted_download_is_never_taken_as_whole() {
        let (cache, whole) = (tempfile::tempdir().unwrap(), weights());
        let (length, cut) =
            (format!("content-length: {}\r\n", whole.len()), &whole[..whole.len() - 1]);
        let mut models =
            hub(cache.path(), CONFIG, vec![ok(&length, cut), ok("", cut), ok(&length, &whole)]);
        for kind in [ErrorKind::Connection, ErrorKind::Load] {
            assert_eq!(models.folder("a/b", language_model).unwrap_err().kind(), kind);
            assert!(!cache.path().join("a/b").exists());
        }
        let folder = models.folder("a/b", language_model).unwrap();
        assert_eq!(fs::read(folder.join(files::WEIGHTS)).unwrap(), whole);

        models.hub.offline = true;
        assert_eq!(models.folder("a/b", language_model).unwrap(), folder);
        assert_eq!(models.folder("a/c", language_model).unwrap_err().kind(), ErrorKind::Config);
    }

    #[test]
    fn another_architecture_is_refused_before_its_weights_are_fetched() {
        let cache = tempfile::tempdir().unwrap();
        let models = hub(cache.path(), r#"{"model_type": "gpt2"}"#, Vec::new());
        assert_eq!(
            models.folder("a/b", language_model).unwrap_err().kind(),
            ErrorKind::Unsupported
        );
    }

    #[test]
    fn ids_cannot_leave_the_cache() {
        assert!(hub::is_repo_id("HuggingFaceTB/SmolLM2-1.7B-Instruct"));
        for name in ["../a", "a/..", "./a", "/a", "a/", "a", "a/b/c", "a/b?c", "a\\b/c"] {
            assert!(!hub::is_repo_id(name), "{name}");
        }
    }
}
