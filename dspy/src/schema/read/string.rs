//! Quoted strings. Valid JSON is never read in another way, though a doubtful escape is refused.
//! Repairs apply only where the text would be an error.

use std::borrow::Cow;

use super::{Fault, backslash};

/// Whether `text` starts with a quotation mark.
pub(super) fn opens(text: &str) -> bool {
    text.starts_with(['"', '\'', '“', '”', '„', '‘'])
}

/// Reads the string that opens at `at`, and moves `at` past it or to the fault.
#[inline(always)]
pub(super) fn read<'a>(
    text: &'a str,
    at: &mut usize,
    is_reply: bool,
) -> Result<Cow<'a, str>, Fault> {
    // Most strings have no escape, and end at a quote that punctuation follows.
    if let [b'"', body @ ..] = &text.as_bytes()[*at..]
        && let Some(len) = memchr::memchr2(b'"', b'\\', body)
        && let [b'"', b',' | b':' | b'}' | b']' | b'\n', ..] = body[len..]
    {
        *at += len + 2;
        return Ok(text[*at - len - 1..*at - 1].into());
    }
    read_with_repairs(text, at, is_reply)
}

#[inline(never)]
fn read_with_repairs<'a>(
    text: &'a str,
    at: &mut usize,
    is_reply: bool,
) -> Result<Cow<'a, str>, Fault> {
    let rest = &text[*at..];
    if let Some(fence) = ["\"\"\"", "'''"].into_iter().find(|fence| rest.starts_with(fence)) {
        let len = rest[3..].find(fence);
        *at = len.map_or(text.len(), |len| *at + len + 6);
        return unescape(&rest[3..3 + len.ok_or(Fault::CutOff)?], false, is_reply);
    }
    let opener = rest.chars().next().ok_or(Fault::CutOff)?;
    let body = &rest[opener.len_utf8()..];
    let end = find_end(body, opener);
    *at = end.map_or(text.len(), |(len, closer)| text.len() - body.len() + len + closer.len_utf8());
    unescape(&body[..end?.0], opener == '\'', is_reply)
}

/// The length of the string's content, and the mark that closes it.
///
/// Quotes that the model forgot to escape stay in the string where they pair up as in prose:
/// `called it "cosy" but`, `href="/help"`. In valid JSON a closing quote is followed by space or
/// punctuation, so it is never taken for the start of such a pair.
fn find_end(body: &str, opener: char) -> Result<(usize, char), Fault> {
    let mut in_pair = false;
    let mut from = 0;
    loop {
        let (at, mark) = next_mark(body, from, opener).ok_or(Fault::CutOff)?;
        let since_last_mark = &body[from..at];
        from = at + mark.len_utf8();
        let before = body[..at].chars().next_back();
        let after = &body[from..];
        let next = after.chars().next();
        let between_letters =
            before.is_some_and(char::is_alphanumeric) && next.is_some_and(char::is_alphanumeric);
        if mark == '\\' {
            if after.strip_prefix(opener).is_some_and(|rest| ends_path(&body[..at], opener, rest)) {
                return Ok((from, opener));
            }
            from += next.map_or(0, char::len_utf8);
        } else if matches!(mark, '\'' | '’') && between_letters {
            // An apostrophe.
        } else if in_pair {
            if before.is_some_and(char::is_whitespace) && next.is_some_and(char::is_alphanumeric) {
                return Err(Fault::Expected("quotes inside a string to be escaped"));
            }
            in_pair = false;
        } else if mark == '"' && opener == '"' && closes_low_quote(since_last_mark, next) {
            // The quote belongs to the text.
        } else if starts_pair(before, after) || starts_unspaced_pair(before, after, mark) {
            if let Some(len) = closed_by_curly_quote(&body[..at], after) {
                return Ok((len, '”'));
            }
            in_pair = true;
        } else if !is_lone_mark(before, after) {
            return Ok((at, mark));
        }
    }
}

/// The next backslash, or quote of the opener's family.
fn next_mark(body: &str, from: usize, opener: char) -> Option<(usize, char)> {
    let rest = &body[from..];
    let at = match opener {
        '"' | '\'' => memchr::memchr2(opener as u8, b'\\', rest.as_bytes()),
        '‘' => rest.find(['‘', '’', '\'', '\\']),
        _ => rest.find(['“', '”', '"', '\\']),
    }?;
    Some((from + at, rest[at..].chars().next()?))
}

/// The length of `plain` in `"plain”, "next":`, where the quote at hand starts the next key.
fn closed_by_curly_quote(before: &str, after: &str) -> Option<usize> {
    let content = before.trim_end().strip_suffix(',')?.strip_suffix('”')?;
    let starts_key = after.split_once('"')?.1.starts_with(':');
    let last_curly = content.rfind(['“', '„', '”']).map(|at| &content[at..]);
    (starts_key && last_curly.is_none_or(|from_quote| from_quote.starts_with('”')))
        .then_some(content.len())
}

