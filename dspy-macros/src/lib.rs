//! The procedural macros of `dspy`. Depend on that crate, which documents and re-exports them.

mod attrs;
mod contract;
mod docs;
mod errors;
mod field;
mod manual;
mod options;
mod parameters;
mod sig;
mod signature;
mod tool;
mod tools;
mod toolset;
mod types;

use proc_macro::TokenStream;

// The public macros are documented where `dspy` re-exports them, so that their examples run.

#[expect(missing_docs)]
#[proc_macro_attribute]
pub fn signature(args: TokenStream, item: TokenStream) -> TokenStream {
    signature::attribute(args.into(), item.into()).into()
}

#[expect(missing_docs)]
#[proc_macro]
pub fn sig(input: TokenStream) -> TokenStream {
    sig::expand(input.into()).into()
}

#[expect(missing_docs)]
#[proc_macro_derive(Parameters, attributes(parameters))]
pub fn parameters(item: TokenStream) -> TokenStream {
    parameters::derive(item.into()).into()
}

#[expect(missing_docs)]
#[proc_macro_attribute]
pub fn tool(args: TokenStream, item: TokenStream) -> TokenStream {
    tool::attribute(args.into(), item.into()).into()
}

#[expect(missing_docs)]
#[proc_macro_attribute]
pub fn toolset(args: TokenStream, item: TokenStream) -> TokenStream {
    toolset::attribute(args.into(), item.into()).into()
}

/// The body of `tools![]`, which first passes the path of its crate.
#[doc(hidden)]
#[proc_macro]
pub fn list_tools(input: TokenStream) -> TokenStream {
    tools::expand(input.into()).into()
}

/// Declares a module whose documentation is a page of the manual.
#[doc(hidden)]
#[proc_macro]
pub fn manual_page(path: TokenStream) -> TokenStream {
    manual::page(path.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Removes an item, after the derives above it have read it.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn erase(_args: TokenStream, _item: TokenStream) -> TokenStream {
    TokenStream::new()
}

/// Resumes `#[signature]` once rustc has evaluated the item's `cfg` attributes.
#[doc(hidden)]
#[proc_macro_derive(Configured)]
pub fn configured(item: TokenStream) -> TokenStream {
    signature::configured(item.into()).into()
}

/// Lets serde's and schemars' attributes stay on an item, for other derives to read.
#[doc(hidden)]
#[proc_macro_derive(KeepAttributes, attributes(serde, schemars))]
pub fn keep_attributes(_item: TokenStream) -> TokenStream {
    TokenStream::new()
}
