//! The thinking that comes before a reply. No grammar holds it.

use crate::lm::stop::StopFilter;

pub(super) const OPENING: &str = "<think>";
pub(super) const CLOSING: &str = "</think>";
/// The last bracket is left out, because a model may write it in one token with what follows.
const CLOSING_START: &str = "</think";

pub(super) struct Thought {
    /// The closing tag, and what the model writes between it and its reply.
    closing: String,
    tokens_left: usize,
    filter: StopFilter,
    /// All that the model has written.
    written: String,
    /// The part of it that is known to come before the closing tag.
    text: String,
}

impl Thought {
    pub fn new(budget: usize, reply_opening: &str) -> Self {
        Self {
            closing: format!("{CLOSING}{reply_opening}"),
            tokens_left: budget,
            filter: StopFilter::new(&[CLOSING_START.into()]),
            written: String::new(),
            text: String::new(),
        }
    }

    pub fn tokens_left(&self) -> usize {
        self.tokens_left
    }

    /// Adds one token's text, and gives what can be shown of the thought.
    pub fn push(&mut self, piece: &str) -> String {
        self.tokens_left = self.tokens_left.saturating_sub(1);
        self.written.push_str(piece);
        let shown = self.filter.push(piece);
        self.text.push_str(&shown);
        shown
    }

    /// Whether the model has begun to close it, or has used up its tokens.
    pub fn is_over(&self) -> bool {
        self.filter.has_stopped() || self.tokens_left == 0
    }

    /// What has still to be written before the reply can start.
    pub fn rest_of_closing(&self) -> &str {
        self.closing
            .strip_prefix(&self.written[self.text.len()..])
            .unwrap_or(if self.filter.has_stopped() { "" } else { &self.closing })
    }

    pub fn into_text(self) -> String {
        self.text.trim().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::Thought;

    #[test]
    fn the_closing_is_finished_from_wherever_the_model_left_it() {
        for (pieces, is_over, rest) in [
            (&["a < b", "</think>"][..], true, "<response>"),
            (&["a < b", "</", "think"], true, "><response>"),
            (&["a < b", "</", "think><"], true, "response>"),
            (&["a < b", "</think>\n"], true, ""),
            (&["a <", " b"], false, "</think><response>"),
            (&["a", " <", " b", "</"], true, "think><response>"),
        ] {
            let mut thought = Thought::new(4, "<response>");
            let shown: String = pieces.iter().map(|piece| thought.push(piece)).collect();
            assert_eq!((thought.is_over(), thought.rest_of_closing()), (is_over, rest));
            assert_eq!((shown.as_str(), thought.into_text().as_str()), ("a < b", "a < b"));
        }
    }
}
