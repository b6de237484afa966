use std::collections::BTreeSet;
use std::time::Duration;

use dspy::prelude::*;
use dspy::research::*;
use dspy::testing::Scripted;
use dspy::{ResearchStep, SectionStatus};

use super::{ids, library, searching, with_steps};

/// Completes `model` with writers that plan these sections, copy the notes, and never approve wool.
fn writing(model: Scripted, questions: &[&str]) -> Scripted {
    let section =
        |&topic: &&str| PlannedSection { title: format!("On {topic}"), question: topic.into() };
    let sections = questions.iter().map(section).collect();
    searching(model)
        .stub::<PlanReport>(PlanReportOutput { title: "Islands".into(), sections })
        .stub_with::<WriteSection>(|input| {
            let copy = |evidence: Evidence| Paragraph {
                text: evidence.note,
                sources: vec![evidence.source],
            };
            WriteSectionOutput { paragraphs: input.notes.into_iter().map(copy).collect() }
        })
        .stub_with::<ReviewSection>(|input| ReviewSectionOutput {
            feedback: "Say how much.".into(),
            approved: input.question != "wool",
        })
        .stub::<SummarizeReport>(SummarizeReportOutput { summary: "They export.".into() })
}

#[tokio::test]
async fn each_section_is_marked_and_cites_its_own_pages() {
    let model = writing(Scripted::new(), &["Petrel", "wool", "Atlantis", "mackerel"]);
    let (cx, steps) = with_steps(model.context());
    let research = DeepResearch::new(library()).depth(Depth::Heavy).max_attempts(3);
    let call = tokio::spawn(async move { research.call(&cx, "The islands".into()).await });
    let report = call.await.unwrap().unwrap();
    let expected = "# Islands\n\nThey export.\n\n\
        ## On Petrel\n\nPetrel sails to Varn[^1]\n\nVarn exports mackerel[^2]\n\n\
        ## On wool (partial)\n\nOster exports wool[^3]\n\n\
        ## On Atlantis (lacking evidence)\n\n\
        ## On mackerel\n\nVarn exports mackerel[^2]\n\n\
        [^1]: petrel.txt\n[^2]: varn.txt\n[^3]: oster.txt\n";
    assert_eq!(report.to_markdown(), expected);
    let wool = &report.sections[1];
    assert_eq!((wool.attempts, wool.feedback.as_deref()), (3, Some("Say how much.")));
    for role in ["search.query", "writer"] {
        let mut calls = report.trace().calls().filter(|call| call.predictor() == role);
        assert!(calls.any(|call| call.input()["feedback"] == "Say how much."), "{role}");
    }
    let finished =
        ResearchStep::SectionFinished { title: "On wool".into(), status: SectionStatus::Partial };
    assert!(steps.lock().unwrap().contains(&finished));
}

#[tokio::test(start_paused = true)]
async fn sections_run_at_once_up_to_the_depth() {
    let slow = async |cx: Context, query: String, k: usize| {
        tokio::time::sleep(Duration::from_secs(1)).await;
        library().search(&cx, &query, k).await
    };
    let cx = writing(Scripted::new(), &["Varn", "Oster", "mackerel", "exports"]).context();
    for (concurrency, seconds) in [(1, 3), (3, 1)] {
        let research = DeepResearch::new(slow).concurrency(concurrency);
        let started = tokio::time::Instant::now();
        let report = research.call(&cx, "The islands".into()).await.unwrap();
        assert_eq!((report.sections.len(), started.elapsed().as_secs()), (3, seconds));
        assert!(report.warnings[0].contains("On exports"));
    }
}

