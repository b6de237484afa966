//! What a user's code puts on a context: values by type, and events of its own.

use std::sync::{Arc, Mutex};

use dspy::prelude::*;
use dspy::testing::Scripted;

#[derive(Debug, PartialEq)]
struct User(u64);

#[test]
fn a_value_is_found_by_its_type_and_only_under_its_context() {
    let cx = Scripted::new().context();
    let seven = cx.with_value(User(7)).with_value("tenant");
    let eight = seven.with_value(User(8)).with_budget(Budget::calls(1));
    assert_eq!(cx.value::<User>(), None);
    assert_eq!(seven.value(), Some(&User(7)));
    assert_eq!(eight.value(), Some(&User(8)));
    assert_eq!(eight.without_value::<User>().value::<User>(), None);
    assert_eq!(eight.without_value::<User>().value(), Some(&"tenant"));
}

/// Greets whoever is signed in.
#[tool]
fn greet(cx: &Context, greeting: String) -> String {
    format!("{greeting} {:?}", cx.value::<User>())
}

#[tokio::test]
async fn a_value_reaches_a_sync_tool() {
    let cx = Scripted::new().context().with_value(User(7));
    let tools = tools![greet];
    let said = tools.get("greet").unwrap().call(&cx, r#"{"greeting": "Hi"}"#).await.unwrap();
    assert_eq!(said, "Hi Some(User(7))");
}

#[test]
fn subscribers_get_an_event_of_the_users_own_type() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let list = Arc::clone(&seen);
    let cx = Scripted::new().context().with_subscriber(move |event: &Event| {
        if let Event::Custom { value, .. } = event {
            list.lock().unwrap().push(value.downcast_ref().map(|User(id)| *id));
        }
    });
    cx.emit(User(7));
    cx.emit("another type");
    assert_eq!(*seen.lock().unwrap(), [Some(7), None]);
}
