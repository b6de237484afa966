use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};

use dspy::prelude::*;
use serde_json::json;

use super::call;

/// Return how many of an item are in the warehouse.
///
/// Counts whole boxes.
#[tool]
fn check_stock(
    /// The item's catalogue name.
    #[field(min_len = 1)]
    item: String,
    #[field(default = 1, max = 10)] boxes: u32,
) -> u32 {
    item.len() as u32 * boxes
}

#[signature]
enum Action {
    Refund { amount: f32 },
    Ignore,
}

mod elsewhere {
    use dspy::prelude::*;

    /// Borrow everything.
    #[tool(name = "borrow-all")]
    #[expect(clippy::too_many_arguments)]
    pub async fn borrow<'a>(
        cx: &Context,
        text: &'a str,
        #[field(default)] suffix: Option<&str>,
        numbers: &[u8],
        action: &super::Action,
        path: &super::Path,
        mut r#type: u8,
        _unused: bool,
    ) -> (&'a str, String) {
        r#type += 1;
        (text, format!("{} {suffix:?} {numbers:?} {action:?} {path:?} {}", cx.lm().model(), r#type))
    }
}

#[tokio::test]
async fn a_function_describes_itself_and_stays_a_function() {
    assert_eq!(check_stock("mug".into(), 2), 6);
    let tool = check_stock::tool();
    assert_eq!(tool.name(), "check_stock");
    assert_eq!(
        tool.description(),
        "Return how many of an item are in the warehouse.\n\nCounts whole boxes."
    );
    let described = [("item", Some("The item's catalogue name.")), ("boxes", None)];
    assert_eq!(tool.parameters().descriptions(), described);
    assert_eq!(call(&tool, r#"{"item": "mug"}"#).await.unwrap(), 3);
    assert_eq!(call(&tool, r#"{"item": "mug", "boxes": null}"#).await.unwrap(), 3);
    assert_eq!(call(&tool, "{Item: 'mug', boxes: '2',}").await.unwrap(), 6);
}

#[tokio::test]
async fn bad_arguments_are_all_reported_and_never_run() {
    let tool = check_stock::tool();
    let error = call(&tool, r#"{"item": "", "boxes": 11}"#).await.unwrap_err();
    let paths: Vec<_> = error.failures().iter().map(|failure| &failure.path[..]).collect();
    assert_eq!((error.kind(), paths), (ErrorKind::Input, vec!["item", "boxes"]));
    for arguments in [r#"{"item": "mu"#, r#"{"item": "mug", "boxs": 2}"#, "[]"] {
        assert_eq!(call(&tool, arguments).await.unwrap_err().kind(), ErrorKind::Input);
    }
}

#[tokio::test]
async fn parameters_may_borrow_and_be_unions() {
    let tools = tools![elsewhere::borrow];
    let arguments = json!({
        "text": "a", "suffix": "b", "numbers": [1], "action": {"_type": "Refund", "amount": 0.1},
        "path": "c", "type": 1, "unused": true,
    });
    let result = call(tools.get("borrow-all").unwrap(), &arguments.to_string()).await.unwrap();
    assert_eq!(result, json!(["a", r#"scripted Some("b") [1] Refund { amount: 0.1 } "c" 2"#]));
}

#[derive(Debug)]
struct Wrapper(Error);

impl fmt::Display for Wrapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("wrapped")
    }
}

impl std::error::Error for Wrapper {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

#[tokio::test]
async fn results_are_unwrapped_whatever_their_error_or_alias() {
    type Alias = std::result::Result<f32, u8>;

    /// Fails with an error that is only `Display`.
    #[tool]
    fn plain(fail: bool) -> Alias {
        if fail { Err(7) } else { Ok(0.1) }
    }

    /// Fails with this crate's error.
    #[tool]
    async fn own() -> Result<()> {
        Err(Error::new(ErrorKind::Auth, "bad key"))
    }

    /// Fails with this crate's error inside another.
    #[tool]
    fn wrapped() -> Result<(), Wrapper> {
        Err(Wrapper(Error::new(ErrorKind::Budget, "spent")))
    }

    assert_eq!(call(&plain::tool(), "{fail: false}").await.unwrap(), json!(0.1));
    assert_eq!(call(&plain::tool(), "{fail: true}").await.unwrap_err().to_string(), "7");
    assert_eq!(call(&own::tool(), "").await.unwrap_err().kind(), ErrorKind::Auth);
    let error = call(&wrapped::tool(), "").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Budget);
    assert!(error.downcast_ref::<Wrapper>().is_some());
}

#[tokio::test]
async fn a_panic_is_an_error() {
    /// Panics on its own thread.
    #[tool]
    fn sync_panic(at: usize) -> u8 {
        [1][at]
    }

    /// Panics in the caller's task.
    #[tool]
    async fn async_panic(message: String) {
        panic!("{message}")
    }

    let error = call(&sync_panic::tool(), "{at: 3}").await.unwrap_err();
    assert_eq!(error.to_string(), "the tool panicked");
    let error = call(&async_panic::tool(), "{message: 'no'}").await.unwrap_err();
    assert_eq!(error.to_string(), "the tool panicked");
}

#[tokio::test(flavor = "current_thread")]
async fn a_sync_tool_does_not_block_the_runtime() {
    struct Gate(Mutex<mpsc::Receiver<u8>>);

    #[toolset]
    impl Gate {
        /// Wait for a number.
        #[tool]
        fn wait(&self) -> Option<u8> {
            self.0.lock().unwrap().recv_timeout(std::time::Duration::from_secs(20)).ok()
        }
    }

    let (sender, receiver) = mpsc::channel();
    let tools = tools![Gate(Mutex::new(receiver))];
    let (got, _) =
        tokio::join!(call(tools.get("gate_wait").unwrap(), ""), async { sender.send(4) });
    assert_eq!(got.unwrap(), 4);
}

#[derive(Default)]
struct FieldNotesToolset<T> {
    notes: Mutex<Vec<String>>,
    label: T,
}

#[toolset]
impl<T: fmt::Display> FieldNotesToolset<T> {
    /// Store a note.
    #[tool]
    async fn add(&self, text: String) -> usize {
        let mut notes = self.notes.lock().unwrap();
        notes.push(self.labelled(&text));
        notes.len()
    }

    /// Read the notes.
    #[tool(name = "recall")]
    fn list(self: Arc<Self>) -> Vec<String> {
        self.notes.lock().unwrap().clone()
    }

    /// Needs no state.
    #[dspy::tool]
    fn version() -> u8 {
        1
    }

    /// Is never built.
    #[cfg(any())]
    #[tool]
    fn gone(&self, missing: Missing) {}

    fn labelled(&self, text: &str) -> String {
        format!("{}{text}", self.label)
    }
}

#[tokio::test]
async fn a_toolset_shares_its_state() {
    let notes = Arc::new(FieldNotesToolset { notes: Mutex::default(), label: '#' });
    let tools = tools![notes.clone()];
    let names: Vec<_> = tools.iter().map(Tool::name).collect();
    assert_eq!(names, ["field_notes_add", "recall", "field_notes_version"]);
    assert_eq!(call(tools.get("field_notes_add").unwrap(), "{text: 'a'}").await.unwrap(), 1);
    assert_eq!(notes.add("b".into()).await, 2);
    assert_eq!(call(tools.get("recall").unwrap(), "").await.unwrap(), json!(["#a", "#b"]));
}

#[tokio::test]
async fn a_default_may_name_the_toolset() {
    struct Pager;

    #[toolset(name = "pages")]
    impl Pager {
        const SIZE: u8 = 20;

        /// Give the page size.
        #[tool]
        fn size(&self, #[field(default = Self::SIZE)] size: u8) -> u8 {
            size
        }
    }

    assert_eq!(call(tools![Pager].get("pages_size").unwrap(), "").await.unwrap(), 20);
}

#[test]
fn a_list_keeps_its_order_and_takes_variables() {
    let more = vec![super::named("a"), super::named("b")];
    let tools = tools![..more, check_stock, None::<Tool>, check_stock::tool().renamed("c"),];
    assert_eq!(Vec::from_iter(tools.iter().map(Tool::name)), ["a", "b", "check_stock", "c"]);
    assert!(tools![].is_empty());
}
