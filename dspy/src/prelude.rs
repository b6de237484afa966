//! The names that most programs need: `use dspy::prelude::*;`.

pub use crate::{
    Audio, BestOfN, BoxModule, Budget, Cache, ChainOfThought, Context, Document, Embedder, Error,
    ErrorKind, Evaluate, Event, Example, ExampleOf, Gate, History, Image, Judge, Lm, Majority,
    Message, Metric, Module, Parameters, Predict, Prediction, ReAct, Refine, Result, Schema,
    SchemaFormat, Score, Signature, Tool, Tools, Trace, Update, sig, signature, tool, tools,
    toolset,
};
#[cfg(feature = "code")]
pub use crate::{CodeAct, ProgramOfThought};
