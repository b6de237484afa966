//! One reply in the making.

use std::collections::VecDeque;

use super::config::Config;
use super::decoder::{MAX_READ, SequenceInput};
use super::draft;
use super::grammar::Constraint;
use super::kv_cache::{KvCache, shared_start};
use super::sampler::Sampler;
use super::scoring::LabelScoring;
use super::thought::Thought;
use super::utf8::Utf8Decoder;
use super::vocabulary::Vocabulary;
use super::worker::ReplySender;
use crate::error::Result;
use crate::lm::stop::StopFilter;
use crate::lm::{Delta, FieldScores, Finish, Reply, Request, Scores};
use crate::record::{ConfidenceSource, Usage};
use crate::schema::ChoiceField;

const DEFAULT_MAX_TOKENS: usize = 1024;

pub(super) struct Writer {
    /// What the model has read, which may end in guesses that were wrong. New tokens wait until
    /// there is a choice to make, so forced ones share a pass, and those that end the reply need none.
    cache: KvCache,
    /// The logits from the last pass that are not yet used, each with how many tokens it follows.
    logits: VecDeque<(usize, Vec<f32>)>,
    /// The prompt, then the reply so far.
    tokens: Vec<u32>,
    prompt_tokens: usize,
    /// Where the reply starts in `tokens`, after any thought.
    reply_start: usize,
    reused_tokens: usize,
    most_tokens: usize,
    /// The tokens that the model has been asked to choose from, if it has.
    candidates: Vec<u32>,
    sampler: Sampler,
    /// The thought, for as long as it goes on.
    thought: Option<Thought>,
    reasoning: Option<String>,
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
        thought: Option<Thought>,
    ) -> Self {
        let default_limit = DEFAULT_MAX_TOKENS + thought.as_ref().map_or(0, Thought::tokens_left);
        let limit = request.settings.max_tokens.map_or(default_limit, |limit| limit as usize);
        Self {
            cache: KvCache::new(config),
            logits: VecDeque::new(),
            prompt_tokens: prompt.len(),
            reply_start: prompt.len(),
            reused_tokens: 0,
            most_tokens: prompt.len().saturating_add(limit).min(config.context),
            tokens: prompt,
            candidates: Vec::new(),
            sampler: Sampler::new(request),
            thought,
            reasoning: None,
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

    pub fn cache(&self) -> &KvCache {
        &self.cache
    }

    pub fn into_cache(mut self) -> KvCache {
        self.cache.rewind(self.known_tokens());
        self.cache
    }

    fn known_tokens(&self) -> usize {
        shared_start(self.cache.tokens(), &self.tokens)
    }

    pub fn unread_tokens(&self) -> usize {
        self.tokens.len() - self.known_tokens()
    }

    /// Its part of the next pass, which may end in up to `max_guesses` guessed tokens.
    pub fn next_input(&mut self, vocabulary: &Vocabulary, max_guesses: usize) -> SequenceInput<'_> {
        // The last token has to be read, again if need be, to get logits.
        let known = self.known_tokens().min(self.tokens.len() - 1);
        self.cache.rewind(known);
        let unread = &self.tokens[known..];
        if unread.len() > MAX_READ {
            let tokens = unread[..MAX_READ].to_vec();
            return SequenceInput { tokens, cache: &mut self.cache, scored: 0, candidates: None };
        }
        let mut guesses = &[][..];
        if max_guesses > 0 && self.scoring.is_none() && self.tokens.len() > self.prompt_tokens {
            guesses = draft::guess(&self.tokens, vocabulary);
            let room = self.most_tokens.saturating_sub(self.tokens.len());
            guesses = &guesses[..guesses.len().min(max_guesses).min(room)];
            // The grammar may already rule the first one out.
            if guesses.first().is_some_and(|first| !self.candidates.contains(first)) {
                guesses = &[];
            }
        }
        SequenceInput {
            tokens: [unread, guesses].concat(),
            cache: &mut self.cache,
            scored: 1 + guesses.len(),
            candidates: guesses.is_empty().then_some(&self.candidates),
        }
    }

    /// Takes the logits that a pass gave for [`next_input`](Self::next_input).
    pub fn receive<'a>(&mut self, rows: impl Iterator<Item = &'a [f32]>) {
        self.logits = (self.tokens.len()..).zip(rows.map(<[f32]>::to_vec)).collect();
    }

    /// The logits of the candidates, if the last pass gave them for the tokens so far.
    fn take_logits(&mut self) -> Option<Vec<f32>> {
        let length = self.tokens.len();
        self.logits.retain(|(position, _)| *position >= length);
        let is_read = self.known_tokens() == length;
        let (_, all) = self.logits.pop_front_if(|(position, _)| is_read && *position == length)?;
        Some(self.candidates.iter().map(|&token| all[token as usize]).collect())
    }

    /// Writes until the reply is done, or until it needs another pass.
    pub fn write(
        &mut self,
        vocabulary: &Vocabulary,
        caller: &ReplySender<Reply>,
    ) -> Result<Option<Reply>> {
        while self.thought.is_some() {
            let Some(token) = self.choose(vocabulary)? else { return Ok(None) };
            self.think(token, vocabulary, caller)?;
            if self.tokens.len() >= self.most_tokens {
                self.tokens.truncate(self.most_tokens);
                self.end_thought();
                return Ok(Some(self.reply(Finish::Length, caller)));
            }
        }
        loop {
            let mut tokens = Vec::new();
            if self.candidates.is_empty() {
                tokens = self.constraint.as_mut().map(Constraint::forced).unwrap_or_default();
                if tokens.is_empty() {
                    self.scoring = self.choice_ahead(vocabulary);
                }
            }
            if let Some(scoring) = self.scoring.take() {
                let Some(label) = self.choose_label(scoring)? else { return Ok(None) };
                tokens = label;
            } else if tokens.is_empty() {
                let Some(token) = self.choose(vocabulary)? else { return Ok(None) };
                tokens.push(token);
            }
            for token in tokens {
                if let Some(finish) = self.append(token, vocabulary, caller)? {
                    return Ok(Some(self.reply(finish, caller)));
                }
            }
        }
    }

    fn choose(&mut self, vocabulary: &Vocabulary) -> Result<Option<u32>> {
        if self.candidates.is_empty() {
            self.candidates = match &mut self.constraint {
                Some(constraint) if self.thought.is_none() => constraint.candidates(vocabulary)?,
                _ => vocabulary.tokens().collect(),
            };
        }
        let mut index = 0;
        if self.candidates.len() > 1 {
            let Some(logits) = self.take_logits() else { return Ok(None) };
            index = self.sampler.pick(&logits)?;
        }
        Ok(Some(std::mem::take(&mut self.candidates)[index]))
    }

    /// Adds a token to the thought. A model that would end its turn there gets to reply instead.
    fn think(
        &mut self,
        token: u32,
        vocabulary: &Vocabulary,
        caller: &ReplySender<Reply>,
    ) -> Result<()> {
        let Some(thought) = &mut self.thought else { return Ok(()) };
        if !vocabulary.is_end(token) {
            self.tokens.push(token);
            caller.stream(Delta::Reasoning(thought.push(self.text.push(vocabulary.bytes(token)))));
        }
        if vocabulary.is_end(token) || thought.is_over() {
            self.tokens.extend(vocabulary.encode(thought.rest_of_closing())?);
            self.end_thought();
        }
        Ok(())
    }

    fn end_thought(&mut self) {
        self.reasoning = self.thought.take().map(Thought::into_text).or(self.reasoning.take());
        self.reply_start = self.tokens.len();
        self.text = Utf8Decoder::default();
    }

    /// The choice that the reply has come to, if it is one that the request wants scored.
    fn choice_ahead(&self, vocabulary: &Vocabulary) -> Option<LabelScoring> {
        let is_new =
            |choice: &&ChoiceField| self.scored.iter().all(|done| done.name != choice.name);
        let mut waiting = self.choices.iter().filter(is_new).peekable();
        waiting.peek()?;
        let written = self.tokens[self.reply_start..].iter();
        let reply: Vec<u8> = written.flat_map(|&token| vocabulary.bytes(token)).copied().collect();
        waiting.find_map(|choice| LabelScoring::at(choice, &reply, self.tokens.len(), vocabulary))
    }

    /// Moves on to the next fork among the labels. After the last, it gives the chosen one's tokens.
    fn choose_label(&mut self, mut scoring: LabelScoring) -> Result<Option<Vec<u32>>> {
        while let Some((path, candidates)) = scoring.next_fork() {
            self.tokens.truncate(scoring.start);
            self.tokens.extend(path);
            self.candidates = candidates;
            let Some(logits) = self.take_logits() else {
                self.scoring = Some(scoring);
                return Ok(None);
            };
            scoring.take_logits(&logits);
        }
        self.tokens.truncate(scoring.start);
        self.candidates.clear();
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
        let is_first = self.tokens.len() == self.reply_start;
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
        caller.stream(Delta::Text(piece.into()));
    }

    fn reply(&mut self, finish: Finish, caller: &ReplySender<Reply>) -> Reply {
        let rest = self.stop.push(self.text.end()) + &self.stop.finish();
        self.show(&rest, caller);
        let written = self.tokens.len() - self.prompt_tokens;
        let mut usage = Usage::new(self.prompt_tokens as u64, written as u64);
        usage.cache_read_tokens = self.reused_tokens as u64;
        usage.reasoning_tokens = (self.reply_start - self.prompt_tokens) as u64;
        let mut reply = Reply::new(std::mem::take(&mut self.shown));
        reply.reasoning = self.reasoning.take();
        if !self.choices.is_empty() {
            let fields = std::mem::take(&mut self.scored);
            reply.scores = Some(Scores { source: ConfidenceSource::LabelScores, fields });
        }
        reply.with_usage(usage).with_finish(finish)
    }
}
