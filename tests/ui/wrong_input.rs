use dspy::prelude::*;

sig!(Qa: question -> answer);
sig!(Summarize: article -> summary);

async fn ask(cx: &Context) {
    let _ = Predict::<Qa>::new().call(cx, SummarizeInput::new("Once upon a time")).await;
}

fn main() {}
