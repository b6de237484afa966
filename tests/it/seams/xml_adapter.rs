//! A prompt format of one's own, built on the public API alone.

use std::borrow::Cow;

use dspy::{Adapter, Failure, PromptSpec};
use serde_json::{Map, Value};

/// Writes every value as XML. A list's elements are named `item`.
pub struct Xml;

impl Adapter for Xml {
    fn write_system(&self, spec: &PromptSpec) -> dspy::Result<String> {
        Ok(format!("{}\nReply in XML with {}", spec.instruction, spec.output.compact()))
    }

    fn write_input(&self, _: &PromptSpec, fields: &Map<String, Value>) -> dspy::Result<String> {
        Ok(fields.iter().map(|(name, value)| element(name, value)).collect())
    }

    fn write_output(&self, spec: &PromptSpec, fields: &Map<String, Value>) -> dspy::Result<String> {
        self.write_input(spec, fields)
    }

    fn write_feedback(&self, _: &PromptSpec, failures: &[Failure]) -> String {
        failures.iter().map(|failure| element("error", &failure.to_string().into())).collect()
    }

    fn read_reply<'a>(&self, _: &PromptSpec, reply: &'a str) -> dspy::Result<Cow<'a, str>> {
        let wrapped = format!("<reply>{reply}</reply>");
        let document = roxmltree::Document::parse(&wrapped).map_err(dspy::Error::other)?;
        Ok(to_json(document.root_element()).into())
    }
}

fn element(name: &str, value: &Value) -> String {
    let content = match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| element(name, field)).collect(),
        Value::Array(items) => items.iter().map(|item| element("item", item)).collect(),
        Value::String(text) => text.replace('&', "&amp;").replace('<', "&lt;"),
        other => other.to_string(),
    };
    format!("<{name}>{content}</{name}>")
}

/// Every leaf stays a string, which the decoder converts. It also judges a repeated element.
fn to_json(node: roxmltree::Node) -> String {
    let children: Vec<_> = node.children().filter(roxmltree::Node::is_element).collect();
    if children.is_empty() {
        Value::from(node.text().unwrap_or_default()).to_string()
    } else if children.iter().all(|child| child.has_tag_name("item")) {
        format!("[{}]", children.into_iter().map(to_json).collect::<Vec<_>>().join(","))
    } else {
        let field =
            |child: roxmltree::Node| format!("{:?}:{}", child.tag_name().name(), to_json(child));
        format!("{{{}}}", children.into_iter().map(field).collect::<Vec<_>>().join(","))
    }
}
