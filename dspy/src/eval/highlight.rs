//! Shows an output's quotes in the texts that they come from.

use std::ops::Range;

use serde::Serialize;
use serde_json::Value;

use super::html::{escape, page};
use super::text::{line, not_json};
use crate::error::Result;
use crate::program::field_path;
use crate::record::Quote;
use crate::util::canonical::{Tree, key_text};

/// In a report, how many bytes are shown on each side of a quote in a longer text.
const CONTEXT_BYTES: usize = 300;
/// In a report, the length of a text that is still shown whole, and the most that is shown of any.
const REPORT_BYTES: usize = 20_000;
const TOOLTIP_CHARS: usize = 300;

/// One HTML page with each input that the output quotes, and its [`Quote`]s marked in it.
///
/// Pointing at a mark shows the quote's path and the fields beside it. The page needs no other
/// file and runs no script.
///
/// ```
/// # use dspy::prelude::*;
/// sig!(Answer: passage, question -> #[field(quotes = passage)] answer: Quote);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::always(r#"{"answer": "at six"}"#).context();
/// let input = AnswerInput::new("The tide rises at six.", "When?");
/// let out = Predict::<Answer>::new().call(&cx, input.clone()).await?;
/// let html = dspy::eval::highlight("Tides", &input, &out)?;
/// assert!(html.contains(r#"rises <mark title="answer">at six</mark>"#));
/// # Ok(()) }
/// ```
///
/// # Errors
/// A value that cannot be written as JSON.
pub fn highlight(title: &str, input: &impl Serialize, output: &impl Serialize) -> Result<String> {
    let body = sections(input, output, false)?;
    Ok(page(title, if body.is_empty() { "<p>The output has no quotes.</p>" } else { &body }))
}

/// The same for one row of a report, where a long text is shown only around its quotes.
pub(super) fn row_highlights(input: &impl Serialize, output: &impl Serialize) -> Result<String> {
    sections(input, output, true)
}

struct Mark {
    range: Range<usize>,
    tooltip: String,
}

fn sections(input: &impl Serialize, output: &impl Serialize, abridge: bool) -> Result<String> {
    let output = Tree::of(output).map_err(not_json)?;
    let mut quotes = Vec::new();
    collect_quotes(&output, "", "", &mut quotes);
    if quotes.is_empty() {
        return Ok(String::new());
    }
    let sources = text_inputs(Tree::of(input).map_err(not_json)?);
    let mut marks: Vec<Vec<Mark>> = sources.iter().map(|_| Vec::new()).collect();
    for (quote, tooltip) in quotes {
        // A program may pass its input on to a predictor under another name.
        let holders = sources.iter().enumerate().filter(|(_, (_, text))| quote.is_in(text));
        let holder = holders.min_by_key(|(_, (name, _))| Some(name.as_str()) != quote.source());
        if let Some((index, _)) = holder {
            marks[index].push(Mark { range: quote.range(), tooltip });
        }
    }
    let quoted = sources.iter().zip(marks).filter(|(_, marks)| !marks.is_empty());
    let sections = quoted.map(|((name, text), marks)| {
        let marked = marked_text(text, joined(marks), abridge && text.len() > REPORT_BYTES);
        format!("<h3>Quotes in {}</h3><pre>\n{marked}</pre>", escape(name))
    });
    Ok(sections.collect())
}

/// The name and text of each input that is a string.
fn text_inputs(input: Tree) -> Vec<(String, String)> {
    let fields = match input {
        Tree::Object(fields) => fields,
        whole => vec![("the input".into(), whole)],
    };
    let texts = fields.into_iter().filter_map(|(name, field)| match field {
        Tree::Scalar(Value::String(text)) => Some((key_text(&name), text)),
        Tree::Quote(quote) => Some((key_text(&name), quote.into())),
        _ => None,
    });
    texts.collect()
}

/// Gives each quote with its tooltip. `beside` has the other fields of the enclosing object.
fn collect_quotes<'t>(
    value: &'t Tree,
    path: &str,
    beside: &str,
    out: &mut Vec<(&'t Quote, String)>,
) {
    match value {
        Tree::Quote(quote) => out.push((quote, line(&format!("{path}{beside}"), TOOLTIP_CHARS))),
        Tree::List(items) | Tree::Set(items) => {
            for (index, item) in items.iter().enumerate() {
                collect_quotes(item, &format!("{path}[{index}]"), beside, out);
            }
        }
        Tree::Object(fields) => {
            let scalars = fields
                .iter()
                .filter(|(_, field)| matches!(field, Tree::Scalar(_) | Tree::Variant(_)))
                .map(|(name, field)| format!(", {}: {}", key_text(name), field.comparable()));
            let beside = line(&scalars.collect::<String>(), TOOLTIP_CHARS);
            for (name, field) in fields {
                collect_quotes(field, &field_path(path, &key_text(name)), &beside, out);
            }
        }
        _ => {}
    }
}

/// The marks in reading order. Those that overlap become one.
fn joined(mut marks: Vec<Mark>) -> Vec<Mark> {
    marks.sort_by_key(|mark| mark.range.start);
    marks.dedup_by(|later, earlier| {
        let overlaps = later.range.start < earlier.range.end;
        if overlaps {
            earlier.range.end = earlier.range.end.max(later.range.end);
            earlier.tooltip.extend(["\n", &later.tooltip]);
        }
        overlaps
    });
    marks
}

fn marked_text(text: &str, marks: Vec<Mark>, abridge: bool) -> String {
    let between = |gap: &str| {
        if !abridge || gap.len() <= 2 * CONTEXT_BYTES {
            return escape(gap);
        }
        let head = &gap[..gap.floor_char_boundary(CONTEXT_BYTES)];
        let tail = &gap[gap.ceil_char_boundary(gap.len() - CONTEXT_BYTES)..];
        format!("{}\n[…]\n{}", escape(head), escape(tail))
    };
    let mut html = String::new();
    let mut shown = 0;
    for (index, Mark { range, tooltip }) in marks.iter().enumerate() {
        if abridge && html.len() > REPORT_BYTES {
            return format!("{html}\n[… and {} more quotes]", marks.len() - index);
        }
        html += &between(&text[shown..range.start]);
        let quoted = escape(&text[range.clone()]);
        html += &format!("<mark title=\"{}\">{quoted}</mark>", escape(tooltip));
        shown = range.end;
    }
    html + &between(&text[shown..])
}
