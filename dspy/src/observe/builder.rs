use std::fmt;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;

use super::Telemetry;
use super::sender::Sender;
use crate::error::{Error, Result};
use crate::util::options::{bad_option, check_nonzero};

const DEFAULT_QUEUE_SIZE: usize = 8192;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LANGFUSE_CLOUD: &str = "https://cloud.langfuse.com";

/// Configures a [`Telemetry`] in code.
///
/// ```no_run
/// let telemetry = dspy::observe::Telemetry::builder()
///     .otlp("http://127.0.0.1:4318/v1/traces")
///     .service_name("triage")
///     .build()?;
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct TelemetryBuilder {
    otlp: Option<String>,
    headers: Vec<(String, String)>,
    /// The base URL, and the keys as an `authorization` header.
    langfuse: Option<(String, String)>,
    timeout: Duration,
    pub(super) service_name: Option<String>,
    pub(super) environment: Option<String>,
    pub(super) queue_size: usize,
}

/// Where things go.
pub(super) struct Senders {
    pub otlp: Option<Sender>,
    /// For spans, and for scores.
    pub langfuse: Option<(Sender, Sender)>,
}

impl TelemetryBuilder {
    pub(super) fn new() -> Self {
        Self {
            otlp: None,
            headers: Vec::new(),
            langfuse: None,
            timeout: DEFAULT_TIMEOUT,
            service_name: None,
            environment: None,
            queue_size: DEFAULT_QUEUE_SIZE,
        }
    }

    pub(super) fn from_variables(read: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let mut builder = Self::new();
        if read("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Ok(builder);
        }
        if read("OTEL_TRACES_EXPORTER").is_none_or(|exporter| exporter != "none") {
            builder = builder.otlp_from(read)?;
        }
        builder.environment = read("LANGFUSE_TRACING_ENVIRONMENT");
        match (read("LANGFUSE_PUBLIC_KEY"), read("LANGFUSE_SECRET_KEY")) {
            (None, None) => Ok(builder),
            (Some(public), Some(secret)) => {
                let url = read("LANGFUSE_BASE_URL").or_else(|| read("LANGFUSE_HOST"));
                Ok(builder.langfuse(url.as_deref().unwrap_or(LANGFUSE_CLOUD), public, secret))
            }
            _ => {
                Err(bad_option("set both LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY, or neither"))
            }
        }
    }

