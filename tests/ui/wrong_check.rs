use dspy::prelude::*;

fn is_ordered(span: &Span) -> bool {
    span.start < span.end
}

#[signature(check = is_ordered)]
struct Span {
    start: u32,
    end: u32,
}

fn main() {}
