//! Predictors that use the XML adapter.

use dspy::prelude::*;
use dspy::testing::Scripted;
use futures_util::StreamExt;

use super::xml_adapter::Xml;
use crate::common::{Qa, answer, question, texts};

#[signature]
struct Line {
    product: String,
    quantity: u32,
}

sig!(
    /// Read the order.
    Order: email -> lines: Vec<Line>, urgent: bool
);

fn order(quantity: &str) -> String {
    let line = format!("<product>R&amp;D mug</product><quantity>{quantity}</quantity>");
    format!("<lines><item>{line}</item></lines><urgent>true</urgent>")
}

fn mugs(quantity: u32) -> OrderOutput {
    OrderOutput { lines: vec![Line { product: "R&D mug".into(), quantity }], urgent: true }
}

#[tokio::test]
async fn an_xml_adapter_gets_demos_nested_values_and_a_reask() {
    let model = Scripted::replies([order("2.5"), order("2")]);
    let read = Predict::<Order>::new().adapter(Xml).demo(OrderInput::new("1 <now>"), mugs(1));
    let out = read.call(&model.context(), OrderInput::new("Two mugs")).await.unwrap();
    assert_eq!(*out, mugs(2));
    assert_eq!(out.attempts()[0].reply, Some(order("2.5")));

    let reask = texts(&model.requests()[1]);
    assert!(reask[0].starts_with("Read the order.\nReply in XML with {"), "{}", reask[0]);
    let turns =
        ["<email>1 &lt;now></email>", &order("1"), "<email>Two mugs</email>", &order("2.5")];
    assert_eq!(reask[1..5], turns);
    assert!(reask[5].starts_with("<error>lines[0].quantity: expected an integer"), "{}", reask[5]);
}

#[tokio::test]
async fn a_reply_that_the_adapter_cannot_read_is_asked_for_again() {
    let model = Scripted::always("<answer>Oslo");
    let qa = Predict::<Qa>::new().adapter(Xml);
    let error = qa.call(&model.context(), question()).await.unwrap_err();
    assert_eq!((error.kind(), error.raw_reply()), (ErrorKind::Decode, Some("<answer>Oslo")));
    assert!(texts(&model.requests()[1])[3].contains("cannot be read"));
}

#[tokio::test]
async fn a_predictors_adapter_comes_before_the_contexts() {
    let cx = Lm::builder("openai/gpt-4o").api_key("unused").build().map(Context::new).unwrap();
    let xml = cx.with_adapter(Xml);
    let qa = Predict::<Qa>::new();
    let in_json = qa.render(&cx, &question()).unwrap();
    let in_xml = qa.render(&xml, &question()).unwrap();
    assert_eq!(texts(&in_xml)[1], "<question>Capital of Norway?</question>");
    assert!(in_json.schema.is_some() && in_xml.schema.is_none());
    let own = qa.adapter(dspy::JsonAdapter).render(&xml, &question()).unwrap();
    assert_eq!(texts(&own), texts(&in_json));
}

#[tokio::test]
async fn a_chain_of_thought_streams_no_preview_of_braces_in_xml() {
    let reply = format!("<reasoning>{}</reasoning><answer>Oslo</answer>", answer("Bergen"));
    let cx = Scripted::always(reply).context();
    let qa = ChainOfThought::<Qa>::new().adapter(Xml);
    let updates: Vec<_> = qa.stream(&cx, question()).collect().await;
    let [Ok(dspy::Update::Done(out))] = &updates[..] else { panic!("{updates:?}") };
    assert_eq!((&out.answer[..], out.reasoning()), ("Oslo", Some(&answer("Bergen")[..])));
}
