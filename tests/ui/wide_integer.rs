use dspy::prelude::*;

type Amount = i128;

#[signature]
struct Ledger {
    #[field(min = 1)]
    id: u128,
    amounts: Page<Amount>,
}

#[signature]
struct Page<T> {
    items: Vec<T>,
}

fn main() {}
