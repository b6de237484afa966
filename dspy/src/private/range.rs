//! `min` and `max`: exact for 64-bit integers, and never wider than the field's type.

use super::constraints::Keywords;
use serde_json::Value;
use std::num::NonZero;
use std::sync::Arc;

/// A limit, from a literal or from a constant of any numeric type.
#[derive(Debug, Clone, Copy)]
pub enum Bound {
    /// Exact, where `f64` would round.
    Integer(i128),
    /// Has a fraction, or is too large for an integer.
    Float(f64),
}

impl Bound {
    /// From one number cast both ways, since a constant cannot call a trait's method.
    pub const fn new(integer: i128, float: f64) -> Self {
        if integer as f64 == float { Self::Integer(integer) } else { Self::Float(float) }
    }

    /// Whether this is the greater.
    pub const fn exceeds(self, other: Self) -> bool {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a > b,
            _ => self.as_f64() > other.as_f64(),
        }
    }

    const fn as_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    fn to_json(self) -> Option<Value> {
        let exact = match self {
            Self::Integer(value) => serde_json::Number::from_i128(value),
            Self::Float(_) => None,
        };
        exact.or_else(|| serde_json::Number::from_f64(self.as_f64())).map(Value::Number)
    }
}

/// A type that a limit can be written in.
#[diagnostic::on_unimplemented(
    message = "`min` and `max` take a number, not `{Self}`",
    label = "not a number"
)]
pub trait Number {
    /// The limit.
    fn number(self) -> Bound;
}

/// The values that a numeric type holds.
#[derive(Debug, Clone, Copy)]
pub struct Range {
    min: Bound,
    max: Bound,
}

impl Range {
    /// Whether every value is below `limit`.
    pub const fn is_below(self, limit: Bound) -> bool {
        limit.exceeds(self.max)
    }

    /// Whether every value is above `limit`.
    pub const fn is_above(self, limit: Bound) -> bool {
        self.min.exceeds(limit)
    }

    /// The transform for `min` and `max`.
    pub fn narrowed(self, min: Option<Bound>, max: Option<Bound>) -> Keywords {
        let min = min.map(|min| if self.is_above(min) { self.min } else { min });
        let max = max.map(|max| if self.is_below(max) { self.max } else { max });
        let min = min.and_then(Bound::to_json);
        let max = max.and_then(Bound::to_json);
        Keywords(vec![("minimum", min), ("maximum", max)])
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a number",
    label = "needs an integer or a float",
    note = "to limit the length of a string or a list, write `min_len` and `max_len`"
)]
pub trait Numeric {
    const RANGE: Range;
}

/// The values that `T` holds.
pub const fn range<T: Numeric>() -> Range {
    T::RANGE
}

macro_rules! numeric {
    ($ty:ty, $variant:ident($min:expr, $max:expr)) => {
        #[diagnostic::do_not_recommend]
        impl Numeric for $ty {
            const RANGE: Range =
                Range { min: Bound::$variant($min as _), max: Bound::$variant($max as _) };
        }
    };
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        numeric!($ty, Integer(<$ty>::MIN, <$ty>::MAX));
        numeric!(NonZero<$ty>, Integer(NonZero::<$ty>::MIN.get(), <$ty>::MAX));

        #[diagnostic::do_not_recommend]
        impl Number for $ty {
            fn number(self) -> Bound {
                Bound::Integer(self as i128)
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize);
numeric!(f32, Float(f32::MIN, f32::MAX));
numeric!(f64, Float(f64::MIN, f64::MAX));
#[cfg(feature = "rust_decimal")]
numeric!(rust_decimal::Decimal, Integer(1 - (1_i128 << 96), (1_i128 << 96) - 1));

#[diagnostic::do_not_recommend]
impl Number for f64 {
    fn number(self) -> Bound {
        Bound::Float(self)
    }
}

#[diagnostic::do_not_recommend]
impl Number for f32 {
    fn number(self) -> Bound {
        // A cast would turn 0.1 into 0.10000000149, which refuses a reply of 0.1.
        Bound::Float(self.to_string().parse().unwrap_or(self.into()))
    }
}

macro_rules! through {
    ($($wrapper:ident),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Numeric> Numeric for $wrapper<T> {
            const RANGE: Range = T::RANGE;
        }
    )*};
}

through!(Option, Box, Arc);
