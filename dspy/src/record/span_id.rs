use std::fmt;
use std::str::FromStr;

use crate::error::{Error, ErrorKind, Result};

/// An exported span and its trace. Keep its text to score the call later, from any process.
///
/// ```
/// let id: dspy::SpanId = "4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7".parse()?;
/// assert_eq!(id.trace_id(), "4bf92f3577b34da6a3ce929d0e0e4736");
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SpanId {
    pub(crate) trace: [u8; 16],
    pub(crate) span: [u8; 8],
}

impl SpanId {
    /// The OpenTelemetry trace id: 32 hex digits.
    pub fn trace_id(&self) -> String {
        format!("{:032x}", u128::from_be_bytes(self.trace))
    }

    /// The OpenTelemetry span id, which Langfuse calls an observation id: 16 hex digits.
    pub fn observation_id(&self) -> String {
        format!("{:016x}", u64::from_be_bytes(self.span))
    }
}

impl fmt::Display for SpanId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.trace_id(), self.observation_id())
    }
}

impl fmt::Debug for SpanId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SpanId({self})")
    }
}

impl FromStr for SpanId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |hex: &str, digits| {
            let is_hex = hex.len() == digits && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
            u128::from_str_radix(hex, 16).ok().filter(|number| is_hex && *number != 0)
        };
        let id = text.split_once('-').and_then(|(trace, span)| {
            let span = u64::try_from(number(span, 16)?).ok()?;
            Some(Self { trace: number(trace, 32)?.to_be_bytes(), span: span.to_be_bytes() })
        });
        let message = "a span id is 32 hex digits, a hyphen and 16 more, as `SpanId` prints it";
        id.ok_or_else(|| Error::unspent(ErrorKind::Input, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_text_is_read() {
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..500 {
            let trace = rng.u128(1..) >> rng.u8(..100) | 1;
            let span = rng.u64(1..);
            let id = SpanId { trace: trace.to_be_bytes(), span: span.to_be_bytes() };
            let mut text = id.to_string();
            assert_eq!(text.parse::<SpanId>().unwrap(), id);
            let at = rng.usize(..text.len());
            text.replace_range(at..=at, ["", "+", "é", "g", "00"][rng.usize(..5)]);
            assert!(text.parse::<SpanId>().is_err(), "{text}");
        }
    }
}
