//! Collects every mistake in an item, so that one build reports them all.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use std::fmt::Display;

/// The mistakes found so far. Whoever records one also repairs the model, so that expansion goes on.
#[derive(Default)]
pub struct Errors(Vec<syn::Error>);

impl Errors {
    pub fn at(&mut self, tokens: impl ToTokens, message: impl Display) {
        self.0.push(syn::Error::new_spanned(tokens, message));
    }

    pub fn ok<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.0.push(error)).ok()
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}

impl ToTokens for Errors {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.0.iter().map(syn::Error::to_compile_error));
    }
}

/// An error at `culprit` when the constant `condition` holds, which only rustc can evaluate.
pub fn refuse_if(condition: TokenStream, culprit: impl ToTokens, message: &str) -> TokenStream {
    let (first, last) = crate::types::ends(culprit);
    let message = message.replace('{', "{{").replace('}', "}}");
    let name = quote_spanned!(first=> ::core::panic!);
    let arguments = quote_spanned!(last=> (#message));
    quote!(const _: () = if #condition { #name #arguments };)
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= (word.len() / 3).max(1))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

/// Names for a message: `` `a`, `b` ``.
pub fn list(names: impl IntoIterator<Item = impl Display>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
