//! What a model cannot learn from a schema's grammar: descriptions, constraints and labels.

use std::collections::HashMap;

use serde_json::Value;

use super::describe::{constraints, numeric_choices, of_field, one_line, with_constraints};
use super::node::{Choices, Graph, Id, Kind};

/// How much the notes say. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Detail {
    Descriptions,
    Constraints,
    /// The variants of enums. A grammar holds a model to one, but does not show it the others.
    Labels,
}

/// One `path: note` line for each part that has something to say.
pub(super) fn notes(graph: &Graph, detail: Detail) -> Vec<String> {
    let mut walk = Walk { graph, detail, first_paths: HashMap::new(), lines: Vec::new() };
    walk.visit(graph.root, "", None);
    walk.lines
}

struct Walk<'g> {
    graph: &'g Graph,
    detail: Detail,
    /// Where each node was first met. A type that is used again is not written out again.
    first_paths: HashMap<Id, String>,
    lines: Vec<String>,
}

impl Walk<'_> {
    fn note(&mut self, path: &str, description: Option<&str>, limits: &[String]) {
        let note = match description {
            Some(text) => with_constraints(one_line(text), limits),
            None => limits.join(", "),
        };
        if !note.is_empty() {
            self.lines.push(format!("{path}: {note}"));
        }
    }

    fn list_labels(&mut self, path: &str, choices: &Choices) {
        let each_has_own_line = choices.list.iter().all(|choice| choice.description.is_some());
        if self.detail < Detail::Labels || each_has_own_line {
            return;
        }
        // Quotes would add a token to each label, so plain words go without them.
        let words: Option<Vec<_>> =
            choices.list.iter().map(|choice| plain_word(&choice.value)).collect();
        let labels = words.unwrap_or_else(|| {
            choices.list.iter().map(|choice| choice.value.to_string()).collect()
        });
        self.lines.push(format!("{}: one of {}", subject(path), labels.join(", ")));
    }

    fn visit(&mut self, id: Id, path: &str, description: Option<&str>) {
        let graph = self.graph;
        let kind = &graph[id].kind;
        if let Kind::Nullable(inner) = kind {
            return self.visit(*inner, path, description);
        }
        let mut limits = Vec::new();
        if self.detail >= Detail::Constraints {
            limits.extend(numeric_choices(kind));
            limits.extend(constraints(kind));
        }
        // A range such as 1-5 invites a rating of 4.5. A plain integer gets no note, which would
        // only invite the model to round a fraction that it is copying.
        if matches!(kind, Kind::Integer(_)) && !limits.is_empty() {
            limits.insert(0, "integer".into());
        }
        self.note(path, description, &limits);
        if let Some(first) = self.first_paths.get(&id) {
            if self.detail == Detail::Labels && matches!(kind, Kind::Enum(_) | Kind::Tagged(_)) {
                self.lines.push(format!("{path}: the same type as {}", subject(first)));
            }
            return;
        }
        self.first_paths.insert(id, path.into());
        match kind {
            Kind::Object(object) => {
                for field in &object.fields {
                    let dot = if path.is_empty() { "" } else { "." };
                    self.visit(
                        field.node,
                        &format!("{path}{dot}{}", field.name),
                        of_field(graph, field),
                    );
                }
            }
            Kind::Enum(choices) => {
                // Choices among numbers are among the constraints above.
                if numeric_choices(kind).is_none() {
                    self.list_labels(path, choices);
                }
                for choice in &choices.list {
                    self.note(
                        &format!("{path} = {}", choice.value),
                        choice.description.as_deref(),
                        &[],
                    );
                }
            }
            Kind::Tagged(union) => {
                self.list_labels(path, &union.tags);
                for (&member, tag) in union.members.iter().zip(&union.tags.list) {
                    let path = format!("{path}({})", tag.value.as_str().unwrap_or_default());
                    self.visit(member, &path, tag.description.as_deref());
                }
            }
            Kind::Map(map) => {
                for (child, suffix) in [(map.key, " key"), (map.value, "[]")] {
                    let description = graph.non_null(child).description.as_deref();
                    self.visit(child, &format!("{path}{suffix}"), description);
                }
            }
            _ => {
                let suffix = if matches!(kind, Kind::Union(_)) { "" } else { "[]" };
                for child in kind.children() {
                    self.visit(
                        child,
                        &format!("{path}{suffix}"),
                        graph.non_null(child).description.as_deref(),
                    );
                }
            }
        }
    }
}

/// What a note calls the part at a path. The root's path is empty.
fn subject(path: &str) -> &str {
    if path.is_empty() { "the reply" } else { path }
}

/// The label, if it is a string that can stand in a list without quotes.
fn plain_word(label: &Value) -> Option<String> {
    let is_plain = |character: char| character.is_alphanumeric() || "_-".contains(character);
    label.as_str().filter(|text| !text.is_empty() && text.chars().all(is_plain)).map(str::to_owned)
}
