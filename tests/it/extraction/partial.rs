use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use dspy::prelude::*;
use dspy::{HasPartial, PartialItem, PartialUpdate};
use dspy_tests::{MockServer, Response};
use futures_util::StreamExt;

#[signature]
enum Level {
    Low,
    High,
}

#[signature(partial)]
struct Risk {
    level: Level,
    #[field(max = 100)]
    score: u32,
    evidence: Quote,
}

#[signature(partial)]
enum Block {
    Rule,
    Text { words: String },
    Section { blocks: Vec<Block> },
    Warning(Risk),
}

#[signature(partial)]
struct Review {
    #[input]
    text: String,
    #[output]
    #[serde(rename = "headline")]
    title: Option<String>,
    #[output(quotes = text)]
    risks: Vec<Risk>,
}

/// The updates for replies that arrive one character at a time.
pub(super) async fn updates<M: Module<Output: HasPartial>>(
    module: M,
    input: M::Input,
    replies: &[&str],
) -> Vec<PartialUpdate<M::Output>> {
    let stream = |reply: &&str| Response::chat_stream(reply.split_inclusive(|_| true));
    let server = MockServer::start(replies.iter().map(stream).collect::<Vec<_>>()).await;
    let cx = Context::new(server.lm().build().unwrap());
    module.stream_partial(&cx, input).map(Result::unwrap).collect().await
}

pub(super) fn partials<T: HasPartial>(updates: &[PartialUpdate<T>]) -> Vec<&T::Partial> {
    let partials = updates.iter().filter_map(|update| match update {
        PartialUpdate::Partial(partial) => Some(partial),
        _ => None,
    });
    partials.collect()
}

fn finals(partial: &PartialReviewOutput) -> Vec<Risk> {
    partial.risks.iter().flatten().filter_map(PartialItem::as_final).cloned().collect()
}

const TEXT: &str = "No cap on fees. No exit.";
const REPLY: &str = r#"{"reasoning": "Hm", "Headline": "Bad", "risks": [
    {"level": "HIGH", "score": "90", "evidence": "No cap"},
    {"level": "low", "score": 15, "evidence": "No exit"}]}"#;

#[tokio::test]
async fn the_output_fills_up_and_each_item_is_final_as_soon_as_it_ends() {
    let updates = updates(ChainOfThought::<Review>::new(), ReviewInput::new(TEXT), &[REPLY]).await;
    let Some(PartialUpdate::Done(out)) = updates.last() else { panic!("no result") };
    let partials = partials(&updates);
    let mut titles: Vec<_> = partials.iter().map(|partial| partial.title.as_deref()).collect();
    titles.dedup();
    assert_eq!(titles, [None, Some("B"), Some("Ba"), Some("Bad")]);

    let mut counts = Vec::new();
    for partial in &partials {
        let finals = finals(partial);
        assert!(out.risks.starts_with(&finals));
        counts.push((finals.len(), partial.risks.as_ref().map_or(0, Vec::len)));
        if let Some(PartialItem::Open(risk)) = partial.risks.iter().flatten().last() {
            let whole = &out.risks[finals.len()];
            assert!(risk.level.is_none_or(|level| level == whole.level));
            assert!(risk.score.is_none_or(|score| score == whole.score));
            assert!(whole.evidence.starts_with(risk.evidence.as_deref().unwrap_or_default()));
        }
    }
    counts.dedup();
    assert_eq!(counts, [(0, 0), (0, 1), (1, 1), (1, 2), (2, 2)]);
    assert_eq!(finals(partials.last().unwrap())[1].evidence.range(), 16..23);
}

#[tokio::test]
async fn an_item_that_breaks_its_contract_is_never_final() {
    let bad = REPLY.replace("\"90\"", "900").replace("No exit", "No way");
    let invented = REPLY.replace("No cap", "A cap");
    let review = Predict::<Review>::new().max_reasks(2);
    let updates = updates(review, ReviewInput::new(TEXT), &[&bad, &invented, REPLY]).await;
    let tries = updates.split(|update| matches!(update, PartialUpdate::Restart { .. }));
    let most_final =
        |updates| partials(updates).into_iter().map(|partial| finals(partial).len()).max();
    assert_eq!(tries.map(most_final).collect::<Vec<_>>(), [Some(0), Some(1), Some(2)]);
}

