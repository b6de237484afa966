//! The options in `#[tool(..)]` and `#[toolset(..)]`.

use crate::attrs::{path, string_literal};
use crate::errors::Errors;
use crate::options::{Value, Vocabulary};
use proc_macro2::TokenStream;
use syn::{LitStr, Path, parse_quote};

const VOCABULARY: Vocabulary = Vocabulary {
    keys: &[("name", "name = \"search\""), ("crate", "crate = path::to::dspy")],
    foreign: &[
        (&["desc", "description", "doc"], "write the text as a `///` comment above the function"),
        (&["rename", "prefix"], "did you mean `name`?"),
        (&["params", "args"], "describe each parameter in a `///` comment above it"),
    ],
};

pub struct Args {
    pub name: Option<LitStr>,
    pub krate: Path,
    /// One of them was wrong, and may have been meant as the description.
    pub is_faulty: bool,
}

impl Args {
    pub fn parse(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut args = Self { name: None, krate: parse_quote!(::dspy), is_faulty: false };
        let before = errors.count();
        for entry in VOCABULARY.parse([tokens], errors) {
            match (entry.name, &entry.value) {
                ("name", Value::Expr(expr)) if let Some(text) = string_literal(expr) => {
                    args.name = Some(text.clone());
                }
                ("crate", Value::Expr(expr)) if let Some(path) = path(expr) => args.krate = path,
                _ => entry.malformed(errors),
            }
        }
        Self { is_faulty: errors.count() > before, ..args }
    }
}
