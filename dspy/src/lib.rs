//! Program language models with types.
//!
//! A [`#[signature]`](macro@signature) is a contract that the compiler checks. [`Predict`] turns it
//! into a model call, and gives a value only if the reply has exactly one reading that fits.
//!
//! ```
//! use dspy::prelude::*;
//!
//! /// Rate the review.
//! #[signature]
//! struct Rate {
//!     #[input] review: String,
//!     #[output(min = 1, max = 5)] stars: u8,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
//! # let lm = dspy::testing::Scripted::always(r#"{"stars": 5}"#).lm();
//! let cx = Context::new(lm); // such as `Lm::new("openai/gpt-6-luna")?`
//! let out = Predict::<Rate>::new().call(&cx, RateInput::new("Fun to read!")).await?;
//! assert_eq!(out.stars, 5);
//! # Ok(()) }
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | Choose a model | [`Lm`] |
//! | Set a budget, a cache or a subscriber | [`Context`] |
//! | Put calls together | [`Module`] |
//! | Let a model call your code | [`#[tool]`](macro@tool), [`ReAct`] |
//! | Answer from your documents | [`Index`], [`DeepSearch`] |
//! | Measure a program | [`data::load`], [`Evaluate`], [`Gate`] |
//! | Improve its prompts | [`optimize`] |
//! | Test with no model | [`testing`] |
//!
//! No feature is on by default. `code`, `mcp`, `otel`, `redis` and `toon` add the items marked with
//! them. `local` adds the embedded model behind `Lm::new("local")`, and `parquet` adds that format to
//! [`data::load`]. `chrono`, `indexmap`, `jiff`, `url` and `uuid` allow those crates' types as fields.
//!
//! The manual is the repository's `docs` folder.

#![cfg_attr(docsrs, feature(doc_cfg))]

// Lets the macros' `::dspy` paths resolve inside this crate.
extern crate self as dspy;

mod adapter;
mod agent;
mod context;
mod embed;
mod error;
mod event;
mod http;
mod hub;
mod lm;
#[cfg(feature = "local")]
mod local;
mod macros;
mod predict;
mod program;
mod record;
#[cfg(feature = "redis")]
mod redis;
mod retrieve;
mod schema;
mod tool;
mod util;

pub mod data;
pub mod eval;
#[cfg(feature = "otel")]
pub mod observe;
pub mod optimize;
pub mod prelude;
pub mod research;
pub mod testing;

#[doc(hidden)]
#[expect(unnameable_types, reason = "only generated code uses it")]
#[path = "private/mod.rs"]
pub mod __private;

#[cfg(feature = "redis")]
pub use self::redis::Redis;
pub use adapter::{Adapter, JsonAdapter, PromptSpec};
pub use agent::ReAct;
#[cfg(feature = "code")]
pub use agent::{CodeAct, Execution, Host, JavaScript, ProgramOfThought, Sandbox};
pub use context::{
    Budget, Cache, CacheClaim, CacheStore, CallLog, ChatUpdate, Context, Rating, Remaining,
    ScoreValue, Updates,
};
pub use embed::{Embedder, EmbedderBuilder};
pub use error::{Error, ErrorKind, Result};
pub use eval::{Evaluate, Gate, Judge, Metric, Score, metrics};
pub use event::{CustomEvent, Event};
pub use http::secrets::Secrets;
pub use lm::{
    Delta, Finish, Lm, LmBuilder, Media, MediaKind, MediaSource, Message, Middleware, Next, Part,
    Price, Provider, Reasoning, Reply, Request, Role, Settings, Sink, ToolCall, ToolChoice,
    ToolResult, ToolSpec,
};
pub use macros::{Parameters, sig, signature, tool, toolset};
pub use optimize::{
    Algorithm, Auto, Bootstrap, Copro, Gepa, KnnFewShot, LabeledFewShot, Mipro, Optimizer,
    RandomSearch, Simba,
};
pub use predict::{BestOfN, ChainOfThought, Dynamic, Estimate, Majority, Predict, Refine};
pub use program::{
    After, Around, Audio, Batch, Before, BoxModule, Change, Changed, Checked, ContractStruct,
    DataFormat, Demo, Diff, Document, Example, ExampleOf, Format, History, Image, Module,
    ModuleKind, Nearest, Parameters, Pipeline, Prediction, Predictor, SchemaFormat, Signature,
    State, Tuning, Update,
};
pub use record::{
    Attempt, AttemptStatus, Enforcement, FailedStep, Failure, Passage, Retrieval, SpanId, Step,
    Trace, TracedCall, Usage, VoteCount,
};
pub use research::{DeepResearch, DeepSearch, ResearchStep, SectionStatus};
pub use retrieve::{Exa, ExaBuilder, Index, Retrieve, Retriever, VectorStore, VectorStoreBuilder};
pub use schema::{Dialect, Schema};
pub use tool::{IntoTools, TextToolset, Tool, ToolOutcome, ToolRunner, Tools, Toolset};
#[cfg(feature = "mcp")]
pub use tool::{McpClient, McpServer};
pub use {reqwest, schemars, serde, serde_json};
