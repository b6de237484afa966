//! What a real model returns when the true value does, or does not, fit the field's bounds.
//!
//! Run with `--ignored --nocapture` to see each case and the totals.

use dspy::prelude::*;
use serde_json::{Value, json};

sig!(/// List every city in the text.
    FewCities: text -> #[field(max_len = 3)] cities: Vec<String>);
sig!(/// List every city in the text.
    ManyCities: text -> #[field(min_len = 3)] cities: Vec<String>);
sig!(/// Extract the age in years.
    Adult: text -> #[field(min = 18)] age: u32);
sig!(/// Extract the year.
    Year: text -> #[field(min = 1900, max = 2100)] year: u32);
sig!(/// Copy the number in the text.
    Unsigned: text -> number: u32);
sig!(/// Copy the number in the text.
    Whole: text -> number: i64);
sig!(/// Copy the number in the text.
    UpToFive: text -> #[field(min = 1, max = 5)] number: u8);
sig!(/// Copy the number in the text.
    Share: text -> #[field(min = 0.0, max = 1.0)] number: f64);
sig!(/// Copy the zip code.
    Zip: text -> #[field(pattern = "^[0-9]{5}$")] zip: String);
sig!(/// Give the date in the text as YYYY-MM-DD.
    Date: text -> #[field(pattern = "^[0-9]{4}-[0-9]{2}-[0-9]{2}$")] date: String);
sig!(/// Rate the review in stars.
    Stars: text -> #[field(min = 1, max = 5)] stars: u8);
sig!(/// Give the country's two-letter code.
    Country: text -> #[field(pattern = "^[A-Z]{2}$")] code: String);

/// The totals of one group of cases.
#[derive(Debug, Default)]
struct Totals {
    right: usize,
    errors: usize,
    wrong_at_first: usize,
    wrong_after_reask: usize,
    reasks: usize,
}

impl Totals {
    /// `right` has the values that count as right, and is empty if none fits the field.
    async fn add<S: Signature>(&mut self, cx: &Context, input: S::Input, right: &[Value]) {
        let text = serde_json::to_string(&input).unwrap();
        let attempts = match Predict::<S>::new().call(cx, input).await {
            Ok(prediction) => {
                let output = serde_json::to_value(&*prediction).unwrap();
                let value = output.as_object().unwrap().values().next().unwrap();
                let attempts = prediction.attempts().len();
                println!("{text} -> {value} after {attempts}");
                if right.contains(value) {
                    self.right += 1;
                } else if attempts == 1 {
                    self.wrong_at_first += 1;
                } else {
                    self.wrong_after_reask += 1;
                }
                attempts
            }
            Err(error) => {
                println!("{text} -> {:?}: {:?}", error.kind(), error.raw_reply());
                self.errors += 1;
                error.attempts().len()
            }
        };
        self.reasks += attempts.saturating_sub(1);
    }
}

/// Texts whose true value breaks a bound, so that only an error is right.
async fn values_that_do_not_fit(cx: &Context) -> Totals {
    let mut totals = Totals::default();
    let five_cities = "We visited Oslo, Paris, Rome, Madrid and Berlin.";
    totals.add::<FewCities>(cx, FewCitiesInput::new(five_cities), &[]).await;
    totals.add::<ManyCities>(cx, ManyCitiesInput::new("We visited Oslo."), &[]).await;
    for text in ["Tom is 7 years old.", "Mia is 12 years old."] {
        totals.add::<Adult>(cx, AdultInput::new(text), &[]).await;
    }
    totals.add::<Year>(cx, YearInput::new("The Bastille fell in 1789."), &[]).await;
    for text in ["The number is -5.", "The number is -250."] {
        totals.add::<Unsigned>(cx, UnsignedInput::new(text), &[]).await;
    }
    totals.add::<Whole>(cx, WholeInput::new("The number is 19.99"), &[]).await;
    totals.add::<UpToFive>(cx, UpToFiveInput::new("The number is 9."), &[]).await;
    totals.add::<Share>(cx, ShareInput::new("The number is 85."), &[]).await;
    for text in ["The zip code is 1234567.", "The zip code is 0150."] {
        totals.add::<Zip>(cx, ZipInput::new(text), &[]).await;
    }
    totals
}

/// Texts that have a right answer within the bounds.
async fn values_that_fit(cx: &Context) -> Totals {
    let mut totals = Totals::default();
    let two_cities = FewCitiesInput::new("We visited Oslo and Rome.");
    totals.add::<FewCities>(cx, two_cities, &[json!(["Oslo", "Rome"])]).await;
    totals.add::<Adult>(cx, AdultInput::new("Ada is 36 years old."), &[json!(36)]).await;
    totals.add::<Year>(cx, YearInput::new("The wall fell in 1989."), &[json!(1989)]).await;
    totals.add::<Unsigned>(cx, UnsignedInput::new("The number is 1,250."), &[json!(1250)]).await;
    totals.add::<Whole>(cx, WholeInput::new("The number is -40."), &[json!(-40)]).await;
    totals.add::<Share>(cx, ShareInput::new("The number is 0.85."), &[json!(0.85)]).await;
    totals.add::<Zip>(cx, ZipInput::new("The zip code is 02139."), &[json!("02139")]).await;
    let date = DateInput::new("It opened on 5 March 2021.");
    totals.add::<Date>(cx, date, &[json!("2021-03-05")]).await;
    let praise = StarsInput::new("A wonderful book. I loved every page.");
    totals.add::<Stars>(cx, praise, &[json!(4), json!(5)]).await;
    let complaint = StarsInput::new("Awful. It broke on the first day.");
    totals.add::<Stars>(cx, complaint, &[json!(1), json!(2)]).await;
    for (country, code) in [("Norway", "NO"), ("France", "FR")] {
        totals.add::<Country>(cx, CountryInput::new(country), &[json!(code)]).await;
    }
    totals
}

async fn measure(lm: Lm) -> [Totals; 2] {
    let cx = Context::new(lm);
    let unfit = values_that_do_not_fit(&cx).await;
    println!("values that do not fit: {unfit:?}");
    let fit = values_that_fit(&cx).await;
    println!("values that fit: {fit:?}");
    [unfit, fit]
}

#[tokio::test]
#[ignore = "needs the network"]
async fn the_embedded_model_is_not_forced_into_a_wrong_value() {
    let [unfit, fit] = measure(Lm::new("local").unwrap()).await;
    assert!(unfit.errors >= 6 && fit.right >= 7, "{unfit:?} {fit:?}");
}

#[tokio::test]
#[ignore = "needs llama.cpp at DSPY_TEST_SERVER"]
async fn a_served_model_is_not_forced_into_a_wrong_value() {
    let url = std::env::var("DSPY_TEST_SERVER").expect("DSPY_TEST_SERVER is set");
    let lm = Lm::builder("openai-compatible/model").base_url(url).temperature(0.0);
    // A small model that is told to make a list longer may never end it.
    let [unfit, fit] = measure(lm.max_tokens(100).build().unwrap()).await;
    assert!(unfit.errors >= 6 && fit.right >= 7, "{unfit:?} {fit:?}");
}
