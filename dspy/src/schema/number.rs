//! Decimal numbers, read from their digits.

/// A number split at its point and exponent.
struct Decimal<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i64,
}

/// Splits off the digits that `text` starts with.
fn leading_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn decimal(text: &str) -> Option<Decimal<'_>> {
    let (whole, rest) = leading_digits(text.strip_prefix(['-', '+']).unwrap_or(text));
    let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), leading_digits);
    let exponent = match rest {
        "" => 0,
        _ => rest.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(),
    };
    (whole.len() + fraction.len() > 0).then_some(Decimal {
        negative: text.starts_with('-'),
        whole,
        fraction,
        exponent,
    })
}

/// Whether unquoted text is a number. A leading zero may be octal, or the tail of `1,000`.
pub(super) fn is_literal(text: &str) -> bool {
    decimal(text).is_some_and(|number| number.whole.len() < 2 || !number.whole.starts_with('0'))
}

/// Whether a number is written as JSON would have it.
pub(super) fn is_json(text: &str) -> bool {
    let (whole, rest) = leading_digits(text.strip_prefix('-').unwrap_or(text));
    matches!(whole.as_bytes(), [_] | [b'1'..=b'9', ..])
        && !matches!(rest.as_bytes(), [b'.'] | [b'.', b'e' | b'E', ..])
}

/// Whether the text has no point and no exponent.
pub(super) fn is_plain_integer(text: &str) -> bool {
    !text.contains(['.', 'e', 'E'])
}

/// The exact integer, in any notation: `15.00` and `2.5e3`, but not `3.7`. One too large to hold
/// comes back as the nearest `i128`, which no schema's range includes.
pub(super) fn integer(text: &str) -> Option<i128> {
    if let Ok(plain) = text.parse::<i64>() {
        return Some(plain.into());
    }
    let Decimal { negative, whole, fraction, exponent } = decimal(text)?;
    let point = whole.len() as i64 + exponent;
    let mut value: i128 = 0;
    let mut read = 0;
    for digit in whole.bytes().chain(fraction.bytes()).map(|byte| i128::from(byte - b'0')) {
        if read < point {
            value = value.saturating_mul(10).saturating_add(digit);
            read += 1;
        } else if digit != 0 {
            return None;
        }
    }
    let zeros = (point - read).clamp(0, 40) as u32;
    let value = value.saturating_mul(10_i128.saturating_pow(zeros));
    Some(if negative { -value } else { value })
}

/// The sign, and the digits before and after the point once the exponent has been applied.
pub(super) fn in_plain_digits(text: &str) -> Option<(bool, String, String)> {
    // Beyond that of any float, an exponent would only make a huge string.
    const MAX_EXPONENT: i64 = 400;
    let Decimal { negative, whole, fraction, exponent } =
        decimal(text).filter(|number| number.exponent.abs() <= MAX_EXPONENT)?;
    let point = whole.len() as i64 + exponent;
    let zeros = |count: i64| "0".repeat(count.max(0) as usize);
    let trailing = zeros(exponent - fraction.len() as i64);
    let mut digits = format!("{}{whole}{fraction}{trailing}", zeros(-point));
    let fraction = digits.split_off(point.max(0) as usize);
    Some((negative, digits, fraction))
}

/// The nearest float, unless the number is too large or too small to have one.
pub(super) fn float(text: &str, single_precision: bool) -> Option<f64> {
    // `inf` and `nan` parse too, and are not finite.
    let value: f64 = text.parse().ok()?;
    let held = if single_precision { f64::from(value as f32) } else { value };
    let is_zero = |number: Decimal| {
        number.whole.bytes().chain(number.fraction.bytes()).all(|digit| digit == b'0')
    };
    (held.is_finite() && (held != 0.0 || decimal(text).is_some_and(is_zero))).then_some(value)
}

pub(super) fn is_multiple(value: f64, step: f64) -> bool {
    let steps = value / step;
    (steps - steps.round()).abs() <= 4.0 * f64::EPSILON * steps.abs()
}
