use dspy::prelude::*;

#[signature]
enum Tone {
    Warm,
    Cold,
}

#[signature]
struct Write {
    #[input(default = "three")]
    lines: u32,
    #[input(default = true)]
    words: u32,
    #[input(default)]
    tone: Tone,
    #[input(default = 9, max = 5)]
    drafts: u8,
    #[output]
    text: String,
}

fn main() {}