/// Whether the `\"` after `path` is its last backslash and closing quote, as in `"E:\Maps\",`.
/// The path's first backslash starts no escape, so this is never valid JSON.
fn ends_path(path: &str, quote: char, after: &str) -> bool {
    matches!(path.as_bytes(), [drive, b':', b'\\', next, ..]
        if drive.is_ascii_alphabetic() && !br#""'\/bfnrtu"#.contains(next))
        && after.trim_start().starts_with([',', '}', ']'])
        && path.rfind(quote).is_none()
}

fn starts_pair(before: Option<char>, after: &str) -> bool {
    let ends_value = |c: char| c.is_whitespace() || matches!(c, ',' | ':' | '}' | ']' | ')');
    before.is_none_or(|c| c.is_whitespace() || "([{=:,/>-—".contains(c))
        && after.starts_with(|c| !ends_value(c))
        && !after.starts_with("+\"")
}

/// Chinese, Japanese and Korean put no space before a quotation: `称为"奇迹"的`.
fn starts_unspaced_pair(before: Option<char>, after: &str, mark: char) -> bool {
    // With a colon at its end, the quotation would be the next key.
    let is_key =
        || after.split(mark).next().is_some_and(|text| text.trim_end().ends_with([':', '：']));
    before.is_some_and(|c| c >= '\u{2e80}') && after.starts_with(char::is_alphanumeric) && !is_key()
}

/// Whether a straight quote closes a typographic one, as in `„Ebbe".`, where JSON could not go on.
fn closes_low_quote(before: &str, next: Option<char>) -> bool {
    let last_quote = before.chars().rfind(|c| matches!(c, '„' | '“' | '”'));
    last_quote == Some('„') && next.is_some_and(|c| matches!(c, '.' | '!' | '?' | ';' | '-' | '"'))
}

/// An inch mark or a plural's apostrophe: `27" monitor`, `the dogs' bowls`.
fn is_lone_mark(before: Option<char>, after: &str) -> bool {
    before.is_some_and(char::is_alphanumeric)
        && after.strip_prefix(' ').is_some_and(|word| word.starts_with(char::is_alphabetic))
}

/// Applies JSON's escapes. A backslash that starts none is kept, as in `\alpha` or `D:\Maps`. But
/// then the model was not escaping, and a `\n` or `\\` beside it could mean either thing.
fn unescape(content: &str, is_python: bool, is_reply: bool) -> Result<Cow<'_, str>, Fault> {
    if !content.contains('\\') {
        return Ok(content.into());
    }
    let mut text = String::with_capacity(content.len());
    let mut saw_escape = false;
    let mut saw_literal = false;
    let mut in_formula = false;
    let mut rest = content;
    while let Some((plain, escaped)) = rest.split_once('\\') {
        text.push_str(plain);
        if is_reply {
            // `$$` opens a formula just as `$` does.
            in_formula ^= plain.split(|c| c != '$').filter(|run| !run.is_empty()).count() % 2 == 1;
            backslash::check(&text, escaped, in_formula)?;
        }
        let (c, len) = match escaped.as_bytes().first() {
            Some(&quote @ (b'"' | b'\'' | b'/')) => (quote.into(), 1),
            Some(b'\\') => ('\\', 1),
            Some(b'n') => ('\n', 1),
            Some(b't') => ('\t', 1),
            Some(b'r') => ('\r', 1),
            Some(b'b') => ('\u{8}', 1),
            Some(b'f') => ('\u{c}', 1),
            Some(b'u') if hex(escaped, 4).is_some() => unicode(escaped)?,
            // Python's escapes. In JSON's quotes, or after a drive letter, they may be plain text.
            Some(b'x' | b'U') if let Some((code, len)) = python_escape(escaped) => {
                let c = char::from_u32(code).filter(|_| is_python && !plain.ends_with(':'));
                saw_escape = true;
                (c.ok_or(Fault::Expected("a JSON escape"))?, len)
            }
            Some(b'u') if escaped[1..].starts_with(|c: char| c == '{' || c.is_ascii_digit()) => {
                return Err(Fault::Expected("four hex digits after \\u"));
            }
            _ => ('\\', 0),
        };
        saw_literal |= len == 0;
        saw_escape |= len == 1 && (c == '\\' || c.is_control());
        text.push(c);
        rest = &escaped[len..];
    }
    if saw_escape && saw_literal {
        return Err(Fault::Expected("every backslash in the string to be escaped"));
    }
    Ok((text + rest).into())
}

/// The number written in the `digits` characters after an escape's letter.
fn hex(escaped: &str, digits: usize) -> Option<u32> {
    escaped.get(1..=digits)?.chars().try_fold(0, |sum, c| Some(sum * 16 + c.to_digit(16)?))
}

fn python_escape(escaped: &str) -> Option<(u32, usize)> {
    let digits = if escaped.starts_with('x') { 2 } else { 8 };
    Some((hex(escaped, digits)?, 1 + digits))
}

fn unicode(escaped: &str) -> Result<(char, usize), Fault> {
    let second = escaped[5..].strip_prefix('\\').filter(|next| next.starts_with('u'));
    let units = [hex(escaped, 4), second.and_then(|next| hex(next, 4))];
    match char::decode_utf16(units.into_iter().flatten().map(|unit| unit as u16)).next() {
        Some(Ok(c)) => Ok((c, if c.len_utf16() == 2 { 11 } else { 5 })),
        _ => Err(Fault::Expected("both halves of a surrogate pair")),
    }
}
