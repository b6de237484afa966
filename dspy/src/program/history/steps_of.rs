//! Gets the tool calls out of a [`Prediction`](crate::Prediction) that is known only to serialize.
//!
//! `History::push` takes any output, and Rust cannot treat one type apart in a generic function. So
//! the output is written to a serializer of a type that nothing else uses. A prediction knows that
//! type, and gives it its steps in place of its output.

use std::any::type_name;

use serde::Serialize;
use serde_json::ser::Formatter;

use crate::record::Step;

struct StepsWanted;

impl Formatter for StepsWanted {}

type StepsSerializer = serde_json::Serializer<Vec<u8>, StepsWanted>;

/// Whether `S` is the serializer that asks a prediction for its steps.
pub(in crate::program) fn asks_for_steps<S>() -> bool {
    type_name::<S>() == type_name::<&mut StepsSerializer>()
}

/// The steps of `output` if it is a prediction, and otherwise none.
pub(super) fn prediction(output: &impl Serialize) -> Vec<Step> {
    let mut serializer = StepsSerializer::with_formatter(Vec::new(), StepsWanted);
    if output.serialize(&mut serializer).is_err() {
        return Vec::new();
    }
    let json = serializer.into_inner();
    // Any other output is an object, and so is not read as a list.
    serde_json::from_slice(&json).unwrap_or_default()
}
