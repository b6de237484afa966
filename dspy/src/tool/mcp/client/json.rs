//! Reads JSON as servers write it, without changing what it says.
//!
//! Python writes `NaN`, JavaScript cuts a text in the middle of a surrogate pair, and both write
//! integers that a [`Value`] would round. Such a number becomes a string with the same characters,
//! and half a pair becomes U+FFFD.

use serde_json::Value;

pub(super) fn read(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(&mend(text))
}

fn mend(text: &str) -> String {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '+' | '.');
    let mut mended = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        if first == '"' {
            rest = copy_string(&rest[1..], &mut mended);
        } else if is_in_word(first) {
            let (word, after) = rest.split_at(rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()));
            let quote = if is_unrepresentable(word) { "\"" } else { "" };
            mended.extend([quote, word, quote]);
            rest = after;
        } else {
            mended.push(first);
            rest = &rest[first.len_utf8()..];
        }
    }
    mended
}

fn is_unrepresentable(word: &str) -> bool {
    let digits = word.strip_prefix('-').unwrap_or(word);
    if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return word.parse::<i64>().is_err() && word.parse::<u64>().is_err();
    }
    word.parse::<f64>().is_ok_and(|number| !number.is_finite())
}

/// Copies a string whose opening quote has been read, and gives what follows it.
fn copy_string<'a>(mut rest: &'a str, mended: &mut String) -> &'a str {
    mended.push('"');
    while let Some(position) = memchr::memchr2(b'"', b'\\', rest.as_bytes()) {
        mended.push_str(&rest[..position]);
        rest = &rest[position..];
        if let Some(after) = rest.strip_prefix('"') {
            mended.push('"');
            return after;
        }
        let length = match (code_unit(rest), rest.get(6..).and_then(code_unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 12,
            (Some(0xD800..=0xDFFF), _) => {
                mended.push(char::REPLACEMENT_CHARACTER);
                rest = &rest[6..];
                continue;
            }
            _ => rest.ceil_char_boundary(2),
        };
        mended.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    mended.push_str(rest);
    ""
}

/// The number in a `\u` escape at the start of `text`.
fn code_unit(text: &str) -> Option<u16> {
    u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_a_value_cannot_hold_keeps_its_characters() {
        let text = r#"[NaN, -Infinity, 1e999, 18446744073709551616, 18446744073709551615, -1.5e3,
            "NaN \ud83d", "\ude00\ud83d\ude00", "\\ud83d"]"#;
        let expected = json!([
            "NaN",
            "-Infinity",
            "1e999",
            "18446744073709551616",
            u64::MAX,
            -1500.0,
            "NaN \u{fffd}",
            "\u{fffd}😀",
            "\\ud83d",
        ]);
        assert_eq!(read(text).unwrap(), expected);
    }

    #[test]
    fn valid_json_is_read_as_it_is_and_nothing_panics() {
        let pieces = [
            "\"", "\"", "\\", "\\\"", "\\u", "\\ud83d", "\\ude00", "\\u00e9", "é", "[", "]", ",",
            "1", "-", ".5", "true", "NaN", " ",
        ];
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..20_000 {
            let text: String =
                (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let mended = read(&text);
            if let Ok(value) = serde_json::from_str::<Value>(&text) {
                assert_eq!(mended.unwrap(), value, "{text}");
            }
        }
    }
}
