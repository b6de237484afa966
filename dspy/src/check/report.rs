//! What [`check_model`](super::check_model) found.

use std::fmt;

use crate::record::Spend;

/// Something that a model and its server may be able to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Capability {
    /// It answers a question in text.
    Text,
    /// It reports input and output tokens.
    Usage,
    /// It streams a reply in several pieces, and reports its usage.
    Streaming,
    /// It stops at `max_tokens`, and says that it did.
    TokenLimit,
    /// It ends a reply before a stop sequence.
    StopSequence,
    /// It gives a [`Predict`](crate::Predict) the right nested value.
    TypedCall,
    /// It holds a reply to a schema that the prompt does not mention.
    NativeSchema,
    /// It calls a tool with the right arguments, and then answers from the result.
    ToolCall,
    /// It calls a tool in a stream.
    StreamedToolCall,
    /// It makes two calls in one turn.
    ParallelCalls,
    /// It calls a tool that it has no need of, when a call is required.
    ForcedToolCall,
    /// It shows or counts its reasoning under [`Reasoning::Low`](crate::Reasoning::Low).
    ReasoningOn,
    /// It does neither under [`Reasoning::Off`](crate::Reasoning::Off).
    ReasoningOff,
    /// It takes its own reasoning back with a tool's result.
    ReasoningReplayed,
    /// It names the color of an image.
    Image,
    /// It reads a word in a PDF.
    Pdf,
}

impl Capability {
    /// In the order in which they are tried.
    pub(super) const ALL: &[Self] = &[
        Self::Text,
        Self::Usage,
        Self::Streaming,
        Self::TokenLimit,
        Self::StopSequence,
        Self::TypedCall,
        Self::NativeSchema,
        Self::ToolCall,
        Self::StreamedToolCall,
        Self::ParallelCalls,
        Self::ForcedToolCall,
        Self::ReasoningOn,
        Self::ReasoningOff,
        Self::ReasoningReplayed,
        Self::Image,
        Self::Pdf,
    ];
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Text => "Text",
            Self::Usage => "Usage",
            Self::Streaming => "Streaming",
            Self::TokenLimit => "Token limit",
            Self::StopSequence => "Stop sequence",
            Self::TypedCall => "Typed call",
            Self::NativeSchema => "Native schema",
            Self::ToolCall => "Tool call",
            Self::StreamedToolCall => "Streamed tool call",
            Self::ParallelCalls => "Parallel calls",
            Self::ForcedToolCall => "Forced tool call",
            Self::ReasoningOn => "Reasoning on",
            Self::ReasoningOff => "Reasoning off",
            Self::ReasoningReplayed => "Reasoning replayed",
            Self::Image => "Image",
            Self::Pdf => "PDF",
        })
    }
}

/// How one check ended, with the reason unless it passed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum CheckOutcome {
    /// The model did what was asked.
    Passed,
    /// The request failed, or the reply was wrong.
    Failed(String),
    /// The library knows that the provider cannot do this, and sent nothing.
    Unsupported(String),
    /// The budget ran out, or the model gave the check nothing to try.
    NotTried(String),
}

/// One row of a [`ModelReport`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct CapabilityCheck {
    /// What was tried.
    pub capability: Capability,
    /// How it ended.
    pub outcome: CheckOutcome,
    /// What its requests used, failed ones included.
    pub spend: Spend,
}

/// The result of [`check_model`](super::check_model). It prints as a table.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ModelReport {
    /// The model, as `prefix/name`.
    pub model: String,
    /// One check for each capability.
    pub checks: Vec<CapabilityCheck>,
}

impl ModelReport {
    /// Whether the check of `capability` passed.
    pub fn passed(&self, capability: Capability) -> bool {
        let mut checks = self.checks.iter();
        checks.any(|check| check.capability == capability && check.outcome == CheckOutcome::Passed)
    }

    /// What all the checks used.
    pub fn spend(&self) -> Spend {
        self.checks.iter().map(|check| check.spend).sum()
    }
}

impl fmt::Display for ModelReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![self.model.clone()];
        lines.push(format!("{:<20}{:<12}{:>7}{:>10}", "Capability", "Result", "Tokens", "USD"));
        for check in &self.checks {
            let (result, reason) = match &check.outcome {
                CheckOutcome::Passed => ("passed", ""),
                CheckOutcome::Failed(reason) => ("FAILED", &reason[..]),
                CheckOutcome::Unsupported(reason) => ("unsupported", &reason[..]),
                CheckOutcome::NotTried(reason) => ("not tried", &reason[..]),
            };
            lines.push(row(check.capability, result, check.spend, reason));
        }
        lines.push(row("Total", "", self.spend(), ""));
        f.write_str(&lines.join("\n"))
    }
}

fn row(name: impl fmt::Display, result: &str, spend: Spend, reason: &str) -> String {
    let tokens = spend.usage.total_tokens();
    let cost = spend.cost.map_or("unknown".into(), |usd| format!("{usd:.5}"));
    let reason = reason.replace(char::is_control, " ");
    format!("{name:<20}{result:<12}{tokens:>7}{cost:>10}  {reason}").trim_end().into()
}
