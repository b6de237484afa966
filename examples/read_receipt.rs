//! Reads a receipt from an image or a PDF. It needs a model that can see.
//!
//! `DSPY_MODEL=openai/gpt-6-luna cargo run --release --example read_receipt -- receipt.png`

use dspy::prelude::*;

#[signature]
enum Scan {
    Photo { image: Image },
    Pdf { document: Document },
}

#[signature]
struct Line {
    item: String,
    price_cents: u32,
}

/// Read the receipt.
#[signature]
struct ReadReceipt {
    #[input]
    receipt: Scan,
    #[output]
    shop: String,
    #[output(min_len = 1)]
    lines: Vec<Line>,
    #[output]
    total_cents: u64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let file = std::env::args().nth(1).ok_or_else(|| Error::other("usage: read_receipt FILE"))?;
    let receipt = if file.to_lowercase().ends_with(".pdf") {
        Scan::Pdf { document: Document::from_path(file)? }
    } else {
        Scan::Photo { image: Image::from_path(file)? }
    };
    let read = Predict::<ReadReceipt>::new().suggest("the lines add up to the total", |_, out| {
        out.lines.iter().map(|line| u64::from(line.price_cents)).sum::<u64>() == out.total_cents
    });
    let out = read.call(&Context::new(Lm::from_env()?), ReadReceiptInput::new(receipt)).await?;
    println!("{:#?}", *out);
    out.missed_suggestions().iter().for_each(|miss| println!("not so: {miss}"));
    Ok(())
}
