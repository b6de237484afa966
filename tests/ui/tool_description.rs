use dspy::prelude::*;

#[tool]
fn check_stock(item: String) -> usize {
    item.len()
}

#[tool(description = "Give the time.")]
fn clock() {}

fn main() {
    let _ = tools![check_stock, clock];
}
