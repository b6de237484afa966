use std::cell::Cell;
use std::fmt;
use std::io::Write;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use futures_util::future::{OptionFuture, join, join3};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanData};
use tokio::sync::oneshot;
use tracing::Subscriber;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use super::builder::Senders;
use super::queue::Queue;
use super::scores::ScoreLayer;
use super::spans::Enqueue;
use super::{Count, TelemetryBuilder, langfuse, scores, spans};
use crate::error::{Error, ErrorKind, Result};
use crate::http::read_env;
use crate::util::sync::lock;

const DROP_DEADLINE: Duration = Duration::from_secs(5);

/// Exports spans and scores from a thread of its own. It never blocks or fails a call: what cannot
/// be delivered is dropped and counted.
///
/// Keep it until the program ends. If it is dropped without [`shutdown`](Self::shutdown), it
/// blocks for up to five seconds to send the rest, and reports any loss on standard error.
///
/// ```no_run
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// let telemetry = dspy::observe::Telemetry::init()?;
/// // ... call models ...
/// println!("{}", telemetry.shutdown(std::time::Duration::from_secs(5)).await);
/// # Ok(()) }
/// ```
#[must_use = "export ends when this is dropped"]
pub struct Telemetry {
    queues: Queues,
    environment: Option<String>,
    /// Both are `None` where there is no receiver.
    tracer: Option<SdkTracer>,
    worker: Option<Worker>,
}

#[derive(Clone)]
struct Queues {
    otlp: Arc<Queue<SpanData>>,
    langfuse: Arc<Queue<SpanData>>,
    scores: Option<Arc<Queue<String>>>,
}

struct Worker {
    /// Dropping it stops the thread.
    _keep_going: oneshot::Sender<()>,
    /// Disconnects once the thread has ended.
    ended: Mutex<mpsc::Receiver<()>>,
}

/// What has become of all that was to be exported. With two receivers, a span counts twice.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// The spans.
    pub spans: Count,
    /// The scores.
    pub scores: Count,
}

impl Telemetry {
    /// Like [`from_env`](Self::from_env), and makes it the global `tracing` subscriber.
    ///
    /// # Errors
    ///
    /// A variable is wrong, or there is a subscriber already: add [`layer`](Self::layer) to that.
    pub fn init() -> Result<Self> {
        let telemetry = Self::from_env()?;
        let subscriber = tracing_subscriber::registry().with(telemetry.layer());
        tracing::subscriber::set_global_default(subscriber).map_err(|_| {
            let message =
                "a `tracing` subscriber is already set; add `Telemetry::from_env()?.layer()` to it";
            Error::unspent(ErrorKind::Config, message)
        })?;
        Ok(telemetry)
    }

    /// Exports to the receiver in `OTEL_EXPORTER_OTLP_ENDPOINT`, to the Langfuse project of
    /// `LANGFUSE_PUBLIC_KEY` and `LANGFUSE_SECRET_KEY`, to both, or with neither set to nowhere.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] if a variable is wrong.
    pub fn from_env() -> Result<Self> {
        TelemetryBuilder::from_variables(&read_env)?.build()
    }

    /// Returns a builder, to configure the export in code.
    pub fn builder() -> TelemetryBuilder {
        TelemetryBuilder::new()
    }

    pub(super) fn start(senders: Senders, options: TelemetryBuilder) -> Result<Self> {
        let TelemetryBuilder { service_name, environment, queue_size, .. } = options;
        let queues = Queues {
            otlp: Arc::new(Queue::new("spans", queue_size)),
            langfuse: Arc::new(Queue::new("spans", queue_size)),
            scores: senders.langfuse.is_some().then(|| Arc::new(Queue::new("scores", queue_size))),
        };
        let mut telemetry = Self { queues, environment, tracer: None, worker: None };
        let used = [
            senders.otlp.as_ref().map(|_| &telemetry.queues.otlp),
            senders.langfuse.as_ref().map(|_| &telemetry.queues.langfuse),
        ];
        if used.iter().all(Option::is_none) {
            return Ok(telemetry);
        }
        let provider =
            used.into_iter().flatten().fold(SdkTracerProvider::builder(), |builder, queue| {
                builder.with_span_processor(Enqueue(Arc::clone(queue)))
            });
        telemetry.tracer = Some(provider.build().tracer("dspy"));
        let resource = service_name
            .into_iter()
            .fold(Resource::builder(), |resource, name| resource.with_service_name(name));
        let queues = telemetry.queues.clone();
        let environment = telemetry.environment.clone();
        let (keep_going, stop) = oneshot::channel();
        let (running, ended) = mpsc::channel();
        std::thread::Builder::new().name("dspy-telemetry".into()).spawn(move || {
            let _running = running;
            if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build()
            {
                runtime.block_on(async {
                    tokio::select! {
                        () = queues.pump(senders, resource.build(), environment) => {}
                        _ = stop => {}
                    }
                });
                // A stuck name lookup must not hold up the exit.
                runtime.shutdown_background();
            }
        })?;
        telemetry.worker = Some(Worker { _keep_going: keep_going, ended: ended.into() });
        Ok(telemetry)
    }

