use dspy::prelude::*;

mod as_text {}

#[signature]
struct Account {
    #[serde(with = "as_text")]
    balance: u128,
}

fn main() {}
