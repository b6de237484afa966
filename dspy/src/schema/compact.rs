//! A schema as a short, TypeScript-like type for a prompt.

use std::collections::BTreeMap;

use super::describe::{constraints, of_field, one_line, with_constraints};
use super::node::{Graph, Id, Kind, Object, Others};

pub(super) fn compact(graph: &Graph, described: bool) -> String {
    let writer = Writer { graph, described, shared: graph.shared() };
    let definitions =
        writer.shared.iter().map(|(id, name)| format!("\n{name} = {}", writer.body(*id)));
    writer.type_of(graph.root) + &definitions.collect::<String>()
}

struct Writer<'g> {
    graph: &'g Graph,
    described: bool,
    shared: BTreeMap<Id, String>,
}

/// One entry of an object or one alternative, with its comment.
type Line<'g> = (String, Option<&'g str>);

impl<'g> Writer<'g> {
    fn name(&self, id: Id) -> Option<&str> {
        self.shared.get(&id).map(String::as_str)
    }

    fn type_of(&self, id: Id) -> String {
        self.name(id).map_or_else(|| self.body(id), str::to_owned)
    }

    fn body(&self, id: Id) -> String {
        let kind = &self.graph[id].kind;
        let text = match kind {
            Kind::Any | Kind::Media | Kind::History => "any".into(),
            Kind::Never(_) => "never".into(),
            Kind::Null => "null".into(),
            Kind::Bool => "bool".into(),
            Kind::Integer(_) => "int".into(),
            Kind::Float(_) => "float".into(),
            Kind::Text(_) => "string".into(),
            Kind::Enum(choices) => self.alternatives(
                choices
                    .list
                    .iter()
                    .map(|choice| (choice.value.to_string(), choice.description.as_deref())),
            ),
            Kind::List(list) => {
                let item = &self.graph[list.item].kind;
                let is_compound = matches!(
                    item,
                    Kind::Enum(_) | Kind::Tagged(_) | Kind::Union(_) | Kind::Nullable(_)
                ) || !constraints(item).is_empty();
                match self.type_of(list.item) {
                    text if is_compound && self.name(list.item).is_none() => format!("({text})[]"),
                    text => format!("{text}[]"),
                }
            }
            Kind::Tuple(items) => {
                format!(
                    "[{}]",
                    items.iter().map(|&item| self.type_of(item)).collect::<Vec<_>>().join(", ")
                )
            }
            Kind::Map(map) => {
                format!("{{[{}]: {}}}", self.type_of(map.key), self.type_of(map.value))
            }
            Kind::Object(object) => self.object(object, None),
            Kind::Tagged(union) => self.alternatives(
                union.members.iter().zip(&union.tags.list).filter_map(|(&id, tag)| {
                    let Kind::Object(object) = &self.graph[id].kind else { return None };
                    let first = format!("{}: {}", key(&union.key), tag.value);
                    Some((self.object(object, Some(first)), tag.description.as_deref()))
                }),
            ),
            Kind::Union(members) => self.alternatives(
                members.iter().map(|&id| (self.type_of(id), self.graph[id].description.as_deref())),
            ),
            Kind::Nullable(inner) => format!("{}|null", self.type_of(*inner)),
        };
        with_constraints(text, &constraints(kind))
    }

    fn object(&self, object: &'g Object, tag: Option<String>) -> String {
        let fields = object.fields.iter().map(|field| {
            let optional = if field.required { "" } else { "?" };
            let default = field.default.as_ref().filter(|value| {
                value.is_number()
                    || value.is_boolean()
                    || value.as_str().is_some_and(|text| !text.is_empty())
            });
            let default = default.map(|value| format!(" = {value}")).unwrap_or_default();
            let text =
                format!("{}{optional}: {}{default}", key(&field.name), self.type_of(field.node));
            (text, of_field(self.graph, field))
        });
        let others = match object.others {
            Others::Kept(id) => Some((format!("[string]: {}", self.type_of(id)), None)),
            _ => None,
        };
        let lines: Vec<Line> =
            tag.map(|tag| (tag, None)).into_iter().chain(fields).chain(others).collect();
        format!("{{{}}}", self.join(&lines, ", ", "", ","))
    }

    fn alternatives(&self, lines: impl Iterator<Item = Line<'g>>) -> String {
        self.join(&lines.collect::<Vec<_>>(), "|", "| ", "")
    }

    /// One line, unless there are comments, which need a line each.
    fn join(&self, lines: &[Line], separator: &str, before: &str, after: &str) -> String {
        if !self.described || lines.iter().all(|(_, comment)| comment.is_none()) {
            return lines.iter().map(|(text, _)| &text[..]).collect::<Vec<_>>().join(separator);
        }
        let line = |(text, comment): &Line| {
            let comment =
                comment.map(|comment| format!(" // {}", one_line(comment))).unwrap_or_default();
            format!("\n{before}{text}{after}{comment}")
        };
        lines.iter().map(line).collect::<String>() + "\n"
    }
}

fn key(name: &str) -> String {
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_plain { name.into() } else { serde_json::Value::from(name).to_string() }
}
