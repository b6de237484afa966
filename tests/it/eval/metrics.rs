//! The ready-made measures, their combinations and judges.

use dspy::metrics::*;
use serde_json::json;

use super::*;

#[test]
fn normalizing_never_joins_different_answers() {
    let same = [
        ("The U.S.", "u s"),
        ("1,000", "1000"),
        ("don't", "Don’t!"),
        ("1990-91", "1990 91"),
        ("A", "a."),
    ];
    for (a, b) in same {
        assert!(normalized_match(a, b).passed(), "{a} and {b}");
    }
    let different = [
        ("-5", "5"),
        ("1.5", "15"),
        ("1,5", "15"),
        (".5", "5"),
        ("A", ""),
        ("A", "the"),
        ("<", ">"),
    ];
    for (a, b) in different {
        assert_eq!(normalized_match(a, b).value() + token_f1(a, b).value(), 0.0, "{a} and {b}");
    }
    assert_near(token_f1("the cat cat sat", "cat dog").value(), 0.4);
    assert_near(token_f1("北京大学", "北京").value(), 2.0 / 3.0);
}

#[test]
fn text_measures_give_a_score_for_any_text() {
    let alphabet: Vec<_> = "aA the.,-'1 İß北\u{301}\n<".chars().collect();
    let mut random = fastrand::Rng::with_seed(0);
    let mut text =
        || (0..random.usize(..8)).map(|_| *random.choice(&alphabet).unwrap()).collect::<String>();
    for _ in 0..1000 {
        let a = text();
        let b = text();
        for measure in
            [token_f1, normalized_match, contains, |a: &str, b: &str| similarity(a, b).unwrap()]
        {
            assert_eq!(measure(&a, &a).value(), 1.0, "{a:?}");
            let score = measure(&a, &b);
            assert!((0.0..=1.0).contains(&score.value()));
            assert_eq!(score.notes().count(), usize::from(score.value() < 1.0));
        }
    }
}

#[test]
fn feedback_shows_sets_and_maps_in_one_order() {
    use std::collections::{HashMap, HashSet};

    #[derive(Debug, PartialEq)]
    struct Tags {
        words: HashSet<&'static str>,
        by_letter: HashMap<char, Vec<u8>>,
    }
    let tags = |words: &[&'static str]| Tags {
        words: words.iter().copied().collect(),
        by_letter: [('}', vec![2, 1]), ('\'', vec![])].into(),
    };
    for _ in 0..20 {
        let score = exact_match(&tags(&["c", "b, {a\"", "a"]), &tags(&[]));
        let letters = r"by_letter: {'\'': [], '}': [2, 1]} }";
        let feedback = format!(
            r#"expected Tags {{ words: {{"a", "b, {{a\"", "c"}}, {letters}, found Tags {{ words: {{}}, {letters}"#
        );
        assert_eq!(score.notes_for("self").collect::<Vec<_>>(), [feedback]);
    }
}

#[test]
fn edge_cases_do_not_pass_by_accident() {
    assert!(!contains("", "anything").passed());
    assert!(!valid_json("1 2").passed() && valid_json(" [1] ").passed());
    assert!(regex("(").is_err() && !regex("^a$").unwrap()("ab").passed());
    assert!(!length("abc", ..3).passed() && exact_match("a", &"a".to_owned()).passed());
    for actual in [f64::NAN, f64::INFINITY, 1.02] {
        assert!(!numeric_difference(1, actual, 0.01).passed());
    }
    assert!(!numeric_difference(1e16, 1e16 + 2.0, 0.0).passed());
    let long = "x".repeat(20_000);
    assert_eq!(similarity(&long, &long).unwrap_err().kind(), ErrorKind::TooLarge);
}

