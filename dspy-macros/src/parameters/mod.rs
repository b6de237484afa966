//! `#[derive(Parameters)]`: visits every field, so that no predictor can be missed.

mod expand;
mod parse;

use crate::errors::Errors;
use proc_macro2::TokenStream;
use quote::quote;

pub use expand::methods;

pub fn derive(item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let item = errors.ok(syn::parse2::<syn::DeriveInput>(item));
    let tokens = item.map(|item| expand::parameters(&item, &parse::program(&item, &mut errors)));
    quote!(#errors #tokens)
}
