//! Measures a job at two sizes, and prints its row.

use std::time::Duration;

use cpu_time::{ProcessTime, ThreadTime};
use dspy::Result;

use crate::heap::peak_during;

pub const HEADER: &str = "| Job | n | CPU | Peak | CPU at 10n | Peak at 10n | Growth, CPU / peak |\n\
                          |---|--:|--:|--:|--:|--:|--:|";
const LEAST_RUNS: usize = 3;
const LEAST_TIME: Duration = Duration::from_millis(60);

/// `prepare` makes the job for a size, and is not timed. Only this thread is, and so not the mock.
pub async fn row<J: AsyncFn() -> Result<()>>(name: &str, n: usize, prepare: impl Fn(usize) -> J) {
    timed_row(|| ThreadTime::now().as_duration(), name, n, prepare).await;
}

/// For a job that hands work to other threads.
pub async fn row_of_all_threads<J: AsyncFn() -> Result<()>>(
    name: &str,
    n: usize,
    prepare: impl Fn(usize) -> J,
) {
    timed_row(|| ProcessTime::now().as_duration(), name, n, prepare).await;
}

type Clock = fn() -> Duration;

async fn timed_row<J: AsyncFn() -> Result<()>>(
    clock: Clock,
    name: &str,
    n: usize,
    prepare: impl Fn(usize) -> J,
) {
    if std::env::args().nth(1).is_some_and(|words| !name.contains(&words)) {
        return;
    }
    let mut costs = Vec::new();
    for size in [n, 10 * n] {
        match measure(clock, prepare(size)).await {
            Ok(cost) => costs.push(cost),
            Err(error) => return println!("| {name} | {size} | failed: {error} |"),
        }
    }
    let cells = |(seconds, bytes)| {
        let time = with_unit(seconds * 1e6, ["µs", "ms", "s"]);
        format!("{time} | {}", with_unit(bytes / 1e3, ["KB", "MB", "GB"]))
    };
    let small = costs[0];
    let large = costs[1];
    let growth = format!("{:.1}x / {:.1}x", large.0 / small.0, large.1 / small.1);
    println!("| {name} | {n} | {} | {} | {growth} |", cells(small), cells(large));
}

/// The median seconds and the peak bytes of one run, after a run to warm up.
async fn measure(clock: Clock, job: impl AsyncFn() -> Result<()>) -> Result<(f64, f64)> {
    job().await?;
    let began = clock();
    let mut times = Vec::new();
    let mut peak = 0;
    while times.len() < LEAST_RUNS || clock() - began < LEAST_TIME {
        let started = clock();
        let (outcome, bytes) = peak_during(job()).await;
        times.push(clock() - started);
        peak = peak.max(bytes);
        outcome?;
    }
    times.sort();
    Ok((times[times.len() / 2].as_secs_f64(), peak as f64))
}

fn with_unit(value: f64, units: [&str; 3]) -> String {
    let step = usize::from(value >= 1e3) + usize::from(value >= 1e6);
    let value = value / 1e3_f64.powi(step as i32);
    format!("{value:.*} {}", usize::from(value < 10.0), units[step])
}
