//! A web service with a typed endpoint and a streaming one. Each request has a budget, a client
//! that leaves cancels its model call, and on Ctrl-C or SIGTERM the requests in flight finish.
//!
//! `cargo run --release --example service -F service -- 127.0.0.1:3000`
//!
//! `curl 127.0.0.1:3000/reply --json '{"ticket": "My parcel is late."}'`, or `/reply/stream`

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::sse::{Event as SseEvent, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use dspy::prelude::*;
use dspy::serde_json::{Value, json};
use futures_util::{StreamExt, future};
use tokio::net::TcpListener;

/// Write a short, polite reply to the customer's ticket.
#[signature]
struct Reply {
    #[input(min_len = 1, max_len = 2000)]
    ticket: String,
    #[output]
    reply: String,
    /// Whether a person should follow up.
    #[output]
    escalate: bool,
}

#[derive(Clone)]
struct App {
    cx: Context,
    reply: Arc<Predict<Reply>>,
}

const REQUEST_TIME: Duration = Duration::from_secs(120);

fn for_one_request(cx: &Context) -> Context {
    cx.with_budget(Budget::tokens(6000).and(Budget::calls(4)).and(Budget::time(REQUEST_TIME)))
}

/// When the client leaves, axum drops this future, and that cancels the call.
async fn reply(State(app): State<App>, Json(input): Json<ReplyInput>) -> Response {
    match app.reply.call(&for_one_request(&app.cx), input).await {
        Ok(out) => Json(out.into_inner()).into_response(),
        Err(error) => (status(&error), Json(describe(&error))).into_response(),
    }
}

/// Only `done` holds a checked answer. On `restart`, the client discards the text so far.
async fn stream(State(app): State<App>, Json(input): Json<ReplyInput>) -> Response {
    let events = app.reply.stream_owned(&for_one_request(&app.cx), input).filter_map(|update| {
        let event = match update {
            Ok(Update::Text { field, text, .. }) => Some(("text", json!({ field: text }))),
            Ok(Update::Restart { .. }) => Some(("restart", json!({}))),
            Ok(Update::Done(out)) => Some(("done", json!(*out))),
            Ok(_) => None,
            Err(error) => Some(("error", describe(&error))),
        };
        future::ready(event.map(|(name, data)| SseEvent::default().event(name).json_data(data)))
    });
    Sse::new(events).keep_alive(KeepAlive::default()).into_response()
}

fn status(error: &Error) -> StatusCode {
    match error.kind() {
        ErrorKind::Input => StatusCode::UNPROCESSABLE_ENTITY,
        ErrorKind::Budget | ErrorKind::RateLimited => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::Timeout => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::BAD_GATEWAY,
    }
}

/// The client is told what is wrong with its input. The rest is for the log.
fn describe(error: &Error) -> Value {
    eprintln!("{error}");
    let message = (error.kind() == ErrorKind::Input).then(|| error.to_string());
    json!({"error": error.kind(), "message": message})
}

async fn serve(listener: TcpListener, lm: Lm, stop: impl Future<Output = ()> + Send) -> Result<()> {
    let routes = Router::new().route("/reply", post(reply)).route("/reply/stream", post(stream));
    let (drain, drained) = tokio::sync::oneshot::channel::<()>();
    let app = App { cx: Context::new(lm), reply: Arc::new(Predict::new()) };
    let server = axum::serve(listener, routes.with_state(app))
        .with_graceful_shutdown(async { drained.await.unwrap_or_default() });
    // A client that never reads its response must not keep the process alive.
    let deadline = async {
        stop.await;
        drop(drain);
        tokio::time::sleep(REQUEST_TIME).await;
    };
    tokio::select! {
        result = server => Ok(result?),
        () = deadline => Ok(()),
    }
}

async fn stop_signal() {
    #[cfg(unix)]
    let terminate = async {
        use tokio::signal::unix::{SignalKind, signal};
        signal(SignalKind::terminate()).ok()?.recv().await
    };
    #[cfg(not(unix))]
    let terminate = future::pending::<Option<()>>();
    tokio::select! {
        _ = tokio::signal::ctrl_c() => {}
        Some(()) = terminate => {}
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let lm = dspy_examples::lm()?.to_builder().max_tokens(400).concurrency(64).build()?;
    let listener = TcpListener::bind(dspy_examples::argument_or("127.0.0.1:3000")).await?;
    println!("listening on http://{}", listener.local_addr()?);
    serve(listener, lm, stop_signal()).await
}

#[cfg(test)]
mod tests {
    use dspy_tests::{MockServer, Response};

    use super::*;

    const ANSWER: &str = r#"{"reply":"Sorry!","escalate":true}"#;

    async fn until(holds: impl Fn() -> bool) {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    async fn ask(url: String, ticket: &str) -> (u16, String) {
        let client =
            dspy::reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let request = client.post(url).header("content-type", "application/json");
        let response = request.body(json!({"ticket": ticket}).to_string()).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    #[tokio::test]
    async fn it_answers_cancels_and_finishes_what_is_in_flight() {
        let stalled = Response::chat("").delay(Duration::from_secs(3600));
        let slow = Response::chat(ANSWER).delay(Duration::from_millis(300));
        let script = [Response::chat_stream([ANSWER]), stalled.clone(), stalled, slow];
        let model = MockServer::start(script).await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let url = |path| format!("http://{address}/{path}");
        let clients = async {
            assert_eq!(ask(url("reply"), "").await.0, 422);
            let (_, events) = ask(url("reply/stream"), "Late").await;
            assert!(events.ends_with(&format!("event: done\ndata: {ANSWER}\n\n")), "{events}");
            for (path, number) in [("reply", 2), ("reply/stream", 3)] {
                let client = tokio::spawn(ask(url(path), "Late"));
                until(|| model.requests().len() == number).await;
                client.abort();
                until(|| model.in_flight() == 0).await;
            }
            assert_eq!(ask(url("reply"), "Late").await, (200, ANSWER.into()));
        };
        let stop = until(|| model.requests().len() == 4);
        let both = future::join(serve(listener, model.lm().build().unwrap(), stop), clients);
        tokio::time::timeout(Duration::from_secs(30), both).await.unwrap().0.unwrap();
    }
}
