//! Cuts a document into passages.

use crate::error::Result;
use crate::record::Passage;
use crate::util::options::check_nonzero;

/// Where to cut, best first.
const BREAKS: [&[&str]; 3] =
    [&["\n\n", "\n\r\n"], &[". ", "? ", "! ", ".\n", ".\r", "。"], &["\n", " ", "\t"]];

impl Passage {
    /// Cuts a document into passages of at most `max_chars` characters, at the ends of paragraphs
    /// or sentences where it can. Only white space is lost. The ids are `source#1`, `source#2`, ...
    ///
    /// # Errors
    /// [`ErrorKind::Config`](crate::ErrorKind::Config) if `max_chars` is zero.
    ///
    /// ```
    /// let passages = dspy::Passage::split("tides.txt", "It rises at six. It falls at noon.", 20)?;
    /// assert_eq!((&*passages[1].id, &*passages[1].text), ("tides.txt#2", "It falls at noon."));
    /// # Ok::<(), dspy::Error>(())
    /// ```
    pub fn split(source: &str, text: &str, max_chars: usize) -> Result<Vec<Self>> {
        check_nonzero("max_chars", max_chars)?;
        let mut passages = Vec::new();
        let mut rest = text.trim();
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(first_cut(rest, max_chars));
            let id = format!("{source}#{}", passages.len() + 1);
            passages.push(Self::new(id, piece.trim_end()).with_source(source));
            rest = after.trim_start();
        }
        Ok(passages)
    }
}

fn first_cut(text: &str, max_chars: usize) -> usize {
    let Some((limit, _)) = text.char_indices().nth(max_chars) else { return text.len() };
    // A cut near the start would leave a scrap, and have the same text scanned again and again.
    let start = text.floor_char_boundary(limit / 4);
    let last_of = |marks: &&[&str]| {
        let ends =
            marks.iter().filter_map(|mark| Some(text[start..limit].rfind(mark)? + mark.len()));
        ends.max()
    };
    BREAKS.iter().find_map(last_of).map_or(limit, |end| start + end)
}
