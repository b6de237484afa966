//! The names that most programs need: `use dspy::prelude::*;`.

pub use crate::{
    Audio, BestOfN, BoxModule, Budget, Cache, ChainOfThought, Context, Document, Error, ErrorKind,
    Event, Example, ExampleOf, History, Image, Lm, Majority, Message, Module, Parameters, Predict,
    Prediction, Refine, Result, Schema, SchemaFormat, Signature, Tool, Tools, Trace, Update, sig,
    signature,
};
