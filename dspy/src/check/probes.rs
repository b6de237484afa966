//! The requests of each check, and what their replies have to show.

use serde_json::Value;

use super::{Capability, CheckOutcome};
use crate::{
    ChatUpdate, Context, Document, Enforcement, Error, ErrorKind, Image, Message, Module, Part,
    Predict, Reasoning, Reply, Request, Role, Schema, ToolChoice, ToolSpec, signature,
};

const QUESTION: &str = "What is the capital of France? Answer in one word.";
const COUNT: &str = "Count from one to ten in lowercase words, on one line, and say nothing else.";
/// A model that chooses whether to reason may not do so for an easier question.
const PUZZLE: &str = "Which is the smallest prime above 113? Answer with the number.";
const WEATHER_QUESTION: &str = "Use the tool to get the weather in Oslo.";
/// The most that an attachment may take, which a budget has to know.
const ATTACHMENT_TOKENS: u64 = 3_000;
/// How many characters of a wrong reply are quoted.
const LONGEST_QUOTE: usize = 80;

/// Why a check did not pass.
pub(super) enum Fault {
    Error(Error),
    Outcome(CheckOutcome),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

#[signature]
struct City {
    city: String,
}

#[signature]
enum Size {
    Small,
    Large,
}

#[signature]
struct Item {
    count: u32,
    size: Size,
}

/// Extract the ordered item.
#[signature]
struct ReadOrder {
    #[input]
    order: String,
    #[output]
    item: Item,
}

pub(super) async fn probe(cx: &Context, capability: Capability) -> Result<(), Fault> {
    match capability {
        Capability::Text => expect_word(&cx.chat(ask(QUESTION)).await?, "paris"),
        Capability::Usage => expect_usage(&cx.chat(ask(QUESTION)).await?),
        Capability::Streaming => streaming(cx).await,
        Capability::TokenLimit => token_limit(cx).await,
        Capability::StopSequence => stop_sequence(cx).await,
        Capability::TypedCall => typed_call(cx).await,
        Capability::NativeSchema => native_schema(cx).await,
        Capability::ToolCall => tool_call(cx).await,
        Capability::StreamedToolCall => {
            let (_, reply) = stream(cx, ask_with_tool(WEATHER_QUESTION)).await?;
            expect_calls(&reply, &["oslo"])
        }
        Capability::ParallelCalls => {
            let question = "Use the tool to get the weather in Oslo and in Rome, both at once.";
            expect_calls(&cx.chat(ask_with_tool(question)).await?, &["oslo", "rome"])
        }
        Capability::ForcedToolCall => forced_tool_call(cx).await,
        Capability::ReasoningOn => {
            let reply = cx.chat(with_reasoning(ask(PUZZLE), Reasoning::Low)).await?;
            require(has_reasoned(&reply), "no reasoning was shown or counted")
        }
        Capability::ReasoningOff => {
            let reply = cx.chat(with_reasoning(ask(PUZZLE), Reasoning::Off)).await?;
            require(!has_reasoned(&reply), "the model still reasoned")
        }
        Capability::ReasoningReplayed => reasoning_replayed(cx).await,
        Capability::Image => {
            let image = Image::from_bytes(include_bytes!("green.png"))?;
            let image = image.with_tokens(ATTACHMENT_TOKENS);
            let request = ask_about(image.into(), "What color is this image? Answer in one word.");
            expect_word(&cx.chat(request).await?, "green")
        }
        Capability::Pdf => {
            let pdf = Document::from_bytes(include_bytes!("walrus.pdf"))?;
            let pdf = pdf.with_tokens(ATTACHMENT_TOKENS);
            let request = ask_about(pdf.into(), "Which animal does this name? Answer in one word.");
            expect_word(&cx.chat(request).await?, "walrus")
        }
    }
}

async fn streaming(cx: &Context) -> Result<(), Fault> {
    let (pieces, reply) = stream(cx, ask(COUNT)).await?;
    require(pieces.len() > 1, "the reply came in one piece")?;
    require(pieces.concat().trim() == reply.text().trim(), "the pieces differ from the reply")?;
    expect_usage(&reply)
}

async fn token_limit(cx: &Context) -> Result<(), Fault> {
    let mut request = ask("Write five sentences about the sea.");
    // OpenAI takes no lower limit.
    request.settings.max_tokens = Some(16);
    match cx.chat(request).await {
        Err(error) if error.kind() == ErrorKind::Truncated => Ok(()),
        Err(error) => Err(error.into()),
        Ok(reply) => Err(wrong_reply("to be told that the reply was cut off", &reply)),
    }
}

async fn stop_sequence(cx: &Context) -> Result<(), Fault> {
    let mut request = ask(COUNT);
    request.settings.stop = vec!["four".into()];
    let reply = cx.chat(request).await?;
    if mentions(reply.text(), "three") && !mentions(reply.text(), "five") {
        return Ok(());
    }
    Err(wrong_reply("a count that ends at three", &reply))
}

async fn typed_call(cx: &Context) -> Result<(), Fault> {
    let input = ReadOrderInput::new("Please send 3 large mugs.");
    let item = Predict::<ReadOrder>::new().call(cx, input).await?.into_inner().item;
    let is_right = item.count == 3 && item.size == Size::Large;
    require(is_right, &format!("expected 3 large items, and got {item:?}"))
}

async fn native_schema(cx: &Context) -> Result<(), Fault> {
    let schema = Schema::of::<City>();
    if let Enforcement::Prompt { reason } = cx.lm().enforcement(&schema) {
        return Err(Fault::Outcome(CheckOutcome::Unsupported(reason)));
    }
    let mut request = ask(QUESTION);
    request.schema = Some(schema);
    let reply = cx.chat(request).await?;
    // The decoder is not used, as it would also read a reply that no server had held to the schema.
    match city_in(reply.text()) {
        Some(_) => Ok(()),
        None => Err(wrong_reply("JSON that fits the schema", &reply)),
    }
}

async fn tool_call(cx: &Context) -> Result<(), Fault> {
    let request = ask_with_tool(WEATHER_QUESTION);
    let reply = cx.chat(request.clone()).await?;
    answer_from_result(cx, request, &reply).await
}

async fn forced_tool_call(cx: &Context) -> Result<(), Fault> {
    if !cx.lm().forces_tools() {
        let reason = "this model cannot be required to call a tool".into();
        return Err(Fault::Outcome(CheckOutcome::Unsupported(reason)));
    }
    let mut request = ask_with_tool(QUESTION);
    request.tool_choice = ToolChoice::Required;
    let reply = cx.chat(request).await?;
    if reply.tool_calls().is_empty() {
        return Err(wrong_reply("a tool call", &reply));
    }
    Ok(())
}

async fn reasoning_replayed(cx: &Context) -> Result<(), Fault> {
    let request = with_reasoning(ask_with_tool(WEATHER_QUESTION), Reasoning::Low);
    let reply = cx.chat(request.clone()).await?;
    if !has_reasoned(&reply) {
        let reason = "the model did not reason before its call".into();
        return Err(Fault::Outcome(CheckOutcome::NotTried(reason)));
    }
    answer_from_result(cx, request, &reply).await
}

/// Gives the model the result of the call in `reply`, and expects an answer that uses it.
async fn answer_from_result(
    cx: &Context,
    mut request: Request,
    reply: &Reply,
) -> Result<(), Fault> {
    expect_calls(reply, &["oslo"])?;
    request.messages.push(reply.message());
    let results = reply.tool_calls().iter().map(|call| Message::tool_result(call, "Foggy"));
    request.messages.extend(results);
    expect_word(&cx.chat(request).await?, "fog")
}

/// The pieces of text that were streamed, and the whole reply.
async fn stream(cx: &Context, request: Request) -> Result<(Vec<String>, Reply), Fault> {
    let mut updates = cx.chat_stream(request);
    let mut pieces = Vec::new();
    while let Some(update) = updates.next().await {
        match update? {
            ChatUpdate::Text(piece) => pieces.push(piece),
            ChatUpdate::Reasoning(_) => {}
            ChatUpdate::Done(reply) => return Ok((pieces, reply)),
        }
    }
    Err(failed("the stream ended without a reply"))
}

fn ask(question: &str) -> Request {
    Request::new([Message::user(question)])
}

fn ask_about(attachment: Part, question: &str) -> Request {
    Request::new([Message::new(Role::User, [attachment, Part::Text(question.into())])])
}

fn ask_with_tool(question: &str) -> Request {
    let mut request = ask(question);
    request.tools.push(ToolSpec {
        name: "get_weather".into(),
        description: "Gives the weather in one city.".into(),
        parameters: Schema::of::<City>(),
    });
    request
}

fn with_reasoning(mut request: Request, reasoning: Reasoning) -> Request {
    request.settings.reasoning = Some(reasoning);
    request
}

fn has_reasoned(reply: &Reply) -> bool {
    let is_shown = reply.reasoning().is_some_and(|text| !text.trim().is_empty());
    is_shown || reply.usage().reasoning_tokens > 0
}

fn city_in(json: &str) -> Option<String> {
    let object: Value = serde_json::from_str(json).ok()?;
    object.get("city")?.as_str().map(str::to_owned)
}

fn mentions(text: &str, lowercase_word: &str) -> bool {
    text.to_lowercase().contains(lowercase_word)
}

fn expect_word(reply: &Reply, word: &str) -> Result<(), Fault> {
    if mentions(reply.text(), word) {
        return Ok(());
    }
    Err(wrong_reply(&format!("{word:?}"), reply))
}

fn expect_usage(reply: &Reply) -> Result<(), Fault> {
    let usage = reply.usage();
    require(usage.input_tokens > 0, "no input tokens were reported")?;
    require(usage.output_tokens > 0, "no output tokens were reported")
}

fn expect_calls(reply: &Reply, cities: &[&str]) -> Result<(), Fault> {
    let calls = reply.tool_calls().iter().filter(|call| call.name == "get_weather");
    let called: Vec<_> = calls.filter_map(|call| city_in(&call.arguments)).collect();
    let is_called = |city: &&str| called.iter().any(|argument| mentions(argument, city));
    if called.len() >= cities.len() && cities.iter().all(is_called) {
        return Ok(());
    }
    Err(wrong_reply(&format!("a call for {}", cities.join(" and one for ")), reply))
}

fn require(holds: bool, reason: &str) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(failed(reason)) }
}

fn wrong_reply(expected: &str, reply: &Reply) -> Fault {
    let calls = reply.tool_calls().iter().map(|call| format!(" {}({})", call.name, call.arguments));
    let whole = reply.text().to_owned() + &calls.collect::<String>();
    let quote: String = whole.trim().chars().take(LONGEST_QUOTE).collect();
    failed(&format!("expected {expected}, and got: {quote}"))
}

fn failed(reason: &str) -> Fault {
    Fault::Outcome(CheckOutcome::Failed(reason.into()))
}
