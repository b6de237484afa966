//! A user's own optimizer gets the race, the budget, the checkpoint and the report.

use dspy::optimize::Search;
use dspy::optimize::search::{ORIGINAL, Submission};
use dspy::prelude::*;
use dspy::{Algorithm, Optimizer, Reply, testing::Scripted};

sig!(Qa: question -> answer);

/// Tries each hint as the instruction of each predictor.
struct Hints(&'static [&'static str]);

impl Algorithm for Hints {
    fn name(&self) -> &'static str {
        "Hints"
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        for predictor in search.tunable_predictors() {
            for hint in self.0 {
                let mut candidate = search.original();
                candidate[predictor].instruction = search.add_instruction(*hint);
                search.submit(vec![Submission::new(candidate, [ORIGINAL])]).await?;
            }
        }
        Ok(())
    }
}

#[tokio::test]
async fn an_algorithm_of_ones_own_is_raced_capped_resumed_and_reported() -> Result<()> {
    let model = Scripted::new().otherwise(|request| {
        let answer = if request.messages[0].text().contains("French") { "oui" } else { "yes" };
        Ok(Reply::new(format!(r#"{{"answer": "{answer}"}}"#)))
    });
    let cx = model.context();
    let rows = (0..61).map(|number| Example::new(QaInput::new(format!("Q{number}?")), "oui"));
    let rows: Vec<_> = rows.collect();
    let (train, val) = rows.split_at(1);
    let metric = |example: &Example<QaInput, &str>, out: &QaOutput| example.expected == out.answer;
    let folder = tempfile::tempdir()?;
    let optimizer = Optimizer::with_algorithm(Hints(&["Be brief.", "Use French."]), metric)
        .checkpoint(folder.path().join("run.jsonl"));

    let mut program = Predict::<Qa>::new();
    let capped =
        optimizer.compile(&cx.with_budget(Budget::calls(20)), &mut program, train, val).await?;
    assert!(capped.stopped.is_some() && model.calls() <= 20);

    let run = optimizer.compile(&cx, &mut program, train, val).await?;
    assert_eq!((run.optimizer, run.baseline(), run.score()), ("Hints", 0.0, 1.0));
    assert_eq!(program.state().get("self").unwrap().instruction, "Use French.");
    // The race gave up on the useless hint early, and the checkpoint holds every reply.
    assert!(run.trials.iter().any(|trial| trial.examples < 20));
    assert_eq!(optimizer.compile(&cx, &mut Predict::<Qa>::new(), train, val).await?.calls, 0);
    Ok(())
}
