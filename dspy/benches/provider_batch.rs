//! The memory and time of `provider_batch`, against a mock of Anthropic's batch API in this process.
//!
//! `cargo bench --bench provider_batch -- INPUTS [MAX_OPEN_INPUTS]`

mod memory;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use dspy::prelude::*;
use dspy::serde_json::json;

sig!(
    /// Say whether the review is positive.
    Rate: review -> is_positive: bool
);

/// Answers one request. `ids` are those of the latest batch's rows, which is all that it keeps.
fn serve(mut socket: &TcpStream, ids: &mut Vec<String>, batches: &mut u32) -> std::io::Result<()> {
    let mut reader = BufReader::new(socket);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    socket.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")?;
    if let Some(length) = length {
        let mut body = String::new();
        reader.take(length).read_to_string(&mut body)?;
        *ids = body.split(r#""custom_id":""#).skip(1).map(|rest| rest[..32].to_owned()).collect();
        *batches += 1;
    }
    if !head[0].contains("/results") {
        let batch = json!({"id": format!("batch-{batches}"), "processing_status": "ended"});
        return socket.write_all(batch.to_string().as_bytes());
    }
    let message = json!({
        "type": "message", "role": "assistant", "stop_reason": "end_turn",
        "content": [{"type": "text", "text": r#"{"is_positive": true}"#}],
        "usage": {"input_tokens": 90, "output_tokens": 8},
    });
    let result = json!({"type": "succeeded", "message": message}).to_string();
    let mut writer = std::io::BufWriter::new(socket);
    ids.iter()
        .try_for_each(|id| writeln!(writer, r#"{{"custom_id":"{id}","result":{result}}}"#))?;
    writer.flush()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut numbers = std::env::args().filter_map(|argument| argument.parse::<usize>().ok());
    let count = numbers.next().unwrap_or(1000);
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    std::thread::spawn(move || {
        let mut ids = Vec::new();
        let mut batches = 0;
        listener.incoming().try_for_each(|socket| serve(&socket?, &mut ids, &mut batches))
    });

    let lm = Lm::builder("anthropic/claude-haiku-5-5").base_url(url).api_key("none").build()?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("job.jsonl");
    let review = "It came on time, works as described, and I would buy it again. ".repeat(3);
    let inputs = (0..count).map(|number| RateInput::new(format!("Order {number}. {review}")));
    let program = Predict::<Rate>::new();
    let started = Instant::now();
    let job = program.provider_batch(&Context::new(lm), inputs, &path);
    let mut job = job.poll_every(Duration::from_millis(1));
    if let Some(inputs) = numbers.next() {
        job = job.max_open_inputs(inputs);
    }
    let mut positive = 0;
    while let Some(result) = job.next().await? {
        positive += usize::from(result?.is_positive);
    }
    assert_eq!(positive, count);
    let journal_megabytes = std::fs::metadata(&path)?.len() as f64 / 1e6;
    println!(
        "{count} inputs in {:.1?}, peak memory {}, journal {journal_megabytes:.0} MB",
        started.elapsed(),
        memory::peak()
    );
    Ok(())
}
