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
///     /// How sure the answer is.
///     #[output(min = 0.0, max = 1.0)] confidence: f64,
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
/// `#[parameters(skip)]`. Scalars, strings, models and contract types need no mark.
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
