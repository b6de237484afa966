//! Google's Application Default Credentials.

use reqsign_google::{
    Credential, DefaultCredentialProvider, EnvCredentialProvider,
    ServiceAccountTokenCredentialProvider,
};

use super::chain;
use crate::error::{Error, ErrorKind, Result};
use crate::http::credentials::Proof;
use crate::http::{Credentials, Token, read_env};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const ADVICE: &str =
    "check GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`";

/// Looks in the file that the environment names, in gcloud's file, and in the machine's metadata.
pub(crate) fn default_credentials() -> Credentials {
    Credentials::from_fn(fetch_token)
}

async fn fetch_token() -> Result<Token> {
    let credential = find_credential().await?;
    let quota_project = read_env("GOOGLE_CLOUD_QUOTA_PROJECT")
        .or_else(|| credential.quota_project_id().map(String::from));
    let credential = exchange_private_key(credential).await?;
    let token = credential.token().ok_or_else(|| {
        Error::new(ErrorKind::Auth, format!("the credentials hold no access token; {ADVICE}"))
    })?;
    let proof = Proof::Google { token: token.access_token().into(), quota_project };
    Ok(chain::with_expiry(Token::new(proof), token.expires_at()))
}

async fn find_credential() -> Result<Credential> {
    // If the named file is unusable, the whole chain would go on and act as another identity.
    if read_env("GOOGLE_APPLICATION_CREDENTIALS").is_some() {
        chain::find(&EnvCredentialProvider::new().with_scope(SCOPE), ADVICE).await
    } else {
        chain::find(&DefaultCredentialProvider::new(), ADVICE).await
    }
}

/// Exchanges a service account's key for a token. Every other credential is a token already.
async fn exchange_private_key(credential: Credential) -> Result<Credential> {
    let Some(account) = credential.service_account() else { return Ok(credential) };
    let mut exchange =
        ServiceAccountTokenCredentialProvider::new(account.clone()).with_scope(SCOPE);
    if let Some(uri) = account.token_uri() {
        let misconfigured = |error| Error::new(ErrorKind::Config, format!("{error}; {ADVICE}"));
        exchange = exchange.with_token_uri(uri).map_err(misconfigured)?;
    }
    chain::find(&exchange, ADVICE).await
}
