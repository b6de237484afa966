use dspy::prelude::*;

struct Notes(Vec<String>);

#[toolset]
impl Notes {
    /// Store a note.
    #[tool]
    fn add(&mut self, text: String) {
        self.0.push(text);
    }

    /// Take the notes.
    #[tool]
    fn take(self) -> Vec<String> {
        self.0
    }
}

fn main() {}
