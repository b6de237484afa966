//! The files, commands and HTTP client that `reqsign` leaves to its caller.

use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use reqsign_core::{CommandExecute, CommandOutput, Error, FileRead, HttpSend, Result, Sleep};
use reqwest::{Client, Request, redirect};

use crate::http::{address, causes};
use crate::util::sync::lock;

/// Outside a cloud nothing answers at a metadata address, and every first call would wait for it.
const METADATA_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct System;

impl FileRead for System {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        std::fs::read(path)
            .map_err(|error| Error::unexpected(format!("cannot read {path}")).with_source(error))
    }
}

impl CommandExecute for System {
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> Result<CommandOutput> {
        let mut command = tokio::process::Command::new(program);
        let output = command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output().await;
        let output = output.map_err(|error| {
            Error::command_unavailable(format!("cannot run `{program}`")).with_source(error)
        })?;
        let status = output.status.code().unwrap_or(-1);
        Ok(CommandOutput { status, stdout: output.stdout, stderr: output.stderr })
    }
}

impl Sleep for System {
    async fn sleep(&self, duration: Duration) -> Result<()> {
        tokio::time::sleep(duration).await;
        Ok(())
    }
}

/// Sends the requests of one search for credentials, and remembers those that failed.
#[derive(Debug, Clone, Default)]
pub(super) struct TokenClient(Arc<Mutex<Vec<FailedRequest>>>);

#[derive(Debug, Clone)]
pub(super) struct FailedRequest {
    /// It quotes no body, since a body may hold a secret.
    pub description: String,
    pub is_passing: bool,
}

impl TokenClient {
    pub fn failures(&self) -> Vec<FailedRequest> {
        lock(&self.0).clone()
    }
}

impl HttpSend for TokenClient {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let request =
            Request::try_from(request).map_err(|error| Error::unexpected(causes(error)))?;
        let server = address(request.url());
        // Token services use HTTPS. Plain HTTP goes to a metadata server on the machine's own link.
        let is_metadata = request.url().scheme() == "http";
        let note_failure = |description, is_passing| {
            lock(&self.0).push(FailedRequest { description, is_passing });
        };
        match exchange(request, is_metadata).await {
            Ok(response) => {
                let status = response.status();
                if !status.is_success() {
                    let is_passing = status.is_server_error() || status == 429;
                    note_failure(format!("{server} answered {status}"), is_passing);
                }
                Ok(response)
            }
            Err(error) => {
                note_failure(format!("{server} did not answer"), !is_metadata);
                Err(Error::unexpected(causes(error)))
            }
        }
    }
}

/// Tokens are fetched seldom, so each request has a client of its own and no pool is kept.
async fn exchange(request: Request, is_metadata: bool) -> reqwest::Result<http::Response<Bytes>> {
    let mut client = Client::builder().redirect(redirect::Policy::none()).timeout(REQUEST_TIMEOUT);
    if is_metadata {
        client = client.no_proxy().tls_certs_only([]).connect_timeout(METADATA_CONNECT_TIMEOUT);
    }
    let response = client.build()?.execute(request).await?;
    let mut whole = http::Response::new(Bytes::new());
    *whole.status_mut() = response.status();
    *whole.headers_mut() = response.headers().clone();
    *whole.body_mut() = response.bytes().await?;
    Ok(whole)
}
