//! Turns schemas into grammars, and holds a reply to one.

use std::num::NonZero;
use std::sync::{Arc, Mutex, PoisonError};

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, InferenceCapabilities, TokEnv};
use llguidance::{JsonCompileOptions, Matcher, ParserFactory};
use lru::LruCache;
use serde_json::Value;

use super::bounds::Bounds;
use super::fault;
use super::vocabulary::Vocabulary;
use crate::error::{Error, ErrorKind, Result};
use crate::schema::{Dialect, Schema};

const MAX_GRAMMARS: NonZero<usize> = NonZero::new(32).unwrap();

/// Whether schemas compile, which is known without loading the model.
pub(super) struct Verdicts(Mutex<LruCache<String, Option<String>>>);

impl Verdicts {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::new(MAX_GRAMMARS)))
    }

    /// Why no grammar can enforce the schema, if none can.
    pub fn objection_to(&self, schema: &Schema) -> Option<String> {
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
        let mut verdicts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        verdicts.get_or_insert(json.to_string(), try_compiling).clone()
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
        let bounds = Bounds::new(schema.json_schema(), has_token_limit);
        // A plain clone shares its lexer's states, which would pile up from call to call.
        Ok(Constraint { matcher: fresh.deep_clone(), bounds })
    }
}

fn compile(factory: &ParserFactory, schema: &Value) -> Result<Matcher, String> {
    let mut schema = schema.clone();
    // Fixed whitespace cannot run on, and costs no model steps. `lenient` passes over unknown
    // keywords; the decoder checks every reply against the whole schema anyway.
    let options = JsonCompileOptions {
        item_separator: ", ".into(),
        key_separator: ": ".into(),
        whitespace_flexible: false,
        lenient: true,
        ..JsonCompileOptions::default()
    };
    options.apply_to(&mut schema);
    let matcher = Matcher::new(factory.create_parser(TopLevelGrammar::from_json_schema(schema)));
    matcher.get_error().map_or(Ok(matcher), Err)
}

/// Where one reply stands in its grammar.
pub(super) struct Constraint {
    matcher: Matcher,
    bounds: Bounds,
}

impl Constraint {
    /// The tokens that must come next, which the model need not be asked for.
    pub fn forced(&mut self) -> Vec<u32> {
        self.matcher.compute_ff_tokens()
    }

    /// The tokens that may come next.
    pub fn allowed(&mut self, vocabulary: &Vocabulary) -> Result<Vec<u32>> {
        let allowed = self.matcher.compute_mask().map_err(fault)?.to_list();
        if !self.bounds.fraction_is_full() {
            return Ok(allowed);
        }
        let is_digit =
            |token: &u32| vocabulary.bytes(*token).first().is_some_and(u8::is_ascii_digit);
        let (digits, others): (Vec<_>, Vec<_>) = allowed.into_iter().partition(is_digit);
        Ok(if others.is_empty() { digits } else { others })
    }

    pub fn accept(&mut self, token: u32, bytes: &[u8]) -> Result<()> {
        self.bounds.read(bytes);
        self.matcher.consume_token(token).map_err(fault)
    }

    pub fn is_complete(&self) -> bool {
        self.matcher.is_stopped() && !self.matcher.is_error()
    }

    pub fn has_run_on(&self) -> bool {
        self.bounds.exceeded()
    }
}
