//! The batch APIs of OpenAI, Anthropic and Gemini, with the shapes that their SDKs read.
//!
//! A row is checked and answered as an ordinary request would be. Results come in reverse order.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Answer, Question, is_identifier, items, responder, text};
use crate::{MockServer, Received, Response};

const TIME: &str = "2027-01-04T12:00:00Z";

/// Something that goes wrong, once.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mishap {
    /// The next row is not answered in time.
    ExpiredRow,
    /// The next row meets an overloaded server.
    OverloadedRow,
    /// The next row has no result.
    MissingRow,
    /// The next batch is not created, and its request gets this status.
    Refused(u16),
    /// The next batch is created, and its request gets a 502 all the same.
    LostAnswer,
    /// The next batch is cancelled before it has answered any row.
    Cancelled,
    /// The next batch fails as a whole. Anthropic has no such state, and cancels it.
    Failed,
    /// The next poll gets a 503.
    FailedPoll,
}

#[derive(Clone, Copy, PartialEq)]
enum Vendor {
    OpenAi,
    Anthropic,
    Gemini,
}

struct Batch {
    vendor: Vendor,
    tag: String,
    rows: usize,
    /// Each result in the vendor's form, and whether it is a success.
    results: Vec<(Value, bool)>,
    polls: usize,
    early_end: Option<Mishap>,
}

struct State {
    respond: Box<dyn FnMut(&Received) -> Response + Send>,
    uploads: HashMap<String, Vec<Value>>,
    batches: Vec<Batch>,
    mishaps: VecDeque<Mishap>,
    is_holding: bool,
}

/// A server with the three batch APIs. A batch has ended when it is polled for the second time.
pub struct BatchMock {
    /// The server, for its models and the requests that it has had.
    pub server: MockServer,
    state: Arc<Mutex<State>>,
}

impl BatchMock {
    /// Starts a server on which `model` answers the rows that break no rule.
    pub async fn start(model: impl FnMut(&Question) -> Answer + Send + 'static) -> Self {
        let state = Arc::new(Mutex::new(State {
            respond: Box::new(responder(model, Arc::default())),
            uploads: HashMap::new(),
            batches: Vec::new(),
            mishaps: VecDeque::new(),
            is_holding: false,
        }));
        let shared = Arc::clone(&state);
        let server =
            MockServer::answering(move |request| shared.lock().unwrap().serve(request)).await;
        Self { server, state }
    }

    /// Has these things go wrong, in this order.
    pub fn expect(&self, mishaps: impl IntoIterator<Item = Mishap>) {
        self.state.lock().unwrap().mishaps.extend(mishaps);
    }

    /// Sets whether batches are kept from ending.
    pub fn hold(&self, is_holding: bool) {
        self.state.lock().unwrap().is_holding = is_holding;
    }

    /// How many rows each batch so far has had.
    pub fn sizes(&self) -> Vec<usize> {
        self.state.lock().unwrap().batches.iter().map(|batch| batch.rows).collect()
    }
}

impl State {
    fn serve(&mut self, request: &Received) -> Response {
        let path = request.path.split('?').next().unwrap();
        let parts: Vec<_> = path.split('/').skip(2).collect();
        let vendor =
            match ["anthropic-version", "x-goog-api-key"].map(|name| request.headers.get(name)) {
                [Some(_), _] => Vendor::Anthropic,
                [_, Some(_)] => Vendor::Gemini,
                _ => Vendor::OpenAi,
            };
        let body = &request.body;
        match parts[..] {
            ["files"] => self.upload(request),
            ["batches"] | ["messages", "batches"] if body.is_null() => self.list(vendor, request),
            ["batches"] => {
                let lines = self.uploads[text(&body["input_file_id"])].clone();
                assert!(lines.iter().all(|line| line["url"] == body["endpoint"]));
                let rows = lines.iter().map(|line| (&line["custom_id"], &line["body"]));
                let tag = &body["metadata"]["dspy_batch"];
                self.create(vendor, request, text(&body["endpoint"]), tag, rows.collect())
            }
            ["messages", "batches"] => {
                let rows = items(&body["requests"]).iter();
                let rows = rows.map(|row| (&row["custom_id"], &row["params"])).collect();
                self.create(vendor, request, "/v1/messages", &Value::Null, rows)
            }
            ["models", method] if method.ends_with(":batchGenerateContent") => {
                if request.bytes.len() > 20_000_000 {
                    return Response::error(400, "Request payload size exceeds the limit");
                }
                let rows = items(&body["batch"]["inputConfig"]["requests"]["requests"]).iter();
                let rows = rows.map(|row| (&row["metadata"]["key"], &row["request"])).collect();
                let path = path.replace(":batchGenerateContent", ":generateContent");
                self.create(vendor, request, &path, &body["batch"]["displayName"], rows)
            }
            ["batches", _] | ["messages", "batches", _] if self.happens(Mishap::FailedPoll) => {
                Response::error(503, "Try again.")
            }
            ["batches", id] | ["messages", "batches", id] => {
                self.batches[number(id)].polls += 1;
                Response::json(self.describe(number(id), request))
            }
            ["messages", "batches", id, "results"] => self.lines(number(id), |_| true),
            ["files", id, "content"] => {
                self.lines(number(id), |is_success| is_success == id.starts_with("output"))
            }
            ["files", id] => self.lines(number(id.trim_end_matches(":download")), |_| true),
            _ => panic!("{path} is no part of a batch API"),
        }
    }

