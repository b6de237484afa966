//! Refuses a demo that a prompt could not show.

use serde_json::{Map, Value};

use crate::error::{Error, ErrorKind, Result};
use crate::program::{Demo, Shape};
use crate::record::Failure;
use crate::schema::Grounding;
use crate::schema::node::Graph;

/// Fails for the first demo that has none of the signature's inputs, or none of its outputs, or
/// a quote or label that its own input does not have.
pub(super) fn check_demos(shape: &Shape, demos: &[Demo]) -> Result<()> {
    for (index, demo) in demos.iter().enumerate() {
        check_side(index, "inputs", shape.input.graph(), &demo.input)?;
        if lacks_every_field(shape.output.graph(), &demo.output) {
            let output = shape.final_output.as_ref().unwrap_or(&shape.output);
            check_side(index, "outputs", output.graph(), &demo.output)?;
        }
        let failures = ungrounded(shape, demo);
        if !failures.is_empty() {
            let message = format!("demos[{index}] does not agree with its own input");
            return Err(Error::unspent(ErrorKind::Config, message).with_failures(failures));
        }
    }
    Ok(())
}

/// Whether the demo has only the signature's answer, and nothing that the predictor writes. The
/// module that owns the predictor shows such a demo in its own way.
pub(super) fn has_only_final_output(shape: &Shape, demo: &Demo) -> bool {
    let has_answer = shape.final_output.is_some() && !demo.output.is_empty();
    has_answer && lacks_every_field(shape.output.graph(), &demo.output)
}

fn check_side(index: usize, side: &str, graph: &Graph, values: &Map<String, Value>) -> Result<()> {
    if !lacks_every_field(graph, values) {
        return Ok(());
    }
    let found: Vec<_> = values.keys().collect();
    let message = format!(
        "demos[{index}] has none of this signature's {side} ({}), only {found:?}; correct its \
         field names or remove it",
        graph.field_names()
    );
    Err(Error::unspent(ErrorKind::Config, message))
}

/// Such a demo would teach the model to invent.
fn ungrounded(shape: &Shape, demo: &Demo) -> Vec<Failure> {
    let output = shape.final_output.as_ref().unwrap_or(&shape.output);
    if !output.graph().refers_to_inputs {
        return Vec::new();
    }
    let input = Value::from(demo.input.clone()).to_string();
    Grounding::of_example(output, &input).locate(&mut demo.output.clone().into())
}

fn lacks_every_field(graph: &Graph, values: &Map<String, Value>) -> bool {
    let fields = graph.fields();
    if values.is_empty() {
        // Where every field may be left out, no values make a whole input or output.
        return fields.iter().any(|field| field.required);
    }
    graph.has_only_named_fields() && fields.iter().all(|field| !values.contains_key(&field.name))
}
