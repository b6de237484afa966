use std::path::Path;
use std::process::Command;
use std::time::Duration;

use dspy::Reply;
use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy_tests::{MockServer, Response};
use futures_util::future::join_all;

use crate::common::{Qa, answer, question};

async fn is_hit(cx: &Context, text: &str) -> bool {
    cx.chat([Message::user(text)]).await.unwrap().is_cached()
}

fn echo() -> Context {
    Scripted::new()
        .otherwise(|request| Ok(Reply::new(request.messages[0].text().repeat(50))))
        .context()
}

fn files(folder: &Path) -> Vec<Vec<u8>> {
    std::fs::read_dir(folder)
        .unwrap()
        .map(|file| std::fs::read(file.unwrap().path()).unwrap())
        .collect()
}

#[tokio::test]
async fn a_hit_is_marked_and_free() {
    let model = Scripted::always(answer("Oslo"));
    let cx = model.context().with_cache(Cache::memory()).with_budget(Budget::calls(1));
    let qa = Predict::<Qa>::new();
    qa.call(&cx, question()).await.unwrap();
    let hit = qa.call(&cx, question()).await.unwrap();
    assert_eq!(
        (hit.attempts()[0].cached, hit.usage().total_tokens(), hit.cost()),
        (true, 0, Some(0.0))
    );
    assert!(!is_hit(&echo(), "off by default").await);
}

#[tokio::test]
async fn the_key_covers_the_request_and_the_endpoint_but_no_credential() {
    let servers = [
        MockServer::answering(|_| Response::chat("Hi")).await,
        MockServer::answering(|_| Response::chat("Hi")).await,
    ];
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::disk(folder.path()).unwrap();
    let cx = |lm: dspy::LmBuilder| Context::new(lm.build().unwrap()).with_cache(cache.clone());
    let lm = || servers[0].lm().api_key("sk-first-key-123");
    assert!(!is_hit(&cx(lm()), "a").await);
    assert!(is_hit(&cx(lm().api_key("sk-other-key-456")), "a").await);
    for different in [
        cx(servers[1].lm()),
        cx(lm().temperature(0.5)),
        cx(lm().extra_body("top_k", 3)),
        cx(lm()).with_sample(1),
    ] {
        assert!(!is_hit(&different, "a").await);
    }
    assert!(files(folder.path()).iter().all(|file| !String::from_utf8_lossy(file).contains("sk-")));
}

#[tokio::test]
async fn identical_calls_in_flight_share_one_request() {
    let server =
        MockServer::answering(|_| Response::chat("Hi").delay(Duration::from_millis(50))).await;
    let cx = Context::new(server.lm().build().unwrap()).with_cache(Cache::memory_with_limit(0));
    let hits = join_all((0..20).map(|_| is_hit(&cx, "same"))).await;
    assert_eq!((server.requests().len(), hits.iter().filter(|hit| !**hit).count()), (1, 1));
}

#[tokio::test]
async fn a_waiter_takes_over_from_a_cancelled_call() {
    let server = MockServer::start([
        Response::chat("never").delay(Duration::from_secs(60)),
        Response::chat("Hi"),
    ])
    .await;
    let cx = Context::new(server.lm().build().unwrap()).with_cache(Cache::memory());
    let give_up = async {
        tokio::select! {
            biased;
            _ = is_hit(&cx, "same") => unreachable!(),
            () = async { while server.requests().is_empty() { tokio::time::sleep(Duration::from_millis(1)).await } } => {}
        }
    };
    let ((), reply) = futures_util::future::join(give_up, cx.chat([Message::user("same")])).await;
    assert_eq!(reply.unwrap().text(), "Hi");
}

