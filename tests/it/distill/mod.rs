//! Classifiers on embeddings, and distilling.

mod classifier;
mod jobs;

use dspy::prelude::*;

#[signature]
enum Intent {
    PlayMusic,
    RateBook,
    /// Rain or sun.
    Forecast,
}

sig!(Classify: text -> intent: Intent);

const TOPICS: [(Intent, [&str; 3]); 3] = [
    (Intent::PlayMusic, ["music", "song", "play"]),
    (Intent::RateBook, ["book", "novel", "rate"]),
    (Intent::Forecast, ["rain", "snow", "sun"]),
];

/// Counts each topic's words, and adds a little noise that depends on the whole text.
fn vector(text: &str) -> Vec<f32> {
    let text = text.to_lowercase();
    let seed =
        text.bytes().fold(0_u64, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
    let mut random = fastrand::Rng::with_seed(seed);
    let count =
        |words: &[&str; 3]| words.iter().map(|word| text.matches(word).count()).sum::<usize>();
    let counts = TOPICS.iter().map(|(_, words)| count(words)).chain([0, 0, 0]);
    counts.map(|count| count as f32 + 0.3 * random.f32()).collect()
}

fn embedder_named(name: &str) -> Embedder {
    let embed = |texts: Vec<String>| async move {
        if texts.iter().any(|text| text.contains("endless")) {
            return Err(Error::new(ErrorKind::ContextOverflow, "a text is too long"));
        }
        Ok(texts.iter().map(|text| vector(text)).collect())
    };
    Embedder::custom(name, embed).build().unwrap()
}

fn embedder() -> Embedder {
    embedder_named("topics")
}

fn example(number: usize) -> ExampleOf<Classify> {
    let (intent, words) = &TOPICS[number % 3];
    let text = format!("{} {number}", words[number / 3 % 3]);
    Example::new(ClassifyInput::new(text), ClassifyOutput { intent: *intent })
}

fn inputs(count: usize) -> Vec<ClassifyInput> {
    (0..count).map(|number| example(number).input).collect()
}

fn number_in(input: &ClassifyInput) -> usize {
    input.text.rsplit(' ').next().unwrap().parse().unwrap()
}
