use dspy::prelude::*;

/// Search the web.
#[tool]
fn search() {}

/// Search the wiki.
#[tool(name = "search")]
fn search_wiki() {}

struct Notes;

#[toolset]
impl Notes {
    /// Store a note.
    #[tool]
    fn add(&self) {}

    /// Store another.
    #[tool(name = "notes_add")]
    fn append(&self) {}
}

fn main() {
    let _ = tools![search, Notes, search_wiki];
}
