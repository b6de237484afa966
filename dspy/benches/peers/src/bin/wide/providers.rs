//! Each wire format, over loopback HTTP.

use dspy::prelude::*;
use serde_json::{Value, json};

use crate::decoding::{Order, OrderInput, clean_order};
use crate::mock::Mock;
use crate::table::row;

sig!(pub Qa: question -> answer);
sig!(Describe: picture: Image -> answer);

pub const ANSWER: &str = r#"{"answer":"Yes."}"#;
/// About one token.
const PIECE_BYTES: usize = 4;

struct Api {
    prefix: &'static str,
    whole: fn(&str) -> Value,
    piece: fn(&str) -> Value,
    closing: fn(&str) -> Vec<Value>,
    frame: fn(Value) -> String,
}

fn event(data: Value) -> String {
    format!("data: {data}\n\n")
}

fn response(text: &str) -> Value {
    let content = json!([{"type": "output_text", "text": text}]);
    json!({"status": "completed", "output": [{"type": "message", "role": "assistant", "content": content}]})
}

fn candidate(text: &str, finish: Option<&str>) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": finish}]})
}

fn ollama_line(text: &str, done: bool) -> Value {
    json!({"model": "model", "message": {"role": "assistant", "content": text}, "done": done})
}

static APIS: [Api; 5] = [
    Api {
        prefix: "openai-compatible",
        whole: |text| json!({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}),
        piece: |text| json!({"choices": [{"index": 0, "delta": {"content": text}}]}),
        closing: |_| vec![json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})],
        frame: event,
    },
    Api {
        prefix: "openai",
        whole: response,
        piece: |text| json!({"type": "response.output_text.delta", "output_index": 0, "delta": text}),
        closing: |text| vec![json!({"type": "response.completed", "response": response(text)})],
        frame: event,
    },
    Api {
        prefix: "anthropic",
        whole: |text| json!({"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}),
        piece: |text| json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}),
        closing: |_| {
            let stop = json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}});
            vec![stop, json!({"type": "message_stop"})]
        },
        frame: event,
    },
    Api {
        prefix: "gemini",
        whole: |text| candidate(text, Some("STOP")),
        piece: |text| candidate(text, None),
        closing: |_| vec![candidate("", Some("STOP"))],
        frame: event,
    },
    Api {
        prefix: "ollama",
        whole: |text| ollama_line(text, true),
        piece: |text| ollama_line(text, false),
        closing: |_| vec![ollama_line("", true)],
        frame: |line| format!("{line}\n"),
    },
];

pub fn context(prefix: &str, mock: &Mock) -> Context {
    let lm = Lm::builder(format!("{prefix}/model")).base_url(&mock.base_url).api_key("test-key");
    Context::new(lm.max_retries(0).build().unwrap())
}

impl Api {
    fn answering(&self, text: &str) -> Context {
        context(self.prefix, &Mock::with_body(&(self.whole)(text).to_string()))
    }

    fn streaming(&self, text: &str) -> Context {
        let pieces =
            text.as_bytes().chunks(PIECE_BYTES).map(|piece| str::from_utf8(piece).unwrap());
        let events = pieces.map(self.piece).chain((self.closing)(text)).map(self.frame);
        let mut body = String::from_iter(events);
        if self.prefix == "openai-compatible" {
            body += "data: [DONE]\n\n";
        }
        context(self.prefix, &Mock::with_body(&body))
    }
}

pub fn prose(kilobytes: usize) -> String {
    "The tide rises twice a day, and so does the river.".repeat(20 * kilobytes)
}

pub fn call<M: Module<Input: Clone>>(
    cx: Context,
    module: M,
    input: M::Input,
) -> impl AsyncFn() -> Result<()> {
    async move || module.call(&cx, input.clone()).await.map(drop)
}

fn stream<M: Module<Input: Clone>>(
    cx: Context,
    module: M,
    input: M::Input,
) -> impl AsyncFn() -> Result<()> {
    async move || {
        let mut updates = module.stream(&cx, input.clone());
        while updates.next().await.transpose()?.is_some() {}
        Ok(())
    }
}

pub async fn rows() {
    let long_answer = |n| json!({"answer": prose(n)}).to_string();
    for api in &APIS {
        let name = |job: &str| format!("`{}`: {job}", api.prefix);
        row(&name("n KB in and n KB out"), 100, |n| {
            call(api.answering(&long_answer(n)), Predict::<Qa>::new(), QaInput::new(prose(n)))
        })
        .await;
        row(&name("stream n KB of text"), 100, |n| {
            stream(api.streaming(&long_answer(n)), Predict::<Qa>::new(), QaInput::new("Why?"))
        })
        .await;
        row(&name("an image of n KB"), 500, |n| {
            let picture = Image::from_bytes(b"\x89PNG".repeat(n * 250)).unwrap();
            call(api.answering(ANSWER), Predict::<Describe>::new(), DescribeInput::new(picture))
        })
        .await;
    }
    row("`openai-compatible`: stream n items of 55 bytes", 1800, |n| {
        stream(APIS[0].streaming(&clean_order(n)), Predict::<Order>::new(), OrderInput::new("Go."))
    })
    .await;
}
