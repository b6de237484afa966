//! How a model is told of the tools, and how its reply is read.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::strategy::ToolCalling;
use super::turn::{self, CallStyle, Turn};
use super::{SUBMIT, demo, union};
use crate::adapter::{Prompt, described, quote};
use crate::agent::module::AgentSettings;
use crate::agent::state::Position;
use crate::agent::transcript::say;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Lm, Message, Reply, Request, ToolChoice, ToolSpec};
use crate::program::rules::list_failures;
use crate::program::{SchemaFormat, Tuning};
use crate::record::{Enforcement, Failure};
use crate::schema::Schema;
use crate::schema::read::unfenced;

const NATIVE_GUIDE: &str = "Use the tools as needed, then call `submit`.";
/// Told only to use the tools as needed, a small model makes up what it could have looked up.
const SELF_HOSTED_GUIDE: &str =
    "Get every fact from the tools, and never guess. When you have the answer, call `submit`.";
const NATIVE_REMINDER: &str = "If that is your answer, call `submit` with it.";
const UNION_FORM: &str = r#"{"calls": [{"_type": the tool's name, ...its arguments}]}"#;

/// What is the same in every turn of an agent, for one tuning and one model.
pub(super) struct Protocol {
    pub prompt: Prompt,
    pub style: CallStyle,
    /// The model that it was made for.
    model: String,
    /// Whether the provider knows schemas itself, unlike a server that applies a grammar.
    is_hosted: bool,
    /// Whether it is a server that applies a grammar, or the embedded model.
    pub is_self_hosted: bool,
    /// The tools, with `submit` last.
    specs: Vec<ToolSpec>,
    /// What a reply in the union style is held to, in any turn and in a forced one.
    schemas: [Option<Schema>; 2],
    output: Schema,
}

impl Protocol {
    pub fn get(strategy: &ToolCalling, tuning: &Arc<Tuning>, lm: &Lm) -> Result<Arc<Self>> {
        let style = if lm.supports_tools() { CallStyle::Native } else { CallStyle::Union };
        let rejection = lm.schema_rejection(&strategy.predictor_output);
        let enforcement_of =
            |schema: &Schema| rejection.clone().unwrap_or_else(|| lm.enforcement(schema));
        // Two models of one name may have been declared to enforce differently.
        let model =
            format!("{} {:?}", lm.identity(), enforcement_of(&strategy.settings.shape.output));
        let is_wanted = |kept: &Self| {
            Arc::ptr_eq(&kept.prompt.tuning, tuning) && kept.style == style && kept.model == model
        };
        strategy.protocols.find_or_make(is_wanted, || {
            Self::new(&strategy.settings, tuning, enforcement_of, style, model.clone())
        })
    }

    fn new(
        settings: &AgentSettings,
        tuning: &Arc<Tuning>,
        enforcement_of: impl Fn(&Schema) -> Enforcement,
        style: CallStyle,
        model: String,
    ) -> Result<Self> {
        let output = described(&settings.shape.output, tuning);
        let submit = ToolSpec {
            name: SUBMIT.into(),
            description: "Give the final answer.".into(),
            parameters: output.clone(),
        };
        let specs: Vec<_> =
            settings.tools.iter().map(|tool| tool.spec().clone()).chain([submit]).collect();
        let is_self_hosted = enforcement_of(&output) == Enforcement::Grammar;
        let (guide, enforcement, schemas) = match style {
            CallStyle::Native if is_self_hosted && !settings.tools.is_empty() => {
                (SELF_HOSTED_GUIDE.into(), Enforcement::Native, [None, None])
            }
            CallStyle::Native => (NATIVE_GUIDE.into(), Enforcement::Native, [None, None]),
            CallStyle::Union => {
                let calls = union::schema(&specs)?;
                let enforcement = enforcement_of(&calls);
                let enforced = |schema: &Schema| match enforcement_of(schema) {
                    Enforcement::Prompt { .. } => None,
                    Enforcement::Native => Some(schema.clone()),
                    _ => Some(schema.without_descriptions()),
                };
                let guide = match enforcement {
                    Enforcement::Native => NATIVE_GUIDE.into(),
                    _ if settings.tools.is_empty() => {
                        format!("Reply in JSON:\n{}", output.compact())
                    }
                    _ => union_guide(&specs, tuning.format.schema),
                };
                // A union of one needs no `_type`, so with no tools the answer comes bare.
                let any_turn = if settings.tools.is_empty() { &output } else { &calls };
                (guide, enforcement, [enforced(any_turn), enforced(&output)])
            }
        };
        let write = demo::writer(style, &settings.shape.output, &settings.tools);
        let prompt = Prompt::of_agent(&settings.shape, tuning, enforcement, guide, write)?;
        let is_hosted = enforcement_of(&output) == Enforcement::Native;
        Ok(Self { prompt, style, model, is_hosted, is_self_hosted, specs, schemas, output })
    }

    pub fn offer_tools(&self, request: &mut Request) {
        match self.style {
            CallStyle::Native => request.tools.clone_from(&self.specs),
            CallStyle::Union => request.schema.clone_from(&self.schemas[0]),
        }
    }

