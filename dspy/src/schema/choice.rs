//! The fields of an output that are choices among a few labels.

use serde::Serialize;
use serde_json::Value;

use super::Schema;
use super::node::{Field, Graph, Kind};

/// An output field whose value is one of a fixed list of labels.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ChoiceField {
    /// The field's name in the reply.
    pub name: String,
    /// Strings or booleans, and then null if the field is optional.
    pub labels: Vec<Value>,
    /// The description of each label that has one, in the same order.
    #[serde(skip)]
    pub(crate) descriptions: Vec<Option<String>>,
}

impl Schema {
    /// The top-level fields that are choices.
    pub(crate) fn choice_fields(&self) -> Vec<ChoiceField> {
        let graph = self.graph();
        graph.fields().iter().filter_map(|field| ChoiceField::of(graph, field)).collect()
    }
}

impl ChoiceField {
    fn of(graph: &Graph, field: &Field) -> Option<Self> {
        let mut options = match &graph.non_null(field.node).kind {
            Kind::Bool => vec![(Value::Bool(true), None), (Value::Bool(false), None)],
            Kind::Enum(choices) => {
                let list = choices.list.iter();
                list.map(|choice| (choice.value.clone(), choice.description.clone())).collect()
            }
            _ => return None,
        };
        if graph.allows_null(field.node) && options.iter().all(|(label, _)| !label.is_null()) {
            options.push((Value::Null, None));
        }
        // The text of one number can start another's, so numbers cannot be told apart as they end.
        let is_label = |label: &Value| label.is_string() || label.is_boolean() || label.is_null();
        let (labels, descriptions): (Vec<_>, _) = options.into_iter().unzip();
        let is_choice = !labels.is_empty() && labels.iter().all(is_label);
        is_choice.then(|| Self { name: field.name.clone(), labels, descriptions })
    }

    pub(crate) fn position(&self, label: &Value) -> Option<usize> {
        self.labels.iter().position(|known| known == label)
    }
}
