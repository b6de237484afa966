//! Metrics, `Evaluate`, its reports, gates and decisions, on scripted models.

mod shapes;

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Reply, Request};

#[signature]
enum Parity {
    Even,
    Odd,
}

/// Say whether the number is even or odd.
#[signature]
struct Classify {
    #[input]
    text: String,
    #[output]
    parity: Parity,
}

type Ex = ExampleOf<Classify>;

fn is_right(example: &Ex, out: &ClassifyOutput) -> bool {
    example.expected.parity == out.parity
}

fn example(number: usize) -> Ex {
    let parity = [Parity::Even, Parity::Odd][number % 2];
    Example::new(ClassifyInput::new(format!("#{number}#")), ClassifyOutput { parity })
}

fn examples(count: usize) -> Vec<Ex> {
    (0..count).map(example).collect()
}

fn number_in(request: &Request) -> usize {
    request.messages[1].text().split('#').nth(1).unwrap().parse().unwrap()
}

fn answer(number: usize) -> Result<Reply> {
    let reply = Reply::new([r#"{"parity": "even"}"#, r#"{"parity": "odd"}"#][number % 2]);
    Ok(reply.with_usage(dspy::Usage::new(90, 10)))
}

/// A model that replies by the example's number.
fn model(reply: impl Fn(usize) -> Result<Reply> + Send + Sync + 'static) -> Scripted {
    Scripted::new().otherwise(move |request| reply(number_in(request)))
}

/// A model that is wrong on these examples.
fn wrong_on(numbers: &'static [usize]) -> Scripted {
    model(|number| answer(number + usize::from(numbers.contains(&number))))
}
