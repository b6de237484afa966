//! `#[tool]`: a function, and a type of the same name through which `tools![]` finds its tool.

mod args;
mod expand;
mod parameter;
mod parse;

use crate::errors::Errors;
use proc_macro2::TokenStream;
use quote::quote;
use syn::ItemFn;

pub use args::Args;
pub use parse::{Owner, ToolFn};

pub fn attribute(args: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut function) = syn::parse2::<ItemFn>(item.clone()) else {
        return misplaced(
            item,
            "`#[tool]` goes on a function; for an `impl` block use `#[toolset]`",
        );
    };
    let mut errors = Errors::default();
    let args = Args::parse(args, &mut errors);
    let tool = ToolFn::take(&function.attrs, &mut function.sig, &args, None, &mut errors);
    // It is in an `impl` block, where a type cannot be declared.
    if function.sig.receiver().is_some() {
        return quote!(#errors #function);
    }

    let vis = &function.vis;
    let ident = &function.sig.ident;
    let krate = &args.krate;
    let name = &tool.name;
    let value = tool.expand(krate, &mut errors);
    quote! {
        #errors
        #function

        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code, missing_debug_implementations)]
        #vis struct #ident {}

        #[allow(dead_code, deprecated)]
        impl #ident {
            /// The function as a tool.
            #vis fn tool() -> #krate::Tool { #value }
        }

        #[diagnostic::do_not_recommend]
        impl #krate::IntoTools for #ident {
            const NAMES: &'static [&'static str] = &[#name];

            fn into_tools(self) -> #krate::Tools {
                #krate::IntoTools::into_tools(Self::tool())
            }
        }
    }
}

/// The item with an error that says where the attribute belongs.
pub fn misplaced(item: TokenStream, message: &str) -> TokenStream {
    // rustc has reported any error of syntax.
    if syn::parse2::<syn::Item>(item.clone()).is_err() {
        return item;
    }
    quote!(::core::compile_error!(#message); #item)
}
