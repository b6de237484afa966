use std::collections::BTreeSet;

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Reply, Request};
use serde_json::json;

use super::{Finding, Inspect, InspectInput, InspectOutput, inspection};

/// Sentences, of which every third reports a fault.
fn log(sentences: usize) -> String {
    let sentence = |number: usize| match number % 3 {
        0 => format!("Pump n{number}x leaks. "),
        _ => "Le café était calme toute la journée. ".to_owned(),
    };
    (0..sentences).map(sentence).collect()
}

fn faults(text: &str) -> Vec<&str> {
    let starts = text.match_indices("Pump ").map(|(start, _)| &text[start..]);
    starts.filter_map(|rest| Some(&rest[..rest.find(" leaks")? + " leaks".len()])).collect()
}

fn inspector() -> Scripted {
    Scripted::new().stub_with::<Inspect>(|input| {
        let finding = |text: &str| Finding { kind: "fault".into(), evidence: text.into() };
        let findings = faults(&input.notes).into_iter().map(finding).collect();
        InspectOutput { findings, team: input.teams[0].clone() }
    })
}

fn chunked() -> Chunked<Predict<Inspect>> {
    Chunked::new(Predict::<Inspect>::new(), |input| &mut input.notes).max_piece_tokens(200)
}

fn assert_finds_each_fault_once(text: &str, out: &InspectOutput) {
    let found: Vec<_> =
        out.findings.iter().map(|finding| &text[finding.evidence.range()]).collect();
    assert_eq!(found, faults(text));
}

/// The text of the piece that a request is for.
fn piece_of(request: &Request) -> String {
    let message = request.messages[1].text();
    serde_json::from_str(message.lines().next().unwrap().split_once(": ").unwrap().1).unwrap()
}

#[tokio::test]
async fn each_finding_comes_once_with_its_range_in_the_whole_text() {
    let text = log(150);
    for (tokens, overlap) in [(60, 0.25), (200, 0.1), (200, 0.0), (333, 0.2), (100_000, 0.1)] {
        let model = inspector();
        let module = chunked().max_piece_tokens(tokens).overlap(overlap);
        let out = module.call(&model.context(), inspection(&text)).await.unwrap();
        assert_finds_each_fault_once(&text, &out);
        assert_eq!([out.attempts().len(), out.trace().calls().len()], [model.calls(); 2]);
        assert_eq!(model.calls() == 1, tokens == 100_000);
    }
}

