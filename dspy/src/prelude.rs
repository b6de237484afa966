//! The names that most programs need: `use dspy::prelude::*;`.

#[cfg(feature = "finetune")]
#[doc(no_inline)]
pub use crate::Finetune;
#[cfg(feature = "local")]
#[doc(no_inline)]
pub use crate::Reranker;
#[doc(no_inline)]
pub use crate::macros::{Parameters, sig, signature, tool, toolset};
#[doc(no_inline)]
pub use crate::program::Parameters;
#[doc(no_inline)]
pub use crate::{
    Audio, BestOfN, BoxModule, Budget, Cache, ChainOfThought, Context, Document, Embedder, Error,
    ErrorKind, Event, Example, ExampleOf, History, Image, Index, Lm, Majority, Message, Module,
    Passage, Predict, Prediction, ReAct, Refine, Result, Retrieve, Retriever, Schema, SchemaFormat,
    Signature, Tool, Tools, Trace, Update, tools,
};
#[cfg(feature = "optimize")]
#[doc(no_inline)]
pub use crate::{
    Auto, Bootstrap, Copro, Gepa, KnnFewShot, LabeledFewShot, Mipro, RandomSearch, Simba,
};
#[cfg(feature = "eval")]
#[doc(no_inline)]
pub use crate::{Cascade, Evaluate, Gate, Guarantee, Judge, Metric, Score};
#[doc(no_inline)]
pub use crate::{Chunked, Quote};
#[cfg(feature = "distill")]
#[doc(no_inline)]
pub use crate::{Classifier, Distill};
#[cfg(feature = "code")]
#[doc(no_inline)]
pub use crate::{CodeAct, ProgramOfThought};
#[cfg(feature = "research")]
#[doc(no_inline)]
pub use crate::{DeepResearch, DeepSearch};
#[doc(no_inline)]
pub use crate::{Journal, PausedRun, RunOutcome};
