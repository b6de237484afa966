//! Microsoft Entra tokens for Azure OpenAI.

use reqsign_azure_storage::{
    AzureCliCredentialProvider, ClientSecretCredentialProvider, Credential,
    DefaultCredentialProvider,
};
use reqsign_core::ProvideCredentialChain;

use super::chain;
use crate::error::{Error, ErrorKind, Result};
use crate::http::{Credentials, Token, read_env};

const SCOPE: &str = "https://cognitiveservices.azure.com/.default";
const ADVICE: &str =
    "check AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, or run `az login`";

impl Credentials {
    /// Microsoft Entra tokens for `azure`. Needs the `entra` feature.
    ///
    /// They come from a service principal in the environment, a workload identity, a managed
    /// identity or the Azure CLI, whichever is found first.
    ///
    /// ```
    /// use dspy::lm::{Credentials, Lm};
    ///
    /// let lm = Lm::builder("azure/my-deployment")
    ///     .base_url("https://my-resource.openai.azure.com/openai/v1")
    ///     .credentials(Credentials::entra())
    ///     .build()?;
    /// # Ok::<(), dspy::Error>(())
    /// ```
    pub fn entra() -> Self {
        Self::from_fn(fetch_token)
    }
}

async fn fetch_token() -> Result<Token> {
    match chain::find(&sources()?, ADVICE).await? {
        Credential::BearerToken { token, expires_in } => {
            Ok(chain::with_expiry(Token::bearer(token), expires_in))
        }
        _ => Err(Error::new(ErrorKind::Auth, format!("no Entra token was found; {ADVICE}"))),
    }
}

fn sources() -> Result<ProvideCredentialChain<Credential>> {
    let sources = ProvideCredentialChain::new();
    // If the secret is refused, the whole chain would go on and act as another identity.
    if read_env("AZURE_CLIENT_SECRET").is_some() {
        return Ok(sources.push(ClientSecretCredentialProvider::new().with_scope(SCOPE)));
    }
    // The crate starts with storage keys and then the CLI, which Microsoft's own SDKs try last.
    let services = DefaultCredentialProvider::builder().no_env().no_azure_cli().with_scope(SCOPE);
    let services = services.map_err(Error::other)?.build();
    Ok(sources.push(services).push(AzureCliCredentialProvider::new().with_scope(SCOPE)))
}
