//! Makes the calls, then holds the client's accounts against the server's. It panics at a fault.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use dspy::prelude::*;
use tokio::task::JoinSet;

use super::call::{self, Double, Ending, MAX_TOKENS, Seen, TOKENS_A_DOLLAR};
use super::mock::{GATE, Served};

/// This many calls in a row share a budget.
const GROUP: usize = 50;
/// About two thirds of what a group needs.
const TIGHT_TOKENS: u64 = 1000;
const PLENTY: u64 = 1 << 50;

#[derive(Debug, Clone, Copy)]
pub struct Plan {
    pub seed: u64,
    pub calls: usize,
    pub in_flight: usize,
    pub timeout: Duration,
}

#[derive(Debug, Default)]
pub struct Totals {
    pub endings: HashMap<Ending, usize>,
    pub requests: u64,
    pub tokens_delivered: u64,
    pub tokens_charged: u64,
    /// Cancelled with a request on its way.
    pub abandoned: usize,
    /// Completed, with the same usage as the server delivered.
    pub exact: usize,
    /// Completed after timing out on a reply that the server did send, only late.
    pub late: usize,
}

/// The budget of a group, and the most tokens that it allows.
fn group_budget(group: usize) -> (Budget, u64) {
    match group % 20 {
        0 => (Budget::usd(TIGHT_TOKENS as f64 / TOKENS_A_DOLLAR), TIGHT_TOKENS),
        1 => (Budget::tokens(TIGHT_TOKENS), TIGHT_TOKENS),
        _ => (Budget::tokens(PLENTY), PLENTY),
    }
}

struct Work {
    root: Context,
    predict: Predict<Double>,
    cache: Cache,
    /// The next call's number, and its group's context.
    next: Mutex<(usize, Context)>,
    seen: Mutex<Vec<Seen>>,
}

impl Work {
    fn take(&self) -> (usize, Context) {
        let (next, group) = &mut *self.next.lock().unwrap();
        if next.is_multiple_of(GROUP) {
            *group = self.root.with_budget(group_budget(*next / GROUP).0);
        }
        *next += 1;
        (*next - 1, group.clone())
    }
}

/// `on_start` hears the number of each call as it starts.
pub async fn run(plan: Plan, origin: &str, on_start: fn(Plan, usize)) -> Totals {
    let lm = Lm::builder("openai-compatible/mock").base_url(format!("{origin}/v1"));
    let lm = lm.max_tokens(MAX_TOKENS).timeout(plan.timeout).price(dspy::Price::new(1.0, 1.0));
    let lm = lm.concurrency(plan.in_flight).tokens_per_minute(PLENTY).build().unwrap();
    fill_every_slot(&lm, plan.in_flight).await;

    let root = Context::new(lm.clone()).with_budget(Budget::tokens(PLENTY).and(Budget::usd(1e9)));
    let work = Arc::new(Work {
        next: Mutex::new((0, root.clone())),
        root,
        predict: Predict::new(),
        cache: Cache::memory_with_limit(1 << 20),
        seen: Mutex::new(vec![Seen::default(); plan.calls]),
    });
    // More callers than slots, so that some always wait for one.
    let callers = (0..plan.in_flight * 5 / 4).map(|_| {
        let work = Arc::clone(&work);
        async move {
            while let Some((number, cx)) =
                Some(work.take()).filter(|(number, _)| *number < plan.calls)
            {
                on_start(plan, number);
                let mut rng = fastrand::Rng::with_seed(!plan.seed ^ (number as u64) << 8);
                let seen = call::make(&cx, &work.predict, &work.cache, number, &mut rng).await;
                work.seen.lock().unwrap()[number] = seen;
            }
        }
    });
    callers.collect::<JoinSet<_>>().join_all().await;
    fill_every_slot(&lm, plan.in_flight).await;

    let client = dspy::reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let served = client.get(origin).send().await.unwrap().bytes().await.unwrap();
    let served: Vec<Served> = serde_json::from_slice(&served).unwrap();
    let totals = audit(&work.seen.lock().unwrap(), &served);
    let spent = PLENTY - work.root.remaining().tokens.unwrap();
    assert_eq!(spent, totals.tokens_charged, "a reservation has leaked");
    totals
}

/// The server answers none of these until all are in flight, so one leaked slot fails them all.
async fn fill_every_slot(lm: &Lm, slots: usize) {
    let patient = lm.to_builder().timeout(Duration::from_secs(120)).build().unwrap();
    let cx = Context::new(patient);
    let predict = Predict::<Double>::new();
    let calls = (0..slots).map(|_| {
        let cx = cx.clone();
        let predict = predict.clone();
        async move { predict.call(&cx, call::input(GATE)).await.map(drop) }
    });
    let all = calls.collect::<JoinSet<_>>().join_all();
    let results = tokio::time::timeout(Duration::from_secs(100), all).await;
    results.expect("a slot has leaked").into_iter().for_each(Result::unwrap);
}

fn audit(seen: &[Seen], served: &[Served]) -> Totals {
    let mut totals = Totals::default();
    for (number, (seen, &[requests, broken, delivered])) in seen.iter().zip(served).enumerate() {
        let check = |holds: bool, rule: &str| {
            assert!(holds, "call {number}: {rule}: {seen:?} against {:?}", served[number]);
        };
        let ending = seen.ending.expect("a call never ended");
        check(requests <= seen.sent, "every request is counted");
        check(seen.tokens <= delivered, "no usage is made up");
        check(delivered <= seen.charged, "all that was delivered is charged");
        match ending {
            Ending::Cancelled => totals.abandoned += usize::from(seen.sent > seen.ended),
            Ending::Twins => {}
            _ if seen.broken > broken => totals.late += 1,
            _ => {
                check(seen.tokens == delivered, "usage is what was delivered");
                totals.exact += 1;
            }
        }
        *totals.endings.entry(ending).or_default() += 1;
        totals.requests += u64::from(requests);
        totals.tokens_delivered += u64::from(delivered);
        totals.tokens_charged += u64::from(seen.charged);
    }
    for (group, seen) in seen.chunks(GROUP).enumerate() {
        let (budget, most) = group_budget(group);
        let charged: u64 = seen.iter().map(|call| u64::from(call.charged)).sum();
        assert!(charged <= most, "group {group} was charged {charged} tokens under {budget:?}");
    }
    totals
}
