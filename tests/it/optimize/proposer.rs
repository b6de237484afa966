//! An algorithm of one's own that puts its own question to the proposer.

use dspy::optimize::search::{ORIGINAL, Submission};
use dspy::optimize::{Plan, Search, TaskSize};
use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Algorithm, Optimizer, Reply};

use crate::common::{Qa, QaInput, QaOutput, answer};

sig!(Translate: text -> french);

struct InFrench;

impl Algorithm for InFrench {
    fn name(&self) -> &'static str {
        "InFrench"
    }

    fn plan(&self, size: TaskSize) -> Result<Plan> {
        Ok(Plan::race(6 * size.validation).proposals(2))
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        for text in ["Be polite.", "Be brief."] {
            let Some(out) = search.ask_proposer::<Translate>(TranslateInput::new(text)).await?
            else {
                continue;
            };
            let mut candidate = search.original();
            candidate[0].instruction = search.add_instruction(out.french);
            search.submit(vec![Submission::new(candidate, [ORIGINAL])]).await?;
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_failed_question_is_skipped_and_an_answer_becomes_a_candidate() -> Result<()> {
    let model = Scripted::new().otherwise(|request| {
        let is_french = request.messages[0].text().contains("Soyez");
        Ok(Reply::new(answer(if is_french { "oui" } else { "yes" })))
    });
    let proposer = Scripted::new().otherwise(|request| {
        if request.messages.iter().any(|message| message.text().contains("polite")) {
            return Err(Error::new(ErrorKind::Refusal, "no"));
        }
        Ok(Reply::new(r#"{"french": "Soyez bref."}"#))
    });
    let rows = (0..61).map(|number| Example::new(QaInput::new(format!("Q{number}?")), "oui"));
    let rows: Vec<_> = rows.collect();
    let metric = |example: &Example<QaInput, &str>, out: &QaOutput| example.expected == out.answer;
    let optimizer = Optimizer::with_algorithm(InFrench, metric).proposer_lm(proposer.lm());

    let mut program = Predict::<Qa>::new();
    optimizer.compile(&model.context(), &mut program, &rows[..1], &rows[1..]).await?;
    assert_eq!(program.state().get("self").unwrap().instruction, "Soyez bref.");
    assert_eq!(proposer.calls(), 2);
    Ok(())
}
