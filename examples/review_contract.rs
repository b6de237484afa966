//! Turns a document of any length into a page with its findings highlighted.
//!
//! `cargo run --release --example review_contract -- contract.txt findings.html`

use dspy::prelude::*;

const SAMPLE: &str = "The supplier will deliver the goods to the buyer's warehouse in Velm.\n\n\
    The buyer must pay each invoice within 14 days. Late payments carry interest of 2% a month.\n\n\
    This agreement renews every year unless a party gives notice by 1 October.";

#[signature]
enum Topic {
    Deadline,
    Payment,
    Renewal,
    Liability,
}

#[signature]
struct Finding {
    /// The words of the contract that say it.
    evidence: Quote,
    topic: Topic,
}

/// Find the clauses about deadlines, payments, renewal or liability.
#[signature]
struct Review {
    #[input]
    contract: String,
    #[output(quotes = contract)]
    findings: Vec<Finding>,
}

fn reviewer() -> Chunked<Predict<Review>> {
    Chunked::new(Predict::<Review>::new(), |input| &mut input.contract)
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let contract = match arguments.next() {
        Some(path) => std::fs::read_to_string(path)?,
        None => SAMPLE.into(),
    };
    let page = arguments.next().unwrap_or_else(|| "findings.html".into());

    let cx = Context::new(dspy_examples::least_random(&dspy_examples::lm()?).build()?);
    let input = ReviewInput::new(contract);
    let out = reviewer().call(&cx, input.clone()).await?;

    for Finding { evidence, topic } in &out.findings {
        println!("{topic:?} at bytes {:?}: {evidence}", evidence.range());
    }
    std::fs::write(&page, dspy::eval::highlight("Findings", &input, &out)?)?;
    println!("wrote {page}, for {} tokens", out.usage().total_tokens());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_finding_of_a_long_contract_is_marked_once() {
        let model = dspy::testing::Scripted::new().stub_with::<Review>(|input| {
            let deadlines = input.contract.matches("within 14 days");
            let finding = |text: &str| Finding { evidence: text.into(), topic: Topic::Deadline };
            ReviewOutput { findings: deadlines.map(finding).collect() }
        });
        let input = ReviewInput::new([SAMPLE; 100].join("\n\n"));
        let out = reviewer().call(&model.context(), input.clone()).await.unwrap();
        let page = dspy::eval::highlight("Findings", &input, &out).unwrap();
        assert!(model.calls() > 1);
        assert_eq!((out.findings.len(), page.matches("within 14 days</mark>").count()), (100, 100));
    }
}
