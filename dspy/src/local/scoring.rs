//! Scores every label of a choice, from the start of the reply that they share.
//!
//! The labels' tokens form a tree. The model is asked only where it forks, so a choice costs
//! fewer short passes than it has labels, and the prompt is read once.

use std::collections::BTreeMap;

use llguidance::toktrie::TokenizerEnv;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::vocabulary::Vocabulary;
use crate::schema::ChoiceField;
use crate::util::numeric::softmax;

/// A label's last token may take in what follows it. The first is what the grammar always allows.
const ENDINGS: [&str; 3] = ["", ",", "}"];

/// One way to write a label.
#[derive(Clone)]
struct Spelling {
    label: usize,
    tokens: Vec<u32>,
}

/// Spellings that start with the same `depth` tokens, and the probability of that start.
struct Branch {
    spellings: Vec<Spelling>,
    depth: usize,
    probability: f64,
}

pub(super) struct LabelScoring {
    pub field: String,
    /// How many tokens the prompt and the reply had when the choice began.
    pub start: usize,
    pub probabilities: Vec<f64>,
    /// The tokens of each label. It is empty for one that the reply has already ruled out.
    tokens: Vec<Vec<u32>>,
    /// The forks that the model has still to be asked about. The last is next.
    forks: Vec<Branch>,
}

impl LabelScoring {
    /// Starts on `choice` if `reply` has come to its value, and several labels can follow.
    pub fn at(
        choice: &ChoiceField,
        reply: &[u8],
        start: usize,
        vocabulary: &Vocabulary,
    ) -> Option<Self> {
        let written = after_key(reply, &choice.name)?;
        let mut tokens = vec![Vec::new(); choice.labels.len()];
        let mut spellings = Vec::new();
        for (label, value) in choice.labels.iter().enumerate() {
            let text = format!(": {value}");
            let Some(rest) = text.as_bytes().strip_prefix(written) else { continue };
            let ways =
                ENDINGS.map(|end| vocabulary.tokenize_bytes(&[rest, end.as_bytes()].concat()));
            tokens[label].clone_from(&ways[0]);
            spellings.extend(ways.map(|tokens| Spelling { label, tokens }));
        }
        let probabilities = vec![0.0; tokens.len()];
        let field = choice.name.clone();
        let mut scoring = Self { field, start, probabilities, tokens, forks: Vec::new() };
        scoring.follow(Branch { spellings, depth: 0, probability: 1.0 });
        (!scoring.forks.is_empty()).then_some(scoring)
    }

    /// The tokens that lead to the next fork, and those among which it chooses.
    pub fn next_fork(&self) -> Option<(&[u32], Vec<u32>)> {
        let fork = self.forks.last()?;
        Some((&fork.spellings[0].tokens[..fork.depth], fork.by_next_token().into_keys().collect()))
    }

    /// Takes the logits of the tokens from [`next_fork`](Self::next_fork).
    pub fn take_logits(&mut self, logits: &[f32]) {
        let Some(fork) = self.forks.pop() else { return };
        let shares = softmax(logits.iter().copied().map(f64::from));
        for (spellings, share) in fork.by_next_token().into_values().zip(shares) {
            let probability = fork.probability * share;
            self.follow(Branch { spellings, depth: fork.depth + 1, probability });
        }
    }

    /// The first tokens of a label, as far as they set it apart. The grammar has the rest.
    pub fn opening_of(&self, label: usize) -> Vec<u32> {
        let own = &self.tokens[label];
        let others = self.tokens.iter().enumerate().filter(|(other, _)| *other != label);
        let shared = others.map(|(_, tokens)| super::kv_cache::shared_start(own, tokens)).max();
        own.iter().copied().take(shared.unwrap_or(0) + 1).collect()
    }

    /// Goes down a branch until it forks, or has only one label left.
    fn follow(&mut self, mut branch: Branch) {
        let Some(label) = branch.spellings.first().map(|spelling| spelling.label) else { return };
        if branch.spellings.iter().all(|spelling| spelling.label == label) {
            self.probabilities[label] += branch.probability;
            return;
        }
        while branch.by_next_token().len() == 1 {
            branch.depth += 1;
        }
        branch.spellings.retain(|spelling| spelling.tokens.len() > branch.depth);
        if !branch.spellings.is_empty() {
            self.forks.push(branch);
        }
    }
}

impl Branch {
    fn by_next_token(&self) -> BTreeMap<u32, Vec<Spelling>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for spelling in &self.spellings {
            if let Some(&token) = spelling.tokens.get(self.depth) {
                groups.entry(token).or_default().push(spelling.clone());
            }
        }
        groups
    }
}

/// What follows the key `name` of the reply's outermost object, if it has been written.
fn after_key<'a>(reply: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let key = Value::from(name).to_string();
    let end = memchr::memmem::rfind(reply, key.as_bytes())? + key.len();
    // Only after a key of the outermost object does one value and one brace end the JSON.
    let closed = [&reply[..end], b":0}"].concat();
    serde_json::from_slice::<IgnoredAny>(&closed).ok().map(|_| &reply[end..])
}

#[cfg(test)]
mod tests {
    use super::after_key;

    #[test]
    fn only_a_key_of_the_outermost_object_starts_a_choice() {
        let after = |reply: &'static str| after_key(reply.as_bytes(), "kind");
        assert_eq!(after(r#"{"why": "so", "kind": ""#), Some(&br#": ""#[..]));
        assert_eq!(after(r#"{"part": {"kind": "#), None);
        assert_eq!(after(r#"{"why": "kind""#), None);
        assert_eq!(after(r#"{"why": "a \"kind": "#), None);
    }
}
