//! A model picks the route, and Rust takes it.
//!
//! `cargo run --release --example workflow_router -- "I was charged twice this month."`

use std::collections::BTreeMap;

use dspy::prelude::*;

#[signature]
enum Topic {
    Billing,
    Technical,
    General,
}

sig!(
    /// Classify the topic of a support ticket.
    Route: ticket -> topic: Topic
);
sig!(Respond: ticket -> reply);

#[derive(Parameters)]
struct Router {
    route: Predict<Route>,
    desks: BTreeMap<String, BoxModule<RespondInput, RespondOutput>>,
    front_desk: Predict<Respond>,
}

impl Router {
    fn new() -> Self {
        let billing = Predict::<Respond>::new()
            .instruction("Reply to the customer's billing ticket in two sentences.")
            .require("no refund is promised", |_, out| !out.reply.contains("will refund"));
        let technical = ChainOfThought::<Respond>::new()
            .instruction("Reply to the customer with the one fix that is most likely to work.");
        Self {
            route: Predict::new(),
            desks: BTreeMap::from([
                ("Billing".into(), billing.boxed()),
                ("Technical".into(), technical.boxed()),
            ]),
            front_desk: Predict::new().instruction("Reply to the customer in two sentences."),
        }
    }
}

impl Module for Router {
    type Input = String;
    type Output = (Topic, String);

    async fn forward(&self, cx: &Context, ticket: String) -> Result<Self::Output> {
        let topic = self.route.call(cx, RouteInput::new(&ticket)).await?.topic;
        let out = match self.desks.get(&format!("{topic:?}")) {
            Some(desk) => desk.call(cx, RespondInput { ticket }).await?,
            None => self.front_desk.call(cx, RespondInput { ticket }).await?,
        };
        Ok((topic, out.into_inner().reply))
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let cx = Context::new(dspy_examples::lm()?).with_budget(Budget::tokens(2_000));
    let out = Router::new()
        .call(&cx, dspy_examples::argument_or("I was charged twice this month."))
        .await?;
    let route: Vec<_> = out.trace().calls().map(|call| call.predictor()).collect();
    let (topic, reply) = &*out;
    println!("{topic:?} ({})\n{reply}", route.join(" -> "));
    Ok(())
}
