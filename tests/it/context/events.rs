use std::sync::{Arc, Mutex};

use dspy::CallLog;
use dspy::prelude::*;
use dspy::testing::Scripted;

use crate::common::{Qa, QaInput, answer, question};

fn listen(cx: &Context) -> (Context, Arc<Mutex<Vec<String>>>) {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let events = Arc::clone(&heard);
    let cx = cx.with_subscriber(move |event: &Event| {
        let name = format!("{event:?}").split(' ').next().unwrap().to_owned();
        events.lock().unwrap().push(format!("{name} {}", event.path()));
    });
    (cx, heard)
}

#[tokio::test(start_paused = true)]
async fn events_come_in_order_with_their_module_path() {
    let model =
        Scripted::always(answer("Oslo")).then(Err(Error::new(ErrorKind::RateLimited, "slow down")));
    let (cx, heard) = listen(&model.context().with_subscriber(|_| panic!("a bad subscriber")));
    BestOfN::new(Predict::<Qa>::new(), 1, |_, _| 1.0).call(&cx, question()).await.unwrap();

    let inner =
        ["ModuleStart", "ModelStart", "Retry", "Tokens", "ModelEnd", "Attempt", "ModuleEnd"];
    let mut expected = vec!["ModuleStart BestOfN".to_owned()];
    expected.extend(inner.map(|name| format!("{name} BestOfN/Predict<Qa>")));
    expected.extend(["Score BestOfN".into(), "ModuleEnd BestOfN".into()]);
    assert_eq!(*heard.lock().unwrap(), expected);
}

#[tokio::test]
async fn a_subscriber_hears_only_its_descendants() {
    let (parent, parent_heard) = listen(&Scripted::always("Hi").context());
    let (child, child_heard) = listen(&parent);
    parent.chat([Message::user("a")]).await.unwrap();
    tokio::spawn(async move { child.chat([Message::user("b")]).await }).await.unwrap().unwrap();
    assert_eq!((parent_heard.lock().unwrap().len(), child_heard.lock().unwrap().len()), (6, 3));
}

#[tokio::test]
async fn the_call_log_keeps_only_the_last_calls() {
    let log = CallLog::new(2);
    let cx = Scripted::always(answer("Oslo")).context().with_call_log(&log);
    for question in ["first", "second", "third"] {
        let out = Predict::<Qa>::new().call(&cx, QaInput::new(question)).await.unwrap();
        assert_eq!(out.trace().calls().len(), 1);
    }
    let printed = log.to_string();
    assert!(
        !printed.contains("first")
            && printed.contains("[User]\nquestion: \"third\"\n[Reply]\n{\"answer\":\"Oslo\"}")
    );
}
