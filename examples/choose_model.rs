//! Compares three sizes of an embedded model, and finds the cheapest chain that reaches a score.
//!
//! `cargo run --release --example choose_model -- [MIN_SCORE [MODEL...]]`
//!
//! The first run downloads 4.4 GB. The prices are made up: they grow with each model's position.

use dspy::Price;
use dspy::prelude::*;

const MODELS: [&str; 3] = [
    "local/HuggingFaceTB/SmolLM2-135M-Instruct",
    "local/HuggingFaceTB/SmolLM2-360M-Instruct",
    "local/HuggingFaceTB/SmolLM2-1.7B-Instruct",
];
const SENTENCES: [(&str, &str); 12] = [
    ("The night train reaches Vienna at six.", "Vienna"),
    ("Maria moved to Lisbon after her exams.", "Lisbon"),
    ("It has rained in Bergen for nine days.", "Bergen"),
    ("Our Nairobi office opens on Monday.", "Nairobi"),
    ("Tom left his umbrella in a Kyoto taxi.", "Kyoto"),
    ("Flights to Lima are cheaper in May.", "Lima"),
    ("The parcel is still at the depot in Leeds.", "Leeds"),
    ("She sells French cheese at a market in Toronto.", "Toronto"),
    ("Spain won the final in Johannesburg.", "Johannesburg"),
    ("The Italian chef now cooks in Melbourne.", "Melbourne"),
    ("A ferry to Tallinn leaves every two hours.", "Tallinn"),
    ("Victoria has never been to Glasgow.", "Glasgow"),
];

sig!(
    /// Copy the name of the city from the sentence.
    FindCity: sentence -> city
);

#[tokio::main]
async fn main() -> Result<()> {
    // Twelve sentences cannot show a high score. Showing 0.9 takes some sixty, all answered right.
    let min_score = dspy_examples::argument_or("0.4").parse().map_err(Error::other)?;
    let mut names: Vec<_> = std::env::args().skip(2).collect();
    if names.is_empty() {
        names = MODELS.map(String::from).into();
    }
    let models = names.iter().zip(0..).map(|(name, position)| {
        let made_up = 0.1 * 4_f64.powi(position);
        dspy_examples::least_random(&Lm::new(name)?)
            .price(Price::new(made_up, 4.0 * made_up))
            .build()
    });
    let models = models.collect::<Result<Vec<_>>>()?;

    // A chain moves on only when a rule is broken, so the rules decide how much it can save.
    let program = Predict::<FindCity>::new()
        .require("the city is one capitalized word of the sentence", |input, out| {
            let mut words = input.sentence.split([' ', '.']);
            out.city.starts_with(char::is_uppercase) && words.any(|word| word == out.city)
        })
        .max_tokens(32);
    let test = SENTENCES.map(|(sentence, city)| Example::new(FindCityInput::new(sentence), city));
    let metric =
        |example: &Example<FindCityInput, &str>, out: &FindCityOutput| example.expected == out.city;

    let (cx, evaluate) = (Context::new(models[0].clone()), Evaluate::new(metric).concurrency(1));
    let comparison = evaluate.compare_models(&cx, &program, models, &test).await?;
    println!("All prices are made up.\n\n{comparison}\n");
    let advice = comparison.recommend(min_score)?;
    println!("{advice}\n");

    // The advice is an estimate from separate runs, so run what it names.
    let program = match &advice.models[..] {
        [one] => program.lm(one.clone()),
        _ => program.escalate(advice.models),
    };
    let real = evaluate.run(&cx, &program, &test).await?;
    let verdict = if real.score() >= min_score { "reaches" } else { "MISSES" };
    println!("{real}\n\nWhen run, the advice {verdict} {min_score}.");
    Ok(())
}
