//! Two model calls with a branch in Rust between them.
//!
//! `cargo run --release --example facts_then_answer -- "When does the pool open on Sunday?"`

use dspy::prelude::*;

const NOTICE: &str = "The town pool opens at 7 on weekdays and at 9 on weekends. \
    Children under 8 need an adult. The sauna is closed until March.";

/// Copy the sentences of the notice that bear on the question.
#[signature]
struct ExtractFacts {
    #[input]
    notice: String,
    #[input]
    question: String,
    #[output(max_len = 3)]
    facts: Vec<String>,
}

sig!(
    /// Answer the question from the facts alone.
    AnswerFromFacts: question, facts: Vec<String> -> answer
);

#[derive(Default, Parameters)]
struct FactsThenAnswer {
    extract: Predict<ExtractFacts>,
    respond: ChainOfThought<AnswerFromFacts>,
}

impl Module for FactsThenAnswer {
    type Input = ExtractFactsInput;
    type Output = AnswerFromFactsOutput;

    async fn forward(&self, cx: &Context, input: Self::Input) -> Result<Self::Output> {
        let question = input.question.clone();
        let facts = self.extract.call(cx, input).await?.into_inner().facts;
        if facts.is_empty() {
            return Ok(AnswerFromFactsOutput { answer: "The notice does not say.".into() });
        }
        Ok(self.respond.call(cx, AnswerFromFactsInput { question, facts }).await?.into_inner())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let cx = Context::new(dspy_examples::lm()?);
    let question = dspy_examples::argument_or("When does the pool open on weekends?");
    let out =
        FactsThenAnswer::default().call(&cx, ExtractFactsInput::new(NOTICE, question)).await?;
    for call in out.trace().calls() {
        println!("{}: {}", call.predictor(), call.output());
    }
    println!("\n{} ({} tokens)", out.answer, out.usage().total_tokens());
    Ok(())
}
