//! The model's own chat template.

use std::fmt::Write;
use std::path::Path;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, context};
use regex::Regex;
use serde_json::Value;

use super::files::{self, io_error, malformed};
use super::vocabulary::Vocabulary;
use super::{fault, thought};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Message, Role};

const NAME: &str = "chat";
/// Ends a downloaded template that would loop for ever.
const MAX_INSTRUCTIONS: u64 = 10_000_000;

pub(super) struct Template {
    environment: Environment<'static>,
    pub end_token: Option<String>,
    pub can_think: bool,
    /// What the model writes between a thought and its reply, and after that reply.
    pub reply_tags: (&'static str, Option<&'static str>),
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
        let can_think = source.contains(thought::OPENING);
        let reply_tags = if source.contains("<response>") {
            ("<response>", Some("</response>"))
        } else if source.contains(r"</think>\n\n") {
            ("\n\n", None)
        } else {
            ("\n", None)
        };
        // Transformers adds this tag to mark the text to train on. It writes nothing itself.
        let marks = Regex::new(r"(\{%-?\s*)(end)?generation(\s*-?%\})").map_err(fault)?;
        let source = marks.replace_all(&source, "${1}${2}with${3}").into_owned();
        let mut environment =
            compile(source).map_err(|error| malformed(folder, format!("its template: {error}")))?;
        let token = |name: &str| settings[name].as_str().or(settings[name]["content"].as_str());
        for name in ["bos_token", "eos_token", "pad_token", "unk_token"] {
            if let Some(text) = token(name) {
                environment.add_global(name, text);
            }
        }
        let end_token = token("eos_token").map(str::to_owned);
        Ok(Self { environment, end_token, can_think, reply_tags })
    }

    /// The prompt for the assistant's next turn. Only the template can put control tokens in it. It
    /// ends inside a thought if `thinks` is set, and otherwise where the reply starts.
    pub fn render(
        &self,
        messages: &[Message],
        vocabulary: &Vocabulary,
        thinks: bool,
    ) -> Result<String> {
        let mut prompt = self.fill(messages, vocabulary, thinks)?;
        // Granite's template asks for a thought only in its own system message, which ours replaces.
        if let [system, user, rest @ ..] = messages
            && thinks
            && (system.role, user.role) == (Role::System, Role::User)
            && !prompt.contains(thought::OPENING)
            && prompt == self.fill(messages, vocabulary, false)?
        {
            let both = Message::user(format!("{}\n\n{}", system.text(), user.text()));
            prompt = self.fill(&[&[both], rest].concat(), vocabulary, true)?;
        }
        let is_in_thought = prompt.trim_end().ends_with(thought::OPENING);
        if thinks && !is_in_thought {
            prompt.push_str(thought::OPENING);
        } else if !thinks && is_in_thought {
            prompt.extend(["\n", thought::CLOSING, self.reply_tags.0]);
        }
        Ok(prompt)
    }

    fn fill(&self, messages: &[Message], vocabulary: &Vocabulary, thinks: bool) -> Result<String> {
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
        // Qwen and SmolLM3 read the first of the two switches, and Granite the second.
        let variables = context! {
            messages, add_generation_prompt => true, enable_thinking => thinks, thinking => thinks,
        };
        let rendered = self.environment.get_template(NAME).and_then(|chat| chat.render(variables));
        rendered.map_err(|error| {
            let message = format!("the model's chat template refused the messages: {error}");
            Error::new(ErrorKind::BadRequest, message)
        })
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
    environment.add_function("strftime_now", |format: String| {
        let mut today = String::new();
        write!(today, "{}", chrono::Utc::now().format(&format))?;
        Ok::<_, minijinja::Error>(today)
    });
    environment.add_template_owned(NAME, source)?;
    Ok(environment)
}
