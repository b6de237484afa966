use dspy::prelude::*;

#[signature]
struct Person {
    name: String,
}

#[signature]
struct Company {
    name: String,
    #[serde(flatten)]
    owner: Person,
}

sig!(Find: text -> #[serde(flatten)] buyer: Person, #[serde(flatten)] seller: Option<Person>);

fn main() {}
