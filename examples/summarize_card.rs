//! A summary card under a contract, which escalates to a stronger model only when it has to.
//!
//! `DSPY_STRONG_MODEL=local/HuggingFaceTB/SmolLM2-1.7B-Instruct cargo run --release --example summarize_card`

use dspy::prelude::*;

const ARTICLE: &str = "The harbour town of Velm has replaced its diesel ferry with an electric one. \
    The new boat charges in eight minutes while cars drive aboard, and has cut fuel costs by two \
    thirds. Residents say that the crossing is now so quiet that they can hear the gulls. The \
    council will add a second boat next spring, and expects fares to stay as they are.";

#[signature]
enum Tone {
    Neutral,
    Positive,
    Negative,
    Analytical,
}

/// Summarize the article for a card in a news app.
#[signature]
struct Summarize {
    #[input]
    article: String,
    /// One short sentence.
    #[output(max_len = 199)]
    tldr: String,
    #[output(min_len = 3, max_len = 5, unique)]
    takeaways: Vec<String>,
    #[output]
    tone: Tone,
}

/// Without it, a very small model copies the article until it runs out of room.
fn demo() -> (SummarizeInput, SummarizeOutput) {
    let article = "The library in Oster will close for six weeks in May while its roof is mended. \
        Loans will be extended, and a van will bring books to the square on Fridays. Readers \
        complain that there will be nowhere to study during the exams.";
    let takeaways = ["Loans are extended", "A van comes on Fridays", "Students lose their desks"];
    let card = SummarizeOutput {
        tldr: "Oster's library closes for repairs.".into(),
        takeaways: takeaways.map(String::from).into(),
        tone: Tone::Negative,
    };
    (SummarizeInput::new(article), card)
}

#[tokio::main]
async fn main() -> Result<()> {
    let cheap = dspy_examples::lm()?;
    let strong = dspy_examples::lm_from("DSPY_STRONG_MODEL")?;
    let summarize = Predict::<Summarize>::new()
        .demos([demo()])
        .require("the tldr is shorter than the article", |input, out| {
            out.tldr.len() < input.article.len()
        })
        .suggest("the tldr is a whole sentence that ends in a full stop", |_, out| {
            out.tldr.ends_with('.')
        })
        .max_tokens(400)
        .escalate([cheap.clone(), strong]);

    let input = SummarizeInput::new(dspy_examples::argument_or(ARTICLE));
    let result = summarize.call(&Context::new(cheap), input).await;
    for attempt in result.as_ref().map_or_else(Error::attempts, Prediction::attempts) {
        let tokens = attempt.usage.total_tokens();
        let latency = attempt.latency;
        println!("{}: {:?}, {tokens} tokens, {latency:.1?}", attempt.model, attempt.status);
        attempt.failures.iter().for_each(|failure| println!("  {failure}"));
    }
    println!("{:#?}", *result?);
    Ok(())
}
