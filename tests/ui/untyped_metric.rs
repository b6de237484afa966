use dspy::prelude::*;

fn main() {
    let _ = Evaluate::new(|example, output| true);
}
