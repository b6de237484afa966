//! Models and their HTTP APIs, through `Context::chat`.

mod calls;
mod errors;
mod fixtures;
mod hosts;
mod limits;
mod live;
mod oddities;
mod prices;
mod recorded;
mod replies;
mod reported;
mod requests;
mod rules;
mod sdk_types;
mod stop;

use dspy::{ChatUpdate, Context, Lm, LmBuilder, Message, Reply, Request, Result};
use futures_util::StreamExt;

/// One model of each HTTP prefix.
const MODELS: [&str; 7] = [
    "openai/gpt-6-luna",
    "azure/my-deployment",
    "anthropic/claude-haiku-5-5",
    "gemini/gemini-3.8-flash",
    "openrouter/openai/gpt-6-luna",
    "ollama/qwen3",
    "openai-compatible/any",
];

fn hello() -> Request {
    Request::new([Message::user("Hello")])
}

fn one_try(lm: LmBuilder) -> Lm {
    lm.max_retries(0).build().unwrap()
}

/// The reply, plain or streamed. A stream's pieces must add up to it.
async fn ask(lm: &Lm, request: Request, stream: bool) -> Result<Reply> {
    let cx = Context::new(lm.clone());
    if !stream {
        return cx.chat(request).await;
    }
    let (mut text, mut reasoning) = (String::new(), String::new());
    let mut updates = std::pin::pin!(cx.chat_stream(request));
    loop {
        match updates.next().await.expect("a stream ends with a reply or an error")? {
            ChatUpdate::Text(piece) => text += &piece,
            ChatUpdate::Reasoning(piece) => reasoning += &piece,
            ChatUpdate::Done(reply) => {
                assert_eq!((&*text, &*reasoning), (reply.text(), reply.reasoning().unwrap_or("")));
                return Ok(reply);
            }
            _ => {}
        }
    }
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("set {name}"))
}
