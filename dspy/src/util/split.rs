//! Cuts a text into pieces, at the ends of paragraphs or sentences where it can.

use std::ops::Range;

/// Where to cut, best first.
const BREAKS: [&[&str]; 3] =
    [&["\n\n", "\n\r\n"], &[". ", "? ", "! ", ".\n", ".\r", "。"], &["\n", " ", "\t"]];

/// The largest share of a piece that the next may repeat.
pub(crate) const MAX_OVERLAP: f64 = 0.25;

/// The byte ranges of the pieces, in order. Only white space lies outside them.
///
/// `longest` gives the length of the longest piece that a text can begin with, which is at least
/// one character. Each piece repeats at least the share `overlap` of that length from the one before.
pub(crate) fn split(
    text: &str,
    overlap: f64,
    longest: impl Fn(&str) -> usize,
) -> Vec<Range<usize>> {
    let text = text.trim_end();
    let mut pieces = Vec::<Range<usize>>::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let limit = longest(rest);
        if limit >= rest.len() {
            pieces.push(start..text.len());
            break;
        }
        let least_shared = (limit as f64 * overlap) as usize;
        let most_shared = least_shared * 3 / 2;
        // A cut near the start would leave a scrap, and have the same text scanned again and again.
        let cut = best_break(rest, limit / 4 + most_shared, limit);
        let end = start + rest[..cut].trim_end().len();
        // Before a long run of white space, a piece may have nothing that the last one lacks.
        if pieces.last().is_none_or(|last| last.end < end) {
            pieces.push(start..end);
        }
        let next =
            best_break(rest, cut.saturating_sub(most_shared), cut.saturating_sub(least_shared));
        rest = rest[next.max(rest.ceil_char_boundary(1))..].trim_start();
    }
    pieces
}

/// The end of the last break of the best kind between two offsets, or else the later offset.
fn best_break(text: &str, earliest: usize, latest: usize) -> usize {
    let start = text.floor_char_boundary(earliest);
    let end = text.floor_char_boundary(latest);
    let last_of = |marks: &&[&str]| {
        marks.iter().filter_map(|mark| Some(text[start..end].rfind(mark)? + mark.len())).max()
    };
    BREAKS.iter().find_map(last_of).map_or(end, |offset| start + offset)
}
