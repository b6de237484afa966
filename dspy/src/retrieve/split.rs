//! Cuts a document into passages.

use crate::error::Result;
use crate::record::Passage;
use crate::util::options::check_nonzero;
use crate::util::split::split;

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
        let longest =
            |rest: &str| rest.char_indices().nth(max_chars).map_or(rest.len(), |(end, _)| end);
        let passages = split(text, 0.0, longest).into_iter().zip(1..).map(|(piece, number)| {
            Self::new(format!("{source}#{number}"), &text[piece]).with_source(source)
        });
        Ok(passages.collect())
    }
}
