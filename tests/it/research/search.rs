use std::time::Duration;

use dspy::ResearchStep;
use dspy::prelude::*;
use dspy::research::*;
use dspy::testing::Scripted;

use super::{ids, library, searching, with_steps};

/// Completes `model` with a writer that repeats the last note.
fn answering(model: Scripted) -> Scripted {
    searching(model).stub_with::<AnswerFromNotes>(|mut input| {
        let Evidence { source, note } = input.notes.pop().unwrap();
        AnswerFromNotesOutput { answer: note, sources: vec![source, source] }
    })
}

/// Finds the same links for any query, and fetches each as its function says.
struct Links(&'static [&'static str], fn(&str) -> Result<String>);

impl Source for Links {
    async fn find(&self, _: &Context, _: &str, _: usize) -> Result<Vec<Passage>> {
        Ok(self.0.iter().map(|&id| Passage::new(id, "a snippet")).collect())
    }

    async fn fetch(&self, _: &Context, page: &Passage) -> Result<String> {
        if page.id == "stalls" {
            std::future::pending::<()>().await;
        }
        self.1(&page.id)
    }
}

#[tokio::test]
async fn it_follows_a_lead_and_cites_what_the_answer_rests_on() {
    let (cx, steps) = with_steps(answering(Scripted::new()).context());
    let call =
        tokio::spawn(async move { DeepSearch::new(library()).call(&cx, "Petrel".into()).await });
    let out = call.await.unwrap().unwrap();
    assert_eq!((&*out.answer, ids(&out.citations)), ("Varn exports mackerel", vec!["varn"]));
    assert!(out.complete && !out.budget_exhausted && out.warnings.is_empty());
    assert_eq!(out.notes[0].sources, ["petrel"]);
    let searched = |query: &str| ResearchStep::Searched { query: query.into(), new_results: 1 };
    let read = |id: &str| ResearchStep::Read { id: id.into(), notes: 1 };
    assert_eq!(
        *steps.lock().unwrap(),
        [searched("Petrel"), read("petrel"), searched("Varn"), read("varn")]
    );
    assert_eq!(out.trace().retrievals().len(), 2);
}

#[tokio::test]
async fn a_source_that_was_not_read_is_never_cited() {
    let invented = r#"{"answer": "Gold", "sources": [9]}"#;
    let model = answering(Scripted::new().replies_for::<AnswerFromNotes>([invented]));
    let out = DeepSearch::new(library()).call(&model.context(), "wool".into()).await.unwrap();
    assert!(out.complete && ids(&out.citations) == ["oster"]);
    assert!(format!("{:?}", model.requests().pop()).contains("no note has the source 9"));

    let model = answering(Scripted::new().replies_for::<AnswerFromNotes>([invented; 2]));
    let out = DeepSearch::new(library()).call(&model.context(), "wool".into()).await.unwrap();
    assert_eq!((&*out.answer, out.complete, out.warnings.len()), ("Oster exports wool", false, 1));
}

#[tokio::test]
async fn any_budget_gives_a_partial_answer_and_is_kept() {
    let search = DeepSearch::new(library());
    for calls in 0..=7 {
        let model = answering(Scripted::new());
        let cx = model.context().with_budget(Budget::calls(calls));
        let out = search.call(&cx, "Petrel".into()).await;
        assert!(model.calls() as u64 <= calls);
        if calls < 3 {
            assert_eq!(out.unwrap_err().kind(), ErrorKind::Budget, "no page could be read");
            continue;
        }
        let out = out.unwrap();
        assert_eq!((out.complete, out.budget_exhausted), (calls == 7, calls < 7), "{calls}");
        assert!(!out.answer.is_empty() && !out.citations.is_empty());
        assert!(out.trace().last("writer").is_some(), "a call is kept for the answer");
    }
}