#[tokio::test]
async fn the_pieces_cover_any_text() {
    const PARTS: [&str; 8] = ["a", "語", " ", "\n\n", ". ", "🚀", "word ", "           "];
    sig!(Echo: text -> is_read: bool);
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..60 {
        let numbered = |number: u32| {
            let letter = char::from_u32(0x4e00 + number).unwrap();
            format!("{letter}{}", PARTS[rng.usize(..PARTS.len())].repeat(rng.usize(..9)))
        };
        let text: String = (0..30).map(numbered).collect();
        let model = Scripted::always(r#"{"is_read": true}"#);
        let echo = Chunked::new(Predict::<Echo>::new(), |input| &mut input.text)
            .max_piece_tokens(rng.u64(8..90))
            .overlap(rng.f64() / 4.0);
        echo.call(&model.context(), EchoInput::new(&text)).await.unwrap();
        let pieces: Vec<_> = model.requests().iter().map(piece_of).collect();
        assert!(pieces.iter().all(|piece| text.contains(piece)));
        let seen = pieces.concat();
        assert!(text.chars().all(|letter| letter.is_whitespace() || seen.contains(letter)));
    }
}

#[tokio::test]
async fn a_quote_that_a_piece_cut_short_yields_to_the_whole_one() {
    sig!(Runs: text -> #[field(quotes = text)] runs: Vec<Quote>);
    let model = Scripted::new().stub_with::<Runs>(|input| {
        let runs = input.text.split('|').map(str::trim).filter(|run| !run.is_empty());
        RunsOutput { runs: runs.map(Quote::new).collect() }
    });
    let runs: Vec<_> = (0..120).map(|number| format!("a{number}a b{number}b c{number}c")).collect();
    let module = Chunked::new(Predict::<Runs>::new(), |input| &mut input.text);
    let module = module.max_piece_tokens(150).overlap(0.2);
    let out = module.call(&model.context(), RunsInput::new(runs.join(" | "))).await.unwrap();
    assert_eq!(out.runs, runs);
}

#[tokio::test]
async fn items_without_quotes_are_doubles_only_where_the_overlap_has_them() {
    sig!(Drinks: text -> drinks: Vec<String>, kinds: BTreeSet<String>, total: Option<u32>);
    let model = Scripted::new().stub_with::<Drinks>(|input| {
        let drinks = input.text.matches("tea").map(String::from);
        let total = input.text.contains("Total").then_some(9);
        DrinksOutput { drinks: drinks.clone().collect(), kinds: drinks.collect(), total }
    });
    let text = "One more tea was poured for the room. ".repeat(70) + "Total: 9.";
    let module = Chunked::new(Predict::<Drinks>::new(), |input| &mut input.text);
    let out = module.max_piece_tokens(150).call(&model.context(), DrinksInput::new(text)).await;
    let out = out.unwrap();
    assert_eq!((out.drinks.len(), out.kinds.len(), out.total), (70, 1, Some(9)));
}

#[tokio::test]
async fn equal_numbers_are_all_kept() {
    sig!(Payments: text -> amounts: Vec<f64>);
    let model = Scripted::new().stub_with::<Payments>(|input| PaymentsOutput {
        amounts: input.text.matches("paid").map(|_| 1250.5).collect(),
    });
    let module = Chunked::new(Predict::<Payments>::new(), |input| &mut input.text);
    let module = module.max_piece_tokens(200).overlap(0.25);
    let call =
        async |line: &str| module.call(&model.context(), PaymentsInput::new(line.repeat(70))).await;
    assert_eq!(call("Then they paid $1,250.50.\n").await.unwrap().amounts.len(), 70);

    let error = call("Then they paid the usual.\n").await.unwrap_err();
    assert!(error.to_string().contains("cannot be told from doubles"), "{error}");
}

#[tokio::test]
async fn a_quote_of_another_input_keeps_its_range() {
    sig!(Both: text, topic -> #[field(quotes = topic)] word: Quote);
    let cx = Scripted::always(r#"{"word": "Same"}"#).context();
    let module = Chunked::new(Predict::<Both>::new(), |input| &mut input.text)
        .max_piece_tokens(50)
        .merge(|out| &mut out.word, |mut words| Ok(words.pop().unwrap()));
    let out = module.call(&cx, BothInput::new("Same again. ".repeat(80), "Same")).await.unwrap();
    assert_eq!(out.word.range(), 0..4);
}

#[tokio::test]
async fn a_conflict_is_an_error_unless_the_field_has_a_merge() {
    let model = Scripted::new().stub_with::<Inspect>(|input: InspectInput| {
        let team = input.teams[usize::from(input.notes.contains("n30x"))].clone();
        InspectOutput { findings: Vec::new(), team }
    });
    let error = chunked().call(&model.context(), inspection(&log(60))).await.unwrap_err();
    assert_eq!((error.kind(), &*error.failures()[0].path), (ErrorKind::Contract, "team"));
    assert!(error.to_string().contains("Chunked::merge"), "{error}");

    let merged = chunked().merge(|out| &mut out.team, |teams| Ok(teams.into_iter().min().unwrap()));
    assert_eq!(merged.call(&model.context(), inspection(&log(60))).await.unwrap().team, "heating");
}

#[tokio::test]
async fn the_merged_output_is_held_to_its_constraints() {
    sig!(Few: text -> #[field(max_len = 8)] faults: Vec<String>);
    let model = Scripted::new().stub_with::<Few>(|input| FewOutput {
        faults: faults(&input.text).into_iter().map(String::from).collect(),
    });
    let module = Chunked::new(Predict::<Few>::new(), |input| &mut input.text).max_piece_tokens(99);
    let error = module.call(&model.context(), FewInput::new(log(60))).await.unwrap_err();
    assert_eq!((error.kind(), &*error.failures()[0].path), (ErrorKind::Contract, "faults"));
}

fn failing_if(fails: impl Fn(&str) -> bool + Send + Sync + 'static, kind: ErrorKind) -> Scripted {
    Scripted::new().otherwise(move |request| {
        let piece = piece_of(request);
        if fails(&piece) {
            return Err(Error::new(kind, "no"));
        }
        let findings: Vec<_> = faults(&piece)
            .iter()
            .map(|text| json!({ "kind": "fault", "evidence": text }))
            .collect();
        Ok(Reply::new(json!({ "findings": findings, "team": "roofing" }).to_string()))
    })
}

#[tokio::test]
async fn a_failed_piece_or_a_spent_budget_fails_the_call() {
    let model = failing_if(|piece| piece.contains("n30x"), ErrorKind::Refusal);
    let error = chunked().call(&model.context(), inspection(&log(900))).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refusal);
    assert!(error.to_string().contains("the piece at bytes "), "{error}");
    assert!(model.calls() < 20, "the later pieces are not sent");

    let model = inspector();
    let cx = model.context().with_budget(Budget::calls(3));
    let error = chunked().call(&cx, inspection(&log(200))).await.unwrap_err();
    assert_eq!((error.kind(), model.calls()), (ErrorKind::Budget, 3));
}

#[tokio::test]
async fn a_piece_that_is_too_long_for_the_model_is_cut_again() {
    let text = log(200);
    let module = chunked().max_piece_tokens(2000);
    for kind in [ErrorKind::ContextOverflow, ErrorKind::Truncated] {
        let model = failing_if(|piece| piece.len() > 900, kind);
        let out = module.call(&model.context(), inspection(&text)).await.unwrap();
        assert_finds_each_fault_once(&text, &out);

        let hopeless = failing_if(|_| true, kind);
        let error = module.call(&hopeless.context(), inspection(&text)).await.unwrap_err();
        assert!(error.kind() == kind && hopeless.calls() < 20);
    }
}

#[tokio::test]
async fn options_out_of_range_are_refused_and_an_empty_text_is_one_piece() {
    let model = inspector();
    let cx = model.context();
    let modules = [chunked().overlap(0.5), chunked().concurrency(0), chunked().max_piece_tokens(0)];
    for module in modules {
        assert_eq!(module.call(&cx, inspection("a")).await.unwrap_err().kind(), ErrorKind::Config);
    }
    for blank in [String::new(), " \n".repeat(5000)] {
        assert!(chunked().call(&cx, inspection(&blank)).await.unwrap().findings.is_empty());
    }
    assert_eq!(model.calls(), 2);
}
