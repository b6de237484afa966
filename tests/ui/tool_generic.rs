use dspy::prelude::*;

/// Show.
#[tool]
fn show<T: ToString>(value: T) -> String {
    value.to_string()
}

/// Greet.
#[tool]
fn greet(name: impl Into<String>) -> String {
    name.into()
}

/// Extend.
#[tool]
fn extend(text: &mut String) {
    text.push('!');
}

fn main() {}
