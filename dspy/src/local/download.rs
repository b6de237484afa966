//! Which of a model's files are downloaded from the hub, and in which order.

use std::path::PathBuf;

use super::config::Config;
use super::template::Template;
use super::{fault, files, weights};
use crate::error::{Error, ErrorKind, Result};
use crate::hub::{Hub, Repo, RepoKind};

/// The folder that holds the model, which `fetch_files` fills if need be. It blocks.
pub(super) fn model_folder(
    hub: &Hub,
    id: &str,
    fetch_files: impl AsyncFn(&mut Repo) -> Result<PathBuf>,
) -> Result<PathBuf> {
    // Version 0.1 kept models here, and named the folder only once every file was whole.
    let earlier = hub.own_cache.as_ref().map(|cache| cache.join("models").join(id));
    if let Some(folder) = earlier.filter(|folder| folder.is_dir()) {
        return Ok(folder);
    }
    let mut repo = hub.repo(RepoKind::Model, id, "main")?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(fault)?.block_on(fetch_files(&mut repo))
}

/// Fetches what a language model needs. The weights come last, so that a model that cannot run is
/// refused before they are fetched.
pub(super) async fn language_model(repo: &mut Repo<'_>) -> Result<PathBuf> {
    let folder = require(repo, files::CONFIG).await?;
    Config::read(&folder)?;
    for name in [files::TOKENIZER_CONFIG, files::CHAT_TEMPLATE] {
        repo.optional_file(name).await?;
    }
    Template::load(&folder)?;
    require(repo, files::TOKENIZER).await?;
    for name in [files::GENERATION_CONFIG, files::WEIGHTS_INDEX] {
        repo.optional_file(name).await?;
    }
    for name in weights::shard_names(&folder)? {
        require(repo, &name).await?;
    }
    Ok(folder)
}

/// Fetches a file that the model must have, and returns the model's folder.
pub(super) async fn require(repo: &mut Repo<'_>, name: &str) -> Result<PathBuf> {
    let file = repo.file(name).await?;
    file.and(repo.folder()).ok_or_else(|| {
        let message = format!(
            "`{}` is not a folder, and the hub has no {name} for it; \
             check the name, and that the model has safetensors weights",
            repo.id
        );
        Error::new(ErrorKind::Config, message)
    })
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::path::Path;
    use std::sync::mpsc::{Receiver, channel};

    use super::*;

    const CONFIG: &str = r#"{"model_type": "llama", "vocab_size": 8, "hidden_size": 8,
        "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}"#;
    const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

    /// A hub that has one model and names its commit to one HTTP method, and the paths that are
    /// fetched from it.
    fn serve(
        cache: &Path,
        config: &'static str,
        names_commit_to: &'static str,
    ) -> (Hub, Receiver<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let (sender, paths) = channel();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                let (status, body) = match path.rsplit('/').next().unwrap() {
                    files::CONFIG => (200, config),
                    files::TOKENIZER | files::CHAT_TEMPLATE | files::WEIGHTS => (200, "{}"),
                    _ => (404, ""),
                };
                let method = head[0].split(' ').next().unwrap();
                if method == "GET" {
                    sender.send(path.to_owned()).unwrap();
                }
                let commit = if method == names_commit_to { COMMIT } else { "" };
                let response = format!(
                    "HTTP/1.1 {status} \r\nconnection: close\r\nx-repo-commit: {commit}\r\n\
                     content-length: {}\r\n\r\n{body}",
                    body.len()
                );
                stream.write_all(response.as_bytes()).unwrap();
            }
        });
        let hub = Hub {
            endpoint,
            token: None,
            offline: false,
            cache: Some(cache.join("hub")),
            is_cache_shared: true,
            own_cache: Some(cache.join("dspy")),
        };
        (hub, paths)
    }

    #[test]
    fn a_model_comes_from_one_commit_and_then_needs_no_network() {
        for (method, revision) in [("GET", COMMIT), ("HEAD", COMMIT), ("none", "main")] {
            let cache = tempfile::tempdir().unwrap();
            let (mut hub, paths) = serve(cache.path(), CONFIG, method);
            let folder = model_folder(&hub, "a/b", language_model).unwrap();
            assert!(folder.join(files::WEIGHTS).is_file());
            assert_eq!(paths.recv().unwrap(), "/a/b/resolve/main/config.json");
            let later: Vec<_> = paths.try_iter().collect();
            assert!(later.len() == 6 && later.iter().all(|path| path.contains(revision)));

            assert_eq!(model_folder(&hub, "a/b", language_model).unwrap(), folder);
            hub.offline = true;
            assert_eq!(model_folder(&hub, "a/b", language_model).unwrap(), folder);
            let error = model_folder(&hub, "a/c", language_model).unwrap_err();
            assert_eq!((error.kind(), paths.try_iter().count()), (ErrorKind::Config, 0));
        }
    }

    #[test]
    fn a_model_that_an_earlier_version_downloaded_is_not_fetched_again() {
        let cache = tempfile::tempdir().unwrap();
        let (hub, paths) = serve(cache.path(), CONFIG, "GET");
        let earlier = cache.path().join("dspy/models/a/b");
        fs::create_dir_all(&earlier).unwrap();
        assert_eq!(model_folder(&hub, "a/b", language_model).unwrap(), earlier);
        assert_eq!(paths.try_iter().count(), 0);
    }

    #[test]
    fn another_architecture_is_refused_before_its_weights_are_fetched() {
        let cache = tempfile::tempdir().unwrap();
        let (hub, paths) = serve(cache.path(), r#"{"model_type": "gpt2"}"#, "GET");
        let error = model_folder(&hub, "a/b", language_model).unwrap_err();
        assert_eq!((error.kind(), paths.try_iter().count()), (ErrorKind::Unsupported, 1));
    }
}
