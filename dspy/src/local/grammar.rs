//! Turns schemas into grammars, and holds a reply to one.

use std::num::NonZero;
use std::sync::{Arc, Mutex};

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, InferenceCapabilities, TokEnv};
use llguidance::{JsonCompileOptions, Matcher, ParserFactory};
use lru::LruCache;
use serde_json::Value;

use super::fault;
use super::runaway::RunawayGuard;
use super::vocabulary::Vocabulary;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::Finish;
use crate::schema::{Dialect, Schema};
use crate::util::sync::lock;

const MAX_GRAMMARS: NonZero<usize> = NonZero::new(32).unwrap();

/// Whether schemas compile, which is known without loading the model.
pub(super) struct SchemaChecks(Mutex<LruCache<String, Option<String>>>);

impl SchemaChecks {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::new(MAX_GRAMMARS)))
    }

    /// Why no grammar can enforce the schema, if none can.
    pub fn why_unenforceable(&self, schema: &Schema) -> Option<String> {
        let json = match schema.translate(Dialect::Llguidance) {
            Ok(json) => json,
            Err(reason) => return Some(reason.into()),
        };
        let try_compiling = || {
            let bytes = ApproximateTokEnv::single_byte_env();
            match ParserFactory::new(&bytes, InferenceCapabilities::default(), &[]) {
                Ok(mut factory) => compile(factory.quiet(), json).err(),
                Err(error) => Some(error.to_string()),
            }
        };
        let mut checks = lock(&self.0);
        checks.get_or_insert(json.to_string(), try_compiling).clone()
    }
}

/// The grammars of recent schemas, for one vocabulary.
pub(super) struct Grammars {
    factory: ParserFactory,
    compiled: LruCache<String, Matcher>,
}

impl Grammars {
    pub fn new(vocabulary: Arc<Vocabulary>) -> Result<Self> {
        let mut factory = ParserFactory::new_simple(&(vocabulary as TokEnv)).map_err(fault)?;
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Self { factory, compiled: LruCache::new(MAX_GRAMMARS) })
    }

    /// The constraint on a new reply. `has_token_limit` says that the caller chose its length.
    pub fn start(&mut self, schema: &Schema, has_token_limit: bool) -> Result<Constraint> {
        let unenforceable = |reason: &str| {
            let message = format!("the embedded model cannot enforce this schema: {reason}");
            Error::new(ErrorKind::Unsupported, message)
        };
        let json = schema.translate(Dialect::Llguidance).map_err(unenforceable)?;
        let fresh = self
            .compiled
            .try_get_or_insert(json.to_string(), || compile(&self.factory, json))
            .map_err(|reason| unenforceable(&reason))?;
        let runaway = RunawayGuard::new(schema.json_schema(), has_token_limit);
        // A plain clone shares its lexer's states, which would pile up from call to call.
        Ok(Constraint {
            matcher: fresh.deep_clone(),
            runaway,
            had_choice: false,
            excess: Vec::new(),
        })
    }
}

fn compile(factory: &ParserFactory, schema: &Value) -> Result<Matcher, String> {
    let mut schema = schema.clone();
    // Fixed whitespace cannot run on, and costs no model steps.
    let options = JsonCompileOptions {
        item_separator: ", ".into(),
        key_separator: ": ".into(),
        whitespace_flexible: false,
        // Otherwise the only `\u` escapes are those of control characters, and `\u00e9` becomes one.
        json_allow_general_unicode_escapes: true,
        ..JsonCompileOptions::default()
    };
    options.apply_to(&mut schema);
    let matcher = Matcher::new(factory.create_parser(TopLevelGrammar::from_json_schema(schema)));
    matcher.get_error().map_or(Ok(matcher), Err)
}

/// Where one reply stands in its grammar.
pub(super) struct Constraint {
    matcher: Matcher,
    runaway: RunawayGuard,
    /// Whether the model chose the latest token.
    had_choice: bool,
    /// The latest candidates that the grammar does not allow.
    excess: Vec<u32>,
}

impl Constraint {
    /// The tokens that must come next, which the model need not be asked for.
    pub fn forced(&mut self) -> Vec<u32> {
        if self.number_may_go_on() {
            return Vec::new();
        }
        self.had_choice = false;
        self.matcher.compute_ff_tokens()
    }

    /// The tokens that may come next.
    pub fn candidates(&mut self, vocabulary: &Vocabulary) -> Result<Vec<u32>> {
        let mask = self.matcher.compute_mask_or_eos().map_err(fault)?;
        let mut candidates = mask.to_list();
        let ends_digits =
            |token: &u32| !vocabulary.bytes(*token).first().is_some_and(u8::is_ascii_digit);
        if self.runaway.fraction_is_full() && candidates.iter().any(ends_digits) {
            candidates.retain(ends_digits);
        }
        // JSON allows no digit after a leading zero, so 0150 would be cut down to 0, which passes
        // for an answer. The model may go on instead, and the decoder refuses what it wrote.
        if self.number_may_go_on() && candidates.iter().any(ends_digits) {
            self.excess
                .extend(vocabulary.numerals.iter().filter(|&&token| !mask.is_allowed(token)));
            candidates.extend(&self.excess);
        }
        self.had_choice = candidates.len() > 1;
        if candidates.is_empty() {
            return Err(fault("no token can continue the reply"));
        }
        Ok(candidates)
    }

    /// Takes the next token, and says whether that ends the reply.
    pub fn accept(&mut self, token: u32, bytes: &[u8]) -> Result<Option<Finish>> {
        self.runaway.read(bytes);
        if !std::mem::take(&mut self.excess).contains(&token) {
            self.matcher.consume_token(token).map_err(fault)?;
        }
        if self.matcher.is_stopped() && !self.number_may_go_on() {
            return Ok(Some(Finish::Stop));
        }
        Ok(self.runaway.exceeded().then_some(Finish::Length))
    }

    fn number_may_go_on(&self) -> bool {
        self.had_choice && self.runaway.in_whole_number()
    }
}
