//! How a request proves who sent it.

use reqwest::Request;
use reqwest::header::{AUTHORIZATION, HeaderValue};

use super::credentials::{Credentials, IssuedToken, Proof};
use super::options::{Access, Env, HttpOptions};
use super::secrets::{Secrets, TokenMask};
use crate::error::{Error, ErrorKind, Result};

/// The credentials of a link.
pub(super) enum Auth {
    /// The server needs none, or the user has put them in a header.
    Absent,
    Key {
        header: &'static str,
        value: HeaderValue,
    },
    Tokens(Credentials),
}

/// A token that has been put on a request. It is masked at least for as long as this lives.
pub(crate) struct SentToken {
    credentials: Credentials,
    issued: IssuedToken,
    _masks: Vec<TokenMask>,
}

impl Auth {
    /// Takes the options' credentials or key, or else a key from the environment, or else the
    /// service's default credentials. The error says what the user has to do.
    pub fn choose(
        access: Access,
        options: &mut HttpOptions,
        env: Env<'_>,
        secrets: &Secrets,
    ) -> Result<Self, String> {
        let carries_key = |name: &str| {
            [AUTHORIZATION.as_str(), access.key_header]
                .iter()
                .any(|known| name.eq_ignore_ascii_case(known))
        };
        let has_own_auth = options.headers.iter().any(|(name, _)| carries_key(name));
        if let Some(credentials) = &options.credentials {
            return Ok(if has_own_auth { Self::Absent } else { Self::Tokens(credentials.clone()) });
        }
        let from_env =
            || access.key_variables.iter().filter(|_| !has_own_auth).find_map(|name| env(name));
        let key = options.api_key.clone().or_else(from_env);
        if let Some(key) = key.as_deref().map(str::trim).filter(|key| !key.is_empty()) {
            secrets.add(key);
            let scheme = if access.key_header == AUTHORIZATION { "Bearer " } else { "" };
            let value = secret_value(&format!("{scheme}{key}"))
                .ok_or("the key holds a control character")?;
            return Ok(Self::Key { header: access.key_header, value });
        }
        if has_own_auth || !access.needs_key {
            return Ok(Self::Absent);
        }
        // A blank key is a mistake, and must not make the call run as the machine's own identity.
        match options.default_credentials.filter(|_| options.api_key.is_none()) {
            Some(find) => Ok(Self::Tokens(options.credentials.insert(find()?).clone())),
            None if access.key_variables.is_empty() => {
                Err("no key was given; call `api_key` or `credentials`".into())
            }
            None => {
                let variables = access.key_variables.join(" or ");
                Err(format!("no key was given; set {variables}, or call `api_key`"))
            }
        }
    }

    /// Adds the credentials to a request. It runs for each try, once the address, the headers and
    /// the body are final.
    pub async fn apply(
        &self,
        request: &mut Request,
        #[cfg_attr(not(feature = "aws"), expect(unused_variables))] region: Option<&str>,
        secrets: &Secrets,
    ) -> Result<Option<SentToken>> {
        match self {
            Self::Absent => Ok(None),
            Self::Key { header, value } => {
                // A header of the same name that the user has set is left as it is.
                request.headers_mut().entry(*header).or_insert_with(|| value.clone());
                Ok(None)
            }
            Self::Tokens(credentials) => {
                let issued = credentials.issue().await?;
                let sent_secrets = match &issued.token.proof {
                    Proof::Bearer(token) => add_bearer(request, token)?,
                    #[cfg(feature = "aws")]
                    Proof::AwsKeys(keys) => super::cloud::aws::sign(request, keys, region).await?,
                    #[cfg(feature = "gcp")]
                    Proof::Google { token, quota_project } => {
                        if let Some(project) = quota_project.as_deref().and_then(secret_value) {
                            request.headers_mut().entry("x-goog-user-project").or_insert(project);
                        }
                        add_bearer(request, token)?
                    }
                };
                let masks = sent_secrets.iter().map(|secret| secrets.add_token(secret)).collect();
                Ok(Some(SentToken { credentials: credentials.clone(), issued, _masks: masks }))
            }
        }
    }
}

impl SentToken {
    /// Drops a token that the server refused. An older token may have been revoked, so a new one
    /// gets a try.
    pub(super) fn after_error(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::Auth {
            return error;
        }
        self.credentials.discard(&self.issued.token);
        // The usual advice is about `api_key`, which is not in use.
        let said = error.message().split("; check `api_key`").next().unwrap_or_default();
        let message =
            format!("{said}; check the identity behind `credentials`, and its permissions");
        error.with_message(message).with_retryable(self.issued.is_reused)
    }
}

/// Sets the header, and returns the texts that have to be masked.
fn add_bearer(request: &mut Request, token: &str) -> Result<Vec<String>> {
    let value = secret_value(&format!("Bearer {token}")).filter(|_| !token.is_empty());
    let message = "`credentials` gave a token that is empty or holds a control character";
    let value = value.ok_or_else(|| Error::new(ErrorKind::Auth, message))?;
    request.headers_mut().insert(AUTHORIZATION, value);
    Ok(vec![token.into()])
}

/// A header's value that `Debug` does not show.
pub(super) fn secret_value(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
