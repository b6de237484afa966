//! The kinds of error.

use serde::{Deserialize, Serialize};

/// What went wrong, for matching. The [`Error`](super::Error)'s text has the details and the fix.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is missing or wrong, such as an unknown model prefix or an unset key.
    Config,
    /// A schema is malformed, or uses a keyword that cannot be checked.
    Schema,
    /// An input breaks its own constraints. No call was made.
    Input,
    /// The provider cannot take part of the request, such as audio. No call was made.
    Unsupported,
    /// The reply has no single reading that fits the schema.
    Decode,
    /// The reply fits the schema but breaks a rule.
    Contract,
    /// The token limit cut the reply short. [`Error::raw_reply`](super::Error::raw_reply) has the
    /// partial text.
    Truncated,
    /// The model declined to answer.
    Refusal,
    /// The provider's safety filter stopped the prompt or the reply.
    Blocked,
    /// The reply holds no text and no tool call.
    EmptyReply,
    /// The prompt does not fit the model's context window.
    ContextOverflow,
    /// The provider rejected the key.
    Auth,
    /// The account's credit or daily quota is used up.
    Quota,
    /// The provider asked for fewer requests.
    RateLimited,
    /// The provider rejected the request itself.
    BadRequest,
    /// The provider failed or was overloaded.
    Server,
    /// The connection could not be made, or ended before the reply did.
    Connection,
    /// No whole reply came within the timeout.
    Timeout,
    /// The server's answer is not in its API's format.
    Protocol,
    /// A reply or file is past a limit of size or nesting.
    TooLarge,
    /// A budget or a per-step limit does not allow the call.
    Budget,
    /// An agent used all its steps, and gave no answer when told to.
    /// [`Error::trajectory`](super::Error::trajectory) has them.
    StepLimit,
    /// A tool call needs approval, and was not run. [`Error::pending`](super::Error::pending) has
    /// it.
    Approval,
    /// A journal shows a tool call that began and never ended.
    /// [`Error::pending`](super::Error::pending) has it.
    Interrupted,
    /// A cascade was not sure enough to answer, and leaves the input to a person.
    Abstained,
    /// A file could not be read or written.
    Io,
    /// A stored file does not fit the program or the format.
    Load,
    /// A user's own error, from [`Error::other`](super::Error::other).
    Other,
}
