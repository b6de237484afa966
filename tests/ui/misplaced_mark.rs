use dspy::prelude::*;

#[signature]
struct Ask {
    #[input]
    #[output]
    question: String,
    #[ouput]
    answer: String,
}

#[signature]
enum Action {
    Refund {
        #[output]
        amount: f64,
    },
    #[field(default)]
    Ignore,
}

#[signature]
fn ask() {}

fn main() {
    ask();
}
