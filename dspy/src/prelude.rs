//! The names that most programs need: `use dspy::prelude::*;`.

pub use crate::{
    Audio, Auto, BestOfN, Bootstrap, BoxModule, Budget, Cache, ChainOfThought, Context, Copro,
    DeepResearch, DeepSearch, Document, Embedder, Error, ErrorKind, Evaluate, Event, Example,
    ExampleOf, Gate, Gepa, History, Image, Index, Judge, KnnFewShot, LabeledFewShot, Lm, Majority,
    Message, Metric, Mipro, Module, Parameters, Passage, Predict, Prediction, RandomSearch, ReAct,
    Refine, Result, Retrieve, Retriever, Schema, SchemaFormat, Score, Signature, Simba, Tool,
    Tools, Trace, Update, sig, signature, tool, tools, toolset,
};
#[cfg(feature = "code")]
pub use crate::{CodeAct, ProgramOfThought};
