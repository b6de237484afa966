use dspy::prelude::*;

#[signature]
struct Inspect {
    #[input] notes: String,
    #[input] pages: Vec<String>,
    #[output(quotes = note)] misspelt: Quote,
    #[output(quotes = misspelt)] from_output: Quote,
    #[output(quotes = pages)] from_list: Quote,
    #[output(quotes = notes)] plain: String,
}

#[signature]
struct Finding {
    #[field(quotes = notes)] evidence: Quote,
}

fn main() {}
