//! Refuses a demo that a prompt could not show.

use serde_json::{Map, Value};

use crate::error::{Error, ErrorKind, Result};
use crate::program::{Demo, Shape};
use crate::schema::node::Graph;

/// Fails for the first demo that has none of the signature's inputs, or none of its outputs.
pub(super) fn check_demos(shape: &Shape, demos: &[Demo]) -> Result<()> {
    for (index, demo) in demos.iter().enumerate() {
        let sides = [
            ("inputs", shape.input.graph(), &demo.input),
            ("outputs", shape.output.graph(), &demo.output),
        ];
        for (side, graph, values) in sides {
            if lacks_every_field(graph, values) {
                let found: Vec<_> = values.keys().collect();
                let message = format!(
                    "demos[{index}] has none of this signature's {side} ({}), only {found:?}; \
                     correct its field names or remove it",
                    graph.field_names()
                );
                return Err(Error::unspent(ErrorKind::Config, message));
            }
        }
    }
    Ok(())
}

fn lacks_every_field(graph: &Graph, values: &Map<String, Value>) -> bool {
    let fields = graph.fields();
    if values.is_empty() {
        // Where every field may be left out, no values make a whole input or output.
        return fields.iter().any(|field| field.required);
    }
    graph.has_only_named_fields() && fields.iter().all(|field| !values.contains_key(&field.name))
}
