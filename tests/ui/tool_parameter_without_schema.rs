use dspy::prelude::*;

struct Connection;

/// Query.
#[tool]
fn query(_connection: &Connection, #[field(max_length = 80)] sql: String) -> String {
    sql
}

fn main() {}
