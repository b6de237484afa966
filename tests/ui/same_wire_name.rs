use dspy::prelude::*;

#[signature]
struct Person {
    name: String,
    #[serde(rename = "name")]
    nickname: String,
}

#[signature]
enum Format {
    Html,
    HTML,
}

#[signature]
enum Action {
    Stop,
    #[serde(alias = "Stop")]
    Pause { seconds: u32 },
}

sig!(Twice: text, text: u8 -> answer);
sig!(Find: text -> person: Person, format: Format, action: Action);

fn main() {}
