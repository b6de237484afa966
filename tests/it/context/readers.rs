//! A batch or a stream stands still while its reader has an item. The reader's own calls must not
//! wait for what that holds.

use std::time::Duration;

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Exa, Nearest, Price};
use dspy_tests::{MockServer, Response};
use futures_util::future::join;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::common::{Qa, QaOutput, answer, question};

const PATIENCE: Duration = Duration::from_secs(30);
const SLOW: Duration = Duration::from_millis(200);

/// Gives an update while its module is in the middle of a call.
#[derive(Parameters)]
struct Beside<M: Module> {
    module: M,
    talker: Predict<Qa>,
    #[parameters(skip)]
    after: Duration,
}

impl<M: Module> Module for Beside<M> {
    type Input = M::Input;
    type Output = M::Output;

    async fn forward(&self, cx: &Context, input: M::Input) -> Result<M::Output> {
        let talk = async {
            sleep(self.after).await;
            self.talker.call(cx, question()).await.unwrap();
        };
        Ok(join(self.module.call(cx, input), talk).await.0?.into_inner())
    }
}

async fn call_while_streaming<M>(module: M, cx: &Context, input: M::Input, after: Duration)
where
    M: Module<Input: Clone>,
{
    let free = Scripted::always(answer("a")).builder("free").price(Price::FREE).build().unwrap();
    let beside = Beside { module, talker: Predict::new().lm(free), after };
    let mut updates = beside.stream(cx, input.clone());
    assert!(matches!(updates.next().await, Some(Ok(Update::Text { .. }))));
    timeout(PATIENCE, beside.module.call(cx, input)).await.unwrap().unwrap();
    while let Some(update) = updates.next().await {
        update.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_does_not_hold_the_first_embedding_of_demos() {
    let slow = Embedder::custom("slow", |texts: Vec<String>| async move {
        sleep(SLOW).await;
        Ok(vec![vec![1.0]; texts.len()])
    });
    let nearest = Nearest::new(1).embedder(&slow.build().unwrap());
    let mut qa = Predict::<Qa>::new().demo(question(), QaOutput { answer: "a".into() });
    qa.visit_mut("", &mut |_, predictor| predictor.tuning_mut().nearest = Some(nearest.clone()));
    // The query is embedded first, and then the demos.
    let cx = Scripted::always(answer("a")).context();
    call_while_streaming(qa, &cx, question(), SLOW * 3 / 2).await;
}

#[tokio::test]
async fn a_stream_does_not_hold_the_slot_of_a_call_that_reports_no_progress() {
    let server = MockServer::answering(|_| Response::chat(&answer("a")).delay(SLOW)).await;
    let cx = Context::new(server.lm().concurrency(1).build().unwrap());
    call_while_streaming(Majority::new(Predict::<Qa>::new(), 1), &cx, question(), SLOW / 4).await;
}

#[tokio::test]
async fn neither_holds_what_was_set_aside_for_exa() {
    let found = json!({"results": [], "costDollars": {"total": 0.0001}});
    let server = MockServer::answering(move |_| Response::json(found.clone()).delay(SLOW)).await;
    let exa = Exa::builder().base_url(server.base_url()).api_key("k").build().unwrap();
    // There is room for one search at a time.
    let cx = Scripted::new().context().with_budget(Budget::usd(0.02));
    let search = Retrieve::new(exa, 2);
    let mut batch = search.batch(&cx, ["a", "b", "c"].map(Into::into));
    batch.next().await.unwrap().unwrap();
    timeout(PATIENCE, search.call(&cx, "mine".into())).await.unwrap().unwrap();
    drop(batch);
    call_while_streaming(search, &cx, "a".into(), Duration::ZERO).await;
}
