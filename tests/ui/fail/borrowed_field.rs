use dspy::prelude::*;

#[signature]
struct Ask<'a> {
    #[input]
    question: &'a str,
    #[output]
    answer: String,
}

#[signature]
struct Note {
    tags: Option<&[String]>,
}

fn main() {
    let question = String::from("Why?");
    let _ = (Ask::NAME, AskInput::new(&question), Note { tags: None });
}
