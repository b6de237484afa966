//! `ProgramOfThought` beside `Predict` on GSM8K, with no demos.
//!
//! `cargo bench -p dspy -F code,local --bench word_problems -- MODEL FILE ROWS`
//!
//! The file is JSON Lines, whose rows have a `question` and a numeric `answer`.

use dspy::prelude::*;

sig!(
    /// Solve the problem.
    Solve: question -> answer: f64
);

async fn show(
    name: &str,
    cx: &Context,
    program: &impl Module<Input = SolveInput, Output = SolveOutput>,
    rows: &[ExampleOf<Solve>],
) -> Result<()> {
    let is_right = |example: &ExampleOf<Solve>, out: &SolveOutput| {
        (example.expected.answer - out.answer).abs() < 1e-6
    };
    println!("{name}: {}", Evaluate::new(is_right).run(cx, program, rows).await?);
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [model, file, count] = &arguments[..] else {
        println!("usage: word_problems MODEL FILE ROWS");
        return Ok(());
    };
    let mut rows: Vec<ExampleOf<Solve>> = dspy::data::load(file)?;
    rows.truncate(count.parse().map_err(Error::other)?);
    let cx = Context::new(Lm::builder(model).temperature(0.0).max_tokens(500).build()?);
    show("Predict", &cx, &Predict::<Solve>::new(), &rows).await?;
    show("ProgramOfThought", &cx, &ProgramOfThought::<Solve>::new(), &rows).await
}
