//! The embedded model's speed: `cargo bench -p dspy -F local --bench embedded`.
//!
//! Add `-- local/NAME` for another model, or `-- URL` to put the same calls to a `llama-server` that
//! has eight slots.

mod memory;

use std::time::Instant;

use dspy::prelude::*;
use dspy::{Enforcement, ErrorKind, Message, Request, Usage};
use futures_util::future::try_join_all;

const REPLY_TOKENS: u32 = 32;
const HEROES: [&str; 8] = ["robot", "whale", "baker", "queen", "pilot", "mouse", "ghost", "farmer"];
const REVIEWS: [&str; 4] = [
    "Ada Byron, 36, found the book a joy from the first page to the last.",
    "Tom Reed, 52, thought that the film was far too long and badly acted.",
    "Mia Chen, 28, loved the soup, the bread and the view of the harbour.",
    "Omar Aziz, 41, says that his new phone broke after only two days.",
];

const LETTERS: [&str; 4] = [
    "Dear team, I am Margaret Okonkwo-Bell of 14 Harbour View Road, Port Ellison. I ordered the \
     stainless steel kitchen scale last week. The display flickers whenever I weigh something.",
    "Hello, this is Jonathan van der Meer, living at 2208 North Cedar Avenue, Springfield. My \
     cordless hedge trimmer came on Monday. The battery does not hold a charge for ten minutes.",
    "My name is Priya Raghunathan and my address is Flat 6, 91 Old Mill Lane, Leicester. I bought \
     a walnut bedside table from you. One of the drawers arrived with a cracked front panel.",
    "Good morning. Carlos Etxeberria here, from 77 Calle de la Estrella, Valencia. About the \
     waterproof hiking jacket that you sent: the zip on the left pocket came off in my hand.",
];

#[signature]
enum Sentiment {
    Positive,
    Negative,
}

sig!(
    /// Classify the sentiment of the review.
    Label: review -> sentiment: Sentiment
);
sig!(
    /// Extract the reviewer's name and age, and the sentiment of the review.
    Extract: review -> name, age: u8, sentiment: Sentiment
);
sig!(
    /// Copy the customer's name and address, the product and the problem from the letter.
    Complaint: letter -> name, address, product, problem
);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let server = std::env::args().find(|argument| argument.starts_with("http"));
    let name = std::env::args().find(|argument| argument.starts_with("local"));
    let lm = match &server {
        None => Lm::builder(name.unwrap_or("local".into())),
        Some(url) => Lm::builder("openai-compatible/SmolLM2-360M-Instruct")
            .base_url(url)
            .enforcement(Enforcement::Grammar),
    };
    let cx = Context::new(lm.temperature(0.0).build()?);

    let (_, seconds) = timed(write(&cx, "Hello".into(), 1)).await?;
    if server.is_none() {
        println!("start-up and first token: {seconds:.2} s");
    }
    // It starts with a new number, so that a server has not seen it.
    let long = format!("{} {}", fastrand::u32(100_000..1_000_000), "A fox runs. ".repeat(60));
    let (usage, seconds) = timed(write(&cx, long, 1)).await?;
    let read = usage.input_tokens - usage.cache_read_tokens;
    println!("prompt: {:.0} tokens/s", read as f64 / seconds);

    let label = answer_time(&cx, Predict::<Label>::new(), REVIEWS.map(LabelInput::new)).await?;
    println!("typed answer, one label: {label:.0} ms");
    let record =
        answer_time(&cx, Predict::<Extract>::new(), REVIEWS.map(ExtractInput::new)).await?;
    println!("typed answer, three fields: {record:.0} ms");
    let copied =
        answer_time(&cx, Predict::<Complaint>::new(), LETTERS.map(ComplaintInput::new)).await?;
    println!("typed answer, four copied spans: {copied:.0} ms");

    for calls in [1, 4, 8] {
        let stories = |tokens| {
            let story = |hero| write(&cx, format!("Write a long story about a {hero}."), tokens);
            try_join_all(HEROES[..calls].iter().map(story))
        };
        stories(1).await?;
        let (usages, seconds) = timed(stories(REPLY_TOKENS)).await?;
        let written: u64 = usages.iter().map(|usage| usage.output_tokens).sum();
        println!("replies, {calls} at once: {:.0} tokens/s", written as f64 / seconds);
    }
    if server.is_none() {
        println!("peak memory: {}", memory::peak());
    }
    Ok(())
}

async fn timed<T>(work: impl Future<Output = Result<T>>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work.await?, start.elapsed().as_secs_f64()))
}

async fn write(cx: &Context, prompt: String, max_tokens: u32) -> Result<Usage> {
    let mut request = Request::new([Message::user(prompt)]);
    request.settings.max_tokens = Some(max_tokens);
    match cx.chat(request).await {
        Ok(reply) => Ok(reply.usage()),
        Err(error) if error.kind() == ErrorKind::Truncated => Ok(error.usage()),
        Err(error) => Err(error),
    }
}

/// The median in milliseconds, once a first call has read the instructions.
async fn answer_time<M: Module>(cx: &Context, module: M, inputs: [M::Input; 4]) -> Result<f64> {
    let mut times = Vec::new();
    for input in inputs {
        times.push(timed(module.call(cx, input)).await?.1);
    }
    times.remove(0);
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2] * 1000.0)
}
