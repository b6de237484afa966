//! Turns conversations into the tokens that a model is trained on.

use llguidance::toktrie::TokenizerEnv;

use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Request, Role};
use crate::local::config::Config;
use crate::local::prompter::Prompter;
use crate::local::refuse_unsupported;

/// Attention's memory grows with the square of the length.
const MAX_TOKENS: usize = 2048;

/// A prompt, and the reply that the model should write to it.
pub(super) struct Example {
    pub tokens: Vec<u32>,
    pub reply_start: usize,
}

/// An example for each of the assistant's turns.
pub(super) fn examples_of(
    conversation: &Request,
    prompter: &Prompter,
    config: &Config,
) -> Result<Vec<Example>> {
    refuse_unsupported(conversation)?;
    let messages = &conversation.messages;
    let mut examples = Vec::new();
    for (index, message) in messages.iter().enumerate() {
        if message.role != Role::Assistant {
            continue;
        }
        let mut tokens = prompter.prompt(&messages[..index], config, false)?;
        let reply_start = tokens.len();
        let mut reply = message.text().to_string();
        if conversation.schema.is_some() {
            reply = spaced_as_the_grammar_does(&reply);
        }
        tokens.extend(prompter.vocabulary.tokenize_bytes(reply.as_bytes()));
        tokens.push(prompter.vocabulary.end_of_turn);
        let limit = MAX_TOKENS.min(config.context);
        if tokens.len() > limit {
            let message = format!(
                "a training example has {} tokens with its prompt, and fine-tuning takes up to \
                 {limit}; shorten it or leave it out",
                tokens.len()
            );
            return Err(Error::new(ErrorKind::ContextOverflow, message));
        }
        examples.push(Example { tokens, reply_start });
    }
    Ok(examples)
}

/// The grammar puts a space after each comma and colon, and training has to show the same tokens.
fn spaced_as_the_grammar_does(json: &str) -> String {
    let mut spaced = String::new();
    let mut is_in_string = false;
    let mut is_escaped = false;
    for character in json.chars() {
        if is_in_string || !character.is_whitespace() {
            spaced.push(character);
        }
        match character {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_in_string = !is_in_string,
            ',' | ':' if !is_in_string => spaced.push(' '),
            _ => {}
        }
    }
    spaced
}

#[cfg(test)]
mod tests {
    use super::spaced_as_the_grammar_does;

    #[test]
    fn only_the_punctuation_outside_strings_is_spaced() {
        let spaced = r#"{"a": ["x,y:\", z", "\\"], "b": 1.50}"#;
        assert_eq!(spaced_as_the_grammar_does(r#"{"a":["x,y:\", z","\\"],"b":1.50}"#), spaced);
        assert_eq!(spaced_as_the_grammar_does(spaced), spaced);
    }
}
