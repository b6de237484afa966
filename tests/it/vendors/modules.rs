//! The modules, each with an image in its input and in its demos where it takes one.

use dspy::prelude::*;
use dspy::{
    BestOfN, DeepResearch, DeepSearch, Demo, Example, Image, Majority, Metric, Refine, Trace,
    metrics,
};
use serde_json::json;

use super::Move::{self, *};
use super::run_everywhere;

/// Count what the question asks about.
#[signature]
struct Count {
    #[input]
    question: String,
    #[input]
    photo: Image,
    #[output]
    count: u32,
}

/// Say how many of an item are in stock.
#[tool]
fn stock(item: String) -> usize {
    item.len() * 4
}

/// Give the date.
#[tool]
fn today() -> String {
    "Monday".into()
}

const ONE_REQUEST: &[&[Move]] = &[&[], &[Misfit], &[Overflow]];

fn input() -> CountInput {
    CountInput::new("How many mugs?", Image::from_bytes(b"\x89PNG....").unwrap())
}

/// The demos are long enough for prompt caching.
fn demos() -> impl Iterator<Item = (CountInput, CountOutput)> {
    (1..3).map(|count| {
        let question = "How many plates are on the shelf? ".repeat(100);
        (CountInput { question, ..input() }, CountOutput { count })
    })
}

fn predict() -> Predict<Count> {
    Predict::new().demos(demos())
}

#[tokio::test]
async fn predict_is_accepted() {
    run_everywhere(Predict::<Count>::new(), input(), ONE_REQUEST).await;
    run_everywhere(predict(), input(), ONE_REQUEST).await;
}

#[tokio::test]
async fn chain_of_thought_is_accepted() {
    run_everywhere(ChainOfThought::<Count>::new().demos(demos()), input(), ONE_REQUEST).await;
}

#[tokio::test]
async fn the_modules_that_sample_are_accepted() {
    let scripts: &[&[Move]] = &[&[Misfit]];
    run_everywhere(Majority::new(predict(), 2), input(), scripts).await;
    run_everywhere(BestOfN::new(predict(), 2, |_, _| 0.5), input(), scripts).await;
    run_everywhere(Refine::new(predict(), 2, |_, _| 0.5), input(), scripts).await;
}

#[tokio::test]
async fn research_is_accepted() {
    let library = || Index::bm25([Passage::new("stock", "There are 12 mugs.")]).unwrap();
    let scripts: &[&[Move]] = &[&[Misfit]];
    run_everywhere(DeepSearch::new(library()), "How many mugs?".into(), scripts).await;
    run_everywhere(DeepResearch::new(library()), "Mugs".into(), scripts).await;
}

/// The scripts of an agent that may work three times. The last two reach that limit.
const STEPS: &[&[Move]] = &[
    &[Overflow],
    &[Work, Misfit],
    &[Idle, Work, Idle],
    &[Work, Work, Overflow],
    &[Work, Work, Work],
    &[Work, Work, Work, Overflow],
];

#[tokio::test]
async fn react_is_accepted() {
    let agent = ReAct::<Count>::new(tools![stock, today]).unwrap().max_iters(3);
    run_everywhere(agent, input(), STEPS).await;
}

#[tokio::test]
async fn react_with_demos_is_accepted() {
    let mut agent = ReAct::<Count>::new(tools![stock, today]).unwrap().max_iters(3).demos(demos());
    let step = json!({"turn": 0, "thought": "Look.", "tool": "stock", "arguments": {"item": "cup"}, "observation": "12"});
    let worked = Demo::new(&input(), &json!({"trajectory": [step, step], "count": 12})).unwrap();
    let mut state = agent.state();
    state.get_mut("react").unwrap().demos.extend([worked.clone(), worked]);
    agent.set_state(&state).unwrap();
    run_everywhere(agent, input(), STEPS).await;
}

#[cfg(feature = "code")]
#[tokio::test]
async fn the_agents_that_write_code_are_accepted() {
    let agent = dspy::CodeAct::<Count>::new(tools![stock, today]).unwrap();
    run_everywhere(agent.max_iters(4).demos(demos()), input(), STEPS).await;
    let program = dspy::ProgramOfThought::<Count>::new().demos(demos());
    run_everywhere(program, input(), &[&[Misfit, Work], &[Work, Work, Overflow]]).await;
}

/// Scores a fixed answer with both of the built-in judges.
#[derive(Parameters)]
struct Judges {}

impl Module for Judges {
    type Input = ();
    type Output = ();

    async fn forward(&self, cx: &Context, (): ()) -> Result<()> {
        let example = Example::new((), ());
        let meaning = metrics::same_meaning(|_, _| ["How many?", "12", "12"].map(String::from));
        meaning.score(cx, &example, &(), &Trace::default()).await?;
        let support = metrics::faithfulness(|_, _| ["12 mugs", "12"].map(String::from));
        support.score(cx, &example, &(), &Trace::default()).await.map(drop)
    }
}

#[tokio::test]
async fn the_judges_are_accepted() {
    run_everywhere(Judges {}, (), &[&[Misfit]]).await;
}
