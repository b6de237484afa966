//! Bytes to text: UTF-8, or the UTF-16 that a byte order mark announces.

use super::error::{LoadError, LoadResult};

const FIX: &str = "save it as UTF-8 (\"CSV UTF-8\" in Excel)";

pub(super) fn decode(mut bytes: Vec<u8>) -> LoadResult<String> {
    match &bytes[..] {
        [0xFF, 0xFE, rest @ ..] => return utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => return utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, ..] => drop(bytes.drain(..3)),
        [0, ..] | [_, 0, ..] => {
            return Err(LoadError::new(format!(
                "it seems to be UTF-16 with no byte order mark; {FIX}"
            )));
        }
        _ => {}
    }
    String::from_utf8(bytes).map_err(|error| not_utf8(error.as_bytes()))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> LoadResult<String> {
    let damaged = || LoadError::new(format!("it starts as UTF-16 but does not go on so; {FIX}"));
    let (pairs, []) = bytes.as_chunks() else { return Err(damaged()) };
    let text: Result<_, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.map_err(|_| damaged())
}

/// Every code page can read these bytes, each as other letters, so decoding them would be a guess.
fn not_utf8(bytes: &[u8]) -> LoadError {
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let mut before = valid.rsplit(['\r', '\n']).next().unwrap_or_default();
    before = &before[before.ceil_char_boundary(before.len().saturating_sub(20))..];
    let cause = format!(
        "the text after {before:?} is not UTF-8; the file may be in a code page such as \
         Windows-1252, which Excel's plain \"CSV\" uses, and it does not say which; {FIX}"
    );
    LoadError::new(cause).at_byte(valid, valid.len())
}
