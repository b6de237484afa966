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
//! The [`manual`] has a page for each topic, and starts with a [`tutorial`](manual::tutorial).
//!
//! | To | Module | Start at |
//! |---|---|---|
//! | Choose a model, or add a provider | [`lm`] | [`Lm`], [`Provider`], [`Middleware`] |
//! | Ask for a typed answer | [`predict`], [`adapter`] | [`Predict`], [`Adapter`] |
//! | Set a budget, a cache or a subscriber | [`context`] | [`Context`] |
//! | Put calls together, and save them | [`program`] | [`Module`] |
//! | Let a model call your code | [`tool`](mod@tool), [`agent`] | [`#[tool]`](macro@tool), [`ReAct`] |
//! | Pause a run, or survive a crash | [`journal`] | [`Module::start`], [`Journal`] |
//! | Run many inputs at half price | [`provider_batch`] | [`Module::provider_batch`] |
//! | Answer from your documents | [`retrieve`], [`research`] | [`Index`], [`DeepSearch`] |
//! | Measure a program | [`data`], [`eval`] | [`data::load`], [`Evaluate`], [`Gate`] |
//! | Pay less, with a guarantee | [`cascade`], [`distill`] | [`Cascade`], [`Distill`] |
//! | Improve its prompts | [`optimize`] | [`Mipro`], [`Algorithm`] |
//! | Test with no model | [`testing`] | [`Scripted`](testing::Scripted) |
//!
//! The main types of each module can also be named from the root, as in `dspy::Index`.
//!
//! # Features
//!
//! `data`, `distill`, `eval`, `optimize`, `research` and `stores` are on by default. A service that only calls
//! models builds faster with `default-features = false`.
//!
//! The others are off. `code`, `mcp`, `otel`, `redis` and `toon` add the items marked with them.
//! `local` adds the embedded model behind `Lm::new("local")`, and `finetune` trains it.
//! `parquet` and `xlsx` add those formats to [`data::load`].
//! `jsonschema` checks every keyword of a schema that is given at run time.
//! `aws`, `gcp` and `entra` add each cloud's own way to find credentials.
//! `chrono`, `indexmap`, `jiff`, `rust_decimal`, `url` and `uuid` allow those crates' types as fields.

#![cfg_attr(docsrs, feature(doc_cfg))]
// Some shared helpers serve only the default features. The default build still finds unused code.
#![cfg_attr(
    not(all(
        feature = "data",
        feature = "distill",
        feature = "optimize",
        feature = "research",
        feature = "stores"
    )),
    allow(dead_code, unused_imports, unused_macros)
)]

// Lets the macros' `::dspy` paths resolve inside this crate.
extern crate self as dspy;

mod error;
mod event;
mod http;
mod hub;
#[cfg(feature = "local")]
mod local;
mod macros;
#[cfg(feature = "redis")]
mod redis;
mod util;

pub mod adapter;
pub mod agent;
#[cfg(feature = "eval")]
pub mod cascade;
pub mod check;
pub mod context;
#[cfg(feature = "data")]
pub mod data;
#[cfg(feature = "distill")]
pub mod distill;
pub mod embed;
#[cfg(feature = "eval")]
pub mod eval;
pub mod journal;
pub mod lm;
// The `tests` crate runs the pages' code, because it has the dependencies of a user's crate.
#[cfg(all(doc, not(doctest)))]
pub mod manual;
#[cfg(feature = "otel")]
pub mod observe;
#[cfg(feature = "optimize")]
pub mod optimize;
pub mod predict;
pub mod prelude;
pub mod program;
pub mod provider_batch;
pub mod record;
#[cfg(feature = "research")]
pub mod research;
pub mod retrieve;
pub mod schema;
pub mod testing;
pub mod tool;

#[doc(hidden)]
#[expect(unnameable_types, reason = "only generated code uses it")]
#[path = "private/mod.rs"]
pub mod __private;

#[cfg(feature = "redis")]
pub use self::redis::{Redis, SharedBudget};
pub use error::{Error, ErrorKind, Result};
pub use event::{CustomEvent, Event};
pub use macros::{Parameters, sig, signature, tool, toolset};
#[cfg(feature = "rust_decimal")]
pub use rust_decimal;
pub use {reqwest, schemars, serde, serde_json};