    /// Tells the model that it can only submit.
    pub fn demand_answer(&self, request: &mut Request) {
        let how = match self.style {
            CallStyle::Native => {
                // Signed thinking is bound to the tools that were offered with it, and a hosted API
                // rejects a request that changes them. Other servers may ignore a named tool, so
                // there only taking the rest away keeps a small model from calling them.
                if !self.is_hosted && !request.messages.iter().any(Message::has_signed_thinking) {
                    request.tools.retain(|tool| tool.name == SUBMIT);
                }
                "Call `submit` now".into()
            }
            CallStyle::Union => {
                request.schema.clone_from(&self.schemas[1]);
                format!("Reply only in JSON {}", self.output.without_descriptions().compact())
            }
        };
        let line = format!("No more tools can be used. {how}, with your best answer.");
        say(&mut request.messages, &line);
    }

    /// Makes the model call a tool. A small model that has its answer and is made to call any tool
    /// picks one with effects, and under a grammar it goes on calling until its context is full. So
    /// a server that is not hosted is asked only for one call of `submit`, at the end.
    pub fn require_call(&self, request: &mut Request, position: Position) {
        let is_required = self.style == CallStyle::Native && (self.is_hosted || position.is_last);
        request.tool_choice = if !is_required {
            ToolChoice::Auto
        } else if position.is_last && request.tools.len() > 1 {
            ToolChoice::Named(SUBMIT.into())
        } else {
            ToolChoice::Required
        };
        request.wants_one_call = is_required && !self.is_hosted;
    }

    /// A reply as a turn, and what is wrong with it if it has no calls.
    pub fn read(&self, reply: &Reply, number: usize) -> (Turn, Option<Error>) {
        let text = reply.text().trim();
        let calls = match self.style {
            CallStyle::Native if !reply.tool_calls().is_empty() => {
                let verbatim = Some((self.style, reply.message()));
                let thought = Some(text.to_owned()).filter(|text| !text.is_empty());
                let calls = reply.tool_calls().to_vec();
                return (Turn { verbatim, thought, calls, ..Turn::default() }, None);
            }
            CallStyle::Native => Err(Error::unfit(vec![Failure::new("a tool call", "only text")])),
            CallStyle::Union => union::read(text),
        };
        let is_bare = calls.is_err() && self.is_bare_answer(text);
        let calls = if is_bare { Ok((None, vec![(SUBMIT.into(), text.into())])) } else { calls };
        match calls {
            Ok((thought, calls)) => {
                let calls = calls.into_iter().enumerate();
                let calls = calls
                    .map(|(index, (name, arguments))| turn::call(number, index, &name, arguments));
                let turn = Turn {
                    // A native result has to follow a native call.
                    verbatim: (self.style == CallStyle::Union)
                        .then(|| (self.style, reply.message())),
                    thought: thought.filter(|thought| !thought.trim().is_empty()),
                    calls: calls.collect(),
                    ..Turn::default()
                };
                (turn, None)
            }
            Err(error) => {
                let verbatim = Some((self.style, quote(text)));
                (Turn { verbatim, ..Turn::default() }, Some(error.with_raw_reply(reply.text())))
            }
        }
    }

    /// Whether the text is the output's fields and nothing else. The decoder would also find them
    /// inside a tool call that the server failed to parse.
    fn is_bare_answer(&self, text: &str) -> bool {
        let fields = self.output.graph().fields();
        let object: Option<Map<String, Value>> = match self.style {
            CallStyle::Native => serde_json::from_str(unfenced(text)).ok(),
            CallStyle::Union => Schema::of::<Map<String, Value>>().decode_as(text).ok(),
        };
        object.is_some_and(|object| {
            !object.is_empty()
                && object.keys().all(|key| fields.iter().any(|field| field.name == *key))
        })
    }

    /// What to tell a model whose reply had no calls.
    pub fn reminder(&self, error: &Error) -> String {
        match self.style {
            CallStyle::Native if error.status().is_some() => {
                let failures = list_failures(error.failures());
                format!("That call was rejected:\n{failures}Correct it.")
            }
            CallStyle::Native if error.kind() == ErrorKind::EmptyReply => NATIVE_GUIDE.into(),
            CallStyle::Native => NATIVE_REMINDER.into(),
            CallStyle::Union => {
                let failures = list_failures(error.failures());
                format!("That reply was rejected:\n{failures}Reply in JSON: {UNION_FORM}")
            }
        }
    }
}

fn union_guide(specs: &[ToolSpec], format: SchemaFormat) -> String {
    let tools = specs.iter().map(|ToolSpec { name, description, parameters }| {
        let parameters = match format {
            SchemaFormat::JsonSchema => union::plain(parameters).to_string(),
            _ => parameters.compact(),
        };
        format!("- {name}: {description} {parameters}\n")
    });
    format!(
        "Tools:\n{}Call tools and read their results, then call `submit` by itself. Reply in JSON: \
         {UNION_FORM}",
        String::from_iter(tools)
    )
}
