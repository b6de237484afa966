//! Turns messages into the tokens that a model reads.

use std::path::Path;
use std::sync::Arc;

use llguidance::toktrie::TokenizerEnv;

use super::config::Config;
use super::fault;
use super::template::Template;
use super::vocabulary::Vocabulary;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::Message;

pub(super) struct Prompter {
    pub template: Template,
    pub vocabulary: Arc<Vocabulary>,
}

impl Prompter {
    pub fn load(folder: &Path, config: &Config) -> Result<Self> {
        let template = Template::load(folder)?;
        let vocabulary = Vocabulary::load(folder, config, template.end_token.as_deref())?;
        Ok(Self { template, vocabulary: Arc::new(vocabulary) })
    }

    pub fn prompt(&self, messages: &[Message], config: &Config, thinks: bool) -> Result<Vec<u32>> {
        if thinks && !self.template.can_think {
            return Err(cannot_think());
        }
        let Config { context, vocabulary, .. } = *config;
        let overflow = |tokens: String| {
            let message = format!(
                "the prompt has {tokens} tokens, and the model's context holds {context} with the \
                 reply; shorten the input or use fewer demos"
            );
            Err(Error::new(ErrorKind::ContextOverflow, message))
        };
        // Text that cannot fit is refused before the work of tokenizing it.
        let bytes: usize = messages.iter().map(|message| message.text().len()).sum();
        if bytes / self.vocabulary.tok_trie().max_token_len().max(1) > context {
            return overflow(format!("over {context}"));
        }
        let text = self.template.render(messages, &self.vocabulary, thinks)?;
        let tokens = self.vocabulary.encode(&text)?;
        // Found here, it fails this call alone and not those that would share its pass.
        if let Some(token) = tokens.iter().find(|&&token| token as usize >= vocabulary) {
            return Err(fault(format!("its tokenizer gave token {token}, which has no weights")));
        }
        match tokens.len() {
            0 => Err(Error::new(ErrorKind::BadRequest, "the prompt is empty; send a message")),
            length if length >= context => overflow(length.to_string()),
            _ => Ok(tokens),
        }
    }
}

pub(super) fn cannot_think() -> Error {
    let message = "this embedded model has no `reasoning`; use `ChainOfThought`, or a model that \
                   thinks, such as `local/HuggingFaceTB/SmolLM3-3B`";
    Error::new(ErrorKind::Unsupported, message)
}
