//! Holds an output to the input that it refers to: locates its quotes, and checks its labels.
//!
//! No grammar holds a quote to its source. It would turn text that a model invents into whichever
//! real text begins in the same way, and that would pass for evidence.

mod fold;
mod labels;
mod leaves;
mod source;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexSet;
use serde::Deserialize;
use serde_json::Value;

pub(super) use self::labels::CallSchemas;
use self::labels::InputFields;
pub(super) use self::leaves::key_path;
use self::leaves::{Leaf, leaves};
use self::source::{Mention, Source};
use super::Schema;
use super::node::{Kind, Reference};
use super::read::excerpt;
use crate::error::{Error, ErrorKind, Result};
use crate::record::{Failure, Quote};

/// An output's schema, with the parts of one input that it refers to.
#[derive(Clone)]
pub(crate) struct Grounding {
    schema: Schema,
    /// The same with the labels of this input.
    call_schema: Schema,
    /// The texts that quotes come from, by the input's name.
    sources: BTreeMap<String, Arc<Source>>,
    /// The lists that labels come from, by the input's name.
    lists: BTreeMap<String, IndexSet<String>>,
}

impl Grounding {
    /// For the answer of a call. An input that is absent has no text and no labels.
    ///
    /// # Errors
    /// If no answer could be accepted, so that nothing is spent on one.
    pub fn of_call(output: &Schema, input: &str) -> Result<Self> {
        let grounding = Self::new(output, input, true);
        if output.graph().refers_to_inputs {
            grounding.check_fields()?;
        }
        Ok(grounding)
    }

    /// For a demo or a label. What refers to an input that the example lacks is left as it is.
    pub fn of_example(output: &Schema, input: &str) -> Self {
        Self::new(output, input, false)
    }

    fn new(output: &Schema, input: &str, absent_is_empty: bool) -> Self {
        let graph = output.graph();
        let mut sources = BTreeMap::new();
        let mut lists = BTreeMap::new();
        if graph.refers_to_inputs {
            let fields = InputFields::new(input);
            for reference in graph.references_under(graph.root) {
                match reference {
                    Reference::Quote(names) => sources.extend(names.iter().filter_map(|name| {
                        let text = fields.text(name).or(absent_is_empty.then(String::new))?;
                        Some((name.clone(), Arc::new(Source::new(text))))
                    })),
                    Reference::Label(name) => {
                        let labels = fields.labels(name).or(absent_is_empty.then(IndexSet::new));
                        lists.extend(labels.map(|labels| (name.clone(), labels)));
                    }
                }
            }
        }
        Self { schema: output.clone(), call_schema: output.for_input(input), sources, lists }
    }

    /// Finds the mistakes that the macros cannot see, as in a generic field or a foreign type.
    fn check_fields(&self) -> Result<()> {
        let graph = self.schema.graph();
        for form in graph.forms_of_root() {
            let Kind::Object(object) = &graph[form].kind else { continue };
            for field in &object.fields {
                let name = &field.name;
                let references = graph.references_under(field.node);
                let has_quote =
                    references.iter().any(|reference| matches!(reference, Reference::Quote(_)));
                if has_quote != field.quotes.is_some() {
                    let mistake = if has_quote {
                        "holds a `Quote`, which needs a source; add `quotes = name_of_input`"
                    } else {
                        "has `quotes`, but holds no `Quote`; use that type for the copied text"
                    };
                    let message = format!("the output `{name}` {mistake}");
                    return Err(Error::unspent(ErrorKind::Config, message));
                }
                if let Kind::Text(text) = &graph[field.node].kind
                    && let Some(Reference::Label(input)) = &text.refers_to
                    && field.required
                    && self.lists.get(input).is_some_and(IndexSet::is_empty)
                {
                    let message = format!("`{input}` is empty, so `{name}` has no label to take");
                    return Err(Error::unspent(ErrorKind::Input, message));
                }
            }
        }
        Ok(())
    }

    pub fn call_schema(&self) -> &Schema {
        &self.call_schema
    }

    /// Aligned JSON, with each quote in the form of a located [`Quote`].
    ///
    /// # Errors
    /// A failure for each quote that is not in its source, and each label that is not in its list.
    pub fn apply<'a>(&self, json: &'a str) -> Result<Cow<'a, str>> {
        if self.sources.is_empty() && self.lists.is_empty() {
            return Ok(json.into());
        }
        let mut output: Value = serde_json::from_str(json)?;
        match self.locate(&mut output) {
            failures if !failures.is_empty() => Err(Error::unfit(failures)),
            _ if self.sources.is_empty() => Ok(json.into()),
            _ => Ok(output.to_string().into()),
        }
    }

    /// Like [`apply`](Self::apply), but in place, and a miss stays as it was written.
    pub fn locate(&self, output: &mut Value) -> Vec<Failure> {
        let mut failures = Vec::new();
        let mut quotes = BTreeMap::<_, Vec<_>>::new();
        for leaf in leaves(self.schema.graph(), output) {
            match (leaf.reference, leaf.position.source) {
                (Reference::Label(input), _) => failures.extend(self.check_label(input, &leaf)),
                (Reference::Quote(_), Some(input)) => quotes.entry(input).or_default().push(leaf),
                (Reference::Quote(_), None) => {}
            }
        }
        for (input, quotes) in quotes {
            if let Some(source) = self.sources.get(input) {
                failures.extend(locate_quotes(input, source, quotes));
            }
        }
        failures
    }

    fn check_label(&self, input: &str, leaf: &Leaf) -> Option<Failure> {
        let labels = self.lists.get(input)?;
        let label = leaf.value.as_str()?;
        (!labels.contains(label)).then(|| Failure {
            path: leaf.position.path.clone(),
            ..Failure::new(format!("one of `{input}`"), excerpt(&leaf.value.to_string()))
        })
    }
}

fn locate_quotes(input: &str, source: &Source, leaves: Vec<Leaf>) -> Vec<Failure> {
    let written: Vec<_> = leaves
        .iter()
        .map(|leaf| Quote::deserialize(&*leaf.value).unwrap_or_else(|_| Quote::new("")))
        .collect();
    let mentions: Vec<_> = std::iter::zip(&leaves, &written)
        .map(|(leaf, quote)| Mention { field: &leaf.position.field, text: quote })
        .collect();
    let placements = source.place(&mentions);
    let mut failures = Vec::new();
    for ((leaf, quote), placement) in leaves.into_iter().zip(&written).zip(placements) {
        match placement {
            // A label in a data file may say which occurrence it means.
            _ if quote.is_in(&source.text) => {}
            Some(placement) => {
                let quote = Quote::at(input, &source.text, placement.range, placement.is_ambiguous);
                *leaf.value = serde_json::json!(quote);
            }
            None => {
                failures.push(Failure { path: leaf.position.path, ..miss(input, source, quote) })
            }
        }
    }
    failures
}

fn miss(input: &str, source: &Source, text: &str) -> Failure {
    let shown = |text: &str| excerpt(&Value::from(text).to_string()).into_owned();
    Failure::rule(if text.trim().is_empty() {
        format!("a quote cannot be empty; copy it from `{input}`, or leave it out")
    } else if let Some(spelling) = source.in_other_case(text) {
        format!("{} is not in `{input}`, which has {}", shown(text), shown(spelling))
    } else {
        format!(
            "{} is not in `{input}`; copy its own words exactly, and leave out what it does not say",
            shown(text)
        )
    })
}
