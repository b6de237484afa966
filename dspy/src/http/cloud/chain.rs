//! Runs a cloud's chain of credential sources.

use reqsign_core::time::Timestamp;
use reqsign_core::{Context, OsEnv, ProvideCredential};

use super::crypto::AwsLc;
use super::system::{System, TokenClient};
use crate::error::{Error, ErrorKind, Result};
use crate::http::Token;

/// How long a credential that does not expire is used before its source is read again.
const REREAD_AFTER: std::time::Duration = std::time::Duration::from_secs(900);

/// The chain's credential. `advice` says how the user can supply one.
pub(super) async fn find<P: ProvideCredential>(chain: &P, advice: &str) -> Result<P::Credential> {
    let client = TokenClient::default();
    let context = Context::new()
        .with_env(OsEnv)
        .with_file_read(System)
        .with_command_execute(System)
        .with_sleep(System)
        .with_http_send(client.clone())
        .with_crypto(AwsLc);
    let mut message = match chain.provide_credential(&context).await {
        Ok(Some(credential)) => return Ok(credential),
        Ok(None) => "no credentials were found".to_owned(),
        Err(error) => error.to_string(),
    };
    // A chain passes over a source that fails, so the cause is known only from its requests.
    let failures = client.failures();
    message.extend(failures.iter().map(|failure| format!("; {}", failure.description)));
    let is_passing = failures.iter().any(|failure| failure.is_passing);
    let kind = if is_passing { ErrorKind::Server } else { ErrorKind::Auth };
    Err(Error::new(kind, format!("{message}; {advice}")))
}

pub(super) fn with_expiry(token: Token, expiry: Option<Timestamp>) -> Token {
    match expiry {
        Some(time) => token.expires_at(time.as_system_time()),
        None => token.expires_in(REREAD_AFTER),
    }
}
