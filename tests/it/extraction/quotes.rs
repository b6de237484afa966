use std::collections::BTreeMap;
use std::ops::Range;

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Enforcement, Reply, ToolCall};
use serde_json::json;

use super::{Inspect, NOTES, inspection, labelled, reply};
use crate::common::texts;

sig!(Pick: text -> #[field(quotes = text)] picks: Vec<Quote>);

async fn pick(text: &str, written: &[&str]) -> Result<Vec<Quote>> {
    let cx = Scripted::always(json!({ "picks": written }).to_string()).context();
    let picks = Predict::<Pick>::new().call(&cx, PickInput::new(text)).await?.into_inner().picks;
    for quote in &picks {
        assert_eq!(&text[quote.range()], quote.as_str());
    }
    Ok(picks)
}

async fn places(text: &str, written: &[&str]) -> Vec<(Range<usize>, bool)> {
    let picks = pick(text, written).await.unwrap();
    picks.iter().map(|quote| (quote.range(), quote.is_ambiguous())).collect()
}

#[tokio::test]
async fn a_quote_has_its_byte_range_and_the_sources_own_text() {
    let cx = Scripted::always(reply(&["gutter leaks", "boiler is loud"], "roofing")).context();
    let notes = NOTES;
    let out = Predict::<Inspect>::new().call(&cx, inspection(notes)).await.unwrap();
    let quote = &out.findings[0].evidence;
    assert_eq!(&notes[quote.range()], quote.as_str());
    assert_eq!((quote.range(), quote.source()), (16..28, Some("notes")));
    assert_eq!(out.findings[1].evidence, "boiler is\n  loud");
}

#[tokio::test]
async fn only_white_space_quotation_marks_and_unicode_form_are_forgiven() {
    for (text, written, found) in [
        ("He said “it’s fine” twice", "said \"it's fine\"", "said “it’s fine”"),
        ("a\u{a0}b\r\n\tc.", " a b c ", "a\u{a0}b\r\n\tc"),
        ("un cafe\u{301} noir", "café", "cafe\u{301}"),
        ("un café noir", "cafe\u{301}", "café"),
        ("the ﬁnal oﬀer…", "final offer...", "ﬁnal oﬀer…"),
        ("pay on time", "\"on time\"", "on time"),
        ("東京都に行く", "京都", "京都"),
        ("10² or 102", "102", "102"),
    ] {
        assert_eq!(pick(text, &[written]).await.unwrap()[0], found);
    }
    for (text, written) in [
        ("The gutter leaks", "the gutter leaks"),
        ("The gutter leaks", "The gutter leaked"),
        ("The gutter leaks badly", "The gutter ... badly"),
        ("now here", "nowhere"),
        ("un café", "cafe"),
        ("un cafe\u{301}", "cafe"),
        ("15 boxes", "5 boxes"),
        ("anything", " "),
        ("", "a"),
    ] {
        let error = pick(text, &[written]).await.unwrap_err();
        assert_eq!((error.kind(), &*error.failures()[0].path), (ErrorKind::Contract, "picks[0]"));
    }
}

#[tokio::test]
async fn repeated_text_is_placed_in_reading_order_and_says_if_it_is_ambiguous() {
    assert_eq!(places("6 out of 6", &["6", "6"]).await, [(0..1, false), (9..10, false)]);
    assert_eq!(places("6 out of 6", &["6"]).await, [(0..1, true)]);
    assert_eq!(places("6 out of 6", &["out", "6"]).await, [(2..5, false), (9..10, true)]);
    assert_eq!(places("Bo Li met Bo", &["Bo Li", "Bo"]).await, [(0..5, false), (10..12, true)]);
    assert_eq!(places("b then a", &["a", "b"]).await, [(7..8, false), (0..1, false)]);
    assert_eq!(places("party art 1.5 5", &["art", "5"]).await, [(6..9, false), (14..15, false)]);
    assert_eq!(places("ba a a", &["a a"]).await, [(3..6, false)]);
    assert_eq!(places("a\nb, a b", &["a b", "a b"]).await, [(0..3, false), (5..8, false)]);
}

#[tokio::test]
async fn any_text_gives_a_quote_of_the_source_or_an_error() {
    const PARTS: [&str; 14] =
        ["a", "b", "1", " ", "\n", "é", "e\u{301}", "\u{301}", "ﬁ", "“", "'", "語", ".", "\u{a8}"];
    let mut rng = fastrand::Rng::with_seed(7);
    let mut random = |most: usize| -> String {
        (0..rng.usize(1..most)).map(|_| PARTS[rng.usize(..PARTS.len())]).collect()
    };
    for _ in 0..300 {
        let copied = format!("x{}x", random(5));
        let text = format!("{} {copied} {}", random(12), random(12));
        assert_eq!(pick(&text, &[&copied]).await.unwrap()[0], copied);
        if let Err(error) = pick(&text, &[&random(3), &random(3)]).await {
            assert_eq!(error.kind(), ErrorKind::Contract);
        }
    }
}

#[tokio::test]
async fn a_miss_is_asked_for_again_and_so_is_text_from_a_demo() {
    let model = Scripted::replies([
        reply(&["door sticks", "Gutter leaks"], "roofing"),
        reply(&["gutter leaks"], "roofing"),
    ]);
    let inspect = Predict::<Inspect>::new()
        .demo(inspection("The door sticks."), labelled("door sticks", "heating"))
        .require("it is located", |input, out| {
            input.notes[out.findings[0].evidence.range()] != *""
        });
    let out = inspect.call(&model.context(), inspection(NOTES)).await.unwrap();
    assert_eq!((out.attempts().len(), out.findings.len()), (2, 1));
    let messages = texts(&model.requests()[1]);
    assert!(messages[0].contains("copied word for word from notes"), "{}", messages[0]);
    assert_eq!(messages[2], reply(&["door sticks"], "heating"));
    let feedback = messages.last().unwrap();
    assert!(feedback.contains(r#"findings[0].evidence: "door sticks" is not in `notes`"#));
    assert!(feedback.contains(r#"which has "gutter leaks""#), "{feedback}");
}

#[tokio::test]
async fn a_grammar_leaves_the_model_free_to_write_what_it_means() {
    let model = Scripted::always(reply(&["gutter is fine"], "roofing"));
    let cx = Context::new(model.builder("m").enforcement(Enforcement::Grammar).build().unwrap());
    let error = Predict::<Inspect>::new().call(&cx, inspection(NOTES)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Contract);
    let schema = model.requests()[0].schema.clone().unwrap();
    let grammar = schema.translate(dspy::Dialect::Llguidance).unwrap();
    let evidence = &grammar["properties"]["findings"]["items"]["properties"]["evidence"];
    assert_eq!(*evidence, json!({ "type": "string" }));
}

#[signature]
enum Claim {
    Stated { by: Option<Quote> },
    Grouped { parts: Vec<Claim>, span: (u8, Quote) },
}

#[signature]
#[serde(untagged)]
enum Loose {
    Count(u8),
    Words(Quote),
}

#[signature]
#[serde(rename_all = "camelCase")]
struct Compare {
    #[input]
    old_text: String,
    #[input]
    new_text: Option<String>,
    #[output(quotes = old_text)]
    before: Claim,
    #[output(quotes = new_text)]
    after: BTreeMap<String, Claim>,
    #[output(quotes = new_text)]
    loose: Vec<Loose>,
}

#[tokio::test]
async fn quotes_are_found_at_any_depth_each_in_its_own_source() {
    let stated = json!({ "_type": "Stated", "by": "Ada" });
    let grouped = json!({ "_type": "Grouped", "parts": [stated], "span": [1, "left"] });
    let written = json!({ "before": grouped, "after": { "k": stated }, "loose": [3, "came"] });
    let model = Scripted::always(written.to_string());
    let compare = Predict::<Compare>::new();
    let input = CompareInput::new("Ada left", "Then came Ada".to_owned());
    let out = compare.call(&model.context(), input).await.unwrap();
    let json = serde_json::to_value(&out).unwrap();
    let at = |text: &str, source: &str, start: usize| json!({ "text": text, "source": source, "start": start, "end": start + text.len() });
    assert_eq!(json["before"]["parts"][0]["by"], at("Ada", "oldText", 0));
    assert_eq!(json["before"]["span"][1], at("left", "oldText", 4));
    assert_eq!(json["after"]["k"]["by"], at("Ada", "newText", 10));
    assert_eq!(json["loose"], json!([3, at("came", "newText", 5)]));
    assert!(texts(&model.requests()[0])[0].contains("Its quotes are from newText."));

    let read_back: CompareOutput = serde_json::from_value(json.clone()).unwrap();
    assert_eq!(serde_json::to_value(read_back).unwrap(), json);

    let without = CompareInput::new("Ada left", None);
    assert_eq!(compare.call(&model.context(), without).await.unwrap_err().failures().len(), 2);
}

#[tokio::test]
async fn a_range_that_the_model_gives_is_not_believed() {
    let written = json!({ "picks": [{ "text": "b", "source": "text", "start": 0, "end": 1 }] });
    let cx = Scripted::always(written.to_string()).context();
    let out = Predict::<Pick>::new().call(&cx, PickInput::new("a b")).await.unwrap();
    assert_eq!(out.picks[0].range(), 2..3);
}

#[tokio::test]
async fn a_quote_that_the_compiler_cannot_see_is_refused_before_any_call() {
    #[signature]
    struct Extract<T> {
        #[input]
        text: String,
        #[output]
        value: T,
    }
    let model = Scripted::new();
    let extract = Predict::<Extract<Vec<Quote>>>::new();
    let error = extract.call(&model.context(), ExtractInput::new("a")).await.unwrap_err();
    assert_eq!((error.kind(), model.calls()), (ErrorKind::Config, 0));
}

#[tokio::test]
async fn an_agents_answer_is_held_to_its_input_too() {
    let submit = |evidence, team| {
        let call =
            ToolCall { id: "1".into(), name: "submit".into(), arguments: reply(&[evidence], team) };
        Ok(Reply::new("").with_tool_call(call))
    };
    let model = Scripted::new()
        .then(submit("the roof fell", "plumbing"))
        .then(submit("gutter leaks", "roofing"));
    let agent = ReAct::<Inspect>::new(tools![dspy::TextToolset]).unwrap();
    let lm = model.builder("m").supports_tools(true).enforcement(Enforcement::Native);
    let cx = Context::new(lm.build().unwrap());
    let out = agent.call(&cx, inspection(NOTES)).await.unwrap();
    assert_eq!(out.findings[0].evidence.range(), 16..28);
    assert_eq!(out.attempts()[0].failures.len(), 2);
    let submit = model.requests()[0].tools.last().unwrap().parameters.compact();
    assert!(submit.contains(r#"team: "roofing"|"heating""#), "{submit}");
}

#[tokio::test]
async fn a_chain_of_thought_locates_quotes_and_checks_labels() {
    let written = reply(&["gutter leaks"], "Roofing").replacen('{', r#"{"reasoning": "Hm.", "#, 1);
    let cx = Scripted::always(written).context();
    let out = ChainOfThought::<Inspect>::new().call(&cx, inspection(NOTES)).await.unwrap();
    assert_eq!((out.findings[0].evidence.range(), &*out.team), (16..28, "roofing"));
}
