//! Turns the log-probabilities of a reply's tokens into those of its choices' labels.
//!
//! Some servers report them before the grammar's mask, as llama.cpp does, and some after it. Only
//! the tokens that lead to a label are counted at each step, so both come to the same.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;
use serde_json::value::RawValue;

use super::format::WireRequest;
use super::json::{items_of, text_of};
use crate::lm::{FieldScores, Reply, Scores};
use crate::record::ConfidenceSource;
use crate::schema::ChoiceField;

/// One token of a reply, or one that could have stood in its place.
#[derive(Clone)]
pub(super) struct Token {
    bytes: Vec<u8>,
    probability: f64,
}

/// A token that was written, and the likeliest tokens at that point.
pub(super) struct Position {
    written: Token,
    listed: Vec<Token>,
}

impl Token {
    /// Ollama and Gemini leave out a log-probability of zero.
    fn read(json: &Value, logprob_field: &str) -> Self {
        let numbers = items_of(json, "bytes").iter().filter_map(Value::as_u64);
        let mut bytes: Vec<_> = numbers.map(|byte| byte as u8).collect();
        if bytes.is_empty() {
            bytes = text_of(json, "token").into();
        }
        let logprob = json.get(logprob_field).map_or(Some(0.0), Value::as_f64);
        Self { bytes, probability: logprob.map_or(0.0, |logprob| logprob.min(0.0).exp()) }
    }
}

impl Position {
    /// Reads a list in the form that OpenAI's two APIs and Ollama share.
    pub fn read_all(list: &Value) -> impl Iterator<Item = Self> {
        let read = |json| Token::read(json, "logprob");
        list.as_array().into_iter().flatten().map(move |json| Self {
            written: read(json),
            listed: items_of(json, "top_logprobs").iter().map(read).collect(),
        })
    }

    /// Reads a `logprobsResult` of Gemini's.
    pub fn read_all_of_gemini(result: &Value) -> impl Iterator<Item = Self> {
        let read = |json| Token::read(json, "logProbability");
        let steps =
            items_of(result, "chosenCandidates").iter().zip(items_of(result, "topCandidates"));
        steps.map(move |(chosen, top)| Self {
            written: read(chosen),
            listed: items_of(top, "candidates").iter().map(read).collect(),
        })
    }
}

impl WireRequest<'_> {
    /// How many tokens to have listed at each position, if the request wants probabilities.
    pub(super) fn top_logprobs(&self) -> Option<u32> {
        (!self.request.choices.is_empty()).then_some(self.target.top_logprobs)
    }
}

impl Reply {
    /// Scores the request's choices, once the reply has its text. The tokens are not kept, as they
    /// would spell out a key that is masked in the text.
    pub(super) fn score_choices(&mut self, call: &WireRequest<'_>, positions: &[Position]) {
        let choices = &call.request.choices;
        if !choices.is_empty() && positions.iter().any(|position| !position.listed.is_empty()) {
            let fields = score_fields(choices, &self.text, positions).unwrap_or_default();
            self.scores = Some(Scores { source: ConfidenceSource::TokenLogprobs, fields });
        }
    }
}

fn score_fields(
    choices: &[ChoiceField],
    text: &str,
    positions: &[Position],
) -> Option<Vec<FieldScores>> {
    let json = &text[text.find('{')?..];
    let mut objects = serde_json::Deserializer::from_str(json).into_iter();
    let values: HashMap<String, &RawValue> = objects.next()?.ok()?;
    let json = &json[..objects.byte_offset()];
    // The tokens may begin with the model's thinking, which is not in the text.
    let all_bytes = positions.iter().flat_map(|position| &position.written.bytes);
    let spelled: Vec<u8> = all_bytes.copied().collect();
    let json_start = memchr::memmem::rfind(&spelled, json.as_bytes())?;
    let score = |choice: &ChoiceField| {
        let value = values.get(&choice.name)?.get();
        let start = json_start + (value.as_ptr().addr() - json.as_ptr().addr());
        Label::find(choice, &spelled, start..start + value.len())?.score(positions)
    };
    Some(choices.iter().filter_map(score).collect())
}

/// The label that was written for one choice.
struct Label<'a> {
    choice: &'a ChoiceField,
    /// Its position among the choice's labels.
    written: usize,
    /// The bytes of all the reply's tokens, and where the label is in them.
    spelled: &'a [u8],
    span: Range<usize>,
    /// Each label as JSON.
    spellings: Vec<Vec<u8>>,
    /// A model that is not held to a grammar spreads one label over `Yes` and `yes`.
    ignores_case: bool,
}

impl<'a> Label<'a> {
    fn find(choice: &'a ChoiceField, spelled: &'a [u8], span: Range<usize>) -> Option<Self> {
        let text = &spelled[span.clone()];
        let mut spellings: Vec<_> =
            choice.labels.iter().map(|label| label.to_string().into_bytes()).collect();
        let mut folded: Vec<_> = spellings.iter().map(|text| text.to_ascii_lowercase()).collect();
        folded.sort();
        let ignores_case = folded.windows(2).all(|pair| pair[0] != pair[1]);
        let exact = choice.position(&serde_json::from_slice(text).ok()?);
        let alike = || spellings.iter().position(|spelling| spelling.eq_ignore_ascii_case(text));
        let written = exact.or_else(|| alike().filter(|_| ignores_case))?;
        spellings[written] = text.to_vec();
        Some(Self { choice, written, spelled, span, spellings, ignores_case })
    }

