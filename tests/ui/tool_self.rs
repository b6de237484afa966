use dspy::prelude::*;

struct Notes;

impl Notes {
    /// Store a note.
    #[tool]
    fn add(&self, #[field(max_len = 80)] _text: String) {}
}

fn main() {}
