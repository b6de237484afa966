//! The names and types of a signature's fields, as a save records them.
//!
//! This text is part of the stored format, so it is not the prompt's rendering, which may change.
//! It leaves out what can change without making a save wrong: descriptions, limits, defaults, the
//! names of Rust types and the order of fields.

use std::collections::{BTreeMap, HashMap};

use crate::program::Predictor;
use crate::schema::Schema;
use crate::schema::node::{Field, Graph, Id, Kind, Object, Others};

/// Each field's type, by name.
pub(super) type Fields = BTreeMap<String, String>;

pub(super) fn of(schema: &Schema) -> Fields {
    let graph = schema.graph();
    let type_of = |id| TypeWriter { graph, seen: HashMap::new() }.write(id);
    graph.fields().iter().map(|field| (field.name.clone(), type_of(field.node))).collect()
}

/// The inputs and then the outputs.
pub(super) fn in_order(predictor: &Predictor) -> impl Iterator<Item = &Field> {
    predictor
        .input_schema()
        .graph()
        .fields()
        .iter()
        .chain(predictor.output_schema().graph().fields())
}

pub(super) fn find<'a>(predictor: &'a Predictor, name: &str) -> Option<&'a Field> {
    in_order(predictor).find(|field| field.name == name)
}

struct TypeWriter<'g> {
    graph: &'g Graph,
    /// A compound type is written once, and after that as `#` and its number.
    seen: HashMap<Id, usize>,
}

impl TypeWriter<'_> {
    fn write(&mut self, id: Id) -> String {
        let kind = &self.graph[id].kind;
        if let Some(number) = self.seen.get(&id) {
            return format!("#{number}");
        }
        if !kind.children().is_empty() {
            self.seen.insert(id, self.seen.len() + 1);
        }
        match kind {
            Kind::Any => "any".into(),
            Kind::Media => "attachment".into(),
            Kind::History => "history".into(),
            Kind::Never(_) => "never".into(),
            Kind::Null => "null".into(),
            Kind::Bool => "bool".into(),
            Kind::Integer(_) => "int".into(),
            Kind::Float(_) => "float".into(),
            // A decimal is recorded as the two forms that its type reads.
            Kind::Text(text) if text.decimal.is_some() => "string | float".into(),
            Kind::Text(text) => text.format.clone().unwrap_or_else(|| "string".into()),
            Kind::Enum(choices) => {
                let mut values: Vec<_> =
                    choices.list.iter().map(|choice| choice.value.to_string()).collect();
                values.sort();
                values.join(" | ").replace('"', "'")
            }
            Kind::List(list) => format!("list<{}>", self.write(list.item)),
            Kind::Tuple(items) => format!("({})", self.each(items).join(", ")),
            Kind::Map(map) => format!("map<{}, {}>", self.write(map.key), self.write(map.value)),
            Kind::Object(object) => self.object(object),
            Kind::Tagged(union) => {
                let tags =
                    union.tags.list.iter().map(|tag| tag.value.to_string().replace('"', "'"));
                let members: BTreeMap<_, _> = tags.zip(&union.members).collect();
                let member = |(tag, &id): (String, &Id)| format!("{tag} {}", self.write(id));
                members.into_iter().map(member).collect::<Vec<_>>().join(" | ")
            }
            Kind::Union(members) => self.each(members).join(" | "),
            Kind::Nullable(inner) => format!("{} | null", self.write(*inner)),
        }
    }

    fn each(&mut self, ids: &[Id]) -> Vec<String> {
        ids.iter().map(|&id| self.write(id)).collect()
    }

    fn object(&mut self, object: &Object) -> String {
        let mut fields: Vec<_> =
            object.fields.iter().map(|field| (&field.name[..], field.node)).collect();
        fields.sort();
        if let Others::Kept(id) = object.others {
            fields.push(("..", id));
        }
        let fields = fields.into_iter().map(|(name, id)| format!("{name}: {}", self.write(id)));
        format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
    }
}
