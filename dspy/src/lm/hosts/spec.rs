//! What a row of the table of hosts says.

use super::quirks::{BodyEdit, ModelFilter};
use crate::http::framing::Framing;
use crate::http::{Access, DefaultCredentials, Env};
use crate::lm::wire::WireFormat;
use crate::record::Enforcement;
use crate::schema::Dialect;

/// One row of the table of hosts.
pub(crate) struct HostSpec {
    pub prefix: &'static str,
    /// The models that this row is for. The first row that has the prefix and the model applies.
    pub(super) models: ModelFilter,
    /// Labels the raw turns of a prefix's second format, so that the first never replays them.
    pub(super) turn_format: Option<&'static str>,
    pub(super) api: &'static Api,
    /// The base URL where the user gives none, or what they have to set.
    pub(super) base_url: fn(&Place<'_>) -> Result<String, &'static str>,
    /// Where the region comes from, if the host has regions.
    pub(super) region: Option<Variables>,
    /// Where the project comes from, if the host needs one.
    pub(super) project: Option<Variables>,
    pub key_variables: &'static [&'static str],
    pub needs_key: bool,
    /// The header that carries the key. `authorization` takes it as a bearer token.
    pub key_header: &'static str,
    pub(super) default_credentials: Option<DefaultCredentials>,
    pub headers: &'static [(&'static str, &'static str)],
    pub dialect: Dialect,
    pub tool_dialect: Dialect,
    pub enforcement: Enforcement,
    /// The models that take an output schema. For the others the prompt carries it.
    pub(super) takes_schema: ModelFilter,
    /// The models that can be made to call a tool.
    pub(super) forces_tools: ModelFilter,
    /// Whether stop sequences can be sent. Otherwise the reply is cut when it arrives.
    pub(super) takes_stop: bool,
    /// How many tokens it lists with their log-probabilities at each position, if any.
    pub(super) top_logprobs: u32,
    /// Whether llama.cpp and its relatives are reached with this prefix.
    pub(super) may_be_self_hosted: bool,
    pub(super) edits: &'static [BodyEdit],
    pub has_embeddings: bool,
    /// Its id in the price list.
    pub seller: Option<&'static str>,
    /// The one region that the listed prices hold for, if they do not hold for all.
    pub(super) listed_region: Option<&'static str>,
}

impl HostSpec {
    pub fn access(&self) -> Access {
        let Self { key_variables, needs_key, key_header, headers, .. } = *self;
        Access { subject: "the model's name", key_variables, needs_key, key_header, headers }
    }
}

/// A wire format as a host serves it. Another host may serve the same format under another path
/// and framing.
pub(super) struct Api {
    pub format: &'static WireFormat,
    /// What follows the base URL, given whether the reply is streamed.
    pub path: fn(&Place<'_>, bool) -> String,
    pub framing: Framing,
}

/// The environment variables that stand in for an option, in order.
#[derive(Clone, Copy)]
pub(super) struct Variables {
    pub names: &'static [&'static str],
    pub default: Option<&'static str>,
}

impl Variables {
    pub fn read(self, env: Env<'_>) -> Option<String> {
        self.names.iter().find_map(|name| env(name)).or(self.default.map(String::from))
    }
}

/// What a model's address is made from.
pub(super) struct Place<'a> {
    /// The model's name without the prefix.
    pub model: &'a str,
    pub region: Option<&'a str>,
    pub project: Option<&'a str>,
    pub env: Env<'a>,
}

impl Place<'_> {
    pub fn variable_or(&self, name: &str, default: &str) -> String {
        (self.env)(name).unwrap_or_else(|| default.into())
    }
}
