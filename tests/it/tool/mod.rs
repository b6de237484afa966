//! Tools from functions, toolsets, closures and modules.

mod macros;
#[cfg(feature = "mcp")]
mod mcp;
mod text;

use dspy::prelude::*;
use dspy::testing::Scripted;
use serde_json::{Value, json};

async fn call(tool: &Tool, arguments: &str) -> Result<Value> {
    tool.call(&Scripted::new().context(), arguments).await
}

#[signature]
struct Nothing {}

fn named(name: &str) -> Tool {
    Tool::new(name, "Does nothing.", |_, _: Nothing| async { Ok(()) })
}

#[tokio::test]
async fn a_run_time_schema_checks_arguments_and_fills_in_defaults() {
    let schema = Schema::from_json(json!({
        "type": "object",
        "properties": {"n": {"type": "integer", "maximum": 9}, "unit": {"type": "string", "default": "kg"}},
        "required": ["n"],
    }));
    let echo =
        Tool::from_schema("echo", "Echo.", schema.unwrap(), |_, arguments| async { Ok(arguments) });
    assert_eq!(call(&echo, "{n: '3', unit: null}").await.unwrap(), json!({"n": 3, "unit": "kg"}));
    let error = call(&echo, r#"{"n": 10}"#).await.unwrap_err();
    assert_eq!((error.kind(), &error.failures()[0].path[..]), (ErrorKind::Input, "n"));
}

#[tokio::test]
async fn a_tool_without_arguments_takes_none() {
    for arguments in ["", " ", "{}"] {
        assert_eq!(call(&named("idle"), arguments).await.unwrap(), Value::Null);
    }
}

#[test]
fn names_that_a_provider_would_reject_are_refused() {
    for name in ["", "9lives", "a.b", "naïve", "two words", &"x".repeat(65)] {
        assert_eq!(tools![named(name)].check().unwrap_err().kind(), ErrorKind::Config, "{name}");
    }
    assert!(tools![named("_a-1"), named(&"x".repeat(64))].check().is_ok());
    assert!(tools![named("a"), named("a")].check().unwrap_err().to_string().contains("`a`"));
    assert!(tools![named("a"), named("a").renamed("b")].check().is_ok());
}

#[test]
fn arguments_must_be_an_object() {
    let bare = Tool::new("bare", "Takes a number.", |_, n: u32| async move { Ok(n) });
    assert!(tools![..bare].check().unwrap_err().to_string().contains("named arguments"));
}

#[tokio::test]
async fn a_module_is_a_tool() {
    sig!(Translate: text -> translation);
    let tool = Tool::from_module("translate", "Translate.", Predict::<Translate>::new());
    let cx = Scripted::replies([r#"{"translation": "hei"}"#]).context();
    assert_eq!(tool.call(&cx, r#"{"text": "hi"}"#).await.unwrap(), json!({"translation": "hei"}));
}

#[tokio::test]
async fn no_text_makes_a_tool_run_on_arguments_outside_its_schema() {
    #[signature]
    struct Order {
        #[field(min = 1, max = 9)]
        count: u8,
    }
    let tool = Tool::new("order", "Order.", |_, order: Order| async move { Ok(order.count) });
    let pieces = ["{", "}", "\"count\"", "count", ":", ",", "0", "5", "77", "null", "[", "\"", "é"];
    let mut rng = fastrand::Rng::with_seed(5);
    let mut ran = 0;
    for _ in 0..3000 {
        let middle: String = (0..rng.usize(1..4)).map(|_| rng.choice(pieces).unwrap()).collect();
        match call(&tool, &format!("{{count:{middle}}}")).await {
            Ok(count) => {
                ran += 1;
                assert!((1..=9).contains(&count.as_u64().unwrap()), "{middle}");
            }
            Err(error) => assert_eq!(error.kind(), ErrorKind::Input, "{middle}"),
        }
    }
    assert!(ran > 0);
}

#[tokio::test]
async fn an_argument_that_the_tool_lacks_is_refused() {
    #[signature]
    struct Delete {
        path: String,
    }
    let delete = Tool::new("delete", "Delete.", |_, delete: Delete| async { Ok(delete.path) });
    for tool in [delete, named("idle")] {
        let error = call(&tool, r#"{"dry_run": true, "path": "a"}"#).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert!(error.to_string().contains("dry_run"), "{error}");
    }
}

#[tokio::test]
async fn a_result_that_is_not_finite_is_an_error() {
    let mean = Tool::new("mean", "Average.", |_, _: Nothing| async { Ok([Some(f32::NAN)]) });
    assert!(call(&mean, "").await.unwrap_err().to_string().contains("found NaN"));
    let none = Tool::new("none", "Nothing.", |_, _: Nothing| async { Ok((None::<f64>, 0.5)) });
    assert_eq!(call(&none, "").await.unwrap(), json!([null, 0.5]));
}

#[tokio::test]
async fn an_integer_past_64_bits_is_never_rounded() {
    let giving = async |number: i128| {
        let tool =
            Tool::new("n", "Give it.", move |_, _: Nothing| async move { Ok([(number, 1e30)]) });
        call(&tool, "").await
    };
    assert_eq!(giving(u64::MAX.into()).await.unwrap(), json!([[u64::MAX, 1e30]]));
    assert_eq!(giving(i64::MIN.into()).await.unwrap()[0][0], i64::MIN);
    for number in [i128::from(u64::MAX) + 2, i128::from(i64::MIN) - 1] {
        assert!(giving(number).await.unwrap_err().to_string().contains(&number.to_string()));
    }
}
