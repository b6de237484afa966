use dspy::prelude::*;

#[signature]
struct Ask<'a> {
    #[input]
    question: &'a str,
    #[output]
    answer: String,
}

type Label = &'static str;

#[signature]
struct Note {
    label: Label,
    tags: Option<&[String]>,
}

fn main() {
    let question = String::from("Why?");
    let _ = (Ask::NAME, AskInput::new(&question), Note { label: "", tags: None });
}
