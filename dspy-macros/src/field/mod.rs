//! Field options, shared by every macro that has fields or arguments.

mod constraints;
mod parse;
mod validate;

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::{Expr, LitStr};

/// An option's value, with its key to point errors at.
pub struct Keyed<T> {
    pub key: Ident,
    pub value: T,
}

/// A lower and an upper limit, either of which may be absent.
#[derive(Default)]
pub struct Limits {
    pub min: Option<Keyed<Expr>>,
    pub max: Option<Keyed<Expr>>,
}

/// The contents of `#[field(..)]`, `#[input(..)]` or `#[output(..)]`.
#[derive(Default)]
pub struct FieldOptions {
    pub default: Option<Keyed<Option<Expr>>>,
    pub range: Limits,
    pub length: Limits,
    pub unique: Option<Ident>,
    pub pattern: Option<Keyed<LitStr>>,
    /// The input that the field's quotes are copied from.
    pub quotes: Option<Keyed<Ident>>,
    /// The input that lists the field's labels.
    pub one_of: Option<Keyed<Ident>>,
    /// The partial type has the field only once it is complete.
    pub whole: Option<Ident>,
}

impl Keyed<Option<Expr>> {
    /// The default value of a field of type `ty`.
    pub fn expand(&self, ty: &TokenStream, private: &TokenStream) -> TokenStream {
        use crate::types::located_at;
        match &self.value {
            None => {
                let ty = located_at(ty, self.key.span());
                quote!(#private::default::<#ty>())
            }
            Some(expr) => match crate::attrs::string_literal(expr) {
                Some(text) => {
                    let ty = located_at(ty, text.span());
                    quote!(#private::default_text::<#ty>(#text))
                }
                None => quote!(#expr),
            },
        }
    }
}
