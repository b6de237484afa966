//! The options in `#[signature(..)]`.

use crate::attrs::{path, string_literal};
use crate::contract::{DERIVED, Role, Settings};
use crate::errors::{Errors, list, nearest};
use crate::field::Keyed;
use crate::options::{Value, Vocabulary};
use proc_macro2::{Ident, TokenStream};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Expr, LitStr, Path, Token, parse_quote};

const VOCABULARY: Vocabulary = Vocabulary {
    keys: &[
        ("prompt", "prompt = \"Summarize: {article}\""),
        ("check", "check = path::to::function"),
        ("partial", "partial"),
        ("no_derive", "no_derive(PartialEq)"),
        ("crate", "crate = path::to::dspy"),
    ],
    foreign: &[
        (
            &["instruction", "instructions", "desc", "description", "doc"],
            "write the text as a `///` comment above the item",
        ),
        (&["template"], "did you mean `prompt`?"),
        (&["validate"], "did you mean `check`?"),
        (&["derive"], "put `#[derive(..)]` below `#[signature]`"),
        (&["rename", "renameall", "tag"], "put it in `#[serde(..)]` below `#[signature]`"),
    ],
};

pub struct Args {
    pub prompt: Option<Keyed<LitStr>>,
    pub check: Option<Expr>,
    pub partial: bool,
    pub no_derive: Vec<Ident>,
    pub krate: Path,
}

impl Args {
    pub fn parse(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut args = Self {
            prompt: None,
            check: None,
            partial: false,
            no_derive: Vec::new(),
            krate: parse_quote!(::dspy),
        };
        for entry in VOCABULARY.parse([tokens], errors) {
            match (entry.name, &entry.value) {
                ("prompt", Value::Expr(expr)) if let Some(text) = string_literal(expr) => {
                    args.prompt = Some(Keyed { key: entry.key, value: text.clone() });
                }
                ("check", Value::Expr(expr)) if string_literal(expr).is_none() => {
                    args.check = Some(*expr.clone());
                }
                ("partial", Value::Flag) => args.partial = true,
                ("crate", Value::Expr(expr)) if let Some(path) = path(expr) => args.krate = path,
                ("no_derive", Value::List(names)) => args.no_derive = traits(names.clone(), errors),
                _ => entry.malformed(errors),
            }
        }
        args
    }

    pub fn settings(&self, role: Role) -> Settings<'_> {
        let check = self.check.as_ref().filter(|_| role == Role::Type);
        Settings {
            role,
            krate: &self.krate,
            no_derive: &self.no_derive,
            check,
            partial: self.partial,
            inputs: &[],
        }
    }
}

fn traits(tokens: TokenStream, errors: &mut Errors) -> Vec<Ident> {
    let names = errors.ok(Punctuated::<Ident, Token![,]>::parse_terminated.parse2(tokens));
    let mut traits = Vec::new();
    for name in names.into_iter().flatten() {
        let word = name.to_string();
        match nearest(&word, DERIVED) {
            Some(known) if known == word => traits.push(name),
            Some(meant) => {
                errors.at(&name, format!("`{name}` is not derived; did you mean `{meant}`?"));
                traits.push(Ident::new(meant, name.span()));
            }
            None => errors.at(name, format!("`no_derive` takes {}", list(DERIVED))),
        }
    }
    traits
}