#[test]
fn partial_match_looks_only_at_what_is_labelled() {
    let output =
        json!({"a": {"b": 1, "c": null}, "list": [{"x": 1, "y": 2}, {"x": 3}], "id": u64::MAX});
    let cases = [
        (json!({"a": {"b": 1.0}}), 1.0),
        (json!({"a": {"c": null, "skipped": null}}), 1.0),
        (json!({"a": {"b": null}}), 0.0),
        (json!({"absent": {"c": null}}), 0.0),
        (json!({"list": [{"x": 1}]}), 0.5),
        (json!({"list": [{"x": 1}, {"x": 3}]}), 1.0),
        (json!({"list": []}), 0.0),
        (json!({"id": u64::MAX - 1}), 0.0),
        (json!({}), 0.0),
    ];
    for (label, value) in cases {
        let score = partial_match(&label, &output).unwrap();
        assert_eq!((score.value(), score.passed()), (value, value == 1.0), "{label}");
    }
    assert!(partial_match(&0.1_f64, &0.1_f32).unwrap().passed());
    let score = partial_match(&json!({"list": [{"y": 5}, {"x": 3}]}), &output).unwrap();
    assert_eq!(score.notes().collect::<Vec<_>>(), [(None, "list[0].y: expected 5, found 2")]);
}

#[tokio::test]
async fn combinations_keep_each_verdict_and_spare_the_judge() {
    let grader = model(|_| verdict(true));
    let cx = wrong_on(&[0]).context();
    let test = examples(4);
    let both = Evaluate::new(all_of(is_right).and(judge().lm(grader.lm())));
    assert_eq!(both.run(&cx, &program(), &test).await.unwrap().score(), 0.75);
    assert_eq!(grader.requests().len(), 3);

    let mean = Evaluate::new(weighted(3.0, is_right).and(1.0, judge().lm(grader.lm())));
    assert_eq!(mean.run(&cx, &program(), &test).await.unwrap().rows()[0].score.value(), 0.25);
    assert!(Evaluate::new(weighted(-1.0, is_right)).run(&cx, &program(), &test).await.is_err());

    assert!(!Score::all_of([Score::new(0.9).pass_at(1.0), Score::new(0.6)]).passed());
    assert!(Score::all_of([Score::new(1.0), Score::new(f64::NAN)]).value().is_nan());
}

