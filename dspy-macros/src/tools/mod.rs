//! `tools![]`: functions, toolsets and tools in one list.

use crate::attrs::last_name;
use crate::errors::refuse_if;
use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, ExprRange, Path, Token};

enum Entry {
    /// A `#[tool]` function, whose path also names a type.
    Function(Path),
    Value(Expr),
}

impl Entry {
    fn of(expr: Expr) -> Self {
        match expr {
            Expr::Group(group) => Self::of(*group.expr),
            Expr::Range(ExprRange { start: None, end: Some(end), .. }) => Self::Value(*end),
            // A capital starts the name of a unit struct or a constant.
            Expr::Path(function) if !last_name(&function.path).starts_with(char::is_uppercase) => {
                Self::Function(function.path)
            }
            other => Self::Value(other),
        }
    }
}

pub fn expand(input: TokenStream) -> TokenStream {
    let parser = |input: ParseStream| {
        let (krate, _): (TokenTree, Token![;]) = (input.parse()?, input.parse()?);
        Ok((krate, Punctuated::<Expr, Token![,]>::parse_terminated(input)?))
    };
    match parser.parse2(input) {
        Ok((krate, entries)) => list(&krate, &Vec::from_iter(entries.into_iter().map(Entry::of))),
        Err(error) => error.into_compile_error(),
    }
}

fn list(krate: &TokenTree, entries: &[Entry]) -> TokenStream {
    let private = quote!(#krate::__private);
    let named = |at: usize| Ident::new(&format!("entry{at}"), Span::mixed_site());
    let mut statements = TokenStream::new();
    for (at, entry) in entries.iter().enumerate() {
        let value = named(at);
        statements.extend(match entry {
            Entry::Function(path) => {
                let borrow = quote_spanned!(path.span()=> &#path);
                quote! {
                    #private::probe(&#path).is_function(#borrow);
                    let #value = #private::listed(#path {});
                }
            }
            Entry::Value(expr) => quote!(let #value = #private::listed(#expr);),
        });
        for (before, earlier) in entries[..at].iter().enumerate() {
            let earlier_value = named(before);
            statements.extend(match (earlier, entry) {
                (Entry::Function(earlier), Entry::Function(path)) => {
                    let names = |ty| quote!(#private::Names(<#ty as #krate::IntoTools>::NAMES, &[]));
                    let left = names(earlier);
let right = names(path);
                    let earlier = earlier.to_token_stream().to_string().replace(' ', "");
                    let message = format!(
                        "this tool has the same name as `{earlier}` before it; remove one, or rename \
                         it with `#[tool(name = \"..\")]`"
                    );
                    refuse_if(quote!(#left.overlap(#right)), path, &message)
                }
                _ => quote!(#private::distinct(&#earlier_value, &#value);),
            });
        }
    }
    let values = (0..entries.len()).map(named);
    quote!({ #statements #krate::Tools::new() #(.with(#values.0))* })
}
