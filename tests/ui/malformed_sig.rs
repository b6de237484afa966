use dspy::prelude::*;

sig!(NoArrow: question, answer);
sig!(NoOutput: question ->);
sig!(NoColon question -> answer);
sig!(NoComma: question context -> answer);
sig!(NoType: question: -> answer);
sig!(TwoArrows: question -> facts -> answer);
sig!(Keyword: question -> type);
sig!(question -> answer);
sig!("question -> answer");

fn main() {
    let _ = (NoArrow::NAME, NoArrowInput::new("Why?"));
}
