//! The limits of the embedded sandbox.

use std::time::{Duration, Instant};

use dspy::JavaScript;
use dspy::prelude::*;

use super::{told, writes};

sig!(Echo: text -> same);

/// The sandbox's threads are counted, so only one of these tests runs at a time.
static ALONE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// What the model is told of this code. The next step has to find a working sandbox.
async fn observe(sandbox: JavaScript, code: &str) -> String {
    // On a busy machine, even this may pass a short time limit once.
    let model = writes(&[code, "submit(text)", "submit(text)", "submit(text)"]);
    let agent = CodeAct::<Echo>::new(Tools::new()).unwrap().sandbox(sandbox);
    let out = agent.call(&model.context(), EchoInput::new("alive")).await;
    assert_eq!(out.unwrap().same, "alive");
    told(&model, 1)
}

async fn assert_each_ends(sandbox: JavaScript, ending: &str, pieces: &[&str]) {
    let _alone = ALONE.lock().await;
    for code in pieces {
        let observation = observe(sandbox, code).await;
        let code = &code[..code.len().min(120)];
        assert!(observation.contains(ending), "{code}: {observation}");
        assert_threads_end(code).await;
    }
}

/// Where the system lists threads, sees that a stopped sandbox does not go on burning a core.
async fn assert_threads_end(code: &str) {
    let is_sandbox = |thread: &std::fs::DirEntry| {
        std::fs::read_to_string(thread.path().join("comm"))
            .is_ok_and(|name| name == "dspy-sandbox\n")
    };
    let running = || {
        std::fs::read_dir("/proc/self/task")
            .into_iter()
            .flatten()
            .flatten()
            .any(|entry| is_sandbox(&entry))
    };
    let started = Instant::now();
    while running() {
        assert!(started.elapsed() < Duration::from_secs(20), "still running: {code}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

fn patient() -> JavaScript {
    JavaScript::new().timeout(Duration::from_secs(60)).max_memory_bytes(8 << 20)
}

#[tokio::test]
async fn endless_code_is_stopped() {
    let sandbox = JavaScript::new().timeout(Duration::from_millis(100));
    let pieces = [
        "while (true) {}",
        "for (;;) try { for (;;) {} } catch {} finally { continue }",
        "for (;;) try { new Promise(() => { for (;;) {} }) } catch {}",
        "const again = () => Promise.resolve().then(again) && 0; again()",
        "for (;;) await 1",
        "/^(a+)+$/.test('a'.repeat(60) + '!')",
        "const n = 3n ** 100000n; for (;;) try { n * n } catch {}",
        "const bytes = new Uint8Array(2e7); for (;;) try { bytes.reverse() } catch {}",
        "for (;;) try { 'x'.repeat(1e7) } catch {}",
        "for (;;) console.log('x'.repeat(1000))",
        "for (;;) try { submit('x') } catch {}",
    ];
    assert_each_ends(sandbox, "time limit of 100ms", &pieces).await;
}

#[tokio::test]
async fn memory_is_bounded() {
    let pieces = [
        "'x'.repeat(1e9).length",
        "new ArrayBuffer(2e9)",
        "const all = []; for (;;) all.push({n: all.length})",
        "let list; for (;;) try { list = {list} } catch {}",
        "const all = new Map; for (let n = 0; ; n++) all.set(n, 'x'.repeat(1000) + n)",
        "'x'.repeat(2e6).split('')",
        "try { new Array(1e6).fill(0.5) } catch {} submit('partial')",
    ];
    assert_each_ends(patient(), "memory limit", &pieces).await;
}

#[tokio::test]
async fn memory_may_run_out_at_any_point() {
    let pieces = [
        "eval('class A { #n = 1; *f(a, ...b) { for (const {x} of b) yield `${x}` } }; [...new A().f(1, {x: 2})]')",
        "new RegExp('(?<n>[a-z]+)|' + all.length, 'giu').exec('abc'.repeat(50))",
        "JSON.parse(JSON.stringify({a: [1, {b: 'c'.repeat(600)}]}))",
        "(7n ** 3000n).toString()",
        "await Promise.all([1, 2].map(async n => new Set([n, {}])))",
        "new Error(new Date(0).toISOString()).stack.split('').sort()",
        "print(new Map([[1, [2]]]))",
        "new Function(Array.from({length: 300}, (_, n) => `let v${n} = () => { if (v0) return ${n} }`).join(';'))",
        "new RegExp('[\\\\p{L}--[a-z]]|' + '(a|b)+c'.repeat(200), 'vi')",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..35 {
        let piece = pieces[random.usize(..pieces.len())];
        let code =
            format!("const all = []; for (;;) try {{ all.push({piece}, [{{}}]) }} catch {{}}");
        let sandbox = patient().max_memory_bytes(random.usize(400_000..600_000));
        assert_each_ends(sandbox, "memory limit", &[&code]).await;
    }
}

#[tokio::test]
async fn depth_is_bounded() {
    let nested = ["(", "[", "{", "!", "x=>", "`${"].map(|opening| opening.repeat(100_000) + "1");
    let mut pieces = vec![
        "function f() { return f() + 1 } f()",
        "const f = () => [1].map(f); f()",
        "JSON.parse('['.repeat(1e6))",
        "new RegExp('(?:'.repeat(1e6))",
        "let list = []; for (let n = 0; n < 1e5; n++) list = [list]; list.flat(Infinity)",
        "let list = []; for (let n = 0; n < 1e5; n++) list = [list]; submit(list)",
    ];
    pieces.extend(nested.iter().map(String::as_str));
    assert_each_ends(patient().max_memory_bytes(64 << 20), "Error", &pieces).await;
    assert_each_ends(patient(), "call stack", &pieces[..2]).await;
    assert_each_ends(patient(), "Output:\n1000", &["const f = n => n && f(n - 1) + 1; f(1000)"])
        .await;
}

#[tokio::test]
async fn one_operation_cannot_run_for_ever() {
    let pieces = [
        "10n ** 10n ** 10n",
        "1n << 10000000000n",
        "new Array(2 ** 32 - 1).join('')",
        "Array.prototype.reverse.call({length: 2 ** 53 - 1})",
        "'a'.repeat(2e6).indexOf('a'.repeat(1e6) + 'b')",
    ];
    assert_each_ends(patient(), "RangeError", &pieces).await;
    assert_each_ends(patient(), "never settles", &["await new Promise(() => {})"]).await;
    assert_each_ends(patient(), "longer than 1 MiB", &[&";".repeat(2 << 20)]).await;
}

#[tokio::test]
async fn output_is_cut_and_the_error_still_shows() {
    let code = "print('é'.repeat(1e6)); throw new Error('x'.repeat(1e6))";
    let observation = observe(patient().max_printed_bytes(101), code).await;
    assert!(observation.contains("é\n[1999901 more bytes were cut]\nError"), "{observation}");
    assert!(observation.len() < 17_000);
    let observation = observe(patient().max_printed_bytes(9), "new Uint8Array(4e6)").await;
    assert!(observation.starts_with("Output:\n[0,0,0,0,\n"), "{observation}");
}

#[tokio::test]
async fn there_are_no_files_and_no_environment() {
    // Only a new process can safely be given a variable.
    if std::env::var_os("DSPY_TEST_SECRET").is_none() {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.arg("there_are_no_files_and_no_environment").env("DSPY_TEST_SECRET", "the secret");
        let report = String::from_utf8(again.output().unwrap().stdout).unwrap();
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("secret.mjs");
    std::fs::write(&file, "export default 'the secret'").unwrap();
    let file = dspy::serde_json::json!(file);
    let pieces = [
        format!("require('fs').readFileSync({file})"),
        format!("(await import({file})).default"),
        format!("(await import('qjs:std')).loadFile({file})"),
        format!("std.loadFile({file})"),
        "process.env.DSPY_TEST_SECRET".into(),
        "(await import('qjs:std')).getenv('DSPY_TEST_SECRET')".into(),
        "fetch".into(),
    ];
    assert_each_ends(patient(), "ReferenceError", &pieces.each_ref().map(String::as_str)).await;
}

#[tokio::test]
async fn the_runtime_stays_free_and_dropping_the_call_stops_the_code() {
    let _alone = ALONE.lock().await;
    let module = ProgramOfThought::<Echo>::new().sandbox(patient());
    let cx = writes(&["for (;;) {}", "for (;;) {}"]).context();
    let started = Instant::now();
    let call = module.call(&cx, EchoInput::new(""));
    assert!(tokio::time::timeout(Duration::from_millis(100), call).await.is_err());
    assert_threads_end("a dropped call").await;

    let cx = cx.with_budget(Budget::time(Duration::from_millis(300)));
    let error = module.call(&cx, EchoInput::new("")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Budget);
    assert!(started.elapsed() < Duration::from_secs(30));
}

#[tokio::test(start_paused = true)]
async fn a_paused_clock_does_not_time_the_code_out() {
    assert_eq!(observe(patient(), "let n = 0; while (n < 1e5) n++; n").await, "Output:\n100000");
}

#[tokio::test]
async fn inputs_that_do_not_fit_end_the_call() {
    for memory in [1, 1 << 20] {
        let model = writes(&["submit('')"]);
        let module = ProgramOfThought::<Echo>::new().sandbox(patient().max_memory_bytes(memory));
        let error =
            module.call(&model.context(), EchoInput::new("x".repeat(1 << 20))).await.unwrap_err();
        assert_eq!((error.kind(), model.calls()), (ErrorKind::TooLarge, 1));
    }
}
