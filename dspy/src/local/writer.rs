//! One reply in the making.

use super::config::Config;
use super::grammar::Constraint;
use super::kv_cache::{KvCache, shared_start};
use super::llama::{MAX_READ, SequenceInput};
use super::sampler::Sampler;
use super::scoring::LabelScoring;
use super::vocabulary::Vocabulary;
use super::worker::ReplySender;
use crate::error::Result;
use crate::lm::stop::StopFilter;
use crate::lm::{FieldScores, Finish, Reply, Request, Scores};
use crate::record::{ConfidenceSource, Usage};
use crate::schema::ChoiceField;

const DEFAULT_MAX_TOKENS: usize = 1024;

pub(super) struct Writer {
    /// What the model has read of `tokens`. The rest wait until there is a choice to make, so
    /// forced ones share a pass, and those that end the reply need none.
    pub cache: KvCache,
    /// The prompt, then the reply so far.
    tokens: Vec<u32>,
    prompt_tokens: usize,
    reused_tokens: usize,
    most_tokens: usize,
    /// The tokens that the model has been asked to choose from, if it has.
    candidates: Vec<u32>,
    sampler: Sampler,
    constraint: Option<Constraint>,
    text: Utf8Decoder,
    stop: StopFilter,
    /// What the caller has been given of the text, which ends before any stop sequence.
    shown: String,
    choices: Vec<ChoiceField>,
    /// The choice whose labels are being scored. Meanwhile `tokens` ends with the start of one.
    scoring: Option<LabelScoring>,
    scored: Vec<FieldScores>,
}

impl Writer {
    /// `prompt` is not empty, and is shorter than the context.
    pub fn new(
        request: &Request,
        prompt: Vec<u32>,
        config: &Config,
        constraint: Option<Constraint>,
    ) -> Self {
        let limit = request.settings.max_tokens.map_or(DEFAULT_MAX_TOKENS, |limit| limit as usize);
        Self {
            cache: KvCache::new(config),
            prompt_tokens: prompt.len(),
            reused_tokens: 0,
            most_tokens: prompt.len().saturating_add(limit).min(config.context),
            tokens: prompt,
            candidates: Vec::new(),
            sampler: Sampler::new(request),
            constraint,
            text: Utf8Decoder::default(),
            stop: StopFilter::new(&request.settings.stop),
            shown: String::new(),
            choices: request.choices.clone(),
            scoring: None,
            scored: Vec::new(),
        }
    }

    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// The longest that the prompt and the reply can become.
    pub fn most_tokens(&self) -> usize {
        self.most_tokens
    }

    /// The prompt short of its last token, which has to be read to get scores.
    pub fn reusable(&self) -> &[u32] {
        &self.tokens[..self.prompt_tokens - 1]
    }

    pub fn start_from(&mut self, cache: KvCache) {
        self.reused_tokens = cache.tokens().len();
        self.cache = cache;
    }

    pub fn unread(&self) -> &[u32] {
        &self.tokens[self.cache.tokens().len()..]
    }

