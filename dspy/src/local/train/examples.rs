//! Turns calls and their answers into the tokens that a model is trained on.

use llguidance::toktrie::TokenizerEnv;

use crate::adapter::WorkedCall;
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

/// An example for each of the assistant's turns in the answers, unless it is too long.
pub(super) fn examples_of(
    calls: &[WorkedCall],
    prompter: &Prompter,
    config: &Config,
) -> Result<Vec<Example>> {
    let limit = MAX_TOKENS.min(config.context);
    let mut examples = Vec::new();
    let mut too_long = 0;
    for WorkedCall { request, answer_start } in calls {
        refuse_unsupported(request)?;
        let turns = *answer_start..request.messages.len();
        for turn in turns.filter(|&turn| request.messages[turn].role == Role::Assistant) {
            match example_of(request, turn, prompter, config) {
                Ok(example) if example.tokens.len() <= limit => examples.push(example),
                Err(error) if error.kind() != ErrorKind::ContextOverflow => return Err(error),
                _ => too_long += 1,
            }
        }
    }
    if examples.is_empty() {
        let message = format!(
            "fine-tuning takes examples of up to {limit} tokens with their prompt, and every one \
             here is longer; shorten the inputs or the instruction"
        );
        return Err(Error::new(ErrorKind::ContextOverflow, message));
    }
    if too_long > 0 {
        tracing::warn!(target: "dspy", "fine-tuning leaves out {too_long} examples of over {limit} tokens");
    }
    Ok(examples)
}

fn example_of(
    request: &Request,
    turn: usize,
    prompter: &Prompter,
    config: &Config,
) -> Result<Example> {
    let mut tokens = prompter.prompt(&request.messages[..turn], config, false)?;
    let reply_start = tokens.len();
    let mut reply = request.messages[turn].text().to_string();
    if request.schema.is_some() {
        reply = spaced_as_the_grammar_does(&reply);
    }
    tokens.extend(prompter.vocabulary.tokenize_bytes(reply.as_bytes()));
    tokens.push(prompter.vocabulary.end_of_turn);
    Ok(Example { tokens, reply_start })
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
