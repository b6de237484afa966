//! A cheap model revises a sales pitch until a stronger, skeptical one approves it, or the budget
//! ends.
//!
//! `cargo run --release --example evaluator_loop -- "a solar lantern for campers"`
//!
//! `DSPY_MODEL` writes, `DSPY_STRONG_MODEL` evaluates, and `DSPY_TOKEN_BUDGET` is 10,000 by default.

use dspy::prelude::*;

const PASS_SCORE: f64 = 0.9;

/// Write a sales pitch of two sentences. If there is feedback on a draft, act on it.
#[signature]
struct Write {
    #[input]
    product: String,
    #[input]
    draft: Option<String>,
    #[input]
    feedback: Option<String>,
    #[output]
    pitch: String,
}

/// You are a skeptical buyer. Approve a pitch only if it names a concrete benefit and gives proof.
#[signature]
struct Critique {
    #[input]
    pitch: String,
    /// The one change that would help most.
    #[output]
    feedback: String,
    #[output(min = 0.0, max = 1.0)]
    score: f64,
    #[output]
    approved: bool,
}

struct Revision {
    pitch: String,
    /// `None` if the budget ended first.
    verdict: Option<CritiqueOutput>,
}

impl Revision {
    fn is_approved(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| verdict.approved && verdict.score >= PASS_SCORE)
    }
}

#[derive(Parameters)]
struct PitchLoop {
    write: Predict<Write>,
    evaluate: Predict<Critique>,
}

impl PitchLoop {
    async fn revise(
        &self,
        cx: &Context,
        product: &str,
        revisions: &mut Vec<Revision>,
    ) -> Result<()> {
        let last = revisions.last();
        let draft = last.map(|last| last.pitch.clone());
        let feedback =
            last.and_then(|last| last.verdict.as_ref()).map(|verdict| verdict.feedback.clone());
        let pitch = self
            .write
            .call(cx, WriteInput::new(product, draft, feedback))
            .await?
            .into_inner()
            .pitch;
        let revision = revisions.push_mut(Revision { pitch, verdict: None });
        revision.verdict =
            Some(self.evaluate.call(cx, CritiqueInput::new(&revision.pitch)).await?.into_inner());
        Ok(())
    }
}

impl Module for PitchLoop {
    type Input = String;
    /// Every revision. The last is the result.
    type Output = Vec<Revision>;

    async fn forward(&self, cx: &Context, product: String) -> Result<Vec<Revision>> {
        let mut revisions = Vec::new();
        while !revisions.last().is_some_and(Revision::is_approved) {
            match self.revise(cx, &product, &mut revisions).await {
                Err(error) if error.kind() == ErrorKind::Budget && !revisions.is_empty() => break,
                result => result?,
            }
        }
        Ok(revisions)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let budget = std::env::var("DSPY_TOKEN_BUDGET")
        .map_or(Ok(10_000), |text| text.parse())
        .map_err(Error::other)?;
    let cx = Context::new(dspy_examples::lm()?).with_budget(Budget::tokens(budget));
    let evaluator = dspy_examples::lm_from("DSPY_STRONG_MODEL")?;
    let program = PitchLoop { write: Predict::new(), evaluate: Predict::new().lm(evaluator) };

    let revisions =
        program.call(&cx, dspy_examples::argument_or("a solar lantern for campers")).await?;
    for (number, Revision { pitch, verdict }) in (1..).zip(revisions.iter()) {
        println!("{number}. {pitch}");
        if let Some(verdict) = verdict {
            println!("   {:.2}: {}", verdict.score, verdict.feedback);
        }
    }
    if let Some(last) = revisions.last() {
        let end = if last.is_approved() { "Approved" } else { "The budget ended" };
        println!("\n{end} after {} tokens:\n{}", revisions.usage().total_tokens(), last.pitch);
    }
    Ok(())
}
