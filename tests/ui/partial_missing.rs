use dspy::prelude::*;

#[signature]
struct Step {
    title: String,
}

#[signature(partial)]
struct Plan {
    #[input] goal: String,
    #[output] steps: Vec<Step>,
}

sig!(Qa: question -> answer);

fn stream(cx: &Context) {
    Predict::<Qa>::new().stream_partial(cx, QaInput::new("Why?"));
}

fn main() {}