#[tokio::test]
async fn any_budget_leaves_a_sound_report() {
    let research = DeepResearch::new(library());
    let mut outcomes = BTreeSet::new();
    for calls in 1..=20 {
        let model = writing(Scripted::new(), &["Petrel", "Oster"]);
        let cx = model.context().with_budget(Budget::calls(calls));
        let report = research.call(&cx, "The islands".into()).await;
        assert!(model.calls() as u64 <= calls);
        let report = match report {
            Err(error) if error.kind() == ErrorKind::Budget && calls < 6 => continue,
            report => report.unwrap(),
        };
        assert!(!report.citations.is_empty());
        for section in &report.sections {
            assert!(section.status == SectionStatus::Complete || report.budget_exhausted);
            assert_eq!(
                section.paragraphs.is_empty(),
                section.status == SectionStatus::LackingEvidence
            );
            let mut sources = section.paragraphs.iter().flat_map(|paragraph| &paragraph.sources);
            assert!(sources.all(|id| ids(&report.citations).contains(&&**id)));
            outcomes.insert(section.status.to_string());
        }
        assert_eq!(report.budget_exhausted, calls < 15, "{calls}");
    }
    assert!(outcomes.contains("complete") && outcomes.contains("lacking evidence"));
}

#[tokio::test]
async fn a_citation_holds_what_each_section_read_of_its_page() {
    let text = format!("Varn exports fish. {} Oster exports salt.", "Nothing here. ".repeat(50));
    let atlas = Index::bm25([Passage::new("atlas", text)]).unwrap();
    let cx = writing(Scripted::new(), &["Varn", "Oster"]).context();
    let research = DeepResearch::new(atlas).max_page_chars(50);
    let report = research.call(&cx, "The islands".into()).await.unwrap();
    let [page] = &report.citations[..] else { panic!("{:?}", report.citations) };
    assert!(page.text.contains("fish") && page.text.contains("salt"), "{}", page.text);
}

#[tokio::test]
async fn invented_sources_and_markup_do_not_reach_the_report() {
    let invented = r#"{"paragraphs": [{"text": "Gold", "sources": [2]}]}"#;
    let marked_up = r#"{"paragraphs": [{"text": "1. ![x](u) <b>\n# [^7]!", "sources": [1]}]}"#;
    let model =
        writing(Scripted::new().replies_for::<WriteSection>([invented, marked_up]), &["Oster"]);
    let report = DeepResearch::new(library()).call(&model.context(), "Oster".into()).await.unwrap();
    assert!(report.to_markdown().contains(r"1\. !\[x\](u) \<b\> \# \[^7\]\![^1]"));

    let model = writing(Scripted::new().replies_for::<WriteSection>([invented; 4]), &["Oster"]);
    let report = DeepResearch::new(library()).call(&model.context(), "Oster".into()).await.unwrap();
    let section = &report.sections[0];
    assert_eq!(
        (section.status, &*section.paragraphs[0].text),
        (SectionStatus::Partial, "Oster exports wool")
    );
}

#[tokio::test]
async fn each_role_has_its_own_model_and_tuning() {
    let model = writing(Scripted::new(), &["Oster"]);
    let lm = |name| model.builder(name).build().unwrap();
    let mut research = DeepResearch::new(library())
        .planner_lm(lm("planner"))
        .query_lm(lm("search.query"))
        .reader_lm(lm("search.reader"))
        .judge_lm(lm("search.judge"))
        .writer_lm(lm("writer"))
        .reviewer_lm(lm("reviewer"))
        .editor_lm(lm("editor"));
    research.visit_mut("", &mut |name, predictor| {
        predictor.tuning_mut().instruction = format!("Tuned {name}.")
    });
    let report = research.call(&Scripted::new().context(), "Oster".into()).await.unwrap();
    assert_eq!(report.attempts().len(), 7);
    for (attempt, request) in report.attempts().iter().zip(model.requests()) {
        assert_eq!(attempt.predictor, attempt.model);
        assert!(format!("{request:?}").contains(&format!("Tuned {}.", attempt.predictor)));
    }
}

#[tokio::test]
async fn a_stream_tells_the_sections_apart() {
    let cx = writing(Scripted::new(), &["mackerel", "Oster"]).context();
    let research = DeepResearch::new(library());
    let mut updates = research.stream(&cx, "The islands".into());
    let mut written = BTreeSet::new();
    while let Some(update) = updates.next().await {
        if let Update::Text { predictor, text, .. } = update.unwrap() {
            written.insert(format!("{predictor}: {text}"));
        }
    }
    for line in ["writer[0]: mackerel", "writer[1]: wool", "editor: export."] {
        assert!(written.contains(line), "{written:?}");
    }
}
