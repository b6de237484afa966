//! The expression that makes a function's `Tool`.

use super::ToolFn;
use crate::contract::{self, DERIVED, Role, Settings};
use crate::errors::Errors;
use crate::types::ends;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Path, parse_quote};

impl ToolFn {
    /// In a toolset it uses `__this: Arc<Self>`.
    pub fn expand(&self, krate: &Path, errors: &mut Errors) -> TokenStream {
        if self.is_broken {
            return quote!(::core::unreachable!());
        }
        let fields = self.parameters.iter().filter_map(|parameter| parameter.field.as_ref());
        let no_derive = DERIVED.map(|name| Ident::new(name, Span::call_site()));
        let settings = Settings {
            role: Role::Arguments,
            krate,
            no_derive: &no_derive,
            check: None,
            partial: false,
            inputs: &[],
        };
        let item = parse_quote!(struct __Arguments { #(#fields),* });
        let arguments = contract::expand(item, &settings, errors).tokens;

        let name = &self.name;
        let description = &self.description;
        let call = self.call(krate);
        let share = self.receiver.as_ref().map(|_| quote!(let __this = __this.clone();));
        let private = quote!(#krate::__private);
        let parameters = quote!(__cx, __arguments: __Arguments);
        let tool = if self.is_async {
            // An error about `Send` points at this block.
            let future = quote_spanned!(self.ident.span()=> async move { #call });
            let located = crate::types::located_at(private.clone(), self.ident.span());
            let run = quote_spanned!(self.ident.span()=> #located::sendable(#future));
            quote!(#private::async_tool(#name, #description, move |#parameters| { #share #run }))
        } else {
            let threads = quote!({
                static __THREADS: #private::ToolThreads = #private::ToolThreads::new();
                &__THREADS
            });
            quote!(#private::sync_tool(#name, #description, #threads, move |#parameters| {
                #share
                move || { #call }
            }))
        };
        let with_options = self.with_options(krate);
        quote!({
            #arguments
            #share
            let __tool = #tool;
            #with_options
        })
    }

    /// Applies `needs_approval` and `safe_to_repeat` to `__tool`.
    fn with_options(&self, krate: &Path) -> TokenStream {
        let tool = match &self.approval {
            None => quote!(__tool),
            Some(None) => quote!(__tool.needs_approval()),
            Some(Some(condition)) => {
                let bindings = self.parameters.iter().filter_map(|parameter| {
                    let name = parameter.name.as_ref()?;
                    let value = &parameter.value;
                    Some(quote!(#[allow(unused_variables)] let #name = #value;))
                });
                quote! {
                    #krate::__private::with_approval_rule(__tool, |__cx, __arguments: __Arguments| -> bool {
                        #(#bindings)*
                        #condition
                    })
                }
            }
        };
        if self.is_safe_to_repeat { quote!(#tool.safe_to_repeat()) } else { tool }
    }

    fn call(&self, krate: &Path) -> TokenStream {
        let callee = &self.callee;
        let private = quote!(#krate::__private);
        let values =
            self.receiver.iter().chain(self.parameters.iter().map(|parameter| &parameter.value));
        let wait = self.is_async.then(|| quote!(.await));
        // Errors about the result point at this, which spans the user's return type.
        let (first, last) = ends(&self.result);
        let returned = Ident::new("__returned", first);
        let value = quote_spanned!(last=> #returned.0);
        quote! {
            let #returned = (#callee(#(#values),*) #wait,);
            #private::probe(&#value).json(#value)
        }
    }
}
