use dspy::prelude::*;

struct Row;
struct Offline;

/// Fetch.
#[tool]
async fn fetch() -> Result<Vec<Row>, String> {
    Ok(vec![Row])
}

/// Ping.
#[tool]
fn ping() -> Result<bool, Offline> {
    Err(Offline)
}

fn main() {}
