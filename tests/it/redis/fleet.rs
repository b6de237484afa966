//! Real processes. Each test runs itself again as its replicas.

use futures_util::future::join_all;

use super::*;

const QUOTA: usize = 12;

fn start_replica(test: &str, name: &str, server: &Server, model: &MockServer) -> Process {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", &format!("redis::fleet::{test}")]).stdout(Stdio::null());
    command.env("DSPY_TEST_REPLICA", [name, &server.url(), &model.base_url()].join(" "));
    Process(command.spawn().unwrap())
}

/// The name and context of this process, if it is a replica.
fn as_replica() -> Option<(String, Context)> {
    let settings = std::env::var("DSPY_TEST_REPLICA").ok()?;
    let [name, redis, model] = settings.split(' ').collect::<Vec<_>>()[..] else { return None };
    let redis = connect(redis);
    let lm =
        Lm::builder("openai-compatible/mock").base_url(model).requests_per_minute(QUOTA as u32);
    let lm = lm.shared_limits(&redis, "fleet").build().unwrap();
    Some((name.into(), Context::new(lm).with_cache(Cache::redis(&redis))))
}

async fn succeeds(mut replica: Process) -> bool {
    let wait = tokio::task::spawn_blocking(move || replica.0.wait().unwrap().success());
    wait.await.unwrap()
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn two_processes_pay_once_share_a_quota_and_outlive_redis() {
    if let Some((name, cx)) = as_replica() {
        let (cx, heard) = listen(&cx.with_budget(Budget::time(Duration::from_secs(30))));
        let cx = &cx;
        join_all((0..4).map(|n| async move { ask(cx, &format!("common {n}")).await })).await;
        let own: Vec<_> = (0..8).map(|n| format!("{name} {n}")).collect();
        let over_quota = async {
            join_all(own.iter().map(|text| ask(cx, text))).await;
            std::future::pending::<()>().await
        };
        let outage = async {
            while heard.lock().unwrap().is_empty() {
                tokio::time::sleep(Duration::from_millis(50)).await;
                let free = cx.with_budget(Budget::calls(0));
                drop(free.chat([Message::user("common 0")]).await);
            }
        };
        tokio::select! { () = over_quota => {}, () = outage => {} }
        let roomier = cx.lm().to_builder().requests_per_minute(1000).build().unwrap();
        ask(&cx.with_lm(roomier), &format!("after {name}")).await;
        return assert_eq!(heard.lock().unwrap().len(), 1);
    }
    let mut server = Server::start();
    let model = model(Duration::from_millis(300)).await;
    let test = "two_processes_pay_once_share_a_quota_and_outlive_redis";
    let replicas = ["a", "b"].map(|name| start_replica(test, name, &server, &model));
    until(|| model.requests().len() >= QUOTA).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(model.requests().len(), QUOTA);

    server.kill();
    assert_eq!(join_all(replicas.map(succeeds)).await, [true, true]);
    let requests = model.requests();
    let count =
        |word| requests.iter().filter(|request| request.body.to_string().contains(word)).count();
    assert_eq!((count("common"), count("after")), (4, 2));
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn a_killed_process_soon_loses_its_lease() {
    if let Some((_, cx)) = as_replica() {
        return assert!(!ask(&cx, "Hello").await);
    }
    let script = [Response::chat("Hi").delay(Duration::from_secs(60)), Response::chat("Hi")];
    let server = Server::start();
    let model = MockServer::start(script).await;
    let test = "a_killed_process_soon_loses_its_lease";
    let doomed = start_replica(test, "a", &server, &model);
    until(|| model.requests().len() == 1).await;
    let heir = start_replica(test, "b", &server, &model);
    tokio::time::sleep(Duration::from_millis(500)).await;
    assert_eq!(model.requests().len(), 1);

    drop(doomed);
    let started = Instant::now();
    assert!(succeeds(heir).await && started.elapsed() < Duration::from_secs(6));
}
