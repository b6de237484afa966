//! A loaded model, and the loop that writes a reply.

use std::path::Path;
use std::sync::Arc;

use llguidance::toktrie::TokenizerEnv;

use super::config::Config;
use super::grammar::{Constraint, Grammars};
use super::kv_cache::{KvCache, Prefixes};
use super::llama::Llama;
use super::sampler::Sampler;
use super::template::Template;
use super::vocabulary::Vocabulary;
use super::weights::Weights;
use super::{Caller, Progress, fault};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Finish, Reply, Request};
use crate::record::Usage;

const DEFAULT_MAX_TOKENS: usize = 1024;

pub(super) struct Engine {
    model: Llama,
    vocabulary: Arc<Vocabulary>,
    template: Template,
    grammars: Grammars,
    prefixes: Prefixes,
}

impl Engine {
    pub fn load(folder: &Path) -> Result<Self> {
        let config = Config::read(folder)?;
        let template = Template::load(folder)?;
        let weights = Weights::open(folder)?;
        let vocabulary =
            Arc::new(Vocabulary::load(folder, &config, template.end_token.as_deref())?);
        let grammars = Grammars::new(Arc::clone(&vocabulary))?;
        let model = Llama::load(config, &weights)?;
        Ok(Self { model, vocabulary, template, grammars, prefixes: Prefixes::default() })
    }

    pub fn answer(&mut self, request: &Request, caller: &Caller) -> Result<Reply> {
        let prompt = self.prompt(request)?;
        let max_tokens = request.settings.max_tokens.map(|tokens| tokens as usize);
        let room = self.model.config.context - prompt.len();
        let constrain = |schema| self.grammars.start(schema, max_tokens.is_some());
        let constraint = request.schema.as_ref().map(constrain).transpose()?;
        let cache = self.prefixes.take(&self.model.config, &prompt).map_err(fault)?;
        let mut usage = Usage::new(prompt.len() as u64, 0);
        usage.cache_read_tokens = cache.tokens().len() as u64;

        let mut writer = Writer {
            model: &self.model,
            vocabulary: &self.vocabulary,
            caller,
            sampler: Sampler::new(request),
            constraint,
            unread: prompt[cache.tokens().len()..].to_vec(),
            cache,
            text: Text::default(),
            written: 0,
        };
        let finish = writer.write(max_tokens.unwrap_or(DEFAULT_MAX_TOKENS).min(room));
        let Writer { cache, mut text, written, .. } = writer;
        self.prefixes.keep(cache);
        announce(caller, text.end());
        usage.output_tokens = written as u64;
        Ok(Reply::new(text.whole).with_usage(usage).with_finish(finish?))
    }

    fn prompt(&self, request: &Request) -> Result<Vec<u32>> {
        let context = self.model.config.context;
        let overflow = |tokens: String| {
            let message = format!(
                "the prompt has {tokens} tokens, and the model's context holds {context} with the \
                 reply; shorten the input or use fewer demos"
            );
            Err(Error::new(ErrorKind::ContextOverflow, message))
        };
        // Text that cannot fit is refused before the work of tokenizing it.
        let bytes: usize = request.messages.iter().map(|message| message.text().len()).sum();
        if bytes / self.vocabulary.tok_trie().max_token_len().max(1) > context {
            return overflow(format!("over {context}"));
        }
        let text = self.template.render(&request.messages, &self.vocabulary)?;
        let tokens = self.vocabulary.encode(&text)?;
        match tokens.len() {
            0 => Err(Error::new(ErrorKind::BadRequest, "the prompt is empty; send a message")),
            length if length >= context => overflow(length.to_string()),
            _ => Ok(tokens),
        }
    }
}

/// One reply in the making.
struct Writer<'a> {
    model: &'a Llama,
    vocabulary: &'a Vocabulary,
    caller: &'a Caller,
    sampler: Sampler,
    constraint: Option<Constraint>,
    cache: KvCache,
    /// Tokens that the model has yet to read. They wait until there is a choice to make, so forced
    /// ones share a pass, and those that end the reply need none.
    unread: Vec<u32>,
    text: Text,
    written: usize,
}

impl Writer<'_> {
    fn write(&mut self, limit: usize) -> Result<Finish> {
        while self.written < limit {
            self.caller.still_waits()?;
            let mut tokens = self.constraint.as_mut().map(Constraint::forced).unwrap_or_default();
            if tokens.is_empty() {
                tokens.push(self.choose()?);
            }
            tokens.truncate(limit - self.written);
            for token in tokens {
                if let Some(finish) = self.append(token)? {
                    return Ok(finish);
                }
            }
        }
        Ok(Finish::Length)
    }

    fn choose(&mut self) -> Result<u32> {
        let candidates = match &mut self.constraint {
            Some(constraint) => constraint.allowed(self.vocabulary)?,
            None => (0..self.model.config.vocabulary as u32).collect(),
        };
        if let [only] = candidates[..] {
            return Ok(only);
        }
        let mut state = None;
        while !self.unread.is_empty() {
            self.caller.still_waits()?;
            let batch = self.unread.drain(..self.cache.rest_of_page().min(self.unread.len()));
            state = Some(self.model.read(batch.as_slice(), &mut self.cache).map_err(fault)?);
        }
        let state = state.ok_or_else(|| fault("it has no token to continue from"))?;
        let logits = self.model.score(&state, &candidates).map_err(fault)?;
        Ok(candidates[self.sampler.pick(&logits)?])
    }

    /// Adds a token to the reply, and says whether that ends it.
    fn append(&mut self, token: u32) -> Result<Option<Finish>> {
        self.written += 1;
        if self.vocabulary.is_end(token) {
            return Ok(Some(Finish::Stop));
        }
        self.unread.push(token);
        let mut bytes = self.vocabulary.bytes(token);
        if self.written == 1 && self.vocabulary.pads_first_word {
            bytes = bytes.strip_prefix(b" ").unwrap_or(bytes);
        }
        announce(self.caller, self.text.push(bytes));
        let Some(constraint) = &mut self.constraint else { return Ok(None) };
        constraint.accept(token, bytes)?;
        if constraint.is_complete() {
            return Ok(Some(Finish::Stop));
        }
        Ok(constraint.has_run_on().then_some(Finish::Length))
    }
}

fn announce(caller: &Caller, piece: &str) {
    if !piece.is_empty() {
        caller.tell(Progress::Text(piece.into()));
    }
}

/// Text that arrives as bytes. A token may end in the middle of a character.
#[derive(Default)]
struct Text {
    whole: String,
    partial: Vec<u8>,
}

impl Text {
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
    use super::Text;

    #[test]
    fn any_split_of_any_bytes_gives_the_same_text() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let mut bytes = "aé語🦀 z🦀".as_bytes().to_vec();
            bytes.retain(|_| random.u8(..10) > 0);
            let mut text = Text::default();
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
