use std::io::Write;
use std::process::Command;

use super::*;

/// What tells one request from another, apart from its body.
fn routes(requests: &[dspy_tests::Received]) -> std::collections::BTreeSet<String> {
    let route = |request: &dspy_tests::Received| {
        let path: String = request.path.chars().filter(|letter| !letter.is_ascii_digit()).collect();
        let content_type =
            request.headers.get("content-type").filter(|_| !request.bytes.is_empty());
        let content_type = content_type.map(|value| value.to_str().unwrap().split(';').next());
        format!("{} {content_type:?}", path.replace("/vbeta/", "/v/"))
    };
    requests.iter().map(route).collect()
}

/// The script checks our bodies against the SDKs' types. Then each SDK does the same work against
/// the mock, whose answers it has to understand, and has to use the same routes and envelopes.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs DSPY_TEST_PYTHON"]
async fn the_sdks_send_what_we_send_and_read_what_the_mock_answers() {
    let setup = Setup::new(MODELS[0], echo).await;
    for (number, model) in MODELS.into_iter().enumerate() {
        // The lost answer has the job read the list, and the expired row makes a second batch.
        setup.mock.expect([Mishap::ExpiredRow, Mishap::LostAnswer]);
        let cx = Context::new(setup.mock.server.lm_named(model).build().unwrap());
        let program = Predict::<Qa>::new();
        let job =
            program.provider_batch(&cx, questions(2), setup.folder.path().join(number.to_string()));
        assert_eq!(answers(&job.poll_every(POLL).await.unwrap()), ["A0", "A1"]);
    }
    let ours = setup.mock.server.requests();
    let mut file = tempfile::NamedTempFile::new().unwrap();
    for request in ours.iter().filter(|request| !request.bytes.is_empty()) {
        let content_type = request.headers["content-type"].to_str().unwrap();
        let body = str::from_utf8(&request.bytes).unwrap();
        writeln!(file, "{}", json!({"path": request.path, "type": content_type, "body": body}))
            .unwrap();
    }

    let python = std::env::var("DSPY_TEST_PYTHON").expect("set DSPY_TEST_PYTHON");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/python/check_batches.py");
    let mut command = Command::new(python);
    command.arg("-B").arg(script).arg(file.path()).arg(setup.mock.server.base_url());
    let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let theirs = setup.mock.server.requests().split_off(ours.len());
    assert_eq!(routes(&ours), routes(&theirs));
    for request in theirs.iter().filter(|request| !request.body.is_null()) {
        let is_same = |own: &dspy_tests::Received| envelope(&own.body) == envelope(&request.body);
        assert!(ours.iter().any(is_same), "{}", request.body);
    }
}

/// A body without the id of an upload, or Gemini's inner requests, which its SDK writes its own way.
fn envelope(body: &serde_json::Value) -> serde_json::Value {
    let mut body = body.clone();
    body.get_mut("input_file_id").map(serde_json::Value::take);
    if let Some(rows) = body.pointer_mut("/batch/inputConfig/requests/requests") {
        rows.as_array_mut().unwrap().iter_mut().for_each(|row| row["request"] = json!({}));
    }
    body
}
