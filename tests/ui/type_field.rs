use dspy::prelude::*;

#[signature]
struct Item {
    _type: String,
}

#[signature]
enum Action {
    Refund {
        #[serde(rename = "_type")]
        kind: String,
    },
}

sig!(Decide: item: Item -> action: Action);

fn main() {}
