//! A million calls, ten thousand at a time, against a server on loopback that misbehaves.
//!
//! `cargo bench -p dspy --bench stress [-- CALLS IN_FLIGHT SEED]`, after `ulimit -n 20000`.
//! The server is a process of its own, so that the memory shown is the client's. That needs Linux.

mod call;
mod mock;
mod run;

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use run::Plan;

const SERVE: &str = "serve";
static MEMORY_MIB: Mutex<Vec<u64>> = Mutex::new(Vec::new());

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let numbers: Vec<usize> =
        arguments.iter().filter_map(|argument| argument.parse().ok()).collect();
    let number = |index: usize, default| numbers.get(index).copied().unwrap_or(default);
    let plan = Plan {
        calls: number(0, 1_000_000),
        in_flight: number(1, 10_000),
        seed: number(2, 0) as u64,
        timeout: Duration::from_secs(20),
    };
    if arguments.iter().any(|argument| argument == SERVE) {
        let listener = mock::listen()?;
        println!("http://{}", listener.local_addr()?);
        tokio::spawn(mock::serve(listener, plan.seed, plan.calls, plan.in_flight));
        // It ends with the client, which holds the other end.
        return std::io::stdin().read_to_end(&mut Vec::new()).map(drop);
    }

    let mut server = Command::new(std::env::current_exe()?);
    server.args(&arguments).arg(SERVE).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = server.spawn()?;
    let mut origin = String::new();
    BufReader::new(server.stdout.take().unwrap()).read_line(&mut origin)?;
    let started = Instant::now();
    let totals = run::run(plan, origin.trim(), sample_memory).await;
    let seconds = started.elapsed().as_secs_f64();
    server.wait()?;

    let memory = MEMORY_MIB.lock().unwrap();
    println!("{plan:?}\n{totals:#?}");
    println!("{seconds:.0} s, {:.0} calls a second", plan.calls as f64 / seconds);
    if let [.., middle, _, _, _, _, last] = memory[..] {
        assert!(last <= middle + middle / 10 + 8, "memory grew in the second half");
    }
    Ok(())
}

fn sample_memory(plan: Plan, number: usize) {
    if (number + 1).is_multiple_of(plan.calls.div_ceil(10)) {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let resident =
            status.split_once("VmRSS:").and_then(|rest| rest.1.split_whitespace().next());
        let kib = resident.and_then(|kib| kib.parse::<u64>().ok());
        let (Some(kib), Ok(files)) = (kib, std::fs::read_dir("/proc/self/fd")) else { return };
        println!("{} calls: {} MiB, {} open files", number + 1, kib >> 10, files.count());
        MEMORY_MIB.lock().unwrap().push(kib >> 10);
    }
}