#[tokio::test]
async fn replies_that_failed_their_contract_are_not_replayed() {
    let model = Scripted::replies(["no".into(), "no".into(), answer("Oslo")]);
    let cx = model.context().with_cache(Cache::memory());
    let qa = Predict::<Qa>::new();
    qa.call(&cx, question()).await.unwrap_err();
    assert_eq!(qa.call(&cx, question()).await.unwrap().answer, "Oslo");

    let model = Scripted::replies(["Bergen", "Bergen", "Oslo"].map(answer));
    let cx = model.context().with_cache(Cache::memory());
    let checked = qa.checked().require("it is Oslo", |_, out| out.answer == "Oslo");
    checked.call(&cx, question()).await.unwrap_err();
    assert_eq!(checked.call(&cx, question()).await.unwrap().answer, "Oslo");
}

#[tokio::test]
async fn both_stores_are_bounded() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    for cache in
        [Cache::memory_with_limit(10_000), Cache::disk_with_limit(folder.path(), 100_000).unwrap()]
    {
        let cx = echo().with_cache(cache);
        for number in 0..200 {
            is_hit(&cx, &number.to_string()).await;
        }
        assert!(is_hit(&cx, "199").await && !is_hit(&cx, "0").await);
    }
    // A file takes whole blocks, however short it is.
    let space = |file: &Vec<u8>| file.len().next_multiple_of(4096);
    assert!((50_000..=100_000).contains(&files(folder.path()).iter().map(space).sum::<usize>()));
    assert!(folder.path().join("notes.txt").exists());
}

#[tokio::test]
async fn a_damaged_entry_is_a_miss() {
    let folder = tempfile::tempdir().unwrap();
    let reopen = || echo().with_cache(Cache::disk(folder.path()).unwrap());
    let damages: [fn(&mut Vec<u8>); 3] =
        [|bytes| bytes[20] = b'b', |bytes| bytes.truncate(40), Vec::clear];
    assert!(!is_hit(&reopen(), "a").await);
    for damage in damages {
        assert!(is_hit(&reopen(), "a").await);
        let path = std::fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
        let mut entry = std::fs::read(&path).unwrap();
        damage(&mut entry);
        std::fs::write(path, entry).unwrap();
        assert!(!is_hit(&reopen(), "a").await);
    }
}

/// The test runs two copies of itself as writers, and kills them mid-write.
#[tokio::test]
async fn the_disk_cache_survives_two_killed_processes() {
    let ask = async |cx: &Context, number: u32| {
        let reply = cx.chat([Message::user(number.to_string())]).await.unwrap();
        assert_eq!(reply.text(), number.to_string().repeat(50));
        reply.is_cached()
    };
    if let Some(folder) = std::env::var_os("CACHE_WRITER_FOLDER") {
        let cx = echo().with_cache(Cache::disk(folder).unwrap());
        for number in 0..100_000 {
            ask(&cx, number).await;
        }
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Command::new(std::env::current_exe().unwrap());
    writer
        .arg("the_disk_cache_survives_two_killed_processes")
        .env("CACHE_WRITER_FOLDER", folder.path())
        .stdout(std::process::Stdio::null());
    let mut writers = [writer.spawn().unwrap(), writer.spawn().unwrap()];
    while std::fs::read_dir(folder.path()).unwrap().count() < 100 {
        assert!(writers.iter_mut().all(|writer| writer.try_wait().unwrap().is_none()));
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    for writer in &mut writers {
        writer.kill().unwrap();
        writer.wait().unwrap();
    }
    let cx = echo().with_cache(Cache::disk(folder.path()).unwrap());
    let hits = join_all((0..200).map(|number| ask(&cx, number))).await;
    assert!(hits[..90].iter().all(|hit| *hit));
}

#[tokio::test]
async fn nested_tries_never_share_a_sample() {
    let model = Scripted::always(answer("Oslo"));
    let votes = dspy::Majority::new(Predict::<Qa>::new(), 3).stop_early(false);
    let tries = dspy::BestOfN::new(votes, 3, |_, _| 0.0);
    tries.call(&model.context().with_cache(Cache::memory()), question()).await.unwrap();
    assert_eq!(model.calls(), 9);
}
