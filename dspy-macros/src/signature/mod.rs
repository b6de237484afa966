//! `#[signature]`: a signature when its fields are marked, and otherwise a contract type.

mod args;
mod expand;
mod prompt;
mod sides;

use crate::contract::{self, Role};
use crate::errors::Errors;
use args::Args;
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Meta};

pub fn attribute(args: TokenStream, item: TokenStream) -> TokenStream {
    let parsed = match syn::parse2::<DeriveInput>(item.clone()) {
        Ok(parsed) if !matches!(parsed.data, Data::Union(_)) => parsed,
        // rustc has reported any error of syntax.
        _ if syn::parse2::<syn::Item>(item.clone()).is_err() => return item,
        _ => {
            return quote! {
                ::core::compile_error!("`#[signature]` goes on a struct or an enum");
                #item
            };
        }
    };
    expand_when_configured(args, parsed)
}

/// An attribute macro sees fields that `cfg` turns off. A derive does not, so go through one.
pub fn expand_when_configured(args: TokenStream, item: DeriveInput) -> TokenStream {
    if !crate::attrs::has_cfg(quote!(#item)) {
        return expand(args, item);
    }
    let krate = crate_path(args.clone());
    quote!(#[derive(#krate::__private::Configured)] #[#krate::__private::erase(#args)] #item)
}

/// The path of the `dspy` crate, whatever else is wrong with `args`.
pub fn crate_path(args: TokenStream) -> syn::Path {
    Args::parse(args, &mut Errors::default()).krate
}

pub fn configured(item: TokenStream) -> TokenStream {
    let mut item = match syn::parse2::<DeriveInput>(item) {
        Ok(item) => item,
        Err(error) => return error.into_compile_error(),
    };
    let erase =
        item.attrs.extract_if(.., |attr| crate::attrs::last_name(attr.path()) == "erase").next();
    match erase.map(|attr| attr.meta) {
        Some(Meta::List(args)) => expand(args.tokens, item),
        _ => TokenStream::new(),
    }
}

fn expand(args: TokenStream, mut item: DeriveInput) -> TokenStream {
    let mut errors = Errors::default();
    let args = Args::parse(args, &mut errors);
    let tokens = match sides::split(&mut item, &mut errors) {
        Some(sides) => expand::signature(&item, sides, args, &mut errors),
        None => {
            if let Some(prompt) = &args.prompt {
                errors.at(
                    &prompt.key,
                    "only a signature has a prompt; mark the fields with `#[input]` and `#[output]`",
                );
            }
            contract::expand(item, &args.settings(Role::Type), &mut errors).tokens
        }
    };
    quote!(#errors #tokens)
}
