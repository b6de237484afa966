//! Classifiers, cascades and `Distill`, on made-up vectors.

use dspy::prelude::*;

use crate::calls::scripted;
use crate::table::{row, row_of_all_threads};

sig!(Parity: number -> is_even: bool);

/// The right answer, with no model.
#[derive(Parameters)]
struct Teacher;

impl Module for Teacher {
    type Input = ParityInput;
    type Output = ParityOutput;

    async fn forward(&self, _: &Context, input: ParityInput) -> Result<ParityOutput> {
        Ok(ParityOutput { is_even: input.number.ends_with(['0', '2', '4', '6', '8']) })
    }
}

/// Two overlapping clusters in 384 dimensions, for the even and the odd numbers.
fn embedder() -> Embedder {
    let vector = |text: &String| {
        let number: usize = text.parse().unwrap_or_default();
        let mut random = fastrand::Rng::with_seed(number as u64);
        let value = |at: usize| random.f32() + if at % 2 == number % 2 { 0.06 } else { 0.0 };
        (0..384).map(value).collect()
    };
    let embed =
        move |texts: Vec<String>| std::future::ready(Ok(texts.iter().map(vector).collect()));
    Embedder::custom("clusters", embed).build().unwrap()
}

fn example(number: usize) -> ExampleOf<Parity> {
    let is_even = number.is_multiple_of(2);
    Example::new(ParityInput::new(number.to_string()), ParityOutput { is_even })
}

pub async fn rows() {
    let cx = &scripted();
    row_of_all_threads("Fit a `Classifier` to n examples", 1000, |n| {
        let examples = Vec::from_iter((0..n).map(example));
        async move || Classifier::<Parity>::new(embedder()).fit(cx, &examples).await.map(drop)
    })
    .await;
    let mut fitted = Classifier::<Parity>::new(embedder());
    fitted.fit(cx, &Vec::from_iter((0..200).map(example))).await.unwrap();
    let fitted = &fitted;
    row("Calibrate a `Cascade` on n inputs", 1000, |n| {
        let inputs = Vec::from_iter((200..200 + n).map(|number| example(number).input));
        async move || {
            let mut cascade = Cascade::new(fitted.clone(), Teacher);
            cascade.calibrate(cx, &inputs, Guarantee::agreement(0.95)).await.map(drop)
        }
    })
    .await;
    row_of_all_threads("`Distill` n rows", 10_000, |n| {
        let inputs = Vec::from_iter((0..n).map(|number| example(number).input));
        let distill = Distill::new(embedder(), Guarantee::agreement(0.95)).progress(false);
        async move || distill.run(cx, &Teacher, &inputs).await.map(drop)
    })
    .await;
}
