use dspy::prelude::*;
use dspy::rust_decimal::Decimal;
use dspy::testing::Scripted;

use super::partial::{partials, updates};

fn decode(written: &str) -> Result<String> {
    let amounts: Vec<Decimal> = Schema::of::<Vec<Decimal>>().decode_as(&format!("[{written}]"))?;
    Ok(amounts[0].to_string())
}

#[test]
fn an_amount_keeps_every_digit_or_is_refused() {
    for (written, value) in [
        ("1234567890123456.78", "1234567890123456.78"),
        (r#""1234567890123456.78""#, "1234567890123456.78"),
        ("19.90", "19.90"),
        ("-0.1", "-0.1"),
        ("12", "12"),
        ("1.5e3", "1500"),
        ("125E-4", "0.0125"),
        ("79228162514264337593543950335", "79228162514264337593543950335"),
        ("1.50000000000000000000000000000000", "1.5"),
    ] {
        assert_eq!(decode(written).unwrap(), value);
    }
    for written in [
        "79228162514264337593543950336",
        "0.12345678901234567890123456789",
        "9234567890123456789012345678.95",
        "1e999999999",
        r#""1,234.50""#,
        r#""$5""#,
        r#""""#,
    ] {
        assert_eq!(decode(written).unwrap_err().kind(), ErrorKind::Decode, "{written}");
    }
}

#[test]
fn any_amount_is_read_as_it_was_written() {
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..500 {
        let digits = rng.i128(1 - (1 << 96)..1 << 96) >> rng.u32(..90);
        let written = Decimal::from_i128_with_scale(digits, rng.u32(..=28)).to_string();
        assert_eq!(decode(&written).unwrap(), written);
    }
}

#[signature(partial)]
struct Bill {
    #[input]
    paid: Decimal,
    #[output(min = 0)]
    total: Decimal,
    #[output(max = 0.3)]
    rate: Option<Decimal>,
    #[output(unique)]
    prices: Vec<Decimal>,
}

#[tokio::test]
async fn bounds_and_repeats_are_judged_on_the_exact_value() {
    let faults = async |total: &str, rate: &str, prices: &str| -> Vec<String> {
        let written = format!(r#"{{"total": {total}, "rate": {rate}, "prices": {prices}}}"#);
        let cx = Scripted::always(written).context();
        let result = Predict::<Bill>::new().call(&cx, BillInput::new(Decimal::ONE)).await;
        result.err().iter().flat_map(Error::failures).map(|fault| fault.path.clone()).collect()
    };
    assert!(faults("0.00", "0.30", "[1.0, 1.01]").await.is_empty());
    assert!(faults("5", "null", "[]").await.is_empty());
    assert_eq!(faults("-0.01", "0.30000000000000000001", "[1.0, 1.00]").await.len(), 3);
}

#[tokio::test]
async fn a_stream_a_tool_and_a_data_file_keep_the_cents() {
    const AMOUNT: &str = "1234567890123456.78";
    let exact: Decimal = AMOUNT.parse().unwrap();
    let reply = format!(r#"{{"total": {AMOUNT}, "rate": null, "prices": []}}"#);
    let bill = Predict::<Bill>::new();
    let cx = Scripted::new().context();
    let prompt = crate::common::texts(&bill.render(&cx, &BillInput::new(exact)).unwrap());
    assert!(prompt[0].contains("total: string (at least 0, decimal"), "{}", prompt[0]);
    assert!(prompt[1].contains(AMOUNT));
    let updates = updates(bill, BillInput::new(exact), &[&reply]).await;
    assert!(partials(&updates).iter().all(|partial| partial.total == Some(exact)));

    /// Pay an amount.
    #[tool]
    fn pay(amount: Decimal) -> String {
        amount.to_string()
    }
    let paid = pay::tool().call(&cx, &format!(r#"{{"amount": {AMOUNT}}}"#)).await.unwrap();
    assert_eq!(paid, AMOUNT);

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bills.csv");
    std::fs::write(&path, format!("paid,total,rate,prices\n1,{AMOUNT},,[]\n")).unwrap();
    let rows: Vec<ExampleOf<Bill>> = dspy::data::load(&path).unwrap();
    assert_eq!((rows[0].expected.total, rows[0].expected.rate), (exact, None));
}
