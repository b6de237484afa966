//! The two tasks. Every client uses these same types.

use std::fmt::Debug;

use dspy::prelude::*;
use dspy::schemars::JsonSchema;
use rstructor::Instructor;

#[signature]
#[derive(Instructor)]
#[serde(rename_all = "snake_case")]
pub enum Sentiment {
    Positive,
    Negative,
    Neutral,
}

#[signature]
#[derive(Instructor)]
pub struct Verdict {
    sentiment: Sentiment,
    #[field(min = 0.0, max = 1.0)]
    confidence: f64,
}

#[signature]
#[derive(Instructor)]
#[serde(rename_all = "snake_case")]
pub enum Currency {
    Usd,
    Eur,
    Gbp,
}

#[signature]
#[derive(Instructor)]
pub struct Vendor {
    name: String,
    email: Option<String>,
}

#[signature]
#[derive(Instructor)]
pub struct Item {
    sku: String,
    description: String,
    quantity: u32,
    unit_price: f64,
    note: Option<String>,
}

#[signature]
#[derive(Instructor)]
#[serde(tag = "kind")]
pub enum Payment {
    Card { last_digits: String },
    Transfer { iban: String },
}

#[signature]
#[derive(Instructor)]
pub struct Invoice {
    number: String,
    vendor: Vendor,
    currency: Currency,
    items: Vec<Item>,
    payment: Payment,
    total: f64,
}

#[signature]
pub struct Text {
    pub text: String,
}

pub trait Task:
    Signature<Input = Text, Output: Instructor + JsonSchema + PartialEq + Debug>
{
    fn input() -> String;
    fn answer() -> Self::Output;
}

pub struct Small;

impl Signature for Small {
    type Input = Text;
    type Output = Verdict;
    const NAME: &str = "small";
    const INSTRUCTION: &str = "Classify the sentiment.";
}

impl Task for Small {
    fn input() -> String {
        "I loved every page of it, start to end.".into()
    }

    fn answer() -> Verdict {
        Verdict { sentiment: Sentiment::Positive, confidence: 0.93 }
    }
}

pub struct Large;

impl Signature for Large {
    type Input = Text;
    type Output = Invoice;
    const NAME: &str = "large";
    const INSTRUCTION: &str = "Extract the invoice.";
}

impl Task for Large {
    fn input() -> String {
        let line = |item: Item| {
            format!(
                "{} x {} ({}) at {}.",
                item.quantity, item.description, item.sku, item.unit_price
            )
        };
        let mut text = Self::answer().items.into_iter().map(line).collect::<Vec<_>>().join(" ");
        text.truncate(4096);
        text
    }

    fn answer() -> Invoice {
        let item = |at: u32| Item {
            sku: format!("SKU-{at:05}"),
            description: format!("Stainless steel hex bolt with nylon lock nut, size M{at}"),
            quantity: at % 9 + 1,
            unit_price: f64::from(at * 37 + 99) / 100.0,
            note: at.is_multiple_of(5).then(|| "back-ordered".into()),
        };
        Invoice {
            number: "INV-2041".into(),
            vendor: Vendor { name: "Harbour Hardware".into(), email: None },
            currency: Currency::Eur,
            items: (0..50).map(item).collect(),
            payment: Payment::Card { last_digits: "4242".into() },
            total: 2514.75,
        }
    }
}
