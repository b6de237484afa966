//! What a schema says that its grammar does not: descriptions and constraints.

use std::collections::HashSet;

use super::describe::{constraints, numeric_choices, of_field, one_line, with_constraints};
use super::node::{Graph, Id, Kind};

/// One `path: note` line for each part that has something to say.
pub(super) fn notes(graph: &Graph, with_constraints: bool) -> Vec<String> {
    let mut walk = Walk { graph, with_constraints, seen: HashSet::new(), lines: Vec::new() };
    walk.visit(graph.root, "", None);
    walk.lines
}

struct Walk<'g> {
    graph: &'g Graph,
    with_constraints: bool,
    seen: HashSet<Id>,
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

    fn visit(&mut self, id: Id, path: &str, description: Option<&str>) {
        let graph = self.graph;
        let kind = &graph[id].kind;
        if let Kind::Nullable(inner) = kind {
            return self.visit(*inner, path, description);
        }
        let mut limits = Vec::new();
        if self.with_constraints {
            limits.extend(numeric_choices(kind));
            limits.extend(constraints(kind));
        }
        // A range such as 1-5 invites a rating of 4.5. A plain integer gets no note, which would
        // only invite the model to round a fraction that it is copying.
        if matches!(kind, Kind::Integer(_)) && !limits.is_empty() {
            limits.insert(0, "integer".into());
        }
        self.note(path, description, &limits);
        if !self.seen.insert(id) {
            return;
        }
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
                for choice in &choices.list {
                    self.note(
                        &format!("{path} = {}", choice.value),
                        choice.description.as_deref(),
                        &[],
                    );
                }
            }
            Kind::Tagged(union) => {
                for (&member, tag) in union.members.iter().zip(&union.tags.list) {
                    let path = format!("{path}({})", tag.value.as_str().unwrap_or_default());
                    self.visit(member, &path, tag.description.as_deref());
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
