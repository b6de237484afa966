//! Each client as a function from the input text to the typed answer, with default settings.

use std::rc::Rc;

use dspy::prelude::*;
use futures_util::future::LocalBoxFuture;
use rstructor::RequestExt;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::tasks::{Task, Text};

pub type Client<T> = Box<dyn Fn(String) -> LocalBoxFuture<'static, <T as Signature>::Output>>;

pub fn client<T: Task, S: 'static>(
    state: S,
    call: impl AsyncFn(&S, String) -> T::Output + 'static,
) -> Client<T> {
    let shared = Rc::new((state, call));
    Box::new(move |text| {
        let shared = Rc::clone(&shared);
        Box::pin(async move { shared.1(&shared.0, text).await })
    })
}

pub fn dspy<T: Task>(base_url: &str, enforcement: dspy::Enforcement) -> Client<T> {
    let lm = Lm::builder("openai-compatible/model")
        .base_url(base_url)
        .api_key("test-key")
        .enforcement(enforcement);
    let state = (Context::new(lm.build().unwrap()), Predict::<T>::new());
    client::<T, _>(state, async |(cx, predict), text| {
        predict.call(cx, Text { text }).await.unwrap().into_inner()
    })
}

pub fn rstructor<T: Task>(base_url: &str) -> Client<T> {
    let openai = rstructor::OpenAIClient::new("test-key").unwrap().base_url(base_url);
    client::<T, _>(openai, async |openai, text| {
        openai.with_system(T::INSTRUCTION).extract(&text).await.unwrap()
    })
}

#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    messages: [Turn<&'a str>; 2],
    response_format: &'a RawValue,
}

#[derive(Serialize, Deserialize)]
struct Turn<S> {
    role: S,
    content: S,
}

#[derive(Deserialize)]
struct Completion {
    choices: [Choice; 1],
}

#[derive(Deserialize)]
struct Choice {
    message: Turn<String>,
}

/// reqwest and serde alone, with a `response_format` that is built once.
pub fn bare<T: Task>(base_url: &str, response_format: &serde_json::Value) -> Client<T> {
    let format = serde_json::value::to_raw_value(response_format).unwrap();
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    client::<T, _>(
        (http, format!("{base_url}/chat/completions"), format),
        async |(http, url, format), text| {
            let messages = [
                Turn { role: "system", content: T::INSTRUCTION },
                Turn { role: "user", content: &text },
            ];
            let request = Request { model: "model", messages, response_format: format };
            let response =
                http.post(url).bearer_auth("test-key").json(&request).send().await.unwrap();
            serde_json::from_str(
                &response.json::<Completion>().await.unwrap().choices[0].message.content,
            )
            .unwrap()
        },
    )
}
