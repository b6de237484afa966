//! The options in `#[tool(..)]` and `#[toolset(..)]`.

use crate::attrs::{path, string_literal};
use crate::errors::Errors;
use crate::options::{Value, Vocabulary};
use proc_macro2::{Ident, TokenStream};
use syn::{Expr, LitStr, Path, parse_quote};

const VOCABULARY: Vocabulary = Vocabulary {
    keys: &[
        ("name", "name = \"search\""),
        ("needs_approval", "needs_approval = cents > 5000"),
        ("safe_to_repeat", "safe_to_repeat"),
        ("crate", "crate = path::to::dspy"),
    ],
    foreign: &[
        (&["desc", "description", "doc"], "write the text as a `///` comment above the function"),
        (&["rename", "prefix"], "did you mean `name`?"),
        (&["approval", "approve", "confirm", "requiresapproval"], "did you mean `needs_approval`?"),
        (&["idempotent", "readonly", "retry"], "did you mean `safe_to_repeat`?"),
        (&["params", "args"], "describe each parameter in a `///` comment above it"),
    ],
};

pub struct Args {
    pub name: Option<LitStr>,
    pub krate: Path,
    /// The key `needs_approval`, and the condition on the parameters if it has one.
    pub needs_approval: Option<(Ident, Option<Expr>)>,
    pub safe_to_repeat: Option<Ident>,
    /// One of them was wrong, and may have been meant as the description.
    pub is_faulty: bool,
}

impl Args {
    pub fn parse(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut args = Self {
            name: None,
            krate: parse_quote!(::dspy),
            needs_approval: None,
            safe_to_repeat: None,
            is_faulty: false,
        };
        let before = errors.count();
        for entry in VOCABULARY.parse([tokens], errors) {
            match (entry.name, &entry.value) {
                ("name", Value::Expr(expr)) if let Some(text) = string_literal(expr) => {
                    args.name = Some(text.clone());
                }
                ("crate", Value::Expr(expr)) if let Some(path) = path(expr) => args.krate = path,
                ("needs_approval", Value::Flag) => args.needs_approval = Some((entry.key, None)),
                ("needs_approval", Value::Expr(expr)) if !matches!(**expr, Expr::Closure(_)) => {
                    args.needs_approval = Some((entry.key, Some(Expr::clone(expr))));
                }
                ("safe_to_repeat", Value::Flag) => args.safe_to_repeat = Some(entry.key),
                _ => entry.malformed(errors),
            }
        }
        Self { is_faulty: errors.count() > before, ..args }
    }
}
