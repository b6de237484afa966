//! AWS's default credentials, and Signature Version 4.

use reqsign_aws_v4::{
    Credential, DefaultCredentialProvider, PayloadChecksumMode, PayloadHash, PercentEncodingMode,
    RequestSigner, UriPathNormalizationMode,
};
use reqsign_core::{Context, SignRequest};
use reqwest::header::AUTHORIZATION;
use reqwest::{Body, Request};

use super::chain;
use super::crypto::AwsLc;
use crate::error::{Error, ErrorKind, Result};
use crate::http::credentials::Proof;
use crate::http::{Credentials, Token};

const SERVICE: &str = "bedrock";
const ADVICE: &str = "set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and \
                      AWS_SECRET_ACCESS_KEY, or sign in with the AWS CLI";

impl Token {
    /// AWS access keys, with which each request to `bedrock` is signed. Needs the `aws` feature.
    pub fn aws(
        access_key_id: impl Into<String>,
        secret_access_key: impl Into<String>,
        session_token: Option<String>,
    ) -> Self {
        Self::new(Proof::AwsKeys(Credential {
            access_key_id: access_key_id.into(),
            secret_access_key: secret_access_key.into(),
            session_token,
            expires_in: None,
        }))
    }
}

/// Looks in the environment, the profile, and the container's or instance's metadata.
pub(crate) fn default_credentials() -> Credentials {
    Credentials::from_fn(|| async {
        let keys = chain::find(&DefaultCredentialProvider::new(), ADVICE).await?;
        let token = Token::aws(keys.access_key_id, keys.secret_access_key, keys.session_token);
        Ok(chain::with_expiry(token, keys.expires_in))
    })
}

/// Signs the request, and returns the texts that have to be masked.
pub(in crate::http) async fn sign(
    request: &mut Request,
    keys: &Credential,
    region: Option<&str>,
) -> Result<Vec<String>> {
    let message = "AWS keys sign only for `bedrock`, and need a region; set AWS_REGION or `region`";
    let region = region.ok_or_else(|| Error::new(ErrorKind::Config, message))?;
    add_signature(request, keys, region).await.map_err(|error| {
        Error::new(ErrorKind::Auth, format!("the request cannot be signed: {error}"))
    })?;

    // A signature lets its holder repeat the request for some minutes.
    let authorization = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let signature = authorization.and_then(|value| value.rsplit('=').next());
    let secrets = [Some(&*keys.secret_access_key), keys.session_token.as_deref(), signature];
    Ok(secrets.into_iter().flatten().map(String::from).collect())
}

async fn add_signature(
    request: &mut Request,
    keys: &Credential,
    region: &str,
) -> reqsign_core::Result<()> {
    let body = request.body().and_then(Body::as_bytes).unwrap_or_default();
    let (mut head, ()) = http::Request::builder()
        .method(request.method())
        .uri(request.url().as_str())
        .extension(PayloadHash::new(reqsign_core::hash::hex_sha256(&AwsLc, body)?)?)
        .body(())?
        .into_parts();
    head.headers = request.headers().clone();
    // The crate's defaults are those of S3. These are the rules of every other service.
    RequestSigner::new(SERVICE, region)
        .with_percent_encoding_mode(PercentEncodingMode::Double)
        .with_uri_path_normalization_mode(UriPathNormalizationMode::Enabled)
        .with_payload_checksum_mode(PayloadChecksumMode::NoHeader)
        .with_excluded_headers(["connection"])
        .sign_request(&Context::new().with_crypto(AwsLc), &mut head, Some(keys), None)
        .await?;
    *request.headers_mut() = head.headers;
    Ok(())
}
