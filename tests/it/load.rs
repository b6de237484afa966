//! The stress benchmark, at a size that takes seconds.

#[path = "../../dspy/benches/stress/call.rs"]
mod call;
#[path = "../../dspy/benches/stress/mock.rs"]
mod mock;
#[path = "../../dspy/benches/stress/run.rs"]
mod run;

use std::time::Duration;

use dspy::ErrorKind;

use self::call::Ending;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_accounts_hold_under_faults_and_cancellation() {
    let plan = run::Plan { seed: 7, calls: 2000, in_flight: 64, timeout: Duration::from_secs(1) };
    let listener = mock::listen().unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(mock::serve(listener, plan.seed, plan.calls, plan.in_flight));
    let totals = run::run(plan, &origin, |_, _| {}).await;

    assert!(totals.exact > totals.late && totals.abandoned > 0, "{totals:#?}");
    let failures = [ErrorKind::Budget, ErrorKind::Truncated, ErrorKind::Protocol];
    for ending in failures.map(Ending::Failed).into_iter().chain([Ending::Right, Ending::Twins]) {
        assert!(totals.endings.contains_key(&ending), "no {ending:?} in {totals:#?}");
    }
}
