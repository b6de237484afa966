//! Finds a secret in a text, even where some of its characters are written as escapes.
//!
//! A reply is decoded after it has been masked, so `\u0073k-1` has to count as `sk-1`.

use std::ops::Range;

/// JSON inside a JSON string doubles its backslashes. This allows for four levels of that.
const MOST_BACKSLASHES: usize = 8;
/// The longest character reference, such as `&#x0010FFFF;`.
const LONGEST_REFERENCE: usize = 12;

/// What stands at the start of a text.
enum UnescapedText<T> {
    Found(T),
    /// The text ends too early to tell.
    CutOff,
    Absent,
}

/// The places of `secret` in `text`, in order.
pub(super) fn find_all(text: &str, secret: &str) -> Vec<Range<usize>> {
    let mut places: Vec<Range<usize>> = Vec::new();
    for start in possible_starts(text, secret) {
        if places.last().is_none_or(|last| last.end <= start)
            && let UnescapedText::Found(len) = read_secret(&text[start..], secret)
        {
            places.push(start..start + len);
        }
    }
    places
}

/// Where the end of `text` begins to spell `secret`, if it does.
pub(super) fn find_unfinished(text: &str, secret: &str) -> Option<usize> {
    possible_starts(text, secret)
        .find(|&start| matches!(read_secret(&text[start..], secret), UnescapedText::CutOff))
}

fn possible_starts<'a>(text: &'a str, secret: &str) -> impl Iterator<Item = usize> + use<'a> {
    let first = secret.bytes().next().unwrap_or_default();
    let can_start = move |byte: u8| byte == first || matches!(byte, b'\\' | b'%' | b'&');
    text.bytes().enumerate().filter(move |&(_, byte)| can_start(byte)).map(|(start, _)| start)
}

/// The length of the spelling of `secret` with which `text` starts.
fn read_secret(text: &str, secret: &str) -> UnescapedText<usize> {
    if text.starts_with(secret) {
        return UnescapedText::Found(secret.len());
    }
    let mut len = 0;
    for expected in secret.chars() {
        len += match read_escape(&text[len..]) {
            UnescapedText::Found((found, escape_len)) if found == expected => escape_len,
            UnescapedText::CutOff => return UnescapedText::CutOff,
            _ if text[len..].starts_with(expected) => expected.len_utf8(),
            _ => return UnescapedText::Absent,
        };
    }
    UnescapedText::Found(len)
}

/// The character of the JSON, Python, URL or XML escape with which `text` starts, and its length.
fn read_escape(text: &str) -> UnescapedText<(char, usize)> {
    match text.as_bytes() {
        [] | [b'&'] => UnescapedText::CutOff,
        [b'%', ..] => read_hex(text, 1, 2),
        [b'&', b'#', ..] => read_reference(text),
        bytes @ [b'\\', ..] => {
            let backslashes =
                bytes.iter().take(MOST_BACKSLASHES).take_while(|&&byte| byte == b'\\').count();
            let prefix_len = backslashes + 1;
            match bytes.get(backslashes) {
                None => UnescapedText::CutOff,
                Some(b'x') => read_hex(text, prefix_len, 2),
                Some(b'u') => read_hex(text, prefix_len, 4),
                Some(b'U') => read_hex(text, prefix_len, 8),
                Some(&mark) if mark.is_ascii_punctuation() => {
                    UnescapedText::Found((mark.into(), prefix_len))
                }
                Some(_) => UnescapedText::Absent,
            }
        }
        _ => UnescapedText::Absent,
    }
}

fn read_hex(text: &str, prefix_len: usize, digits: usize) -> UnescapedText<(char, usize)> {
    let len = prefix_len + digits;
    if text.len() < len {
        let may_go_on = text.bytes().skip(prefix_len).all(|byte| byte.is_ascii_hexdigit());
        return if may_go_on { UnescapedText::CutOff } else { UnescapedText::Absent };
    }
    read_code(text.get(prefix_len..len).unwrap_or_default(), 16, len)
}

fn read_reference(text: &str) -> UnescapedText<(char, usize)> {
    let Some(end) = text.bytes().take(LONGEST_REFERENCE).position(|byte| byte == b';') else {
        return if text.len() < LONGEST_REFERENCE {
            UnescapedText::CutOff
        } else {
            UnescapedText::Absent
        };
    };
    let number = &text["&#".len()..end];
    match number.strip_prefix(['x', 'X']) {
        Some(digits) => read_code(digits, 16, end + 1),
        None => read_code(number, 10, end + 1),
    }
}

fn read_code(digits: &str, radix: u32, len: usize) -> UnescapedText<(char, usize)> {
    match u32::from_str_radix(digits, radix).ok().and_then(char::from_u32) {
        Some(found) => UnescapedText::Found((found, len)),
        None => UnescapedText::Absent,
    }
}
