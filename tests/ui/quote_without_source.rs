use dspy::prelude::*;

#[signature]
struct Section {
    parts: Vec<Part>,
}

#[signature]
enum Part {
    Nested(Section),
    Cited { evidence: (u8, Option<Quote>) },
}

#[signature]
struct Inspect {
    #[input] notes: String,
    #[output] summary: Quote,
    #[output] sections: Vec<Section>,
}

/// Mark a passage.
#[tool]
fn mark(passage: Quote) -> usize {
    passage.len()
}

fn main() {}