#[tokio::test]
async fn unions_maps_generics_and_whole_fields_have_partial_forms() {
    #[signature(partial)]
    struct Page<T> {
        content: T,
    }
    #[signature(partial)]
    struct Write {
        #[input]
        text: String,
        #[output(whole)]
        host: Ipv4Addr,
        #[output]
        #[serde(flatten)]
        page: Page<BTreeMap<String, u8>>,
        #[output(quotes = text)]
        block: Block,
    }
    let reply = r#"{"host": "10.0.0.12", "content": {"a": 12}, "block": {"_type": "Section", "blocks":
        [{"_type": "Rule"}, {"_type": "Warning", "level": "low", "score": 1, "evidence": "fees"},
         {"_type": "Text", "words": "Hello"}]}}"#;
    let updates = updates(Predict::<Write>::new(), WriteInput::new(TEXT), &[reply]).await;
    let partials = partials(&updates);
    let host = Ipv4Addr::new(10, 0, 0, 12);
    assert!(partials.iter().all(|partial| partial.host.is_none_or(|seen| seen == host)));
    let is_halfway = |partial: &&&PartialWriteOutput| {
        let Some(PartialBlock::Section { blocks: Some(blocks) }) = &partial.block else {
            return false;
        };
        matches!(&blocks[..], [
            PartialItem::Final(Block::Rule),
            PartialItem::Final(Block::Warning(risk)),
            PartialItem::Open(PartialBlock::Text { words: Some(words) }),
        ] if words == "Hel" && risk.evidence.range() == (10..14))
    };
    let halfway = partials.iter().find(is_halfway).unwrap();
    assert_eq!(halfway.page.as_ref().unwrap().content.as_ref().unwrap()["a"], 12);
    assert_eq!(halfway.host, Some(host));
}

#[tokio::test]
async fn only_the_predictor_with_the_modules_output_is_followed() {
    sig!(Translate: source -> headline);
    let pipeline = Predict::<Translate>::new()
        .then_with(|out| ReviewInput::new(out.headline), Predict::<Review>::new());
    let first = format!(r#"{{"headline": "{TEXT}"}}"#);
    let updates = updates(pipeline, TranslateInput::new("x"), &[&first, REPLY]).await;
    let titles: Vec<_> = partials(&updates).iter().filter_map(|out| out.title.clone()).collect();
    assert!(!titles.is_empty() && titles.iter().all(|title| "Bad".starts_with(title)));
}

#[tokio::test]
async fn an_agents_answer_streams_too() {
    let reply = REPLY.replace(r#""reasoning": "Hm", "Headline"#, "\"headline");
    let server = MockServer::start([Response::chat_stream(reply.split_inclusive(','))]).await;
    let cx = Context::new(server.lm().supports_tools(false).build().unwrap());
    let agent = ReAct::<Review>::new(tools![]).unwrap();
    let updates = agent.stream_partial_owned(&cx, ReviewInput::new(TEXT));
    let updates: Vec<_> = updates.map(Result::unwrap).collect().await;
    assert_eq!(finals(partials(&updates).last().unwrap())[1].evidence.range(), 16..23);
}

#[tokio::test]
async fn a_label_appears_only_once_it_is_known_and_in_the_lists_spelling() {
    sig!(#[signature(partial)] Route: teams: Vec<String> -> why, #[field(one_of = teams)] team);
    let input = RouteInput::new(vec!["sales".into(), "salaries".into()]);
    let updates =
        updates(Predict::<Route>::new(), input, &[r#"{"why": "x", "team": "Sales"}"#]).await;
    let mut teams: Vec<_> = partials(&updates).iter().map(|out| out.team.as_deref()).collect();
    teams.dedup();
    assert_eq!(teams, [None, Some("sales")]);
}
