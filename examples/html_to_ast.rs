//! A recursive output type: HTML becomes a tree.
//!
//! `cargo run --release --example html_to_ast -- "<p>Mind the <b>gap</b></p>"`

use dspy::prelude::*;

#[signature]
enum Node {
    Element {
        tag: String,
        #[field(max_len = 8)]
        children: Vec<Node>,
    },
    Text {
        text: String,
    },
}

sig!(
    /// Parse the HTML into a tree.
    Parse: html -> tree: Node
);

fn element(tag: &str, children: impl Into<Vec<Node>>) -> Node {
    Node::Element { tag: tag.into(), children: children.into() }
}

fn text(text: &str) -> Node {
    Node::Text { text: text.into() }
}

fn to_html(node: &Node) -> String {
    match node {
        Node::Text { text } => text.clone(),
        Node::Element { tag, children } => {
            format!("<{tag}>{}</{tag}>", children.iter().map(to_html).collect::<String>())
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let trees = [
        element("h1", [text("Menu")]),
        element("li", [text("Fresh "), element("i", [text("bread")])]),
        element("ul", [element("li", [text("Tea")]), element("li", [text("Milk")])]),
    ];
    let parse = Predict::<Parse>::new()
        .demos(trees.map(|tree| (ParseInput::new(to_html(&tree)), ParseOutput { tree })))
        .suggest("the tree has all of the HTML, and nothing else", |input, out| {
            to_html(&out.tree) == input.html
        })
        .max_tokens(600);

    let html = dspy_examples::argument_or("<p>Mind the <b>gap</b></p>");
    let out = parse.call(&Context::new(dspy_examples::lm()?), ParseInput { html }).await?;
    println!("{:#?}\n{}", out.tree, to_html(&out.tree));
    out.missed_suggestions().iter().for_each(|miss| println!("not so: {miss}"));
    Ok(())
}
