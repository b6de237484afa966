//! A report as one HTML page.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::confusion::Confusion;
use super::highlight::row_highlights;
use super::html::{bar_chart, cards, escape, line_chart, page};
use super::print::Values;
use super::stats::interval;
use super::text::{brief, dollars, line, time};
use super::{Exchange, Interval, Outcome, Report, Summary};
use crate::error::Result;
use crate::lm::{Message, Part};
use crate::record::Attempt;
use crate::util::text::clip;

/// The most rows of each status that are listed, so that a browser can open the page of any run.
const ROWS_LISTED: usize = 1000;
const BYTES_LISTED: usize = 3_000_000;
const CELL_CHARS: usize = 120;
const BLOCK_CHARS: usize = 20_000;
const CHART_POINTS: usize = 60;
const MOST_CLASSES_DRAWN: usize = 100;
const MIX_UPS_LISTED: usize = 5;

impl<I: Serialize, L: Serialize, O: Serialize> Report<I, L, O> {
    /// One page that needs no other file and runs no script: the figures, charts, a confusion
    /// matrix for each enum output, and rows that open to their prompts and attempts.
    ///
    /// It lists the first 1,000 each of the passes, wrong answers and errors, or as many as fit in
    /// 3 MB each. Its figures count every row.
    ///
    /// # Errors
    /// A value that cannot be written as JSON.
    pub fn to_html(&self) -> Result<String> {
        let warning = self.summary.warning();
        let mut body = warning.map(|text| tagged("p", "warning", &text)).unwrap_or_default();
        body += &cards(self.summary.figures());
        body += &charts(&self.rows.iter().map(|row| row.score.value()).collect::<Vec<_>>());
        body += &self.confidence_section();
        body.extend(self.confusions()?.iter().map(confusion));
        let mut rows = BTreeMap::new();
        for status in ["pass", "fail", "error"] {
            let mut bytes = 0;
            for row in self.rows.iter().filter(|row| row.status() == status).take(ROWS_LISTED) {
                let quotes = row_highlights(&row.example.input, &row.output)?;
                let html = row_details(row.index, &row.values()?, &quotes, row, &row.exchanges);
                bytes += html.len();
                rows.insert(row.index, html);
                if bytes > BYTES_LISTED {
                    break;
                }
            }
        }
        body += &list(&self.summary, &rows.into_values().collect::<Vec<_>>());
        Ok(page(&self.summary.title(), &body))
    }
}

fn tagged(tag: &str, class: &str, text: &str) -> String {
    format!("<{tag} class=\"{class}\">{}</{tag}>", escape(text))
}

fn note(text: &str) -> String {
    tagged("p", "note", text)
}

fn heading(text: &str) -> String {
    format!("<h3>{}</h3>", escape(text))
}

fn block(text: &str) -> String {
    // A browser drops the first line break of a block, which must not be the text's own.
    format!("<pre>\n{}</pre>", escape(&clip(text, BLOCK_CHARS)))
}

fn charts(scores: &[f64]) -> String {
    let mut bars = Vec::new();
    for tenth in 0..=10 {
        let tenth = f64::from(tenth);
        let count = scores.iter().filter(|&score| (score * 10.0).round() == tenth).count();
        bars.push(((tenth / 10.0).to_string(), count));
    }
    let step = scores.len().div_ceil(CHART_POINTS).max(1);
    let counts = (1..=scores.len()).rev().step_by(step);
    let so_far: Vec<_> =
        counts.map(|count| (count, interval(scores[..count].iter().copied()))).collect();
    let line_of = |value: fn(&Interval) -> f64| {
        so_far.iter().map(|(count, interval)| (*count, value(interval))).collect()
    };
    let lines =
        [line_of(|score| score.mean), line_of(|score| score.low), line_of(|score| score.high)];
    format!(
        "<div class=\"charts\">{}{}</div>\n",
        bar_chart("Examples by score, to the nearest tenth", &bars),
        line_chart("Mean score and 95% interval, by number of examples", &lines)
    )
}

fn confusion(confusion: &Confusion) -> String {
    let subject = if confusion.field.is_empty() { "the output" } else { &confusion.field };
    let mut html = format!("<h2>Confusion matrix of {}</h2>", escape(subject));
    let mut mix_ups: Vec<_> = confusion
        .counts
        .iter()
        .filter_map(|((label, answer), count)| Some((label, answer.as_ref()?, *count)))
        .filter(|(label, answer, _)| label != answer)
        .collect();
    mix_ups.sort_by_key(|&(_, _, count)| Reverse(count));
    let commonest: Vec<_> = mix_ups
        .iter()
        .take(MIX_UPS_LISTED)
        .map(|(label, answer, count)| {
            line(&format!("{label} taken for {answer} ({count})"), CELL_CHARS)
        })
        .collect();
    if !commonest.is_empty() {
        html += &note(&format!("Most often: {}.", commonest.join(", ")));
    }
    match confusion.classes().len() {
        ..=MOST_CLASSES_DRAWN => html + &matrix(confusion),
        classes => html + &note(&format!("{classes} classes are too many to draw.")),
    }
}

