//! Voting among runs.

use std::collections::{HashMap, HashSet};

use dspy::prelude::*;
use dspy::testing::Scripted;
use serde_json::{Value, json};

use crate::common::{Qa, answer, question};

#[signature]
enum Sentiment {
    Positive,
    Negative,
    Neutral,
}

sig!(Classify: text -> sentiment: Sentiment, confidence: f64);

fn replying(replies: &[Value]) -> Context {
    Scripted::replies(replies.iter().map(Value::to_string)).context()
}

fn rated(ratings: &[(&str, f64)]) -> Context {
    let reply =
        |&(sentiment, confidence)| json!({"sentiment": sentiment, "confidence": confidence});
    replying(&ratings.iter().map(reply).collect::<Vec<_>>())
}

fn one_against_four() -> Context {
    rated(&[
        ("Negative", 0.9),
        ("Positive", 0.8),
        ("Positive", 0.7),
        ("Positive", 0.6),
        ("Positive", 0.5),
    ])
}

fn classify(runs: usize) -> Majority<Predict<Classify>> {
    Majority::new(Predict::new().max_reasks(0), runs)
}

#[tokio::test]
async fn the_runs_vote_on_the_choices_and_the_count_is_reported() {
    let out = classify(5).call(&one_against_four(), ClassifyInput::new("Fine.")).await.unwrap();
    assert_eq!((&out.sentiment, out.confidence), (&Sentiment::Positive, 0.8));
    let count = out.vote_count().unwrap();
    assert_eq!((count.votes, count.valid_runs, count.runs), (4, 5, 5));
    assert_eq!((out.attempts().len(), out.trace().calls().len()), (5, 1));
}

#[tokio::test]
async fn a_run_time_signature_votes_on_its_choices_too() {
    let signature = "text -> sentiment: Literal['Positive', 'Negative'], confidence: float";
    let vote = Majority::new(Predict::parse(signature).unwrap(), 5);
    let out = vote.call(&one_against_four(), json!({"text": "Fine."})).await.unwrap();
    assert_eq!(out["sentiment"], "Positive");
}

#[tokio::test]
async fn a_tie_or_a_lone_valid_run_is_no_majority() {
    let tie = [("Negative", 0.9), ("Positive", 0.8), ("Positive", 0.7), ("Negative", 0.6)];
    let lone = [("?", 0.9), ("Positive", 0.8), ("?", 0.7), ("?", 0.6), ("?", 0.5)];
    for (ratings, cause) in [(&tie[..], "tied at 2"), (&lone[..], "1 of 5 runs were valid")] {
        let vote = classify(ratings.len());
        let error = vote.call(&rated(ratings), ClassifyInput::new("Hm.")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Contract);
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(error.attempts().len(), ratings.len());
    }
}

sig!(Label: text -> sentiment: Sentiment);

async fn vote_on(labels: &[&str], stops_early: bool) -> Result<Prediction<LabelOutput>> {
    let replies: Vec<_> = labels.iter().map(|label| json!({"sentiment": label})).collect();
    let vote = Majority::new(Predict::<Label>::new().max_reasks(0), labels.len());
    vote.stop_early(stops_early).call(&replying(&replies), LabelInput::new("Hm.")).await
}

#[tokio::test]
async fn the_vote_stops_once_it_is_decided_and_its_share_is_the_confidence() {
    let out = vote_on(&["positive"; 5], true).await.unwrap();
    assert_eq!((out.attempts().len(), out.confidence()), (3, Some(1.0)));

    let labels = ["positive", "negative", "positive", "positive", "negative"];
    let out = vote_on(&labels, true).await.unwrap();
    assert_eq!((out.attempts().len(), out.confidence()), (4, Some(0.75)));
    assert_eq!(out.confidence_source(), Some(dspy::ConfidenceSource::Votes));
    let shares = [(Sentiment::Positive, 0.75), (Sentiment::Negative, 0.25)];
    assert_eq!(out.probabilities("sentiment"), Some(shares.to_vec()));
    assert_eq!(vote_on(&labels, false).await.unwrap().confidence(), Some(0.6));
}

#[tokio::test]
async fn stopping_early_never_changes_the_result() {
    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..200 {
        let pick = |_| ["positive", "positive", "negative", "neutral", "?"][random.usize(..5)];
        let labels: Vec<_> = (0..7).map(pick).collect();
        let labels = &labels[..random.usize(1..=7)];
        let early = vote_on(labels, true).await.ok().map(Prediction::into_inner);
        let whole = vote_on(labels, false).await.ok().map(Prediction::into_inner);
        assert_eq!(early, whole, "{labels:?}");
    }
}

#[tokio::test]
async fn min_votes_is_a_floor() {
    let call = async |min_votes| {
        classify(5).min_votes(min_votes).call(&one_against_four(), ClassifyInput::new("Hm.")).await
    };
    assert!(call(4).await.is_ok());
    assert_eq!(call(5).await.unwrap_err().kind(), ErrorKind::Contract);
    assert_eq!(call(6).await.unwrap_err().kind(), ErrorKind::Config);
}

#[tokio::test]
async fn an_output_with_no_choice_is_voted_on_whole() {
    let vote = async |answers: [&str; 3]| {
        let cx = Scripted::replies(answers.map(answer)).context().with_cache(Cache::memory());
        Majority::new(Predict::<Qa>::new(), 3).call(&cx, question()).await
    };
    assert_eq!(vote(["Bergen", "Oslo", " oslo."]).await.unwrap().answer, "Oslo");
    assert!(vote(["Bergen", "Oslo", "Bodø"]).await.unwrap_err().to_string().contains("`by`"));
}

#[tokio::test]
async fn a_choice_does_not_carry_a_minority_answer_with_it() {
    sig!(Solve: problem -> answer: i64, is_sure: bool);
    let runs = [(5, true), (5, true), (4, true), (4, false), (4, false)];
    let cx = replying(&runs.map(|(answer, is_sure)| json!({"answer": answer, "is_sure": is_sure})));
    let vote = Majority::new(Predict::<Solve>::new(), 5);
    assert_eq!(vote.call(&cx, SolveInput::new("2 + 2")).await.unwrap().answer, 4);
}

#[tokio::test]
async fn the_order_of_maps_and_sets_does_not_split_a_vote() {
    sig!(Tag: text -> tags: HashSet<String>, counts: HashMap<String, u8>);
    let cx = replying(&[
        json!({"tags": ["z"], "counts": {}}),
        json!({"tags": ["a", "B", "c", "d", "e"], "counts": {"x": 1, "y": 2, "z": 3}}),
        json!({"tags": ["e", "d", "C", "b", "a"], "counts": {"z": 3, "y": 2, "x": 1}}),
    ]);
    let out = Majority::new(Predict::<Tag>::new(), 3).call(&cx, TagInput::new("")).await.unwrap();
    assert_eq!((out.tags.len(), out.vote_count().unwrap().votes), (5, 2));
}
