//! Stop sequences, for the models that have none of their own.

/// Where `text` has to end: before the sequence that is complete first.
pub(super) fn find_stop(text: &str, sequences: &[String]) -> Option<usize> {
    let ends_and_starts = sequences.iter().filter_map(|sequence| {
        let start = text.find(sequence)?;
        Some((start + sequence.len(), start))
    });
    ends_and_starts.min().map(|(_, start)| start)
}

/// Passes on a text that arrives in pieces, up to its first stop sequence.
pub(crate) struct StopFilter {
    sequences: Vec<String>,
    /// The end of the text so far, where it may be the start of a sequence.
    held: String,
    has_stopped: bool,
}

impl StopFilter {
    pub fn new(sequences: &[String]) -> Self {
        Self { sequences: sequences.to_vec(), held: String::new(), has_stopped: false }
    }

    /// Adds a piece, and gives the text that is now known to come before any sequence.
    pub fn push(&mut self, piece: &str) -> String {
        if self.has_stopped {
            return String::new();
        }
        let mut text = std::mem::take(&mut self.held) + piece;
        if let Some(end) = find_stop(&text, &self.sequences) {
            self.has_stopped = true;
            text.truncate(end);
            return text;
        }
        let unfinished = self.sequences.iter().filter_map(|sequence| {
            let mut starts = text.len().saturating_sub(sequence.len())..text.len();
            starts.find(|&start| text.get(start..).is_some_and(|end| sequence.starts_with(end)))
        });
        if let Some(start) = unfinished.min() {
            self.held = text.split_off(start);
        }
        text
    }

    #[cfg(feature = "local")]
    pub fn has_stopped(&self) -> bool {
        self.has_stopped
    }

    /// Gives what was held back, once the text has ended.
    pub fn finish(&mut self) -> String {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_split_of_a_text_ends_at_the_same_place() {
        let sequences = ["abé", "b ", "ééa"].map(String::from);
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let pieces: Vec<&str> =
                (0..8).map(|_| ["a", "b", "é", " ", "ab", "éa", "x"][rng.usize(..7)]).collect();
            let mut filter = StopFilter::new(&sequences);
            let streamed: String = pieces.iter().map(|piece| filter.push(piece)).collect();
            let whole = pieces.concat();
            let end = find_stop(&whole, &sequences).unwrap_or(whole.len());
            assert_eq!(streamed + &filter.finish(), whole[..end]);
        }
    }
}
