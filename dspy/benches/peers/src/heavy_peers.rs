//! The peers that are slow to build: rig and dspy-rs.

use std::sync::Arc;

use dspy_rs::{Example, LM, Predict, Predictor, Signature};
use rig::prelude::AgentBuilder;
use rig::providers::openai::OpenAIConfig;
use serde_json::Value;

use crate::clients::{Client, client};
use crate::tasks::{Currency, Item, Payment, Sentiment, Small, Task, Vendor};

pub fn rig<T: Task>(base_url: &str) -> Client<T> {
    let model = OpenAIConfig::new("test-key").with_base_url(base_url).client().chat("model");
    let agent = AgentBuilder::new(model).preamble(T::INSTRUCTION).build();
    client::<T, _>(agent, async |agent, text| agent.prompt_typed(text).await.unwrap().output)
}

#[Signature]
struct Classify {
    /// Classify the sentiment.
    #[input]
    text: String,
    #[output]
    sentiment: Sentiment,
    #[output]
    confidence: f64,
}

#[Signature]
struct Extract {
    /// Extract the invoice.
    #[input]
    text: String,
    #[output]
    number: String,
    #[output]
    vendor: Vendor,
    #[output]
    currency: Currency,
    #[output]
    items: Vec<Item>,
    #[output]
    payment: Payment,
    #[output]
    total: f64,
}

/// The answer between the field markers that dspy-rs asks for.
pub fn marked_answer<T: Task>() -> String {
    let Ok(Value::Object(fields)) = serde_json::to_value(T::answer()) else { unreachable!() };
    let section = |(name, value): (String, Value)| match value {
        Value::String(text) if name == "number" => format!("[[ ## {name} ## ]]\n{text}\n\n"),
        json => format!("[[ ## {name} ## ]]\n{json}\n\n"),
    };
    fields.into_iter().map(section).collect::<String>() + "[[ ## completed ## ]]"
}

pub async fn dspy_rs<T: Task>(base_url: &str) -> Client<T> {
    let lm = LM::builder().model("model".into()).base_url(base_url.into());
    let lm = Arc::new(lm.api_key("test-key".into()).build().await.unwrap());
    let is_small = T::NAME == <Small as dspy::Signature>::NAME;
    let predict =
        if is_small { Predict::new(Classify::new()) } else { Predict::new(Extract::new()) };
    client::<T, _>((lm, predict), async |(lm, predict), text| {
        let input =
            Example::new([("text".into(), text.into())].into(), vec!["text".into()], vec![]);
        let fields = predict.forward_with_config(input, Arc::clone(lm)).await.unwrap().data;
        serde_json::from_value(fields.into_iter().collect()).unwrap()
    })
}
