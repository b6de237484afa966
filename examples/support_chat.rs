//! A support chat whose refunds wait for staff, even across a restart. It streams its answers, its
//! tools act for the signed-in customer, and it fails over to `DSPY_BACKUP_MODEL` (at
//! `DSPY_BACKUP_BASE_URL`) if that is set. Its state is in the folder `support_chat`.
//!
//! `cargo run --release --example support_chat -F service -- 127.0.0.1:3000`
//!
//! ```text
//! curl 127.0.0.1:3000/chat --oauth2-bearer ann-token --json '{"message": "Refund my kettle."}'
//! curl 127.0.0.1:3000/decide/ann --oauth2-bearer staff-token --json '{"id": "..", "approve": true}'
//! ```

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event as SseEvent, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use dspy::prelude::*;
use dspy::serde::{Deserialize, Serialize};
use dspy::serde_json::{self, Value, json};
use tokio::net::TcpListener;
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc};

/// Help a customer of our shop. Use the tools, and never make up an order.
#[signature]
struct Support {
    #[input]
    history: History,
    #[input(min_len = 1, max_len = 2000)]
    message: String,
    #[output]
    reply: String,
}

/// The signed-in customer. The model never sees this, so it cannot act for anyone else.
struct Customer {
    name: String,
    folder: PathBuf,
}

/// Each order's id, customer and item.
const ORDERS: [(&str, &str, &str); 3] =
    [("A-17", "ann", "kettle"), ("A-18", "ann", "lamp"), ("B-4", "bob", "chair")];

fn orders_of(cx: &Context) -> Result<(&Customer, HashMap<&str, &str>)> {
    let customer = cx.value::<Customer>().ok_or_else(|| Error::other("nobody is signed in"))?;
    let orders = ORDERS.into_iter().filter(|(_, owner, _)| *owner == customer.name);
    Ok((customer, orders.map(|(id, _, item)| (id, item)).collect()))
}

/// List the customer's orders, as ids and items.
#[tool(safe_to_repeat)]
async fn list_orders(cx: &Context) -> Result<HashMap<&str, &str>> {
    Ok(orders_of(cx)?.1)
}

/// Refund one of the customer's orders.
#[tool(needs_approval)]
async fn refund(cx: &Context, order_id: &str) -> Result<String> {
    let (customer, orders) = orders_of(cx)?;
    let item = orders.get(order_id).ok_or_else(|| Error::other("there is no such order"))?;
    // A payment service would get the call's id as its idempotency key.
    let receipt = customer.folder.join(format!("refund-{}", cx.call_id().unwrap_or_default()));
    tokio::fs::write(receipt, order_id).await?;
    Ok(format!("The {item} of order {order_id} is refunded."))
}

/// All that a restart has to keep.
#[derive(Default, Serialize, Deserialize)]
#[serde(crate = "dspy::serde")]
struct Conversation {
    history: History,
    paused: Option<PausedRun>,
}

enum Turn {
    Message(String),
    /// A paused run that staff have decided about.
    Decided(PausedRun),
}

/// Takes the conversation one turn further, and gives the event that ends the turn.
async fn take_turn(app: &App, cx: &Context, chat: &mut Conversation, turn: Turn) -> Result<Notice> {
    let (input, outcome) = match turn {
        Turn::Message(message) => {
            chat.history.summarize(cx, 4000).await?;
            let input = SupportInput::new(chat.history.clone(), message);
            (input.clone(), app.agent.start(cx, input).await)
        }
        Turn::Decided(run) => {
            // Every try at resuming this run has the same journal. So the refund runs once,
            // even if the request comes twice, or the process dies before it has saved the chat.
            let journal = Journal::open(app.folder.join(format!("{}.jsonl", run.id())))?;
            let input = run.input()?;
            match app.agent.resume(&cx.with_journal(journal), run).await {
                // After an outage the run stays paused, and staff can send their decision again.
                // It also does if they then send another decision, as the refund may have run.
                Err(error) if error.is_retryable() || error.kind() == ErrorKind::Approval => {
                    return Err(error);
                }
                outcome => (input, outcome),
            }
        }
    };
    chat.paused = None;
    match outcome {
        Ok(RunOutcome::Done(out)) => {
            chat.history.push(&input, &out)?;
            Ok(("done", json!(out)))
        }
        Ok(RunOutcome::Paused(run)) => Ok(("paused", json!(chat.paused.insert(run).pending()))),
        Err(error) => {
            // The next turn has to know of a refund that was made before the error.
            chat.history.push_failure(&input, &error)?;
            Ok(error_notice(&error))
        }
    }
}