#[tokio::test(start_paused = true)]
async fn time_is_kept_for_the_answer() {
    let search = DeepSearch::new(Links(&["quick", "stalls"], |_| Ok("A fact".into())));
    let cx =
        answering(Scripted::new()).context().with_budget(Budget::time(Duration::from_secs(10)));
    let out = search.call(&cx, "Why?".into()).await.unwrap();
    assert!(out.budget_exhausted && out.trace().last("writer").is_some());
    assert_eq!(ids(&out.citations), ["quick"]);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_never_answers_is_given_up_on() {
    let cx = answering(Scripted::new()).context();
    let search = DeepSearch::new(Links(&["quick", "stalls"], |_| Ok("It exports wool".into())));
    let out = search.call(&cx, "Why?".into()).await.unwrap();
    assert_eq!((ids(&out.citations), out.budget_exhausted), (vec!["quick"], false));
    assert!(out.warnings[0].contains("source_timeout"));

    let silent = async |_: Context, _: String, _: usize| std::future::pending().await;
    let error = DeepSearch::new(silent).call(&cx, "Why?".into()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
}

#[tokio::test]
async fn the_step_cap_ends_it_and_nothing_is_made_up() {
    let model = answering(Scripted::new());
    let out = DeepSearch::new(library())
        .max_steps(1)
        .call(&model.context(), "Petrel".into())
        .await
        .unwrap();
    assert!(!out.complete && !out.budget_exhausted && out.warnings[0].contains("max_steps"));
    assert_eq!(out.answer, "Petrel sails to Varn");

    let out = DeepSearch::new(library()).call(&model.context(), "Atlantis".into()).await.unwrap();
    assert!(out.answer.is_empty() && out.citations.is_empty() && !out.complete);
    assert_eq!(out.trace().retrievals().len(), 1, "a query is not made twice");
    assert_eq!(out.attempts().len(), 2, "nor asked for again and again");
}

#[tokio::test]
async fn the_reader_sees_the_fetched_text_and_a_failed_page_is_skipped() {
    let fetch = |id: &str| match id {
        "long" => Ok(format!("{0}Skerry exports salt. {0}", "Nothing here. ".repeat(500))),
        "blank" => Ok(" ".into()),
        _ => Err(Error::other("gone")),
    };
    let cx = answering(Scripted::new()).context();
    let search =
        DeepSearch::new(Links(&["dead", "blank", "long", "long"], fetch)).max_page_chars(800);
    let out = search.call(&cx, "Skerry".into()).await.unwrap();
    assert!(out.answer.contains("Skerry exports salt.") && out.answer.chars().count() <= 800);
    assert_eq!((ids(&out.citations), &out.citations[0].text), (vec!["long"], &out.answer));
    assert_eq!((out.notes.len(), out.warnings.len()), (1, 2));

    let out = search.max_page_chars(20).call(&cx, "Skerry".into()).await.unwrap();
    assert!(out.answer.contains("Skerry") && out.answer.chars().count() <= 20, "{}", out.answer);

    let fruitless = DeepSearch::new(Links(&["dead", "blank"], fetch));
    assert_eq!(fruitless.call(&cx, "Skerry".into()).await.unwrap_err().to_string(), "gone");
}

#[tokio::test]
async fn a_query_that_the_source_rejects_does_not_lose_the_notes() {
    let picky = async |cx: Context, query: String, k: usize| match &query[..] {
        "Varn" => Err(Error::other("bad query")),
        _ => library().search(&cx, &query, k).await,
    };
    let cx = answering(Scripted::new()).context();
    let out = DeepSearch::new(picky).call(&cx, "Petrel".into()).await.unwrap();
    assert_eq!((&*out.answer, out.complete), ("Petrel sails to Varn", false));
    assert!(out.warnings[0].contains("bad query"));
}

#[tokio::test]
async fn more_results_are_read_without_another_search() {
    let model = answering(Scripted::new().replies_for::<ChooseNext>([r#"{"next": "read_more"}"#]));
    let search = DeepSearch::new(library()).pages_per_step(1);
    let out = search.call(&model.context(), "exports".into()).await.unwrap();
    assert_eq!((out.notes.len(), out.trace().retrievals().len()), (2, 1));
}

#[tokio::test]
async fn mistakes_are_errors_and_not_empty_answers() {
    let cx = answering(Scripted::new()).context();
    let locked = Scripted::new().then(Err(Error::new(ErrorKind::Auth, "bad key"))).lm();
    let down = async |_: Context, _: String, _: usize| Err(Error::new(ErrorKind::Server, "down"));
    let forbidden = Links(&["open", "shut"], |id| match id {
        "open" => Ok("It exports wool".into()),
        _ => Err(Error::new(ErrorKind::Auth, "bad key")),
    });
    for (search, question, kind) in [
        (DeepSearch::new(forbidden), "wool", ErrorKind::Auth),
        (DeepSearch::new(library()).judge_lm(locked), "wool", ErrorKind::Auth),
        (DeepSearch::new(down), "wool", ErrorKind::Server),
        (DeepSearch::new(library()).max_steps(0), "wool", ErrorKind::Config),
        (DeepSearch::new(library()), " ", ErrorKind::Input),
    ] {
        assert_eq!(search.call(&cx, question.into()).await.unwrap_err().kind(), kind);
    }
}
