//! The shared cache, quota and budgets, against a real `redis-server` that each test starts and kills.

mod budget;
mod cache;
mod fleet;
mod journal;
mod quota;

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use dspy::Redis;
use dspy::prelude::*;
use dspy_tests::{MockServer, Response};

const PASSWORD: &str = "hunter2-hunter2";

/// A process that is killed when this is dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

struct Server {
    port: u16,
    process: Option<Process>,
}

impl Server {
    fn start() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = Self { port, process: None };
        server.restart();
        server
    }

    fn restart(&mut self) {
        self.kill();
        let binary = std::env::var("DSPY_TEST_REDIS_SERVER").expect("set DSPY_TEST_REDIS_SERVER");
        let mut command = Command::new(binary);
        command.args(["--bind", "127.0.0.1", "--save", "", "--requirepass", PASSWORD, "--port"]);
        command.arg(self.port.to_string()).stdout(Stdio::null());
        self.process = Some(Process(command.spawn().unwrap()));
        let started = Instant::now();
        while TcpStream::connect(("127.0.0.1", self.port)).is_err() {
            assert!(started.elapsed().as_secs() < 20, "redis-server did not start");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn kill(&mut self) {
        self.process = None;
    }

    fn url(&self) -> String {
        format!("redis://:{PASSWORD}@127.0.0.1:{}", self.port)
    }

    /// A connection of its own, as another process would have.
    fn connect(&self) -> Redis {
        connect(&self.url())
    }
}

/// A busy test machine is no outage.
fn connect(url: &str) -> Redis {
    Redis::new(url).unwrap().timeout(Duration::from_secs(10))
}

/// Keeps what is said of Redis: `up`, or the error.
fn listen(cx: &Context) -> (Context, Arc<Mutex<Vec<String>>>) {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let list = Arc::clone(&heard);
    let cx = cx.with_subscriber(move |event| match event {
        Event::RedisDown { error, .. } => list.lock().unwrap().push(format!("{error:?}")),
        Event::RedisUp { .. } => list.lock().unwrap().push("up".into()),
        _ => {}
    });
    (cx, heard)
}

async fn model(delay: Duration) -> MockServer {
    MockServer::start([Response::chat("Hi").delay(delay)]).await
}

/// Whether the cache answered.
async fn ask(cx: &Context, text: &str) -> bool {
    let reply = cx.chat([Message::user(text)]).await.unwrap();
    assert_eq!(reply.text(), "Hi");
    reply.is_cached()
}

async fn until(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed().as_secs() < 20, "it never happened");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[test]
fn mistakes_are_refused_without_the_password() {
    for url in
        ["", "http://:hunter2@127.0.0.1", "redis://:hunter2@127.0.0.1/db", "redis://:hunter2@"]
    {
        let error = Redis::new(url).unwrap_err();
        assert!(error.kind() == ErrorKind::Config && !format!("{error:?}").contains("hunter2"));
    }
    let redis = Redis::new("redis://127.0.0.1").unwrap();
    let uncapped = dspy::testing::Scripted::new().builder("x").shared_limits(&redis, "q");
    assert!(uncapped.build().unwrap_err().to_string().contains("requests_per_minute"));
}

#[tokio::test]
async fn a_server_that_never_answers_delays_one_call_and_is_reported_once() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let redis =
        Redis::new(format!("redis://:{PASSWORD}@{}", silent.local_addr().unwrap())).unwrap();
    let lm = dspy::testing::Scripted::always("Hi").builder("x").requests_per_minute(1000);
    let cx = Context::new(lm.shared_limits(&redis, "q").build().unwrap());
    let (cx, heard) = listen(&cx.with_cache(Cache::redis(&redis)));
    let started = Instant::now();
    for _ in 0..100 {
        assert!(!ask(&cx, "Hello").await);
    }
    assert!(started.elapsed() < Duration::from_secs(5));
    let heard = heard.lock().unwrap();
    assert!(heard.len() == 1 && heard[0].contains("no answer within 500ms"), "{heard:?}");
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn a_wrong_password_is_found_and_not_shown() {
    let server = Server::start();
    server.connect().check().await.unwrap();
    let wrong = connect(&server.url().replace(PASSWORD, "not-the-password"));
    let shown = format!("{:?} {wrong:?}", wrong.check().await.unwrap_err());
    assert!(shown.contains("WRONGPASS") && !shown.contains("not-the-password"), "{shown}");
}
