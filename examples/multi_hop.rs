//! Questions that take two searches, and a metric that rewards each hop through the trace.
//!
//! `cargo run --release --example multi_hop`

use dspy::prelude::*;

const HOPS: usize = 2;

sig!(
    /// Write a search query for the next fact that the question needs. Use the names in the facts.
    NextQuery: facts: Vec<String>, question -> query
);
sig!(
    /// Answer the question in a few words, from the facts alone.
    Answer: facts: Vec<String>, question -> answer
);

#[derive(Parameters)]
struct MultiHop {
    /// A predictor for each hop, so that an optimizer can teach them different things.
    hops: [Predict<NextQuery>; HOPS],
    search: Retrieve,
    respond: Predict<Answer>,
}

impl Module for MultiHop {
    type Input = String;
    type Output = AnswerOutput;

    async fn forward(&self, cx: &Context, question: String) -> Result<AnswerOutput> {
        let mut facts = Vec::new();
        for hop in &self.hops {
            let query = hop.call(cx, NextQueryInput::new(facts.clone(), &question)).await?;
            for passage in self.search.call(cx, query.into_inner().query).await?.into_inner() {
                if !facts.contains(&passage.text) {
                    facts.push(passage.text);
                }
            }
        }
        Ok(self.respond.call(cx, AnswerInput { facts, question }).await?.into_inner())
    }
}

/// The answer, and the passage that each hop should have found by its end.
#[signature]
struct Label {
    answer: String,
    evidence: Vec<String>,
}

/// Half for the answer and half for the hops. A hop that misses gets feedback of its own.
fn metric(example: &Example<String, Label>, out: &AnswerOutput, trace: &Trace) -> Score {
    let hops = example.expected.evidence.iter().enumerate().map(|(hop, id)| {
        let mut found = trace.retrievals().take(hop + 1).flat_map(|retrieval| &retrieval.passages);
        let score = if found.any(|passage| passage.id == *id) {
            Score::new(1.0)
        } else {
            Score::new(0.0).feedback_for(format!("hops[{hop}]"), format!("it did not find {id}"))
        };
        (1.0 / HOPS as f64, score)
    });
    Score::weighted(
        hops.chain([(1.0, dspy::metrics::token_f1(&example.expected.answer, &out.answer))]),
    )
}

#[tokio::main]
async fn main() -> Result<()> {
    let examples = [
        (
            "What is exported from the place that the Petrel sails to?",
            "smoked mackerel",
            ["ferry/petrel", "varn/trade"],
        ),
        (
            "How many people live where the Gannet sails to?",
            "240",
            ["ferry/gannet", "oster/people"],
        ),
        (
            "Which ferry goes to the island that exports wool?",
            "Gannet",
            ["oster/trade", "ferry/gannet"],
        ),
    ]
    .map(|(question, answer, evidence)| {
        let label = Label { answer: answer.into(), evidence: evidence.map(String::from).into() };
        Example { input: question.to_owned(), expected: label }
    });
    let cx = Context::new(dspy_examples::lm()?).with_subscriber(|event: &Event| {
        if let Event::Retrieval { query, result: Ok(passages), .. } = event {
            println!(
                "{query} -> {:?}",
                passages.iter().map(|passage| &passage.id).collect::<Vec<_>>()
            );
        }
    });
    let program = MultiHop {
        hops: std::array::from_fn(|_| Predict::new()),
        search: Retrieve::new(Index::bm25(dspy_examples::islands::passages())?, 2),
        respond: Predict::new(),
    };
    println!("\n{}", Evaluate::new(metric).concurrency(1).run(&cx, &program, &examples).await?);
    Ok(())
}
