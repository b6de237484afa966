use dspy::prelude::*;

#[signature]
struct Route {
    #[input] ticket: String,
    #[input] teams: Vec<String>,
    #[output(one_of = ticket)] team: String,
    #[output(one_of = teams)] number: u8,
    #[output(one_of = ["a", "b"])] fixed: String,
}

fn main() {}