#[tokio::test]
async fn the_ready_made_judges_score_and_explain() {
    let example = example(0);
    let trace = Trace::default();
    let meaning = same_meaning(|_: &Ex, _: &ClassifyOutput| ["q", "r", "a"].map(String::from));
    let cx = Scripted::always(r#"{"reasoning": "half", "recall": 0.5, "precision": 1}"#).context();
    let score = meaning.score(&cx, &example, &example.expected, &trace).await.unwrap();
    assert_near(score.value(), 2.0 / 3.0);
    assert_eq!(score.notes_for("any").collect::<Vec<_>>(), ["half"]);

    let faithful = faithfulness(|_: &Ex, _: &ClassifyOutput| ["s", "r"].map(String::from));
    let claims =
        json!({"claims": [{"claim": "x", "supported": true}, {"claim": "y", "supported": false}]});
    let cx = Scripted::replies([claims.to_string(), r#"{"claims": []}"#.into()]).context();
    for value in [0.5, 0.0] {
        let score = faithful.score(&cx, &example, &example.expected, &trace).await.unwrap();
        assert_eq!((score.value(), score.passed(), score.notes().count()), (value, false, 1));
    }
}

#[tokio::test]
async fn a_judges_agreement_with_known_verdicts_is_measured() {
    // Good outputs are 0 to 24. The judge passes 20 of those, and 10 of the 25 bad ones.
    let grader = model(|n| if n == 50 { nonsense() } else { verdict((5..35).contains(&n)) });
    let cases: Vec<_> = (0..51).map(|n| (example(n), example(n).expected, n < 25)).collect();
    let task =
        tokio::spawn(
            async move { Evaluate::new(judge()).agreement(&grader.context(), &cases).await },
        );
    let agreement = task.await.unwrap().unwrap();
    assert_near(agreement.accuracy.mean, 35.0 / 51.0);
    assert_near(agreement.kappa.unwrap(), 0.4);
    assert_eq!((agreement.false_failures, agreement.errors), (vec![0, 1, 2, 3, 4], vec![50]));
    assert_eq!(agreement.false_passes, (25..35).collect::<Vec<_>>());
}

#[test]
fn signs_that_change_the_meaning_are_kept() {
    let alike: [&[&str]; 4] = [
        &["5", "<5", ">5", "−5", "$5", "-$5", "€5", "£5", "5%", "5‰", "5°", "5 ★"],
        &["2+3", "2×3", "2/3", "2:3", "2^3", "2-3"],
        &["C", "C++", "C#", "C-"],
        &["vitamin", "vitamin A"],
    ];
    for texts in alike {
        for (a, b) in texts.iter().flat_map(|a| texts.iter().map(move |b| (a, b))) {
            assert_eq!(normalized_match(a, b).passed(), a == b, "{a} and {b}");
        }
    }
    assert!(normalized_match("$1,000 or 5 %", "$ 1000, or 5%.").passed());
    assert!(normalized_match("x < −5", "X<-5.").passed());
    assert!(partial_match(&None::<f64>, &Some(f64::NAN)).is_err());
}

#[test]
fn unicode_forms_of_one_text_match() {
    for (a, b) in [
        ("Café", "Cafe\u{301}"),
        ("한", "\u{1112}\u{1161}\u{11ab}"),
        ("ＡＢ １２", "AB 12"),
        ("ﬁnal", "final"),
        ("ｶﾞｽ", "ガス"),
    ] {
        let scores =
            [normalized_match(a, b), token_f1(a, b), contains(a, b), similarity(a, b).unwrap()];
        assert_eq!(scores.map(|score| score.value()), [1.0; 4], "{a} and {b}");
    }
    for (a, b) in [("10²", "102"), ("1½", "11/2"), ("año", "ano")] {
        assert!(!normalized_match(a, b).passed(), "{a} and {b}");
    }
}

#[test]
fn contains_finds_only_whole_words_and_numbers() {
    let absent = [
        ("no", "I do not know"),
        ("5", "15"),
        ("5", "5.5"),
        ("5", "It is -5."),
        ("5", "1/5"),
        ("100", "100,000"),
        ("correct", "incorrect"),
        ("can", "I can't"),
        ("D", "I'd say B"),
        ("C", "C++"),
        ("да", "когда"),
        ("a.b", "a b"),
    ];
    for (part, text) in absent {
        assert!(!contains(part, text).passed(), "{part} in {text}");
    }
    let present = [
        ("no", "I do not know, so no."),
        ("5", "15, then 5."),
        ("5", "It costs $5"),
        ("5 5", "15 5 5"),
        ("Oslo", "Oslo’s harbour"),
        ("Italie", "l'Italie"),
        ("new york", "In **New\nYork**!"),
        ("C++", "I use C++."),
        ("北京", "我在北京。"),
        ("서울", "서울입니다"),
        ("ไทย", "ประเทศไทย"),
        ("?", "Why?"),
    ];
    for (part, text) in present {
        assert!(contains(part, text).passed(), "{part} in {text}");
    }
}

#[test]
fn formulas_keep_their_operators_brackets_and_variables() {
    let different: [&[&str]; 11] = [
        &["(1+2)*3", "1+(2*3)", "1+2*3", "(1+2)/3", "(1+2)-3"],
        &["2*3", "2**3", "2 / 3", "2 3"],
        &["x-y", "y-x", "x*y", "x/y", "x y", "x & y", "x && y"],
        &["a+b", "+b", "b+a"],
        &["x", "-x", "!x"],
        &["x = y", "x != y"],
        &["[0, 1)", "(0, 1]", "(0,1)", "[0,1]"],
        &["f(x)", "f'(x)", "f''(x)"],
        &["5", "5!", "5'10", "510"],
        &["price*count", "price/count"],
        &["C", "A, C", "A and C", "and C"],
    ];
    for texts in different {
        for (a, b) in texts.iter().flat_map(|a| texts.iter().map(move |b| (a, b))) {
            assert_eq!(normalized_match(a, b).passed(), a == b, "{a} and {b}");
            assert_eq!(token_f1(a, b).value() == 1.0, a == b, "{a} and {b}");
        }
    }
    let same = [
        ("(1+2)*3", "( 1 + 2 ) * 3."),
        ("x-y", "x - y"),
        ("Paris (France)", "Paris, France"),
        ("(B)", "b"),
        ("**a big** dog", "big dog"),
        ("a *big* dog", "big dog"),
        ("well-known", "well known"),
        ("Yes!", "yes"),
    ];
    for (a, b) in same {
        assert!(normalized_match(a, b).passed(), "{a} and {b}");
    }
    assert!(!partial_match(&9_007_199_254_740_993_u64, &9_007_199_254_740_992.0).unwrap().passed());
}