// The rest is the web service.

/// The name and the data of a server-sent event.
type Notice = (&'static str, Value);

/// The client learns only the kind of error.
fn error_notice(error: &Error) -> Notice {
    eprintln!("{error}");
    ("error", json!(error.kind()))
}

struct App {
    cx: Context,
    agent: ReAct<Support>,
    folder: PathBuf,
    /// Each customer's file. Its lock lets a conversation have one turn at a time.
    files: HashMap<&'static str, Arc<Mutex<PathBuf>>>,
}

#[signature]
struct CustomerMessage {
    message: String,
}

#[signature]
struct StaffDecision {
    id: String,
    approve: bool,
}

/// Stands in for your own sign-in.
fn signed_in(headers: &HeaderMap) -> Option<&'static str> {
    match headers.get("authorization")?.to_str().ok()?.strip_prefix("Bearer ")? {
        "ann-token" => Some("ann"),
        "bob-token" => Some("bob"),
        "staff-token" => Some("staff"),
        _ => None,
    }
}

async fn chat(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    Json(CustomerMessage { message }): Json<CustomerMessage>,
) -> Result<Response, StatusCode> {
    let customer = signed_in(&headers).ok_or(StatusCode::UNAUTHORIZED)?;
    let (file, chat) = open(&app, customer).await?;
    if chat.paused.is_some() {
        return Err(StatusCode::CONFLICT);
    }
    Ok(stream_turn(app, customer.into(), file, chat, Turn::Message(message)))
}

async fn decide(
    State(app): State<Arc<App>>,
    Path(customer): Path<String>,
    headers: HeaderMap,
    Json(StaffDecision { id, approve }): Json<StaffDecision>,
) -> Result<Response, StatusCode> {
    signed_in(&headers).filter(|name| *name == "staff").ok_or(StatusCode::FORBIDDEN)?;
    let (file, chat) = open(&app, &customer).await?;
    let mut run = chat.paused.clone().ok_or(StatusCode::NOT_FOUND)?;
    let decided = if approve { run.approve(&id) } else { run.refuse(&id, "our staff said no") };
    decided.map_err(|_| StatusCode::NOT_FOUND)?;
    Ok(stream_turn(app, customer, file, chat, Turn::Decided(run)))
}

async fn open(
    app: &App,
    customer: &str,
) -> Result<(OwnedMutexGuard<PathBuf>, Conversation), StatusCode> {
    let file = Arc::clone(app.files.get(customer).ok_or(StatusCode::NOT_FOUND)?).lock_owned().await;
    let chat = match tokio::fs::read(&*file).await {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Some(Conversation::default()),
        read => read.ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()),
    };
    Ok((file, chat.ok_or(StatusCode::INTERNAL_SERVER_ERROR)?))
}

/// Only `done` holds a checked answer. On `restart`, the client discards the text so far.
fn stream_turn(
    app: Arc<App>,
    name: String,
    file: OwnedMutexGuard<PathBuf>,
    mut chat: Conversation,
    turn: Turn,
) -> Response {
    let (sender, mut notices) = mpsc::unbounded_channel::<Notice>();
    // A client that has left is no error.
    let send = move |notice| drop(sender.send(notice));
    let send_update = send.clone();
    let cx = app.cx.with_value(Customer { name, folder: app.folder.clone() });
    let cx = cx.with_budget(Budget::calls(12)).with_update_handler(move |update| match update {
        Update::Text { text, .. } => send_update(("text", json!(text))),
        Update::ToolStart { tool, .. } => send_update(("tool", json!(tool))),
        Update::Restart { .. } => send_update(("restart", json!({}))),
        _ => {}
    });
    // In a task of its own, so that a client who leaves cannot cut a refund short.
    tokio::spawn(async move {
        let take_and_save = async {
            let notice = take_turn(&app, &cx, &mut chat, turn).await?;
            let draft = file.with_extension("draft");
            tokio::fs::write(&draft, serde_json::to_vec(&chat)?).await?;
            tokio::fs::rename(draft, &*file).await?;
            Ok(notice)
        };
        send(take_and_save.await.unwrap_or_else(|error| error_notice(&error)));
    });
    let events = futures_util::stream::poll_fn(move |task| {
        let to_event = |(name, data)| SseEvent::default().event(name).json_data(data);
        notices.poll_recv(task).map(|notice| notice.map(to_event))
    });
    Sse::new(events).keep_alive(KeepAlive::default()).into_response()
}

