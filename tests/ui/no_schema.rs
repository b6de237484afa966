use dspy::prelude::*;

enum Sentiment {
    Positive,
    Negative,
}

#[signature]
struct Classify {
    #[input]
    sentence: String,
    #[output]
    sentiment: Sentiment,
}

#[signature]
enum Event {
    Seen { at: Option<std::time::Instant> },
    Felt(Sentiment),
}

fn main() {
    let _ = dspy::Schema::of::<(ClassifyOutput, Event)>();
    let _ = |output: ClassifyOutput| format!("{:?}", output.clone());
}
