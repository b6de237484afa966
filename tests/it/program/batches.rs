//! A batch among panics, dead keys and slow inputs.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Provider, Reply, Request};
use futures_util::StreamExt;
use tokio::time::{Instant, sleep, timeout};

use crate::common::{Qa, QaInput, QaOutput, answer};

fn numbered(count: usize) -> impl Iterator<Item = QaInput> + Send {
    (0..count).map(|number| QaInput::new(format!("<{number}>")))
}

fn number_in(request: &Request) -> usize {
    let text = request.messages.last().unwrap().text();
    text.split(['<', '>']).find_map(|piece| piece.parse().ok()).unwrap()
}

/// Answers each input with its number.
fn echo() -> Scripted {
    Scripted::new().otherwise(|request| Ok(Reply::new(answer(&number_in(request).to_string()))))
}

#[tokio::test]
async fn a_panic_fails_only_its_own_row() {
    let qa = Predict::<Qa>::new;
    let faulty_provider = Scripted::new().otherwise(|request| {
        assert_ne!(number_in(request), 3, "a bug");
        Ok(Reply::new(answer("fine")))
    });
    let reward = |_: &QaInput, output: &QaOutput| {
        assert_ne!(output.answer, "3", "a bug");
        1.0
    };
    let before = qa().before(|_, input| {
        assert_ne!(input.question, "<3>", "a bug");
        Ok(())
    });
    let after = qa().after(|_, output| {
        assert_ne!(output.answer, "3", "a bug");
        Ok(())
    });
    let programs = [
        qa().lm(faulty_provider.lm()).boxed(),
        BestOfN::new(qa(), 1, reward).boxed(),
        before.boxed(),
        after.boxed(),
    ];
    for program in programs {
        let plain = echo().context();
        for cx in [plain.with_cache(Cache::memory()).with_budget(Budget::tokens(100_000)), plain] {
            let mut results = program.batch(&cx, numbered(20)).await;
            let error = results.remove(3).unwrap_err();
            assert!(error.is_panic() && error.to_string().contains("a bug"), "{error}");
            assert_eq!(results.iter().flatten().count(), 19);
        }
    }
}

#[tokio::test]
async fn a_check_that_panics_fails_only_its_own_row() {
    fn has_two(pair: &Pair) -> Result<(), String> {
        if pair.items[1] > 0 { Ok(()) } else { Err("the second is zero".into()) }
    }
    #[signature(check = has_two)]
    struct Pair {
        items: Vec<u32>,
    }
    sig!(Pairs: question -> answer: Pair);

    let model = Scripted::new().otherwise(|request| {
        let is_short = request.messages.iter().any(|message| message.text().contains("<3>"));
        let items = if is_short { "[1]" } else { "[1, 2]" };
        Ok(Reply::new(format!(r#"{{"answer": {{"items": {items}}}}}"#)))
    });
    let inputs = numbered(20).map(|input| PairsInput::new(input.question));
    let mut results = Predict::<Pairs>::new().batch(&model.context(), inputs).await;
    assert!(results.remove(3).unwrap_err().usage().total_tokens() > 0);
    assert_eq!(results.iter().flatten().count(), 19);
}

#[tokio::test]
async fn a_dead_key_stops_the_sending() {
    for kind in [ErrorKind::Auth, ErrorKind::Quota] {
        let model = Scripted::new().otherwise(move |request| match number_in(request) {
            ..100 => Ok(Reply::new(answer("fine"))),
            _ => Err(Error::new(kind, "no more")),
        });
        let results = Predict::<Qa>::new().batch(&model.context(), numbered(5000)).await;
        assert_eq!((results.len(), results.iter().flatten().count()), (5000, 100));
        assert!(results[100..].iter().all(|result| result.as_ref().unwrap_err().kind() == kind));
        assert!(model.calls() < 116, "{}", model.calls());
    }
}

#[tokio::test]
async fn inputs_that_are_forbidden_now_and_then_do_not_stop_it() {
    let model = Scripted::new().otherwise(|request| match number_in(request) % 3 {
        0 => Ok(Reply::new(answer("fine"))),
        _ => Err(Error::new(ErrorKind::Auth, "not this one")),
    });
    let results = Predict::<Qa>::new().batch(&model.context(), numbered(300)).await;
    assert_eq!((model.calls(), results.iter().flatten().count()), (300, 100));
}

/// Takes a second, or a hundred for one input in a hundred.
struct Uneven;

impl Provider for Uneven {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        let seconds = if number_in(request) % 100 == 50 { 100 } else { 1 };
        sleep(Duration::from_secs(seconds)).await;
        Ok(Reply::new(answer("fine")))
    }
}

#[tokio::test(start_paused = true)]
async fn slow_inputs_do_not_hold_up_the_others() {
    let plain = Context::new(Lm::custom("uneven", Uneven).build().unwrap());
    let qa = Predict::<Qa>::new();
    // The calls take 9,950 s in all, so eight at a time cannot take less than this.
    let least = 9950 / 8;
    for cx in [plain.with_cache(Cache::memory()), plain.with_budget(Budget::tokens(1 << 40)), plain]
    {
        let started = Instant::now();
        assert_eq!(qa.batch(&cx, numbered(5000)).map(Result::unwrap).count().await, 5000);
        let seconds = started.elapsed().as_secs();
        assert!((least..least * 11 / 10).contains(&seconds), "{seconds}");
    }
}

/// Never answers the input with this number.
struct StuckOn(usize);

impl Provider for StuckOn {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        if number_in(request) == self.0 {
            std::future::pending::<()>().await;
        }
        Ok(Reply::new(answer("fine")))
    }
}

#[tokio::test(start_paused = true)]
async fn a_bounded_number_of_results_wait_behind_a_stuck_input() {
    for (stuck, waiting) in [(0, 8), (1000, 1024)] {
        let cx = Context::new(Lm::custom("stuck", StuckOn(stuck)).build().unwrap());
        let read = AtomicUsize::new(0);
        let inputs = numbered(usize::MAX).inspect(|_| _ = read.fetch_add(1, Ordering::Relaxed));
        let qa = Predict::<Qa>::new();
        let reading = qa.batch(&cx, inputs).concurrency(2).count();
        assert!(timeout(Duration::from_secs(60), reading).await.is_err());
        assert_eq!(read.load(Ordering::Relaxed), stuck + waiting);
    }
}
