//! The macros, documented here so that their examples compile against this crate.

/// Defines a signature, or a type that signatures can use.
///
/// On a struct with `#[input]` and `#[output]` fields, it makes the struct a marker that implements
/// [`Signature`](crate::Signature), and moves the fields to `NameInput` and `NameOutput`. On any
/// other struct or enum it makes a *contract type*, which can be a field. Doc comments become the
/// instruction and the descriptions.
///
/// ```
/// use dspy::prelude::*;
///
/// #[signature]
/// enum Sentiment { Positive, Negative, Neutral }
///
/// /// Classify the sentiment of a sentence.
/// #[signature]
/// struct Classify {
///     #[input] sentence: String,
///     #[input(default = "English")] language: String,
///     #[output] sentiment: Sentiment,
///     /// How strong the feeling is.
///     #[output(min = 0.0, max = 1.0)] intensity: f64,
/// }
///
/// let input = ClassifyInput::new("Très drôle !").with_language("French");
/// assert_eq!(input.language, "French");
/// ```
///
/// # Field options
///
/// These go in `#[input(..)]`, `#[output(..)]` or, in a contract type, `#[field(..)]`.
///
/// | Option | Applies to | Meaning |
/// |---|---|---|
/// | `default`, `default = expr` | any field | The field may be omitted. |
/// | `min = n`, `max = n` | numbers | Inclusive bounds. |
/// | `min_len = n`, `max_len = n` | strings, lists, sets, maps | Characters, items or entries. |
/// | `unique` | lists | No item is repeated. |
/// | `pattern = "regex"` | strings | The text contains a match. |
/// | `quotes = input` | outputs that hold a [`Quote`](crate::Quote) | Each is copied from this text input. |
/// | `one_of = input` | outputs that are a string, or an `Option` or a list of them | Each is in this list of strings. |
/// | `whole` | any field | The partial type has it only once it is complete. |
///
/// `Option<T>` permits null; only a default permits omission. `#[serde(..)]` and `#[schemars(..)]`
/// keep their meaning.
///
/// # Item options
///
/// | Option | Meaning |
/// |---|---|
/// | `prompt = "Summarize: {article}"` | The user message of a signature. It names every input. |
/// | `check = path` | A rule: `fn(&Input, &Output) -> Result<(), String>`, or `fn(&Self) -> ..` on a contract type. |
/// | `partial` | Also makes `PartialName` or `PartialNameOutput`: see [`HasPartial`](crate::HasPartial). |
/// | `no_derive(PartialEq)` | Leaves out `Debug`, `Clone` or `PartialEq`, or a fieldless enum's `Copy`, `Eq` or `Hash`. |
/// | `crate = path` | Where this crate is, when it is renamed or re-exported. |
///
/// Put your own `#[derive(..)]` below `#[signature]`.
pub use dspy_macros::signature;

/// Defines a signature in one line: `sig!(Name: inputs -> outputs)`.
///
/// A field with no type is a `String`. It takes a visibility, doc comments, `#[field(..)]` and
/// `#[signature(..)]`, and expands to what [`#[signature]`](macro@signature) would.
///
/// ```
/// use dspy::prelude::*;
///
/// sig!(Qa: question, context: Vec<String> -> answer);
///
/// sig! {
///     /// Rate the review.
///     pub Rate: review -> #[field(min = 1, max = 5)] stars: u8
/// }
///
/// let input = QaInput::new("Who wrote it?", vec![]);
/// assert!(input.context.is_empty());
/// ```
pub use dspy_macros::sig;

/// Finds the predictors in a program, so that they can be tuned, saved and loaded.
///
/// It visits every field of a struct or an enum, and names each predictor by its path, such as
/// `respond.predict`; a tuple's fields are named by position. A field that does not implement
/// [`Parameters`](trait@crate::Parameters) is a compile error until you mark it
/// `#[parameters(skip)]`. Scalars, strings and models need no mark, nor does a contract type that
/// holds only scalars and strings.
///
/// ```
/// use dspy::prelude::*;
///
/// sig!(Qa: question -> answer);
///
/// #[derive(Parameters)]
/// struct Panel {
///     experts: Vec<Predict<Qa>>,
///     rounds: u32,
///     #[parameters(skip)]
///     started: std::time::Instant,
/// }
/// ```
///
/// `#[parameters(crate = path)]` on the type says where this crate is, when it is renamed.
pub use dspy_macros::Parameters;

