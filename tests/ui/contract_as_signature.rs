use dspy::prelude::*;

#[signature]
struct Person {
    name: String,
}

async fn ask(cx: &Context) {
    let _ = Predict::<Person>::new().call(cx, "Who wrote it?").await;
}

fn main() {}
