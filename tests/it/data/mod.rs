//! Loading and splitting data sets.

mod calls;
mod documents;
mod hub;
mod missing;
#[cfg(feature = "parquet")]
mod parquet;
mod rows;
mod splits;
mod tables;
mod tools;
#[cfg(feature = "xlsx")]
mod workbooks;

use std::fmt::Debug;

use dspy::prelude::*;

#[signature]
enum Intent {
    RateBook,
    PlayMusic,
}

#[signature]
struct Classify {
    #[input]
    text: String,
    #[output]
    intent: Intent,
    #[output(min = 0.0)]
    weight: f64,
}

fn example(text: &str, intent: Intent, weight: f64) -> ExampleOf<Classify> {
    Example::new(ClassifyInput::new(text), ClassifyOutput { intent, weight })
}

fn fixture(name: &str) -> String {
    format!("{}/fixtures/data/{name}", env!("CARGO_MANIFEST_DIR"))
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} are not all in: {message}");
}