/// Makes a function a tool. It stays an ordinary function too.
///
/// The doc comment is the description. Parameters take doc comments and the
/// [field options](macro@signature#field-options), and may be of any type that a field may, or a
/// reference to one. A `&Context` parameter is the caller's context, not an argument.
///
/// It returns a value that serializes, or a `Result` of one whose error implements `Display`. A
/// sync function runs on a thread where it may block.
///
/// ```
/// use dspy::prelude::*;
///
/// /// Search the catalogue.
/// #[tool]
/// async fn search(
///     /// Words to look for.
///     query: &str,
///     #[field(default = 5, max = 50)] limit: usize,
/// ) -> Result<Vec<String>, String> {
///     Ok(vec![format!("{query} (1 of {limit})")])
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::new().context();
/// let found = search::tool().call(&cx, r#"{"query": "mug"}"#).await?;
/// assert_eq!(found[0], "mug (1 of 5)");
/// # Ok(()) }
/// ```
///
/// List it in [`tools!`](crate::tools), or get its [`Tool`](crate::Tool) as `function::tool()`.
///
/// | Option | Meaning |
/// |---|---|
/// | `name = ".."` | The name that the model calls it by. |
/// | `needs_approval` | No call runs until a person [approves it](crate::Tool::needs_approval). |
/// | `needs_approval = cents > 5000` | The same, when this is true. It can use the parameters. |
/// | `safe_to_repeat` | A call that a crash interrupted [may run again](crate::Tool::safe_to_repeat). |
/// | `crate = path` | Where this crate is. |
pub use dspy_macros::tool;

/// Makes the `#[tool]` methods of an `impl` block a [`Toolset`](crate::Toolset) that shares one
/// value.
///
/// The tools are named `<toolset>_<method>`, unless `#[tool(name = "..")]` gives a whole name. The
/// toolset's name is `name`, or else its type's in snake case, less any `Toolset` at the end.
/// Calls may overlap, so methods take `&self` and state that changes goes in a `Mutex`.
///
/// ```
/// use dspy::prelude::*;
/// use std::sync::{Arc, Mutex};
///
/// #[derive(Default)]
/// struct Notes(Mutex<Vec<String>>);
///
/// #[toolset]
/// impl Notes {
///     /// Store a note.
///     #[tool]
///     fn add(&self, text: String) {
///         self.0.lock().unwrap().push(text);
///     }
/// }
///
/// let notes = Arc::new(Notes::default());
/// assert!(tools![notes.clone()].get("notes_add").is_some());
/// ```
pub use dspy_macros::toolset;

/// Lists [`Tools`](crate::Tools).
///
/// | Entry | Meaning |
/// |---|---|
/// | `search` | A [`#[tool]`](macro@crate::tool) function. |
/// | `Notes::default()` | Any other expression that is [`IntoTools`](crate::IntoTools). |
/// | `..more` | A variable that is. |
///
/// ```
/// use dspy::prelude::*;
///
/// /// Give the time.
/// #[tool]
/// fn clock() -> &'static str { "noon" }
///
/// let text = tools![dspy::TextToolset];
/// assert_eq!(tools![clock, ..text].len(), 9);
/// ```
///
/// Two functions or toolsets with a name in common do not build:
///
/// ```compile_fail,E0080
/// let twice = dspy::tools![dspy::TextToolset, dspy::TextToolset::default()];
/// ```
#[macro_export]
macro_rules! tools {
    ($($entries:tt)*) => {
        $crate::__private::list_tools!($crate; $($entries)*)
    };
}
