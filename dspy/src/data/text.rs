//! Bytes to text: UTF-8, or the UTF-16 that a byte order mark announces.

use super::fault::{Fault, Outcome};

pub(super) fn decode(mut bytes: Vec<u8>) -> Outcome<String> {
    match &bytes[..] {
        [0xFF, 0xFE, rest @ ..] => return utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => return utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, ..] => drop(bytes.drain(..3)),
        _ => {}
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        not_unicode().at_byte(&String::from_utf8_lossy(valid), valid.len())
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Outcome<String> {
    let (pairs, []) = bytes.as_chunks() else { return Err(not_unicode()) };
    char::decode_utf16(pairs.iter().copied().map(unit))
        .collect::<Result<_, _>>()
        .map_err(|_| not_unicode())
}

fn not_unicode() -> Fault {
    Fault::new("it is not UTF-8 or UTF-16 text; save it as UTF-8 (\"CSV UTF-8\" in Excel)")
}