    /// Its part of the next pass.
    pub fn next_input(&mut self) -> SequenceInput<'_> {
        let unread = &self.tokens[self.cache.tokens().len()..];
        let tokens = &unread[..unread.len().min(MAX_READ)];
        let candidates = (tokens.len() == unread.len()).then_some(&self.candidates[..]);
        SequenceInput { tokens, cache: &mut self.cache, candidates }
    }

    /// Writes until the reply is done, or until it needs scores for its candidates.
    pub fn write(
        &mut self,
        mut scores: Option<Vec<f32>>,
        vocabulary: &Vocabulary,
        caller: &ReplySender<Reply>,
    ) -> Result<Option<Reply>> {
        loop {
            let mut tokens = Vec::new();
            if self.candidates.is_empty() {
                tokens = self.constraint.as_mut().map(Constraint::forced).unwrap_or_default();
                if tokens.is_empty() {
                    self.scoring = self.choice_ahead(vocabulary);
                }
            }
            if let Some(scoring) = self.scoring.take() {
                let Some(label) = self.choose_label(scoring, scores.take())? else {
                    return Ok(None);
                };
                tokens = label;
            } else if tokens.is_empty() {
                let Some(token) = self.choose(scores.take(), vocabulary)? else { return Ok(None) };
                tokens.push(token);
            }
            for token in tokens {
                if let Some(finish) = self.append(token, vocabulary, caller)? {
                    return Ok(Some(self.reply(finish, caller)));
                }
            }
        }
    }

    fn choose(&mut self, scores: Option<Vec<f32>>, vocabulary: &Vocabulary) -> Result<Option<u32>> {
        if self.candidates.is_empty() {
            self.candidates = match &mut self.constraint {
                Some(constraint) => constraint.candidates(vocabulary)?,
                None => vocabulary.tokens().collect(),
            };
        }
        let index = match scores {
            Some(scores) => self.sampler.pick(&scores)?,
            None if self.candidates.len() == 1 => 0,
            None => return Ok(None),
        };
        Ok(Some(std::mem::take(&mut self.candidates)[index]))
    }

    /// The choice that the reply has come to, if it is one that the request wants scored.
    fn choice_ahead(&self, vocabulary: &Vocabulary) -> Option<LabelScoring> {
        let is_new =
            |choice: &&ChoiceField| self.scored.iter().all(|done| done.name != choice.name);
        let mut waiting = self.choices.iter().filter(is_new).peekable();
        waiting.peek()?;
        let written = self.tokens[self.prompt_tokens..].iter();
        let reply: Vec<u8> = written.flat_map(|&token| vocabulary.bytes(token)).copied().collect();
        waiting.find_map(|choice| LabelScoring::at(choice, &reply, self.tokens.len(), vocabulary))
    }

    /// Moves on to the next fork among the labels. After the last, it gives the chosen one's tokens.
    fn choose_label(
        &mut self,
        mut scoring: LabelScoring,
        logits: Option<Vec<f32>>,
    ) -> Result<Option<Vec<u32>>> {
        if let Some(logits) = logits {
            scoring.take_logits(&logits);
        }
        self.tokens.truncate(scoring.start);
        if let Some((path, candidates)) = scoring.next_fork() {
            self.tokens.extend(path);
            self.candidates = candidates;
            // The last token has to be read again, if need be, to get scores.
            let known = shared_start(self.cache.tokens(), &self.tokens);
            self.cache.rewind(known.min(self.tokens.len() - 1));
            self.scoring = Some(scoring);
            return Ok(None);
        }
        self.candidates.clear();
        self.cache.rewind(scoring.start);
        let logprobs: Vec<_> =
            scoring.probabilities.iter().map(|share| share.ln() as f32).collect();
        let tokens = scoring.opening_of(self.sampler.pick(&logprobs)?);
        self.scored.push(FieldScores::new(&scoring.field, scoring.probabilities));
        Ok(Some(tokens))
    }

    /// Adds a token to the reply, and says whether that ends it.
    fn append(
        &mut self,
        token: u32,
        vocabulary: &Vocabulary,
        caller: &ReplySender<Reply>,
    ) -> Result<Option<Finish>> {
        let is_first = self.tokens.len() == self.prompt_tokens;
        self.tokens.push(token);
        if vocabulary.is_end(token) {
            return Ok(Some(Finish::Stop));
        }
        let mut bytes = vocabulary.bytes(token);
        if is_first && vocabulary.pads_first_word {
            bytes = bytes.strip_prefix(b" ").unwrap_or(bytes);
        }
        let piece = self.stop.push(self.text.push(bytes));
        self.show(&piece, caller);
        if self.stop.has_stopped() {
            return Ok(Some(Finish::Stop));
        }
        let finish = match &mut self.constraint {
            Some(constraint) => constraint.accept(token, bytes)?,
            None => None,
        };
        Ok(finish.or((self.tokens.len() >= self.most_tokens).then_some(Finish::Length)))
    }

    fn show(&mut self, piece: &str, caller: &ReplySender<Reply>) {
        self.shown.push_str(piece);
        caller.stream(piece);
    }

    fn reply(&mut self, finish: Finish, caller: &ReplySender<Reply>) -> Reply {
        let rest = self.stop.push(self.text.end()) + &self.stop.finish();
        self.show(&rest, caller);
        let written = self.tokens.len() - self.prompt_tokens;
        let mut usage = Usage::new(self.prompt_tokens as u64, written as u64);
        usage.cache_read_tokens = self.reused_tokens as u64;
        let mut reply = Reply::new(std::mem::take(&mut self.shown));
        if !self.choices.is_empty() {
            let fields = std::mem::take(&mut self.scored);
            reply.scores = Some(Scores { source: ConfidenceSource::LabelScores, fields });
        }
        reply.with_usage(usage).with_finish(finish)
    }
}

/// Text that arrives as bytes. A token may end in the middle of a character.
#[derive(Default)]
struct Utf8Decoder {
    whole: String,
    partial: Vec<u8>,
}

impl Utf8Decoder {
    /// Adds bytes, and returns the characters that they complete.
    fn push(&mut self, bytes: &[u8]) -> &str {
        self.partial.extend(bytes);
        let tail = self.partial.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_go_on = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        self.release(self.partial.len() - if may_go_on { tail.len() } else { 0 })
    }

    /// Returns what stands for a character that was never completed.
    fn end(&mut self) -> &str {
        self.release(self.partial.len())
    }

    fn release(&mut self, bytes: usize) -> &str {
        let start = self.whole.len();
        self.whole.push_str(&String::from_utf8_lossy(self.partial.drain(..bytes).as_slice()));
        &self.whole[start..]
    }
}

#[cfg(test)]
mod tests {
    use super::Utf8Decoder;

    #[test]
    fn any_split_of_any_bytes_gives_the_same_text() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let mut bytes = "aé語🦀 z🦀".as_bytes().to_vec();
            bytes.retain(|_| random.u8(..10) > 0);
            let mut text = Utf8Decoder::default();
            let mut joined = String::new();
            for piece in bytes.chunks(random.usize(1..5)) {
                joined += text.push(piece);
            }
            joined += text.end();
            assert_eq!(joined, String::from_utf8_lossy(&bytes));
            assert_eq!(joined, text.whole);
        }
    }
}
