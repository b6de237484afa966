//! Turns doc comments into text for the model.

use crate::attrs::string_literal;
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, Expr};

/// A constant `&str` expression with the doc comment, or `None` when there is none.
///
/// Lines lose their common indent and the whole is trimmed. `#[doc = include_str!(..)]` works.
pub fn text(attrs: &[Attribute]) -> Option<TokenStream> {
    let parts: Vec<&Expr> = attrs
        .iter()
        .filter(|attr| attr.path().is_ident("doc"))
        .filter_map(|attr| Some(&attr.meta.require_name_value().ok()?.value))
        .collect();
    let literals: Vec<Option<String>> =
        parts.iter().map(|part| Some(without_gutter(string_literal(part)?.value()))).collect();
    let indent = literals.iter().flatten().flat_map(|text| text.lines()).filter_map(indent).min();
    let dedent = |text: &str| {
        let lines = text.lines().map(|line| line.get(indent.unwrap_or(0)..).unwrap_or_default());
        lines.map(str::trim_end).collect::<Vec<_>>().join("\n")
    };

    if literals.iter().all(Option::is_some) {
        let lines: Vec<String> = literals.iter().flatten().map(|text| dedent(text)).collect();
        let text = lines.join("\n");
        let text = text.trim();
        return (!text.is_empty()).then(|| quote!(#text));
    }
    let pieces = parts.iter().zip(&literals).map(|(part, literal)| match literal {
        Some(text) => {
            let text = dedent(text);
            quote!(#text)
        }
        None => quote!(#part),
    });
    Some(quote!(::core::concat!(#(#pieces, "\n"),*).trim_ascii()))
}

/// The width of a line's indent, unless the line is blank.
fn indent(line: &str) -> Option<usize> {
    (!line.trim().is_empty()).then(|| line.len() - line.trim_start_matches([' ', '\t']).len())
}

/// Removes the column of `*` from a `/** .. */` comment.
fn without_gutter(text: String) -> String {
    let Some((first, rest)) = text.split_once('\n') else { return text };
    let lines: Option<Vec<&str>> =
        rest.trim_end().lines().map(|line| line.trim_start().strip_prefix('*')).collect();
    match lines {
        Some(lines) => format!("{first}\n{}", lines.join("\n")),
        None => text,
    }
}
