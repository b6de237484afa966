//! The model's own chat template.

use std::path::Path;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, context};
use serde_json::Value;

use super::files::{self, io_error, malformed};
use super::vocabulary::Vocabulary;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Message, Role};

const NAME: &str = "chat";
/// Ends a downloaded template that would loop for ever.
const MAX_INSTRUCTIONS: u64 = 10_000_000;

pub(super) struct Template {
    environment: Environment<'static>,
    pub end_token: Option<String>,
}

impl Template {
    pub fn load(folder: &Path) -> Result<Self> {
        let settings: Value = files::read_optional_json(&folder.join(files::TOKENIZER_CONFIG))?;
        let path = folder.join(files::CHAT_TEMPLATE);
        let source = if path.exists() {
            std::fs::read_to_string(&path).map_err(io_error(&path))?
        } else {
            let missing = || malformed(folder, "it has no chat template; choose an instruct model");
            default_template(&settings["chat_template"]).ok_or_else(missing)?.to_owned()
        };
        let mut environment =
            compile(source).map_err(|error| malformed(folder, format!("its template: {error}")))?;
        let token = |name: &str| settings[name].as_str().or(settings[name]["content"].as_str());
        for name in ["bos_token", "eos_token", "pad_token", "unk_token"] {
            if let Some(text) = token(name) {
                environment.add_global(name, text);
            }
        }
        Ok(Self { environment, end_token: token("eos_token").map(str::to_owned) })
    }

    /// The prompt for the assistant's next turn. Only the template can put control tokens in it.
    pub fn render(&self, messages: &[Message], vocabulary: &Vocabulary) -> Result<String> {
        let turn = |message: &Message| {
            let role = match message.role {
                Role::System => "system",
                Role::User => "user",
                Role::Assistant => "assistant",
                Role::Tool => "tool",
            };
            context! { role, content => vocabulary.as_plain_text(&message.text()) }
        };
        let messages: minijinja::Value = messages.iter().map(turn).collect();
        let variables = context! { messages, add_generation_prompt => true };
        self.environment.get_template(NAME).and_then(|chat| chat.render(variables)).map_err(
            |error| {
                let message = format!("the model's chat template refused the messages: {error}");
                Error::new(ErrorKind::BadRequest, message)
            },
        )
    }
}

/// The template is a string, or a list of named ones.
fn default_template(stored: &Value) -> Option<&str> {
    match stored.as_array() {
        Some(named) => named.iter().find(|entry| entry["name"] == "default")?["template"].as_str(),
        None => stored.as_str(),
    }
}

/// Sets Jinja up as the Transformers library does, which templates are written for.
fn compile(source: String) -> Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_fuel(Some(MAX_INSTRUCTIONS));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", |message: String| {
        Err::<String, _>(minijinja::Error::new(minijinja::ErrorKind::InvalidOperation, message))
    });
    environment.add_template_owned(NAME, source)?;
    Ok(environment)
}
