//! The clouds' default credentials, and AWS's signatures.
//!
//! A chain reads the process's environment, so each test runs [`one_call`] in a process of its own.
//! That process inherits no variable and has an empty home, and each cloud's metadata server is
//! either turned off or replaced by the test's mock.

use dspy::lm::{Credentials, Token};
use dspy::{Lm, Message, Request};
use dspy_tests::{MockServer, Received, Response};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::sdks::{describe, run_check};
use super::{BEDROCK_CLAUDE, VERTEX_GEMINI, answer_as_any_host, any_host, last_request, lm_on};
use crate::lm::providers::{ask, hello, one_try};

const SECRET_KEY: &str = "secret/access+key-0123";
const SESSION_TOKEN: &str = "session/token+0123==";

/// A model's server that is also every cloud's metadata server and token service.
struct Cloud {
    server: MockServer,
    home: TempDir,
}

impl Cloud {
    async fn start() -> Self {
        let server = MockServer::answering(answer_as_cloud).await;
        Self { server, home: tempfile::tempdir().unwrap() }
    }

    fn origin(&self) -> String {
        self.server.base_url().replace("/v1", "")
    }

    /// Writes a file in the home folder, and gives its path.
    fn write(&self, name: &str, content: &str) -> String {
        let path = self.home.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    /// What [`one_call`] prints with these variables.
    async fn call(&self, model: &str, variables: &[(&str, &str)]) -> String {
        let origin = self.origin();
        let output = tokio::process::Command::new(std::env::current_exe().unwrap())
            .args(["--ignored", "--exact", "--nocapture", "lm::providers::hosts::chains::one_call"])
            .env_clear()
            .env("HOME", self.home.path())
            .env("PATH", self.home.path())
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &origin)
            .env("GCE_METADATA_HOST", origin.trim_start_matches("http://"))
            .env("AZURE_IMDS_ENDPOINT", format!("{origin}/managed-identity/token"))
            .env("AZURE_AUTHORITY_HOST", &origin)
            .envs([("AWS_REGION", "eu-west-3"), ("GOOGLE_CLOUD_PROJECT", "my-project")])
            .env("DSPY_TEST_CLOUD_CALL", format!("{model} {}", self.server.base_url()))
            .envs(variables.iter().copied())
            .output()
            .await
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The `Authorization` header of a call that has to succeed.
    async fn authorization(&self, model: &str, variables: &[(&str, &str)]) -> String {
        let printed = self.call(model, variables).await;
        assert!(printed.contains("answered the call"), "{printed}");
        last_request(&self.server).headers["authorization"].to_str().unwrap().into()
    }
}

fn answer_as_cloud(request: &Received) -> Response {
    let token = |name: &str| {
        Response::json(json!({
            "access_token": name, "token_type": "Bearer", "expires_in": 3600,
            "expires_on": "4102444800",
        }))
    };
    match request.path.split('?').next().unwrap() {
        "/latest/api/token" => Response::bytes("metadata-session"),
        "/latest/meta-data/iam/security-credentials/" => Response::bytes("role"),
        "/latest/meta-data/iam/security-credentials/role" => Response::json(json!({
            "Code": "Success", "AccessKeyId": "INSTANCE", "SecretAccessKey": SECRET_KEY,
            "Token": SESSION_TOKEN, "Expiration": "2100-01-01T00:00:00Z",
        })),
        "/computeMetadata/v1/instance/service-accounts/default/token" => token("machine-token"),
        "/managed-identity/token" => token("identity-token"),
        "/tenant/oauth2/v2.0/token" => token("principal-token"),
        "/account/token" => token("account-token"),
        path if path.starts_with("/v1/") => answer_as_any_host(request),
        path if path.starts_with("/busy/") => Response::error(503, "busy"),
        _ => Response::error(401, "unknown"),
    }
}

#[tokio::test]
#[ignore = "the other tests of this file run it"]
async fn one_call() {
    let Ok(call) = std::env::var("DSPY_TEST_CLOUD_CALL") else { return };
    let (model, base_url) = call.split_once(' ').unwrap();
    let mut lm = Lm::builder(model).base_url(base_url);
    if model.starts_with("azure/") {
        lm = lm.credentials(Credentials::entra());
    }
    match ask(&one_try(lm), hello(), false).await {
        Ok(_) => println!("answered the call"),
        Err(error) => println!("{:?}: {error}", error.kind()),
    }
}

#[tokio::test]
async fn bedrock_takes_a_key_then_the_environment_then_the_profile_then_the_instance() {
    let cloud = Cloud::start().await;
    let printed = cloud.call(BEDROCK_CLAUDE, &[]).await;
    assert!(printed.contains("Auth: ") && printed.contains("AWS_ACCESS_KEY_ID"), "{printed}");
    assert!(cloud.server.requests().is_empty());

    let mut variables = vec![("AWS_EC2_METADATA_DISABLED", "false")];
    let header = cloud.authorization(BEDROCK_CLAUDE, &variables).await;
    assert!(header.contains("=INSTANCE/") && header.contains("/eu-west-3/bedrock/"), "{header}");
    assert_eq!(last_request(&cloud.server).headers["x-amz-security-token"], SESSION_TOKEN);

    cloud
        .write(".aws/credentials", "[default]\naws_access_key_id=PROFILE\naws_secret_access_key=s");
    assert!(cloud.authorization(BEDROCK_CLAUDE, &variables).await.contains("=PROFILE/"));

    variables.extend([("AWS_ACCESS_KEY_ID", "VARIABLE"), ("AWS_SECRET_ACCESS_KEY", SECRET_KEY)]);
    assert!(cloud.authorization(BEDROCK_CLAUDE, &variables).await.contains("=VARIABLE/"));

    variables.push(("AWS_BEARER_TOKEN_BEDROCK", "api-key"));
    assert_eq!(cloud.authorization(BEDROCK_CLAUDE, &variables).await, "Bearer api-key");
}

#[tokio::test]
async fn vertex_uses_the_machines_identity_unless_a_file_is_named() {
    let cloud = Cloud::start().await;
    let broken = cloud.write("key.json", "{}");
    let printed = cloud.call(VERTEX_GEMINI, &[("GOOGLE_APPLICATION_CREDENTIALS", &broken)]).await;
    assert!(printed.contains("Auth: ") && cloud.server.requests().is_empty(), "{printed}");

    let quota = [("GOOGLE_CLOUD_QUOTA_PROJECT", "payer")];
    assert_eq!(cloud.authorization(VERTEX_GEMINI, &quota).await, "Bearer machine-token");
    assert_eq!(last_request(&cloud.server).headers["x-goog-user-project"], "payer");
}

#[tokio::test]
async fn entra_uses_the_managed_identity_unless_a_secret_is_set() {
    let cloud = Cloud::start().await;
    assert_eq!(cloud.authorization("azure/d", &[]).await, "Bearer identity-token");
    assert!(cloud.server.requests()[0].path.contains("cognitiveservices.azure.com"));

    let principal = |tenant| {
        [("AZURE_TENANT_ID", tenant), ("AZURE_CLIENT_ID", "c"), ("AZURE_CLIENT_SECRET", SECRET_KEY)]
    };
    assert_eq!(
        cloud.authorization("azure/d", &principal("tenant")).await,
        "Bearer principal-token"
    );
    assert!(
        String::from_utf8_lossy(&cloud.server.requests()[2].bytes).contains("cognitiveservices")
    );

    for (tenant, kind, status) in [("other", "Auth: ", "401"), ("busy", "Server: ", "503")] {
        let printed = cloud.call("azure/d", &principal(tenant)).await;
        assert!(printed.contains(kind) && printed.contains(status), "{printed}");
    }
}

#[test]
fn a_blank_key_does_not_fall_back_to_the_machines_identity() {
    assert!(Lm::builder(BEDROCK_CLAUDE).region("us-east-1").api_key("").build().is_err());
}

fn aws_keys(session_token: Option<&'static str>) -> Credentials {
    Credentials::from_fn(move || async move {
        Ok(Token::aws("KEYID", SECRET_KEY, session_token.map(String::from)))
    })
}

#[tokio::test]
async fn a_session_token_and_a_signature_are_masked() {
    // AWS quotes the signed headers when a signature does not match.
    let server = MockServer::answering(|request| {
        let header = |name| request.headers[name].to_str().unwrap();
        Response::error(403, &[header("x-amz-security-token"), header("authorization")].join(" "))
    })
    .await;
    let lm = lm_on(&server, BEDROCK_CLAUDE).credentials(aws_keys(Some(SESSION_TOKEN)));
    let error = ask(&one_try(lm), hello(), false).await.unwrap_err().to_string();
    assert!(!error.contains(SESSION_TOKEN) && error.contains("Signature=[redacted]"), "{error}");
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_PYTHON"]
async fn botocore_computes_the_same_signatures() {
    let server = any_host().await;
    let profile = "bedrock/arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1";
    let mut sent = Vec::new();
    for model in [BEDROCK_CLAUDE, profile] {
        for session_token in [None, Some(SESSION_TOKEN)] {
            let lm = lm_on(&server, model).credentials(aws_keys(session_token));
            for (lm, stream) in [(lm.clone(), false), (lm.header("X-Team", "a  b"), true)] {
                ask(&one_try(lm), Request::new([Message::user("Olá 🌍")]), stream).await.unwrap();
                sent.push(describe(model, &last_request(&server)));
            }
        }
    }
    let input = json!({"requests": sent, "key_id": "KEYID", "secret": SECRET_KEY});
    assert_eq!(run_check("signatures", &input), "8 agree");
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_PYTHON"]
async fn google_auth_accepts_a_service_accounts_assertion() {
    let cloud = Cloud::start().await;
    let private_key: Value = serde_json::from_str(&run_check("new-key", &Value::Null)).unwrap();
    let account = json!({
        "type": "service_account", "client_email": "robot@example.com", "private_key": private_key,
        "token_uri": format!("{}/account/token", cloud.origin()),
    });
    let file = cloud.write("key.json", &account.to_string());
    let variables = [("GOOGLE_APPLICATION_CREDENTIALS", file.as_str())];
    assert_eq!(cloud.authorization(VERTEX_GEMINI, &variables).await, "Bearer account-token");
    let form = String::from_utf8_lossy(&cloud.server.requests()[0].bytes).into_owned();
    assert_eq!(run_check("assertion", &json!({"account": account, "form": form})), "1 agree");
}
