//! A request as lines of text, by which a recording stores, finds and compares it.

use serde_json::{Value, json};

use crate::lm::{Media, MediaSource, Part, Request, ToolChoice};
use crate::program::changed_lines;
use crate::schema::Schema;
use crate::util::stored::digest;

const LINES_SHOWN: usize = 10;
const LINE_BYTES_SHOWN: usize = 140;
const LEAD_BYTES_SHOWN: usize = 50;

/// Content is indented under its heading, so no content can pose as a heading.
pub(super) fn of(model: &str, request: &Request) -> String {
    let Request {
        messages,
        schema,
        tools,
        tool_choice,
        settings,
        sample,
        choices,
        lora,
        caller: _,
        wants_one_call: _,
        streamed_tool: _,
    } = request;
    let mut text = format!("model: {}", json!(model));
    let mut section = |heading: &str, content: &str| {
        text.extend(["\n", heading]);
        if !content.is_empty() {
            content.split('\n').for_each(|line| text.extend(["\n  ", line]));
        }
    };
    for (name, value) in json!(settings).as_object().into_iter().flatten() {
        if !value.is_null() {
            section(&format!("{name}: {value}"), "");
        }
    }
    if *sample != 0 {
        section(&format!("sample: {sample}"), "");
    }
    if let Some(lora) = lora {
        section(&format!("adapter: {}", json!(lora)), "");
    }
    for choice in choices {
        section(&format!("probabilities of {}: {}", json!(choice.name), json!(choice.labels)), "");
    }
    if let Some(schema) = schema {
        section("schema:", &outline(schema));
    }
    for tool in tools {
        section(&format!("tool {}:", json!(tool.name)), &tool.description);
        section("parameters:", &outline(&tool.parameters));
    }
    if *tool_choice != ToolChoice::Auto {
        section(&format!("tool_choice: {}", json!(tool_choice)), "");
    }
    for message in messages {
        let role = format!("{:?}", message.role).to_lowercase();
        if message.parts.is_empty() {
            section(&role, "");
        }
        for (at, part) in message.parts.iter().enumerate() {
            let who = if at == 0 { &role } else { "and" };
            let (detail, content) = match part {
                Part::Text(text) => (String::new(), &text[..]),
                Part::Media(media) => (format!(" attaches {}", attachment(media)), ""),
                Part::ToolCall(call) => {
                    (format!(" calls {}", json!([call.name, call.id])), &call.arguments[..])
                }
                Part::ToolResult(result) => {
                    let verb = if result.is_error { "fails" } else { "answers" };
                    (format!(" {verb} {}", json!([result.name, result.id])), &result.content[..])
                }
            };
            section(&format!("{who}{detail}:"), content);
        }
    }
    text
}

fn outline(schema: &Schema) -> String {
    let about = schema.description().map(|text| format!("// {}\n", json!(text)));
    about.unwrap_or_default() + &schema.compact()
}

/// Only a digest, because the bytes are large and a URL may be signed.
fn attachment(media: &Media) -> Value {
    let source = match &media.source {
        MediaSource::Base64(data) => &data[..],
        MediaSource::Url(url) => url,
    };
    json!([media.kind, media.media_type, digest(source)])
}

/// The bytes that two requests share at their starts and their ends. An edited prompt leaves the
/// input at the end alone, and another input leaves the prompt.
pub(super) fn likeness(a: &str, b: &str) -> usize {
    let start = shared(a.bytes(), b.bytes());
    start + shared(a.as_bytes()[start..].iter().rev(), b.as_bytes()[start..].iter().rev())
}

fn shared<T: PartialEq>(a: impl Iterator<Item = T>, b: impl Iterator<Item = T>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}

/// The first few lines that differ, each cut to the place where it does.
pub(super) fn difference(recorded: &str, sent: &str) -> String {
    let mut lines = Vec::new();
    for [gone, came] in changed_lines(recorded, sent) {
        for (sign, side, other) in [('-', &gone, &came), ('+', &came, &gone)] {
            // A long removal must leave room for what came in its place.
            for (at, line) in side.iter().enumerate().take(LINES_SHOWN / 2) {
                let same = other.get(at).map_or(0, |other| shared(line.bytes(), other.bytes()));
                lines.push(format!("{sign} {}", excerpt(line, same)));
            }
            if side.len() > LINES_SHOWN / 2 {
                lines.push(format!("{sign} ..."));
            }
        }
    }
    if lines.len() > LINES_SHOWN {
        lines.splice(LINES_SHOWN.., ["...".into()]);
    }
    lines.join("\n")
}

fn excerpt(line: &str, around: usize) -> String {
    let lead = if line.len() > LINE_BYTES_SHOWN { LEAD_BYTES_SHOWN } else { around };
    let start = line.floor_char_boundary(around.saturating_sub(lead));
    let end = line.floor_char_boundary(start + LINE_BYTES_SHOWN);
    let cut = |is_cut| if is_cut { "..." } else { "" };
    format!("{}{}{}", cut(start > 0), line[start..end].trim_start(), cut(end < line.len()))
}
