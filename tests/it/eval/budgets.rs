//! A module that makes do with less when a budget runs short.

use std::time::Duration;

use dspy::prelude::*;
use dspy::research::*;
use dspy::testing::Scripted;

type Question = Example<DeepSearchInput, &'static str>;

/// Gives the search a budget of its own.
#[derive(Parameters)]
struct Limited(DeepSearch, Budget);

impl Module for Limited {
    type Input = DeepSearchInput;
    type Output = DeepSearchOutput;

    async fn forward(&self, cx: &Context, input: DeepSearchInput) -> Result<DeepSearchOutput> {
        self.0.forward(&cx.with_budget(self.1), input).await
    }
}

#[tokio::test(start_paused = true)]
async fn research_is_scored_under_its_own_budget_but_not_when_the_runs_budget_cuts_it_short() {
    // The right answer takes two searches of a second each.
    let model = Scripted::new()
        .stub_with::<WriteQuery>(|input| WriteQueryOutput {
            query: format!("hop{}", input.earlier_queries.len()),
        })
        .stub_with::<ReadPage>(|input| ReadPageOutput { notes: vec![input.page.clone()] })
        .stub_with::<ChooseNext>(|input| ChooseNextOutput {
            next: if input.notes.len() < 2 { Next::SearchAgain } else { Next::Answer },
        })
        .stub_with::<AnswerFromNotes>(|input| AnswerFromNotesOutput {
            answer: input.notes.last().unwrap().note.clone(),
            sources: vec![1],
        });
    let search = DeepSearch::new(async |_: Context, query: String, _: usize| {
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok(vec![Passage::new(&query, &query)])
    });
    let test = [Example::new(DeepSearchInput::new("q"), "hop1")];
    let evaluate =
        Evaluate::new(|example: &Question, out: &DeepSearchOutput| example.expected == out.answer);
    let ample = model.context().with_budget(Budget::time(Duration::from_secs(600)));
    assert_eq!(evaluate.run(&ample, &search, &test).await.unwrap().score(), 1.0);

    for short in [Budget::time(Duration::from_secs(2)), Budget::calls(4)] {
        let cx = model.context().with_budget(short);
        let error = evaluate.run(&cx, &search, &test).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Budget);
        assert_eq!(evaluate.partial(&error).unwrap().summary().scored, 0);

        let report = evaluate.run(&ample, &Limited(search.clone(), short), &test).await.unwrap();
        assert_eq!((report.score(), report.summary().errors), (0.0, 0));
    }
}
