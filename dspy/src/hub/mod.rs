//! Files of models and data sets on the Hugging Face hub, kept in the cache that the hub's other
//! clients share.
//!
//! The `hf-hub` crate would add some ninety crates to a build, most of them for another protocol.

mod cache;
mod download;

use std::path::PathBuf;

use self::cache::RepoCache;
use self::download::download;
use crate::error::{Error, ErrorKind, Result};
use crate::http::read_env;

/// Whether `name` is `owner/name`, and safe in both a path and a URL.
pub(crate) fn is_repo_id(name: &str) -> bool {
    name.split_once('/').is_some_and(|(owner, repo)| is_plain_name(owner) && is_plain_name(repo))
}

/// Whether `name` is safe as one segment of both a path and a URL.
pub(crate) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first| first != '.')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// Where the hub is, how to log in, and where its files are kept.
pub(crate) struct Hub {
    pub endpoint: String,
    pub token: Option<String>,
    pub offline: bool,
    /// The cache. It is unknown where no variable names it and there is no home folder.
    pub cache: Option<PathBuf>,
    /// Whether other clients read `cache`, and so need its files under their true commits.
    pub is_cache_shared: bool,
    /// This library's own cache folder, where version 0.1 kept its downloads.
    pub own_cache: Option<PathBuf>,
}

impl Hub {
    pub fn from_env() -> Self {
        Self::from_variables(read_env, std::env::home_dir())
    }

    /// Reads the variables with the meanings and the precedence that `huggingface_hub` gives them.
    fn from_variables(variable: impl Fn(&str) -> Option<String>, home: Option<PathBuf>) -> Self {
        let is_on = |name| {
            variable(name)
                .is_some_and(|value| ["1", "on", "true", "yes"].contains(&&*value.to_lowercase()))
        };
        let path = |name| {
            let path = PathBuf::from(variable(name)?);
            match (path.strip_prefix("~"), &home) {
                (Ok(rest), Some(home)) => Some(home.join(rest)),
                _ => Some(path),
            }
        };
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(home.as_ref()?.join(".cache")));
        let hub_home = path("HF_HOME").or_else(|| Some(caches.as_ref()?.join("huggingface")));
        let login_token = || {
            if is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
                return None;
            }
            let file = path("HF_TOKEN_PATH").or_else(|| Some(hub_home.as_ref()?.join("token")))?;
            let token = std::fs::read_to_string(file).ok()?;
            Some(token.trim().to_owned()).filter(|token| !token.is_empty())
        };
        Self {
            endpoint: variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            token: variable("HF_TOKEN").or_else(login_token),
            offline: is_on("HF_HUB_OFFLINE"),
            cache: path("HF_HUB_CACHE")
                .or_else(|| path("HUGGINGFACE_HUB_CACHE"))
                .or_else(|| Some(hub_home.as_ref()?.join("hub"))),
            is_cache_shared: true,
            own_cache: caches.map(|caches| caches.join("dspy")),
        }
    }

    /// `id` has passed [`is_repo_id`], and `revision` is safe as a relative path.
    pub fn repo<'a>(&'a self, kind: RepoKind, id: &'a str, revision: &'a str) -> Result<Repo<'a>> {
        let root = self.cache.as_ref().ok_or_else(|| {
            Error::new(ErrorKind::Config, "set HF_HOME to a folder for downloads")
        })?;
        let cache = RepoCache::new(root, kind, id);
        let commit = cache.commit_of(revision);
        Ok(Repo { hub: self, kind, id, revision, commit, cache })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RepoKind {
    #[cfg_attr(not(feature = "local"), allow(dead_code))]
    Model,
    DataSet,
}

/// One revision of a model or a data set.
pub(crate) struct Repo<'a> {
    hub: &'a Hub,
    kind: RepoKind,
    pub id: &'a str,
    revision: &'a str,
    /// The commit that the revision stands for, once the cache or the hub has said.
    commit: Option<String>,
    cache: RepoCache,
}

impl Repo<'_> {
    /// The folder that has the files, once there is one.
    pub fn folder(&self) -> Option<PathBuf> {
        Some(self.cache.snapshot(self.commit.as_ref()?))
    }

    /// The file's path, after downloading it if need be, or `None` if the hub has no such file.
    /// `name` is safe as a relative path.
    pub async fn file(&mut self, name: &str) -> Result<Option<PathBuf>> {
        if let Some(path) = self.cached(name) {
            return Ok(Some(path));
        }
        if self.hub.offline {
            let message = format!(
                "{name} of `{}` is not downloaded yet; unset HF_HUB_OFFLINE to fetch it",
                self.id
            );
            return Err(Error::new(ErrorKind::Config, message));
        }
        let Some(commit) = download(self, name).await? else { return Ok(None) };
        self.cache.set_commit(self.revision, &commit)?;
        let path = self.cache.snapshot(&commit).join(name);
        self.commit = Some(commit);
        Ok(Some(path))
    }

    /// Downloads a file that the repository need not have. Its absence is remembered, so that a
    /// model that has been downloaded loads without the network.
    #[cfg(feature = "local")]
    pub async fn optional_file(&mut self, name: &str) -> Result<()> {
        let commit = self.commit.as_ref();
        if self.hub.offline || commit.is_some_and(|commit| self.cache.is_absent(commit, name)) {
            return Ok(());
        }
        if self.file(name).await?.is_none()
            && let Some(commit) = &self.commit
        {
            self.cache.mark_absent(commit, name);
        }
        Ok(())
    }

    fn cached(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder()?.join(name)).filter(|path| path.is_file())
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn hub(home: &Path, variables: &[(&str, &str)]) -> Hub {
        let variable = |name: &str| {
            let (_, value) = variables.iter().find(|(key, _)| *key == name)?;
            Some(value.to_string())
        };
        Hub::from_variables(variable, Some(home.into()))
    }

    #[test]
    fn each_variable_for_the_cache_overrides_the_one_before() {
        let variables = [
            ("XDG_CACHE_HOME", "/xdg"),
            ("HF_HOME", "~/hf"),
            ("HUGGINGFACE_HUB_CACHE", "/old"),
            ("HF_HUB_CACHE", "/new"),
        ];
        let caches =
            ["/me/.cache/huggingface/hub", "/xdg/huggingface/hub", "/me/hf/hub", "/old", "/new"];
        for (count, cache) in caches.into_iter().enumerate() {
            assert_eq!(hub(Path::new("/me"), &variables[..count]).cache, Some(cache.into()));
        }
    }

    #[test]
    fn the_token_of_a_login_is_used_unless_a_variable_says_otherwise() {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("token"), "hf_login\n").unwrap();
        let token = |variables: &[_]| hub(home.path(), variables).token;
        let hub_home = ("HF_HOME", "~");
        assert_eq!(token(&[]), None);
        assert_eq!(token(&[hub_home]).unwrap(), "hf_login");
        assert_eq!(token(&[("HF_TOKEN_PATH", "~/token")]).unwrap(), "hf_login");
        assert_eq!(token(&[hub_home, ("HF_TOKEN", "hf_set")]).unwrap(), "hf_set");
        assert_eq!(token(&[hub_home, ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")]), None);
    }

    #[test]
    fn ids_cannot_leave_the_cache() {
        assert!(is_repo_id("HuggingFaceTB/SmolLM2-1.7B-Instruct"));
        for name in ["../a", "a/..", "./a", "/a", "a/", "a", "a/b/c", "a/b?c", "a\\b/c"] {
            assert!(!is_repo_id(name), "{name}");
        }
    }
}
