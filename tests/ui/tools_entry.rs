use dspy::prelude::*;

fn unmarked() {}

fn main() {
    let text = tools![dspy::TextToolset];
    let _ = tools![text];
    let _ = tools![unmarked];
    let _ = tools![|| 1];
}