async fn serve(listener: TcpListener, lm: Lm, folder: PathBuf) -> Result<()> {
    tokio::fs::create_dir_all(&folder).await?;
    let file = |name| (name, Arc::new(Mutex::new(folder.join(format!("{name}.json")))));
    let files = ["ann", "bob"].map(file).into();
    let agent = ReAct::new(tools![list_orders, refund])?;
    let app = Arc::new(App { cx: Context::new(lm), agent, folder, files });
    let routes = Router::new().route("/chat", post(chat)).route("/decide/{customer}", post(decide));
    Ok(axum::serve(listener, routes.with_state(app)).await?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut lm =
        dspy_examples::least_random(&dspy_examples::agent_lm()?).max_tokens(300).build()?;
    if let Ok(name) = std::env::var("DSPY_BACKUP_MODEL") {
        let backup = std::env::var("DSPY_BACKUP_BASE_URL").into_iter();
        let backup =
            backup.fold(Lm::builder(name), |builder, url| builder.base_url(url)).build()?;
        lm = lm.or(dspy_examples::least_random(&backup).max_tokens(300).build()?);
    }
    let listener = TcpListener::bind(dspy_examples::argument_or("127.0.0.1:3000")).await?;
    println!("listening on http://{}", listener.local_addr()?);
    serve(listener, lm, "support_chat".into()).await
}

#[cfg(test)]
mod tests {
    use dspy::testing::Scripted;
    use dspy::{Reply, ToolCall};

    use super::*;

    fn calling(calls: &[(&str, Value)]) -> Scripted {
        calls.iter().fold(Scripted::new(), |model, (name, arguments)| {
            let call =
                ToolCall { id: "1".into(), name: (*name).into(), arguments: arguments.to_string() };
            model.then(Ok(Reply::new("").with_tool_call(call)))
        })
    }

    /// Starts the service, sends it one request, and stops it.
    async fn post(lm: Lm, folder: &std::path::Path, path: &str, user: &str, body: Value) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/{path}", listener.local_addr().unwrap());
        let server = tokio::spawn(serve(listener, lm, folder.into()));
        let client =
            dspy::reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let request = client.post(url).bearer_auth(format!("{user}-token"));
        let request = request.header("content-type", "application/json").body(body.to_string());
        let response = request.send().await.unwrap();
        let answer = format!("{} {}", response.status().as_u16(), response.text().await.unwrap());
        server.abort();
        answer
    }

    #[tokio::test]
    async fn a_refund_is_approved_after_a_restart_and_runs_once() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let model = calling(&[
            ("list_orders", json!({})),
            ("refund", json!({"order_id": "A-17"})),
            ("submit", json!({"reply": "Refunded."})),
        ]);
        let down = Scripted::new().otherwise(|_| Err(Error::new(ErrorKind::Server, "down")));
        let build =
            |model: &Scripted, name| model.builder(name).supports_tools(true).build().unwrap();
        let lm = || build(&down, "first").or(build(&model, "backup"));
        let refunds = || {
            let names = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
            names.filter(|name| name.to_string_lossy().starts_with("refund-")).count()
        };

        let events =
            post(lm(), folder, "chat", "ann", json!({"message": "Refund my kettle."})).await;
        let pending = events.split_once("event: paused\ndata: ").expect(&events).1;
        let id = serde_json::from_str::<Value>(pending).unwrap()[0]["id"].clone();
        let approval = json!({"id": id, "approve": true});
        assert_eq!(post(lm(), folder, "decide/ann", "ann", approval.clone()).await, "403 ");
        assert_eq!(refunds(), 0);

        let paused = std::fs::read(folder.join("ann.json")).unwrap();
        for _ in 0..2 {
            // The second time, it is as if the process had died before it could save the chat.
            std::fs::write(folder.join("ann.json"), &paused).unwrap();
            let events = post(lm(), folder, "decide/ann", "staff", approval.clone()).await;
            assert!(
                events.ends_with("event: done\ndata: {\"reply\":\"Refunded.\"}\n\n"),
                "{events}"
            );
            assert_eq!((refunds(), model.calls()), (1, 3));
        }
        assert_eq!(post(lm(), folder, "decide/ann", "staff", approval).await, "404 ");
        assert!(!format!("{:?}", model.requests()).contains("chair"));
    }
}
