use dspy::prelude::*;

struct Notes;

#[toolset]
impl Notes {
    /// Store a note.
    fn add(&self) {}
}

#[toolset]
struct Orders;

fn main() {
    Notes.add();
    let _ = (tools![Notes], Orders);
}
