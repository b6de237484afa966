//! Tunes two steps from feedback that is addressed to each, with a teacher model that rewrites them.
//!
//! `cargo run --release --example gepa_feedback`
//!
//! `DSPY_TEACHER` names the teacher. Without it, the task's own model has to do.

use dspy::prelude::*;

sig!(
    /// Find the item.
    FindItem: message -> item
);

#[signature]
enum Aisle {
    Bakery,
    Dairy,
    Produce,
}

sig!(
    /// Choose the aisle.
    ChooseAisle: item -> aisle: Aisle
);

#[signature]
struct Label {
    item: String,
    aisle: Aisle,
}

type Ex = Example<FindItemInput, Label>;

#[derive(Default, Parameters)]
struct Shopper {
    find: Predict<FindItem>,
    choose: Predict<ChooseAisle>,
}

impl Module for Shopper {
    type Input = FindItemInput;
    type Output = Label;

    async fn forward(&self, cx: &Context, input: FindItemInput) -> Result<Label> {
        let item = self.find.call(cx, input).await?.into_inner().item;
        let aisle = self.choose.call(cx, ChooseAisleInput::new(&item)).await?.aisle;
        Ok(Label { item, aisle })
    }
}

/// Half a point for each step, and a word to the one that went wrong.
fn metric(example: &Ex, out: &Label) -> Score {
    let Label { item, aisle } = &example.expected;
    let found = out.item.eq_ignore_ascii_case(item);
    let placed = out.aisle == *aisle;
    let mut score = Score::new(f64::from(found).midpoint(f64::from(placed)));
    if !found {
        score = score.feedback_for("find", format!("Give only the food's name: \"{item}\"."));
    }
    if !placed {
        score = score.feedback_for("choose", format!("The aisle for {item} is {aisle:?}."));
    }
    score
}

fn examples() -> Vec<Ex> {
    let aisles = [
        (Aisle::Bakery, ["bagels", "rolls", "muffins", "bread", "croissants", "scones"]),
        (Aisle::Dairy, ["milk", "butter", "yogurt", "cheddar", "cream", "mozzarella"]),
        (Aisle::Produce, ["apples", "leeks", "carrots", "spinach", "plums", "onions"]),
    ];
    let wordings =
        ["Where do you keep the {}?", "My sister sent me for {}.", "We ran out of {} last night."];
    let items = aisles.into_iter().flat_map(|(aisle, items)| items.map(|item| (item, aisle)));
    let example = |((item, aisle), wording): ((&str, Aisle), &str)| {
        Example::new(
            FindItemInput::new(wording.replace("{}", item)),
            Label { item: item.into(), aisle },
        )
    };
    items.flat_map(|item| wordings.map(|wording| (item, wording))).map(example).collect()
}

#[tokio::main]
async fn main() -> Result<()> {
    let cx = Context::new(dspy_examples::lm()?);
    let [train, val] = dspy::data::split(examples(), [0.5, 0.5], 0)?;
    let mut gepa = Gepa::new(metric).auto(Auto::Light).budget(Budget::calls(400));
    if std::env::var_os("DSPY_TEACHER").is_some() {
        gepa = gepa.proposer_lm(dspy_examples::lm_from("DSPY_TEACHER")?);
    }
    let run = gepa.compile(&cx, &mut Shopper::default(), &train, &val).await?;
    println!("{run}");
    for (number, trial) in run.trials.iter().enumerate() {
        let score = trial.score.mean;
        let examples = trial.examples;
        let parents = &trial.parents;
        println!("trial {number}, from {parents:?}: {score:.2} on {examples} examples");
    }
    Ok(())
}
