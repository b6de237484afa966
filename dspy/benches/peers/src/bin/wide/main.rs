//! CPU time and peak memory of each feature, at a size and at ten times that size.
//!
//! `cargo run --release --manifest-path dspy/benches/peers/Cargo.toml --bin wide [-- WORDS]`
//!
//! Giving words runs only the rows whose name has them, for a profiler.

mod calls;
mod classifiers;
mod decoding;
mod documents;
mod durable;
mod heap;
#[path = "../../mock.rs"]
mod mock;
mod optimizers;
mod providers;
mod table;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!("{}", table::HEADER);
    decoding::rows().await;
    providers::rows().await;
    calls::rows().await;
    durable::rows().await;
    documents::rows().await;
    classifiers::rows().await;
    optimizers::rows().await;
}
