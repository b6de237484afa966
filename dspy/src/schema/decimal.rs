//! Exact decimals, such as `rust_decimal::Decimal`. Their digits never pass through a float.

use std::cmp::Ordering;
use std::ops::Bound;

use super::node::Float;
use super::number;

/// The pattern by which schemars describes a decimal type, as a string or a number.
pub(super) const PATTERN: &str = r"^-?\d+(\.\d+)?([eE]\d+)?$";
pub(super) const FORMAT: &str = "decimal";

/// The most digits after the point that `rust_decimal` holds. Its parser rounds off the rest.
const MAX_SCALE: usize = 28;
/// What its digits, read as a whole number, have to be less than.
const DIGITS_LIMIT: u128 = 1 << 96;

/// A number in plain digits, with as many after the point as were written.
#[derive(Clone)]
pub(super) struct Amount {
    is_negative: bool,
    /// Without leading zeros, so it is empty below one.
    whole: String,
    fraction: String,
}

impl Amount {
    pub fn parse(text: &str) -> Option<Self> {
        let (is_negative, whole, fraction) = number::in_plain_digits(text)?;
        let whole = whole.trim_start_matches('0').to_owned();
        let is_zero = whole.is_empty() && fraction.bytes().all(|digit| digit == b'0');
        Some(Self { is_negative: is_negative && !is_zero, whole, fraction })
    }

    /// The one spelling that equal amounts share.
    pub fn without_trailing_zeros(&self) -> Self {
        Self { fraction: self.fraction.trim_end_matches('0').into(), ..self.clone() }
    }

    /// The amount in a form that `rust_decimal` reads without rounding, if it has one.
    pub fn held_exactly(self) -> Option<Self> {
        let fits = |amount: &Self| {
            let digits = format!("0{}{}", amount.whole, amount.fraction).parse::<u128>();
            amount.fraction.len() <= MAX_SCALE && digits.is_ok_and(|digits| digits < DIGITS_LIMIT)
        };
        if fits(&self) { Some(self) } else { Some(self.without_trailing_zeros()).filter(fits) }
    }

    /// Each limit counts as the shortest decimal that stands for it, which is what was written.
    pub fn is_within(&self, range: &Float) -> bool {
        let holds = |bound: Bound<f64>, inside: Ordering| {
            let order = |limit: f64| Some(self.compare(&Self::parse(&limit.to_string())?));
            match bound {
                Bound::Included(limit) => order(limit) != Some(inside.reverse()),
                Bound::Excluded(limit) => order(limit) == Some(inside),
                Bound::Unbounded => true,
            }
        };
        holds(range.min, Ordering::Greater) && holds(range.max, Ordering::Less)
    }

    fn compare(&self, other: &Self) -> Ordering {
        match (self.is_negative, other.is_negative) {
            (false, false) => self.magnitude().cmp(&other.magnitude()),
            (true, true) => other.magnitude().cmp(&self.magnitude()),
            (ours, theirs) => theirs.cmp(&ours),
        }
    }

    fn magnitude(&self) -> (usize, &str, &str) {
        (self.whole.len(), &self.whole, self.fraction.trim_end_matches('0'))
    }

    pub fn digits(&self) -> String {
        let sign = if self.is_negative { "-" } else { "" };
        let whole = if self.whole.is_empty() { "0" } else { &self.whole };
        let point = if self.fraction.is_empty() { "" } else { "." };
        format!("{sign}{whole}{point}{}", self.fraction)
    }
}
