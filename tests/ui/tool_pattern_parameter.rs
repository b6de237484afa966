use dspy::prelude::*;

/// Measure.
#[tool]
fn distance((x, y): (f64, f64)) -> f64 {
    x.hypot(y)
}

fn main() {
    distance((3.0, 4.0));
    let _ = tools![distance];
}
