//! Metrics, `Evaluate`, its reports, gates and decisions, on scripted models.

mod budgets;
mod decisions;
mod error_rates;
mod gates;
mod loading;
mod metrics;
mod reports;
mod runs;
mod shapes;

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Price, Reply, Request};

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

sig!(Grade: answer -> correct: bool);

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

/// Each reply has 100 tokens, so a call costs `usd`.
fn priced(script: &Scripted, name: &str, usd: f64) -> Lm {
    script.builder(name).price(Price::new(usd * 1e4, usd * 1e4)).max_retries(0).build().unwrap()
}

fn program() -> Predict<Classify> {
    Predict::new()
}

fn nonsense() -> Result<Reply> {
    Ok(Reply::new("no idea").with_usage(dspy::Usage::new(90, 10)))
}

fn failure(kind: ErrorKind) -> Result<Reply> {
    Err(Error::new(kind, "it went wrong"))
}

/// A judge that asks the context's model.
fn judge() -> Judge<'static, ClassifyInput, ClassifyOutput, ClassifyOutput> {
    let ask = |ex: &Ex, _: &ClassifyOutput| GradeInput::new(&ex.input.text);
    Judge::new(Predict::<Grade>::new(), ask, |verdict| verdict.correct)
}

fn verdict(correct: bool) -> Result<Reply> {
    Ok(Reply::new(format!(r#"{{"correct": {correct}}}"#)).with_usage(dspy::Usage::new(90, 10)))
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-9, "{actual} is not {expected}");
}

#[track_caller]
fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