    /// Whether there is any receiver.
    pub fn is_exporting(&self) -> bool {
        self.tracer.is_some()
    }

    /// The layer for your own subscriber. It exports all spans at `INFO` and above, yours too.
    pub fn layer<S>(&self) -> impl Layer<S> + Send + Sync + use<S>
    where
        S: Subscriber + Send + Sync + for<'a> LookupSpan<'a>,
    {
        let level = if self.is_exporting() { LevelFilter::INFO } else { LevelFilter::OFF };
        let spans = self.tracer.clone().map(|tracer| {
            let layer = tracing_opentelemetry::layer().with_tracer(tracer);
            layer.with_location(false).with_threads(false).with_tracked_inactivity(false)
        });
        let scores = self.queues.scores.clone();
        let scores =
            scores.map(|queue| ScoreLayer { queue, environment: self.environment.clone() });
        Layer::and_then(spans, scores).with_filter(level)
    }

    /// The counts so far.
    pub fn delivery(&self) -> Delivery {
        let Queues { otlp, langfuse, scores } = &self.queues;
        let scores = scores.as_ref().map(|queue| queue.count()).unwrap_or_default();
        Delivery { spans: otlp.count() + langfuse.count(), scores }
    }

    /// Sends what is queued, waiting no longer than `deadline`. Export goes on afterwards.
    pub async fn flush(&self, deadline: Duration) -> Delivery {
        let Queues { otlp, langfuse, scores } = &self.queues;
        let scores = OptionFuture::from(scores.as_ref().map(|queue| queue.flush()));
        // What is left at the deadline shows in the counts.
        let _ = tokio::time::timeout(deadline, join3(otlp.flush(), langfuse.flush(), scores)).await;
        self.delivery()
    }

    /// Sends what is queued and stops. What has not arrived by `deadline` counts as dropped.
    pub async fn shutdown(mut self, deadline: Duration) -> Delivery {
        self.queues.close();
        self.flush(deadline).await;
        self.stop()
    }

    fn stop(&mut self) -> Delivery {
        self.worker = None;
        self.queues.otlp.abandon();
        self.queues.langfuse.abandon();
        self.queues.scores.iter().for_each(|queue| queue.abandon());
        self.delivery()
    }
}

impl Queues {
    fn close(&self) {
        self.otlp.close();
        self.langfuse.close();
        self.scores.iter().for_each(|queue| queue.close());
    }

    /// Each queue has its own pump, so that a slow receiver holds up no other.
    async fn pump(&self, senders: Senders, resource: Resource, environment: Option<String>) {
        let resource = &resource;
        let environment = environment.as_deref();
        let takes_lists = &Cell::new(true);
        let otlp = senders.otlp.as_ref().map(|sender| {
            self.otlp.pump(async move |batch| spans::send(sender, resource, batch).await)
        });
        let langfuse = senders.langfuse.as_ref().zip(self.scores.as_ref());
        let langfuse = langfuse.map(|((span_sender, score_sender), queue)| {
            let spans = self.langfuse.pump(async move |mut batch: Vec<SpanData>| {
                batch.iter_mut().for_each(|span| langfuse::restate(span, environment));
                spans::send(span_sender, resource, batch).await
            });
            join(
                spans,
                queue.pump(async move |batch| scores::send(score_sender, takes_lists, batch).await),
            )
        });
        join(OptionFuture::from(otlp), OptionFuture::from(langfuse)).await;
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        let Some(worker) = &self.worker else { return };
        self.queues.close();
        // Nothing is ever sent, so this ends with the thread or at the deadline.
        let _ = lock(&worker.ended).recv_timeout(DROP_DEADLINE);
        let delivery = self.stop();
        if delivery.spans.dropped + delivery.scores.dropped > 0 {
            let _ = writeln!(std::io::stderr(), "dspy: telemetry was lost: {delivery}");
        }
    }
}

impl fmt::Debug for Telemetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Telemetry").field("delivery", &self.delivery()).finish_non_exhaustive()
    }
}

impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, count) in [("spans", &self.spans), ("; scores", &self.scores)] {
            write!(f, "{label}: {} sent", count.sent)?;
            if count.queued > 0 {
                write!(f, ", {} queued", count.queued)?;
            }
            if let Some(reason) = &count.last_failure {
                write!(f, ", {} dropped ({reason})", count.dropped)?;
            }
        }
        Ok(())
    }
}
