//! `sig!`: the short form of a signature, rewritten to the long one.

mod parse;

use parse::Head;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::parse::{ParseStream, Parser};
use syn::parse_quote;

pub fn expand(input: TokenStream) -> TokenStream {
    let mut head = None;
    let parser = |input: ParseStream| {
        let name = &head.insert(parse::head(input)?).name;
        parse::fields(input, name)
    };
    match (parser.parse2(input), head) {
        (Ok(fields), Some(Head { args, attrs, vis, name })) => {
            let item = parse_quote!(#(#attrs)* #vis struct #name { #(#fields),* });
            crate::signature::expand_when_configured(args, item)
        }
        (Err(error), Some(head)) => stub(&head, &error),
        (result, None) => result.err().map(syn::Error::into_compile_error).unwrap_or_default(),
    }
}

/// Declares the three names, with erroneous types that cause no more errors where they are used.
fn stub(Head { args, vis, name, .. }: &Head, error: &syn::Error) -> TokenStream {
    let input = format_ident!("{name}Input");
    let output = format_ident!("{name}Output");
    let error = error.to_compile_error();
    let krate = crate::signature::crate_path(args.clone());
    quote! {
        #vis struct #name;
        #vis type #input = #krate::__private::Checked<(), { #error }>;
        #vis type #output = #input;
        impl #krate::Signature for #name {
            type Input = #input;
            type Output = #output;
            const NAME: &'static str = "";
            const INSTRUCTION: &'static str = "";
        }
    }
}