#[doc(no_inline)]
pub use adapter::Adapter;
#[doc(no_inline)]
pub use agent::ReAct;
#[cfg(feature = "eval")]
#[doc(no_inline)]
pub use cascade::Cascade;
#[doc(no_inline)]
pub use check::check_model;
#[doc(no_inline)]
pub use context::{Budget, Context};
#[cfg(feature = "distill")]
#[doc(no_inline)]
pub use distill::{Classifier, Distill};
#[cfg(feature = "eval")]
#[doc(no_inline)]
pub use eval::Evaluate;
#[doc(no_inline)]
pub use journal::Journal;
#[doc(no_inline)]
pub use lm::{Lm, Middleware, Provider};
#[cfg(feature = "optimize")]
#[doc(no_inline)]
pub use optimize::{Algorithm, Optimizer};
#[doc(no_inline)]
pub use predict::{ChainOfThought, Predict};
#[doc(no_inline)]
pub use program::{Module, Prediction, Signature};
#[doc(no_inline)]
pub use record::Quote;
#[doc(no_inline)]
pub use tool::Tool;

// These work from the root too, but are documented only in their modules.
#[doc(hidden)]
pub use adapter::{JsonAdapter, PromptSpec};
#[cfg(feature = "code")]
#[doc(hidden)]
pub use agent::{CodeAct, Execution, Host, JavaScript, ProgramOfThought, Sandbox};
#[doc(hidden)]
pub use context::{
    Cache, CacheClaim, CacheStore, CallLog, ChatUpdate, Rating, Remaining, ScoreValue, Updates,
};
#[cfg(feature = "distill")]
#[doc(hidden)]
pub use distill::{Distilled, OutputSource};
#[doc(hidden)]
pub use embed::{Embedder, EmbedderBuilder};
#[cfg(feature = "eval")]
#[doc(hidden)]
pub use eval::{Gate, Judge, Metric, Score, metrics};
#[doc(hidden)]
pub use journal::{Decision, JournalStore, PendingCall};
#[doc(hidden)]
pub use lm::Secrets;
#[doc(hidden)]
pub use lm::{
    Delta, Finish, LmBuilder, Media, MediaKind, MediaSource, Message, Next, Part, Price, Reasoning,
    Reply, Request, Role, Settings, Sink, ToolCall, ToolChoice, ToolResult, ToolSpec,
};
#[cfg(feature = "finetune")]
#[doc(hidden)]
pub use optimize::Finetune;
#[cfg(feature = "optimize")]
#[doc(hidden)]
pub use optimize::{
    Auto, Bootstrap, Copro, Gepa, KnnFewShot, LabeledFewShot, Mipro, RandomSearch, Simba,
};
#[doc(hidden)]
pub use predict::{BestOfN, Chunked, Dynamic, Estimate, Majority, Refine};
#[doc(hidden)]
pub use program::{
    After, Around, Audio, Batch, Before, BoxModule, Change, Changed, Checked, Choice,
    ContractStruct, DataFormat, DataRow, Demo, Diff, Document, Example, ExampleOf, Format, History,
    Image, ModuleKind, Nearest, OnlyChoices, OutputOf, Parameters, Pipeline, Predictor,
    SchemaFormat, State, Tuning, Update,
};
#[doc(hidden)]
pub use program::{HasPartial, PartialItem, PartialUpdate};
#[doc(hidden)]
pub use program::{PausedRun, RunOutcome};
#[doc(hidden)]
pub use provider_batch::ProviderBatch;
#[doc(hidden)]
pub use record::{
    Attempt, AttemptStatus, Certificate, Confidence, ConfidenceSource, Enforcement, FailedStep,
    Failure, Guarantee, Passage, Retrieval, SpanId, Step, Trace, TracedCall, Usage, VoteCount,
};
#[cfg(feature = "research")]
#[doc(hidden)]
pub use research::{DeepResearch, DeepSearch, ResearchStep, SectionStatus};
#[cfg(feature = "local")]
#[doc(hidden)]
pub use retrieve::Reranker;
#[cfg(feature = "stores")]
#[doc(hidden)]
pub use retrieve::{Exa, ExaBuilder, VectorStore, VectorStoreBuilder};
#[doc(hidden)]
pub use retrieve::{Index, Retrieve, Retriever};
#[doc(hidden)]
pub use schema::{ChoiceField, Dialect, Schema};
#[doc(hidden)]
pub use tool::{IntoTools, TextToolset, ToolOutcome, ToolRunner, Tools, Toolset};
#[cfg(feature = "mcp")]
#[doc(hidden)]
pub use tool::{McpClient, McpClientBuilder, McpHttp, McpListener, McpServer, SkippedTool};
