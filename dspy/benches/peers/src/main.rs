//! CPU per call and prompt tokens, beside bare reqwest and the Rust peers.
//!
//! `cargo run --release --manifest-path dspy/benches/peers/Cargo.toml [--features all-peers] [-- CLIENT [TASK]]`
//!
//! Naming a client or a task runs only that one, for a profiler.

mod clients;
#[cfg(feature = "all-peers")]
mod heavy_peers;
mod mock;
mod tasks;

use dspy::Enforcement;
use futures_util::{StreamExt, stream};
use serde_json::Value;

use self::clients::Client;
use self::mock::Mock;
use self::tasks::{Large, Small, Task};

const IN_FLIGHT: usize = 64;
const ROUNDS: usize = 15;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!(
        "| Task | Client | CPU per call, µs | Over bare | Tokens beyond the input |\n|---|---|--:|--:|--:|"
    );
    compare::<Small>(4096).await;
    compare::<Large>(1536).await;
}

async fn compare<T: Task>(calls: usize) {
    if std::env::args().nth(2).is_some_and(|only| only != T::NAME) {
        return;
    }
    let mock = Mock::start(&serde_json::to_string(&T::answer()).unwrap());
    let native = clients::dspy::<T>(&mock.base_url, Enforcement::Native);
    native(T::input()).await;
    let mut clients = vec![
        (
            "bare",
            &mock,
            clients::bare::<T>(&mock.base_url, &mock.last_request()["response_format"]),
        ),
        ("dspy", &mock, native),
        (
            "dspy, schema in the prompt",
            &mock,
            clients::dspy::<T>(&mock.base_url, Enforcement::Prompt { reason: String::new() }),
        ),
        ("rstructor", &mock, clients::rstructor::<T>(&mock.base_url)),
    ];
    #[cfg(feature = "all-peers")]
    let marked = Mock::start(&heavy_peers::marked_answer::<T>());
    #[cfg(feature = "all-peers")]
    clients.extend([
        ("dspy-rs", &marked, heavy_peers::dspy_rs::<T>(&marked.base_url).await),
        ("rig", &mock, heavy_peers::rig::<T>(&mock.base_url)),
    ]);
    clients.retain(|(name, ..)| std::env::args().nth(1).is_none_or(|only| only == *name));

    let mut tokens = Vec::new();
    for (_, mock, client) in &clients {
        assert_eq!(client(T::input()).await, T::answer());
        tokens.push(prompt_tokens(&mock.last_request()) - count_tokens(&T::input()));
        cpu_per_call::<T>(client, IN_FLIGHT * 4).await;
    }
    let mut samples = vec![Vec::new(); clients.len()];
    for _ in 0..ROUNDS {
        for ((.., client), samples) in clients.iter().zip(&mut samples) {
            samples.push(cpu_per_call::<T>(client, calls).await);
        }
    }
    let medians: Vec<_> = samples.into_iter().map(median).collect();
    for (at, (name, ..)) in clients.iter().enumerate() {
        println!(
            "| {} | {name} | {:.1} | {:.2}x | {} |",
            T::NAME,
            medians[at],
            medians[at] / medians[0],
            tokens[at]
        );
    }
}

async fn cpu_per_call<T: Task>(client: &Client<T>, calls: usize) -> f64 {
    let input = T::input();
    let started = cpu_time::ThreadTime::now();
    stream::iter(0..calls).map(|_| client(input.clone())).buffer_unordered(IN_FLIGHT).count().await;
    started.elapsed().as_secs_f64() * 1e6 / calls as f64
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The text of the messages, and the compact JSON of any `response_format`.
fn prompt_tokens(request: &Value) -> usize {
    let texts = request["messages"].as_array().unwrap().iter().map(|message| {
        message["content"].as_str().or(message["content"][0]["text"].as_str()).unwrap().to_owned()
    });
    texts
        .chain(request.get("response_format").map(Value::to_string))
        .map(|text| count_tokens(&text))
        .sum()
}

fn count_tokens(text: &str) -> usize {
    tiktoken_rs::o200k_base_singleton().encode_ordinary(text).len()
}
