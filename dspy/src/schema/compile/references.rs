//! The keywords by which an output refers to an input.

use crate::schema::node::{Field, Graph, Kind, Reference};

/// On a field, names the input that its quotes are copied from.
pub(crate) const QUOTES_KEYWORD: &str = "x-quotes";
/// On a field, names the input that lists its labels.
pub(crate) const ONE_OF_KEYWORD: &str = "x-one-of";

/// Tells the strings under each field which input they refer to, so that a prompt can name it.
pub(super) fn mark(graph: &mut Graph) {
    let fields = graph.nodes.iter().flat_map(|node| match &node.kind {
        Kind::Object(object) => &object.fields[..],
        _ => &[],
    });
    let fields: Vec<_> =
        fields.filter(|field| field.quotes.is_some() || field.one_of.is_some()).cloned().collect();
    for field in &fields {
        mark_strings(graph, field);
    }
    let is_quote = |kind: &Kind| matches!(kind, Kind::Text(text) if text.refers_to.is_some());
    graph.refers_to_inputs =
        !fields.is_empty() || graph.nodes.iter().any(|node| is_quote(&node.kind));
    if !fields.is_empty() {
        describe_sources(graph);
    }
}

fn mark_strings(graph: &mut Graph, field: &Field) {
    for id in graph.uses_under(field.node).into_keys() {
        let Kind::Text(text) = &mut graph.nodes[id].kind else { continue };
        match (&mut text.refers_to, &field.quotes, &field.one_of) {
            (Some(Reference::Quote(inputs)), Some(input), _) if !inputs.contains(input) => {
                inputs.push(input.clone());
            }
            (reference @ None, _, Some(input)) => {
                *reference = Some(Reference::Label(input.clone()))
            }
            _ => {}
        }
    }
}

/// A type that two outputs share may quote two inputs. Each output then has to say which is its own.
fn describe_sources(graph: &mut Graph) {
    let has_several =
        |reference: &&Reference| matches!(reference, Reference::Quote(inputs) if inputs.len() > 1);
    let root = graph.root;
    if graph.references_under(root).iter().any(has_several)
        && let Kind::Object(object) = &mut graph.nodes[root].kind
    {
        for field in &mut object.fields {
            let Some(input) = &field.quotes else { continue };
            let own = field.description.take().map(|text| text + " ").unwrap_or_default();
            field.description = Some(format!("{own}Its quotes are from {input}."));
        }
    }
}
