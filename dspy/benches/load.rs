//! Time and peak memory of loading large data files: `cargo bench -p dspy --bench load`.
//!
//! Each load runs in a process of its own, so that the peak is that load's. Memory needs Linux.

mod memory;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use dspy::prelude::*;

const FILE_VARIABLE: &str = "DSPY_BENCH_FILE";

#[signature]
enum Intent {
    CardArrival,
    ExchangeRate,
}

sig!(Classify: text -> intent: Intent, weight: f64);

fn main() -> Result<()> {
    if let Some(path) = std::env::var_os(FILE_VARIABLE) {
        return measure(path.as_ref());
    }
    // `cargo test --all-targets` runs this too, without the flag.
    let is_bench = std::env::args().any(|argument| argument == "--bench");
    let sizes: &[usize] = if is_bench { &[100_000, 1_000_000] } else { &[100] };
    let folder = tempfile::tempdir()?;
    for name in ["rows.jsonl", "rows.csv"] {
        for &rows in sizes {
            let path = folder.path().join(name);
            write(&path, rows)?;
            let status =
                Command::new(std::env::current_exe()?).env(FILE_VARIABLE, path).status()?;
            assert!(status.success());
        }
    }
    Ok(())
}

fn write(path: &Path, rows: usize) -> std::io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    let is_csv = path.extension().is_some_and(|extension| extension == "csv");
    if is_csv {
        writeln!(file, "id,text,intent,weight")?;
    }
    for id in 0..rows {
        let text = format!("I ordered card {id} two weeks ago, and it has still not arrived.");
        let intent = ["card_arrival", "exchange_rate"][id % 2];
        let weight = (id % 100) as f64 / 100.0;
        if is_csv {
            writeln!(file, "{id},\"{text}\",{intent},{weight}")?;
        } else {
            writeln!(
                file,
                r#"{{"id":{id},"text":"{text}","intent":"{intent}","weight":{weight}}}"#
            )?;
        }
    }
    file.flush()
}

fn measure(path: &Path) -> Result<()> {
    let start = Instant::now();
    let examples: Vec<ExampleOf<Classify>> = dspy::data::load(path)?;
    let seconds = start.elapsed().as_secs_f64();
    let peak = memory::peak();
    println!(
        "{}: {} rows, {:.0} MB file, {seconds:.2} s, peak memory {peak}",
        path.extension().unwrap_or_default().display(),
        examples.len(),
        path.metadata()?.len() as f64 / 1e6,
    );
    Ok(())
}
