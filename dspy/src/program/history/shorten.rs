//! Makes a conversation shorter, by dropping its oldest turns or by having a model sum them up.
//!
//! Either way one turn takes their place, and it lists their latest tool calls. A model's summary
//! may leave out a refund, and an agent that did not know of it would make it again.

use serde_json::{Map, Value};

use super::{History, HistoryTurn};
use crate::context::Context;
use crate::error::Result;
use crate::lm::{Message, Request};
use crate::program::Demo;
use crate::record::{describe_steps, latest_in_short};
use crate::util::options::check_nonzero;

const DROPPED: &str = "(Some earlier turns are no longer shown.)";
const INSTRUCTION: &str = "Summarize this conversation for the assistant that will go on with it. \
    Keep every name, number, decision and open request. Leave out small talk.";

impl History {
    /// Keeps the conversation within about `max_tokens`, and tells whether it had to be shortened.
    ///
    /// Under that size it does nothing, so call it after every turn. Past it, the context's model
    /// sums up the oldest turns, until the rest take half of it. The latest turn always stays.
    ///
    /// # Errors
    /// Those of the model call. The turns that were not summed up by then are as they were.
    pub async fn summarize(&mut self, cx: &Context, max_tokens: u64) -> Result<bool> {
        check_nonzero("max_tokens", max_tokens)?;
        let mut sizes = Vec::new();
        for turn in &self.turns {
            let request = Request::new([Message::user(transcript(turn)?)]);
            sizes.push(cx.lm().estimate_tokens(&request));
        }
        if sizes.iter().sum::<u64>() <= max_tokens {
            return Ok(false);
        }
        let kept = count_within(sizes.iter().rev(), max_tokens / 2);
        // An earlier summary is part of every request, and is not worth one of its own.
        let mut old_sizes = sizes.get(self.summaries()?..sizes.len() - kept).unwrap_or_default();
        let has_old_turns = !old_sizes.is_empty();
        while !old_sizes.is_empty() {
            // The conversation may be far longer than any context, so it is read in parts.
            let count = count_within(old_sizes.iter(), max_tokens);
            let end = self.summaries()? + count;
            let summary = summary_of(cx, &self.turns[..end], max_tokens).await?;
            self.replace_oldest(end, summary)?;
            old_sizes = &old_sizes[count..];
        }
        Ok(has_old_turns)
    }

    /// Drops the older half of the turns, and tells whether there were any.
    pub(crate) fn drop_older_half(&mut self) -> Result<bool> {
        let summaries = self.summaries()?;
        let count = (self.turns.len() - summaries).div_ceil(2);
        if count == 0 {
            return Ok(false);
        }
        let summary = match self.earlier_summary()? {
            Some(summary) if summary.ends_with(DROPPED) => summary,
            Some(summary) => format!("{summary}\n{DROPPED}"),
            None => DROPPED.into(),
        };
        self.replace_oldest(summaries + count, summary)?;
        Ok(true)
    }

    fn earlier_summary(&self) -> Result<Option<String>> {
        let Some(first) = self.turns.first() else { return Ok(None) };
        Ok(HistoryTurn::from_stored(first.clone())?.summary)
    }

    /// How many turns at the start are a summary: one or none.
    fn summaries(&self) -> Result<usize> {
        Ok(self.earlier_summary()?.iter().count())
    }

    fn replace_oldest(&mut self, count: usize, summary: String) -> Result<()> {
        let mut steps = Vec::new();
        for turn in &self.turns[..count] {
            steps.extend(HistoryTurn::from_stored(turn.clone())?.steps);
        }
        let steps = latest_in_short(steps.into_iter());
        let turn = HistoryTurn { steps, summary: Some(summary), ..HistoryTurn::default() };
        self.turns.splice(..count, [turn.into_stored()?]);
        Ok(())
    }
}

/// How many of the first sizes fit in `limit` together, and at least one.
fn count_within<'a>(sizes: impl Iterator<Item = &'a u64>, limit: u64) -> usize {
    let totals = sizes.scan(0, |total, size| {
        *total += size;
        Some(*total)
    });
    totals.take_while(|total| *total <= limit).count().max(1)
}

async fn summary_of(cx: &Context, turns: &[Demo], max_tokens: u64) -> Result<String> {
    // A summary of an eighth as many words takes about a fifth of the tokens.
    let words = (max_tokens / 8).clamp(30, 500);
    let instruction = format!("{INSTRUCTION} Use at most {words} words.");
    let texts: Vec<_> = turns.iter().map(transcript).collect::<Result<_>>()?;
    let reply = cx.chat([Message::system(instruction), Message::user(texts.join("\n"))]).await?;
    Ok(reply.text().trim().into())
}

/// A turn as text, for the model that sums it up.
fn transcript(turn: &Demo) -> Result<String> {
    let HistoryTurn { fields, steps, summary } = HistoryTurn::from_stored(turn.clone())?;
    let mut lines = vec![match summary {
        Some(summary) => format!("Summary so far: {summary}"),
        None => format!("User: {}", without_attachments(fields.input)),
    }];
    if !steps.is_empty() {
        lines.push(describe_steps("Tool calls", &steps));
    }
    if !fields.output.is_empty() {
        lines.push(format!("Assistant: {}", without_attachments(fields.output)));
    }
    Ok(lines.join("\n"))
}

fn without_attachments(fields: Map<String, Value>) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(fields)
                if fields.contains_key("media_type") && fields.contains_key("source") =>
            {
                *value = "<attachment>".into();
            }
            Value::Object(fields) => fields.values_mut().for_each(strip),
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    let mut value = Value::from(fields);
    strip(&mut value);
    value
}
