//! The marks that models put around their reasoning. What is between them is never the answer.

use super::Fault;
use super::sections::Tag;

const TAGS: [&str; 8] = [
    "think",
    "thinking",
    "thought",
    "thoughts",
    "reasoning",
    "reflection",
    "scratchpad",
    "analysis",
];

/// Opening and closing marks that are not XML tags.
const MARKS: [(&str, &str); 7] = [
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<seed:think>", "</seed:think>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis", END_OF_MESSAGE),
];

/// This mark ends an answer too, so alone it says nothing about what came before it.
const END_OF_MESSAGE: &str = "<|end|>";

pub(super) fn is_tag(name: &str) -> bool {
    TAGS.iter().any(|tag| tag.eq_ignore_ascii_case(name))
}

/// The text after the block that `text` starts with, if it starts with an opening mark.
pub(super) fn after_marked_block(text: &str) -> Result<Option<&str>, Fault> {
    match MARKS.iter().find(|(opening, _)| text.starts_with(opening)) {
        Some((_, closing)) => Ok(Some(text.split_once(closing).ok_or(Fault::CutOff)?.1)),
        None => Ok(None),
    }
}

/// The text after the closing mark that `text` starts with, if it starts with one.
pub(super) fn after_closing_mark(text: &str) -> Option<&str> {
    let closings = MARKS.iter().map(|(_, closing)| *closing);
    closings
        .filter(|closing| *closing != END_OF_MESSAGE)
        .chain(["</think>", "<|channel|>final<|message|>"])
        .find_map(|closing| text.strip_prefix(closing))
}

/// Where the first closing mark outside double quotes starts.
pub(super) fn find_closing_mark(text: &str) -> Option<usize> {
    let mut in_quotes = false;
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        match c {
            '\\' => _ = chars.next(),
            '"' => in_quotes = !in_quotes,
            '<' | '[' | '◁' if !in_quotes && after_closing_mark(&text[at..]).is_some() => {
                return Some(at);
            }
            _ => {}
        }
    }
    None
}

/// The final message of a gpt-oss reply whose special tokens a server has removed. Only the
/// channels' names are left, as in `analysisLet me see.assistantfinal42`.
pub(in crate::schema) fn final_channel(reply: &str) -> Result<&str, Fault> {
    let Some(analysis) = reply.strip_prefix("analysis") else { return Ok(reply) };
    match analysis.split_once("assistantfinal") {
        Some((_, message)) => Ok(message.trim_start()),
        None if analysis.starts_with(char::is_uppercase) => Err(Fault::CutOff),
        None => Ok(reply),
    }
}

/// The reply after the reasoning block that it starts with, or all of it if there is none.
pub(in crate::schema) fn after_leading_block(reply: &str) -> Result<&str, Fault> {
    if let Some(rest) = after_marked_block(reply)? {
        return Ok(rest);
    }
    match Tag::parse(reply).filter(|tag| is_tag(tag.name) && !tag.is_closing) {
        Some(tag) => Ok(tag.element().ok_or(Fault::CutOff)?.1),
        None => Ok(reply),
    }
}
