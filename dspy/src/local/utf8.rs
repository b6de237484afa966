//! Text that arrives as bytes. A token may end in the middle of a character.

#[derive(Default)]
pub(super) struct Utf8Decoder {
    whole: String,
    partial: Vec<u8>,
}

impl Utf8Decoder {
    /// Adds bytes, and returns the characters that they complete.
    pub fn push(&mut self, bytes: &[u8]) -> &str {
        self.partial.extend(bytes);
        let tail = self.partial.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_go_on = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        self.release(self.partial.len() - if may_go_on { tail.len() } else { 0 })
    }

    /// Returns what stands for a character that was never completed.
    pub fn end(&mut self) -> &str {
        self.release(self.partial.len())
    }

    fn release(&mut self, bytes: usize) -> &str {
        let start = self.whole.len();
        self.whole.push_str(&String::from_utf8_lossy(self.partial.drain(..bytes).as_slice()));
        &self.whole[start..]
    }
}

#[cfg(test)]
mod tests {
    use super::Utf8Decoder;

    #[test]
    fn any_split_of_any_bytes_gives_the_same_text() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let mut bytes = "aé語🦀 z🦀".as_bytes().to_vec();
            bytes.retain(|_| random.u8(..10) > 0);
            let mut text = Utf8Decoder::default();
            let mut joined = String::new();
            for piece in bytes.chunks(random.usize(1..5)) {
                joined += text.push(piece);
            }
            joined += text.end();
            assert_eq!(joined, String::from_utf8_lossy(&bytes));
            assert_eq!(joined, text.whole);
        }
    }
}
