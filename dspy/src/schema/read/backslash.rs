//! Finds escapes that are valid JSON but are probably not what the model meant.
//!
//! A model that forgets to double a backslash writes `C:\temp` or `\frac`, which JSON reads as a
//! tab or a form feed. Such a string has two readings, so it is refused. A character that is
//! written in the form `\u0009` is never in doubt.

use super::Fault;

/// No search for the start or the end of a path goes further, which keeps reading linear.
const MAX_PATH_LEN: usize = 260;

/// LaTeX commands whose first letter makes a tab or a line feed, and whose other letters are no word.
const COMMANDS: [&str; 19] = [
    "nabla",
    "neq",
    "newcommand",
    "newline",
    "nexists",
    "nleq",
    "nmid",
    "nonumber",
    "notin",
    "tanh",
    "tau",
    "tbinom",
    "textbf",
    "textit",
    "tfrac",
    "therefore",
    "theta",
    "tilde",
    "times",
];

/// Commands that could be a real escape and a word, as `\top` could, unless they are in a formula.
const COMMANDS_IN_FORMULAS: [&str; 8] = ["ne", "neg", "not", "nu", "tan", "to", "top", "triangle"];

/// Refuses a doubtful escape. `before` is the string's text so far, and `escaped` is what follows
/// the backslash. `in_formula` says that a `$` has opened a formula.
pub(super) fn check(before: &str, escaped: &str, in_formula: bool) -> Result<(), Fault> {
    let is_doubtful = match escaped.as_bytes() {
        [b'u', ..] if is_split_code_point(escaped) => {
            return Err(Fault::Expected("a character, or its \\u escape with no extra zeros"));
        }
        // Nobody means a backspace, but `\b` is common in LaTeX and in regular expressions.
        [b'b', ..] => true,
        [b'f' | b'r', b'a'..=b'z', ..] => true,
        [b't' | b'n', b'a'..=b'z', ..] => {
            is_latex_command(escaped, in_formula) || continues_path(before, escaped)
        }
        _ => false,
    };
    if is_doubtful {
        return Err(Fault::Expected(
            "a doubled backslash in a path, a formula or a pattern, or \\u and four digits for a \
             control character",
        ));
    }
    Ok(())
}

/// Whether the digits of a code point have slipped out of its escape, as in `\u0000fc` for `ü`.
fn is_split_code_point(escaped: &str) -> bool {
    let stray_digits = match escaped.get(1..5) {
        Some("0000" | "0001") => 2,
        Some("000e" | "000E" | "000f" | "000F") => 1,
        _ => return false,
    };
    let digits = escaped.as_bytes().get(5..5 + stray_digits);
    digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
}

fn is_latex_command(escaped: &str, in_formula: bool) -> bool {
    let (name, after) =
        escaped.split_at(escaped.bytes().take_while(u8::is_ascii_alphabetic).count());
    let takes_argument = name.starts_with("text") || name == "tag";
    let formula_closes = || head(after).contains('$');
    COMMANDS.contains(&name)
        || takes_argument && after.starts_with('{')
        || in_formula && COMMANDS_IN_FORMULAS.contains(&name) && formula_closes()
}

/// Whether the backslash of a `\t` or `\n` could separate two parts of a Windows path.
fn continues_path(before: &str, escaped: &str) -> bool {
    let recent = &before[before.ceil_char_boundary(before.len().saturating_sub(MAX_PATH_LEN))..];
    let start = recent.rsplit([' ', '"', '\'', '`', '(', '=']).next().unwrap_or(recent);
    let rest = head(escaped).split([' ', '"', '\'', '`', ')']).next().unwrap_or(escaped);
    let is_whole_string = start.len() == before.len() && rest.len() == escaped.len();
    let is_tab = escaped.starts_with('t');
    let names_file = has_extension(rest.trim_end_matches(['.', ',']));
    // `Q:` and `A:` start lines of a dialogue far more often than they name a drive.
    let is_drive = |letter: u8| {
        matches!(letter, b'C'..=b'P' | b'R'..=b'Z')
            || is_whole_string && letter.is_ascii_lowercase()
    };
    match start.as_bytes() {
        _ if start.contains(char::is_control) => false,
        [letter, b':'] => {
            is_drive(*letter) && (is_tab || is_whole_string || names_file || rest.contains('\\'))
        }
        // A line may well end with a file's name, and the next line may hold another.
        [_, b':', b'\\', ..] | [b'\\', _, _, ..] => {
            let is_plain = !has_extension(start)
                && start.chars().all(|c| c.is_alphanumeric() || "\\:._-".contains(c));
            is_plain && (is_tab || names_file || is_whole_string && start.starts_with('\\'))
        }
        b"." | b".." | b"~" | [b'%', .., b'%'] => is_whole_string || names_file,
        [] => false,
        folder => {
            let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
            is_whole_string && names_file && folder.iter().all(is_name)
        }
    }
}

fn has_extension(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(stem, extension)| {
        !stem.is_empty()
            && !stem.contains(['@', '/', ':'])
            && extension.len() <= 5
            && extension.starts_with(|c: char| c.is_ascii_alphabetic())
            && extension.bytes().all(|byte| byte.is_ascii_alphanumeric())
    })
}

fn head(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_PATH_LEN)]
}