    fn otlp_from(mut self, read: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let own = |name| read(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"));
        let general = |name| read(&format!("OTEL_EXPORTER_OTLP_{name}"));
        let either = |name| own(name).or_else(|| general(name));
        self.otlp = own("ENDPOINT").or_else(|| Some(join(&general("ENDPOINT")?, "v1/traces")));
        if self.otlp.is_none() {
            return Ok(self);
        }
        if either("PROTOCOL").is_some_and(|protocol| protocol == "grpc") {
            return Err(bad_option(
                "spans go over HTTP: set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf, and the endpoint to the HTTP port (usually 4318)",
            ));
        }
        let headers = either("HEADERS").unwrap_or_default();
        for pair in headers.split(',').filter(|pair| !pair.trim().is_empty()) {
            let (name, value) = pair.split_once('=').ok_or_else(|| {
                bad_option(
                    "OTEL_EXPORTER_OTLP_HEADERS must be `name=value` pairs with commas between",
                )
            })?;
            self = self.header(name.trim(), percent_decode_str(value.trim()).decode_utf8_lossy());
        }
        match either("TIMEOUT").map(|millis| millis.parse()) {
            None => {}
            // By the standard, zero means no limit.
            Some(Ok(0)) => self.timeout = Duration::from_secs(u32::MAX.into()),
            Some(Ok(millis)) => self.timeout = Duration::from_millis(millis),
            Some(Err(_)) => {
                return Err(bad_option("OTEL_EXPORTER_OTLP_TIMEOUT must be milliseconds"));
            }
        }
        Ok(self)
    }

    /// Sends spans to this whole URL, which usually ends in `/v1/traces`.
    pub fn otlp(self, url: impl Into<String>) -> Self {
        Self { otlp: Some(url.into()), ..self }
    }

    /// Sends this header to the [`otlp`](Self::otlp) receiver, and to no other.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends spans and scores to the Langfuse at `base_url`.
    pub fn langfuse(
        self,
        base_url: impl Into<String>,
        public_key: impl Into<String>,
        secret_key: impl Into<String>,
    ) -> Self {
        let keys = STANDARD.encode([public_key.into(), secret_key.into()].join(":"));
        Self { langfuse: Some((base_url.into(), format!("Basic {keys}"))), ..self }
    }

    /// Sets `service.name`, in place of `OTEL_SERVICE_NAME`.
    pub fn service_name(self, name: impl Into<String>) -> Self {
        Self { service_name: Some(name.into()), ..self }
    }

    /// Sets the Langfuse environment of spans and scores, such as `staging`.
    pub fn environment(self, name: impl Into<String>) -> Self {
        Self { environment: Some(name.into()), ..self }
    }

    /// Sets how long one request to a receiver may take. The default is 10 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets how many spans may wait for each receiver, and how many scores. The default is 8,192.
    /// No queue holds more than 32 MiB.
    pub fn queue_size(self, items: usize) -> Self {
        Self { queue_size: items, ..self }
    }

    /// Checks the options and starts the thread that exports.
    ///
    /// # Errors
    /// [`ErrorKind::Config`](crate::ErrorKind::Config) for an address or header that is not valid,
    /// or a limit of zero.
    pub fn build(self) -> Result<Telemetry> {
        check_nonzero("queue_size", self.queue_size)?;
        check_nonzero("timeout", self.timeout)?;
        if self.otlp.is_none() && !self.headers.is_empty() {
            return Err(bad_option("`header` is for the `otlp` receiver, and there is none"));
        }
        let otlp = |url| Sender::new("the OTLP receiver", url, &self.headers, self.timeout);
        let langfuse = |(base_url, keys): &(String, String)| {
            let headers = [
                ("authorization".into(), keys.clone()),
                ("x-langfuse-ingestion-version".into(), "4".into()),
            ];
            let at = |path| Sender::new("Langfuse", &join(base_url, path), &headers, self.timeout);
            Ok::<_, Error>((at("api/public/otel/v1/traces")?, at("api/public/scores")?))
        };
        let senders = Senders {
            otlp: self.otlp.as_deref().map(otlp).transpose()?,
            langfuse: self.langfuse.as_ref().map(langfuse).transpose()?,
        };
        Telemetry::start(senders, self)
    }
}

fn join(base_url: &str, path: &str) -> String {
    format!("{}/{path}", base_url.trim_end_matches('/'))
}

impl fmt::Debug for TelemetryBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TelemetryBuilder")
            .field("otlp", &self.otlp.is_some())
            .field("langfuse", &self.langfuse.is_some())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<TelemetryBuilder> {
        TelemetryBuilder::from_variables(&|name| {
            let name = name.trim_start_matches("OTEL_EXPORTER_OTLP_");
            variables
                .iter()
                .find(|variable| variable.0 == name)
                .map(|variable| variable.1.to_owned())
        })
    }

    #[test]
    fn the_standard_variables_are_read() {
        let general = ("ENDPOINT", "http://127.0.0.1:4318/");
        let builder = read(&[general, ("HEADERS", "a=Basic%20x=, b = 2,"), ("TIMEOUT", "50")]);
        let builder = builder.unwrap();
        assert_eq!(builder.otlp.unwrap(), "http://127.0.0.1:4318/v1/traces");
        assert_eq!(builder.headers, [("a".into(), "Basic x=".into()), ("b".into(), "2".into())]);
        assert_eq!(builder.timeout, Duration::from_millis(50));
        let own = read(&[general, ("TRACES_ENDPOINT", "http://127.0.0.1/x")]).unwrap();
        assert_eq!(own.otlp.unwrap(), "http://127.0.0.1/x");
        assert_eq!(read(&[general, ("OTEL_SDK_DISABLED", "TRUE")]).unwrap().otlp, None);
        assert_eq!(read(&[general, ("OTEL_TRACES_EXPORTER", "none")]).unwrap().otlp, None);
    }

    #[test]
    fn mistakes_are_refused_without_quoting_a_value() {
        for mistake in [
            ("PROTOCOL", "grpc"),
            ("HEADERS", "sk-secret"),
            ("TIMEOUT", "sk-secret"),
            ("LANGFUSE_SECRET_KEY", "sk-secret"),
        ] {
            let error = read(&[("ENDPOINT", "http://127.0.0.1"), mistake]).unwrap_err();
            assert_eq!(error.kind(), crate::ErrorKind::Config);
            assert!(error.to_string().contains(mistake.0) && !error.to_string().contains("sk-"));
        }
    }
}