fn matrix(confusion: &Confusion) -> String {
    let name = |class: Option<&str>| escape(&line(class.unwrap_or("(no answer)"), CELL_CHARS / 2));
    let classes = confusion.classes();
    let mut answers: Vec<_> = classes.iter().copied().map(Some).collect();
    answers.extend(confusion.counts.keys().any(|(_, answer)| answer.is_none()).then_some(None));
    let mut html =
        String::from("<div class=\"matrix\"><table><thead><tr><th>expected ↓ output →</th>");
    html.extend(answers.iter().map(|answer| format!("<th><span>{}</span></th>", name(*answer))));
    html += "</tr></thead><tbody>\n";
    for label in classes {
        let count = |answer: &Option<&str>| {
            confusion.counts.get(&(label.into(), answer.map(String::from))).copied().unwrap_or(0)
        };
        let total: usize = answers.iter().map(count).sum();
        html += &format!("<tr><th>{}</th>", name(Some(label)));
        html.extend(answers.iter().map(|answer| match count(answer) {
            0 => "<td></td>".into(),
            count => {
                let class = if *answer == Some(label) { "right" } else { "wrong" };
                let share = 15 + 55 * count / total;
                format!("<td class=\"{class}\" style=\"--share:{share}%\">{count}</td>")
            }
        }));
        html += "</tr>\n";
    }
    html + "</tbody></table></div>\n"
}

fn list(summary: &Summary, rows: &[String]) -> String {
    let Summary { scored, passed, errors, .. } = *summary;
    let mut html = String::from("<h2>Rows</h2>");
    if rows.len() < scored {
        html += &note(&format!(
            "{} of {scored} rows are listed: the first ones of the passes, wrong \
             answers and errors. The JSON and CSV reports have them all.",
            rows.len()
        ));
    }
    for (filter, count) in [("all", scored), ("failures", scored - passed), ("errors", errors)] {
        let checked = if filter == "all" { " checked" } else { "" };
        html += &format!(
            "<input type=\"radio\" name=\"filter\" id=\"{filter}\"{checked}>\
             <label for=\"{filter}\">{filter} ({count})</label>"
        );
    }
    let head = ["row", "status", "score", "input", "expected", "output"].map(cell).concat();
    format!("{html}<div class=\"rows\"><div class=\"head\">{head}</div>\n{}</div>", rows.concat())
}

fn cell(text: &str) -> String {
    format!("<span>{}</span>", escape(&line(text, CELL_CHARS)))
}

fn row_details(
    index: usize,
    values: &Values,
    quotes: &str,
    outcome: &Outcome,
    exchanges: &[Exchange],
) -> String {
    let status = outcome.status();
    let score = outcome.score.value();
    let remarks = outcome.remarks();
    let output = values.output.as_ref().map_or_else(|| remarks.clone(), brief);
    let cells =
        [brief(&values.input), brief(&values.expected), output].map(|text| cell(&text)).concat();
    let section = |name: &str, value: &Value| heading(name) + &block(&format!("{value:#}"));
    let mut inside = section("Input", &values.input) + &section("Expected", &values.expected);
    inside.extend(values.output.iter().map(|output| section("Output", output)));
    inside += quotes;
    if !remarks.is_empty() {
        inside += &heading(if outcome.error.is_some() { "Error" } else { "Feedback" });
        inside += &block(&remarks);
    }
    inside.extend(outcome.attempts.iter().zip(1..).map(attempt_section));
    inside.extend(exchanges.iter().zip(1..).map(exchange_section));
    if exchanges.is_empty() && !outcome.attempts.is_empty() {
        inside += &note("The prompts of this row were not kept: see Evaluate::keep_prompts.");
    }
    format!(
        "<details class=\"{status}\"><summary><span>{index}</span><b>{status}</b>\
         <span>{score:.2}</span>{cells}</summary><div>{inside}</div></details>\n"
    )
}

fn attempt_section((attempt, number): (&Attempt, usize)) -> String {
    let Attempt { predictor, model, status, .. } = attempt;
    let tokens = attempt.usage.total_tokens();
    let latency = time(attempt.latency);
    let cost = if attempt.cached { "cached".into() } else { dollars(attempt.cost) };
    let mut html = heading(&format!("Attempt {number}: {status:?}"));
    html += &note(&format!("{predictor} on {model}, {tokens} tokens, {cost}, {latency}"));
    html.extend(attempt.reply.as_deref().map(block));
    html.extend(attempt.failures.iter().map(|failure| note(&failure.to_string())));
    html
}

fn exchange_section((exchange, number): (&Exchange, usize)) -> String {
    let mut html = heading(&format!("Prompt {number}, to {}", exchange.model));
    if let Some(repeated) = exchange.repeats {
        html += &note(&format!("The messages of prompt {}, and then:", repeated.exchange + 1));
    }
    for message in &exchange.request.messages {
        html += &(note(&format!("{:?}", message.role)) + &block(&content(message)));
    }
    let reply = match &exchange.reply {
        Ok(reply) => content(&reply.message()),
        Err(error) => error.to_string(),
    };
    html + &note("Reply") + &block(&reply)
}

fn content(message: &Message) -> String {
    let parts = message.parts.iter().map(|part| match part {
        Part::Text(text) => text.clone(),
        Part::Media(media) => format!("[{}]", media.media_type),
        Part::ToolCall(call) => format!("{}({})", call.name, call.arguments),
        Part::ToolResult(result) => result.content.clone(),
    });
    parts.collect::<Vec<_>>().join("\n")
}