    /// Follows the written tokens. At each, the labels that it rules out take their share.
    fn score(&self, positions: &[Position]) -> Option<FieldScores> {
        let count = self.spellings.len();
        let mut shares = Shares { of_label: vec![0.0; count], is_estimated: vec![false; count] };
        let mut open: Vec<_> = (0..count).collect();
        let mut open_share = 1.0;
        let mut start = 0;
        for position in positions {
            let end = start + position.written.bytes.len();
            if end > self.span.start && start < self.span.end {
                let still_open = self.labels_after(&position.written, start, &open);
                if still_open.len() < open.len() {
                    let branches = self.branches(position, start, &open, &still_open)?;
                    open_share = shares.divide(open_share, &branches)?;
                    open = still_open;
                }
            }
            start = end;
        }
        shares.of_label[self.written] += open_share;
        let mut scores = FieldScores::new(&self.choice.name, shares.of_label);
        scores.estimated = (0..count).filter(|&label| shares.is_estimated[label]).collect();
        Some(scores)
    }

    /// Which of the `open` labels could follow if `token` came at byte `start`.
    fn labels_after(&self, token: &Token, start: usize, open: &[usize]) -> Vec<usize> {
        let text = if start <= self.span.start {
            // The token may bring the colon and the space that come before the label.
            let lead = self.spelled[start..self.span.start].trim_ascii();
            let Some(rest) = token.bytes.trim_ascii_start().strip_prefix(lead) else {
                return Vec::new();
            };
            rest.trim_ascii_start().to_vec()
        } else {
            [&self.spelled[self.span.start..start], &token.bytes].concat()
        };
        let fits = |label: &usize| {
            let spelling = &self.spellings[*label];
            let length = text.len().min(spelling.len());
            let ours = &spelling[..length];
            let theirs = &text[..length];
            ours == theirs || self.ignores_case && ours.eq_ignore_ascii_case(theirs)
        };
        open.iter().copied().filter(fits).collect()
    }

    /// The ways on from one position. It is `None` if the server listed none.
    fn branches(
        &self,
        position: &Position,
        start: usize,
        open: &[usize],
        still_open: &[usize],
    ) -> Option<Branches> {
        let Position { written, listed } = position;
        let least_listed = listed.iter().map(|token| token.probability).reduce(f64::min)?;
        let mut branches = Branches { taken: written.probability, ..Branches::default() };
        let mut unlisted_probability = 1.0 - written.probability;
        let mut is_listed = vec![false; self.spellings.len()];
        still_open.iter().for_each(|&label| is_listed[label] = true);
        for token in listed.iter().filter(|token| token.bytes != written.bytes) {
            unlisted_probability -= token.probability;
            let labels = self.labels_after(token, start, open);
            if labels == still_open {
                branches.taken += token.probability;
            } else if !labels.is_empty() && labels.len() < open.len() {
                labels.iter().for_each(|&label| is_listed[label] = true);
                branches.others.push((labels, token.probability));
            }
        }
        branches.unlisted = open.iter().copied().filter(|&label| !is_listed[label]).collect();
        // A token that is not listed is no likelier than any that is, or than the one that a
        // grammar then took.
        let each = least_listed.min(branches.taken);
        let total = each * branches.unlisted.len() as f64;
        branches.unlisted_probability = total.min(unlisted_probability).max(0.0);
        Some(branches)
    }
}

/// The probabilities at one position, by the labels that they lead to.
#[derive(Default)]
struct Branches {
    /// That of the written token, and of those that lead to the same labels.
    taken: f64,
    others: Vec<(Vec<usize>, f64)>,
    /// The labels that no listed token leads to, and the most that they can have together.
    unlisted: Vec<usize>,
    unlisted_probability: f64,
}

struct Shares {
    of_label: Vec<f64>,
    is_estimated: Vec<bool>,
}

impl Shares {
    /// Gives out `share` among the branches, and returns the part of the one that was taken.
    fn divide(&mut self, share: f64, branches: &Branches) -> Option<f64> {
        let listed: f64 = branches.others.iter().map(|(_, probability)| probability).sum();
        let total = branches.taken + listed + branches.unlisted_probability;
        for (labels, probability) in &branches.others {
            self.add(labels, share * probability / total, labels.len() > 1);
        }
        self.add(&branches.unlisted, share * branches.unlisted_probability / total, true);
        // OpenAI gives a token that is not among those listed a probability of zero.
        (branches.taken > 0.0).then(|| share * branches.taken / total)
    }

    fn add(&mut self, labels: &[usize], share: f64, is_estimated: bool) {
        for &label in labels {
            self.of_label[label] += share / labels.len() as f64;
            self.is_estimated[label] |= is_estimated;
        }
    }
}
