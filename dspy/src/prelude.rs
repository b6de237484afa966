//! The names that most programs need: `use dspy::prelude::*;`.

pub use crate::{
    Audio, BestOfN, BoxModule, Budget, Cache, ChainOfThought, Context, DeepResearch, DeepSearch,
    Document, Embedder, Error, ErrorKind, Evaluate, Event, Example, ExampleOf, Gate, History,
    Image, Index, Judge, Lm, Majority, Message, Metric, Module, Parameters, Passage, Predict,
    Prediction, ReAct, Refine, Result, Retrieve, Retriever, Schema, SchemaFormat, Score, Signature,
    Tool, Tools, Trace, Update, sig, signature, tool, tools, toolset,
};
pub use crate::{
    Auto, Bootstrap, Copro, Gepa, KnnFewShot, LabeledFewShot, Mipro, RandomSearch, Simba,
};
#[cfg(feature = "code")]
pub use crate::{CodeAct, ProgramOfThought};