    fn happens(&mut self, mishap: Mishap) -> bool {
        self.mishaps.pop_front_if(|next| *next == mishap).is_some()
    }

    fn upload(&mut self, request: &Received) -> Response {
        let content_type = request.headers["content-type"].to_str().unwrap();
        let boundary = content_type.strip_prefix("multipart/form-data; boundary=").unwrap();
        let form = format!("\r\n{}", str::from_utf8(&request.bytes).unwrap());
        let field = |name: &str| {
            let mut parts =
                form.split(&format!("\r\n--{boundary}")).collect::<Vec<_>>().into_iter();
            let part = parts.find(|part| part.contains(&format!("; name=\"{name}\""))).unwrap();
            part.split_once("\r\n\r\n").unwrap().1
        };
        assert_eq!(field("purpose"), "batch");
        let lines = field("file").lines().map(|line| serde_json::from_str(line).unwrap());
        let id = format!("file-{}", self.uploads.len());
        self.uploads.insert(id.clone(), lines.collect());
        Response::json(json!({
            "id": id, "object": "file", "bytes": form.len(), "created_at": 1_799_064_000,
            "filename": "rows.jsonl", "purpose": "batch", "status": "processed",
        }))
    }

    fn create(
        &mut self,
        vendor: Vendor,
        request: &Received,
        path: &str,
        tag: &Value,
        rows: Vec<(&Value, &Value)>,
    ) -> Response {
        if let Some(&Mishap::Refused(status)) = self.mishaps.front() {
            self.mishaps.pop_front();
            return Response::error(status, "No batch was made.");
        }
        let ids: HashSet<_> = rows.iter().map(|(id, _)| text(id)).collect();
        assert!(ids.len() == rows.len() && rows.iter().all(|(id, _)| is_identifier(id)));
        let early_end =
            self.mishaps.pop_front_if(|next| matches!(next, Mishap::Cancelled | Mishap::Failed));
        let mut results = Vec::new();
        for (id, body) in &rows {
            assert_ne!(body["stream"], true);
            let row = Received { path: path.into(), body: (*body).clone(), ..request.clone() };
            results.extend(match (early_end, vendor) {
                (None, _) => self.result(vendor, id, &row),
                (Some(_), Vendor::Anthropic) => {
                    Some((json!({"custom_id": id, "result": {"type": "canceled"}}), false))
                }
                (Some(_), _) => None,
            });
        }
        results.reverse();
        let tag = text(tag).into();
        self.batches.push(Batch { vendor, tag, rows: rows.len(), results, polls: 0, early_end });
        if self.happens(Mishap::LostAnswer) {
            return Response::error(502, "Bad gateway.");
        }
        Response::json(self.describe(self.batches.len() - 1, request))
    }

