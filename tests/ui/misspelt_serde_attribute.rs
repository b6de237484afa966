use dspy::prelude::*;

#[signature]
struct Item {
    #[serde(renam = "title")]
    name: String,
}

sig!(Find: text -> item: Item);

fn main() {}