    fn result(&mut self, vendor: Vendor, id: &Value, row: &Received) -> Option<(Value, bool)> {
        if self.happens(Mishap::MissingRow) {
            return None;
        }
        let is_expired = self.happens(Mishap::ExpiredRow);
        let (status, body) = if is_expired || self.happens(Mishap::OverloadedRow) {
            (
                503,
                json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}),
            )
        } else {
            let response = (self.respond)(row);
            (response.status, serde_json::from_slice(&response.body()).unwrap())
        };
        let is_success = status == 200;
        let result = match vendor {
            Vendor::OpenAi if is_expired => {
                let error = json!({"code": "batch_expired", "message": "The window expired."});
                json!({"id": "row", "custom_id": id, "response": null, "error": error})
            }
            Vendor::OpenAi => {
                let response = json!({"status_code": status, "request_id": "", "body": body});
                json!({"id": "row", "custom_id": id, "response": response, "error": null})
            }
            Vendor::Anthropic if is_expired => {
                json!({"custom_id": id, "result": {"type": "expired"}})
            }
            Vendor::Anthropic if is_success => {
                json!({"custom_id": id, "result": {"type": "succeeded", "message": body}})
            }
            Vendor::Anthropic => {
                json!({"custom_id": id, "result": {"type": "errored", "error": body}})
            }
            Vendor::Gemini if is_success => json!({"metadata": {"key": id}, "response": body}),
            Vendor::Gemini => {
                let code = if status == 400 { 3 } else { 14 };
                let error = json!({"code": code, "message": body["error"]["message"]});
                json!({"metadata": {"key": id}, "error": error})
            }
        };
        Some((result, is_success))
    }

    fn describe(&self, number: usize, request: &Received) -> Value {
        let batch = &self.batches[number];
        let has_ended = batch.polls >= 2 && !self.is_holding;
        let either = |ended: Value, running: Value| if has_ended { ended } else { running };
        let id = format!("batch-{number}");
        let (status, state) = match batch.early_end {
            None => ("completed", "BATCH_STATE_SUCCEEDED"),
            Some(Mishap::Failed) => ("failed", "BATCH_STATE_FAILED"),
            Some(_) => ("cancelled", "BATCH_STATE_CANCELLED"),
        };
        match batch.vendor {
            Vendor::OpenAi => json!({
                "id": id, "object": "batch", "endpoint": "/v1/responses", "input_file_id": "file-0",
                "completion_window": "24h", "created_at": 1_799_064_000,
                "metadata": {"dspy_batch": batch.tag},
                "status": either(json!(status), json!("in_progress")),
                "output_file_id": either(json!(format!("output-{number}")), Value::Null),
                "error_file_id": either(json!(format!("errors-{number}")), Value::Null),
            }),
            Vendor::Anthropic => {
                let host = request.headers["host"].to_str().unwrap();
                let url = format!("http://{host}/v1/messages/batches/{id}/results");
                let ended = if has_ended { batch.rows } else { 0 };
                json!({
                    "id": id, "type": "message_batch", "created_at": TIME, "expires_at": TIME,
                    "processing_status": either(json!("ended"), json!("in_progress")),
                    "results_url": either(json!(url), Value::Null),
                    "request_counts": {
                        "processing": batch.rows - ended, "succeeded": ended,
                        "errored": 0, "canceled": 0, "expired": 0,
                    },
                })
            }
            Vendor::Gemini => {
                let results = Vec::from_iter(batch.results.iter().map(|(result, _)| result));
                // Both forms of output get their turn.
                let output = match number % 2 {
                    0 => json!({"inlinedResponses": {"inlinedResponses": results}}),
                    _ => json!({"responsesFile": format!("files/{id}")}),
                };
                let metadata = json!({
                    "displayName": batch.tag, "createTime": TIME,
                    "state": either(json!(state), json!("BATCH_STATE_RUNNING")),
                    "output": either(output, Value::Null),
                });
                let mut operation = json!({"name": format!("batches/{id}"), "metadata": metadata, "done": has_ended});
                if has_ended && batch.early_end == Some(Mishap::Failed) {
                    operation["error"] = json!({"code": 9, "message": "The batch failed."});
                }
                operation
            }
        }
    }

    fn list(&self, vendor: Vendor, request: &Received) -> Response {
        let numbers = (0..self.batches.len()).rev();
        let numbers = numbers.filter(|number| self.batches[*number].vendor == vendor);
        let batches = Vec::from_iter(numbers.map(|number| self.describe(number, request)));
        Response::json(match vendor {
            Vendor::Gemini => json!({ "operations": batches }),
            _ => json!({"object": "list", "data": batches, "has_more": false}),
        })
    }

    fn lines(&self, number: usize, is_wanted: impl Fn(bool) -> bool) -> Response {
        let batch = &self.batches[number];
        let results = batch.results.iter().filter(|(_, is_success)| is_wanted(*is_success));
        let line = |(result, _): &(Value, bool)| {
            let mut result = result.clone();
            if let Some(metadata) = result.as_object_mut().unwrap().remove("metadata") {
                result["key"] = metadata["key"].clone();
            }
            format!("{result}\n")
        };
        Response::bytes(String::from_iter(results.map(line))).split(1000)
    }
}

/// The number at the end of an id.
fn number(id: &str) -> usize {
    id.rsplit('-').next().unwrap().parse().unwrap()
}
