//! `new` and the `with_*` methods of a signature's inputs.

use super::{Contract, Field};
use crate::types;
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use serde_derive_internals::attr::Default;
use syn::ext::IdentExt;

impl Contract<'_> {
    pub(super) fn constructor(&self) -> TokenStream {
        let mut parameters = Vec::new();
        let mut values = Vec::new();
        let mut setters = Vec::new();
        let vis = &self.item.vis;
        for field in &self.fields {
            let Some(member) = field.ident() else { continue };
            // Lints about the name belong to the field, not to this copy.
            let mut name = member.clone();
            name.set_span(Span::call_site().located_at(member.span()));
            let ty = field.serde.ty;
            // `impl Into` would stop inference for `5`, `vec![]` and `collect()`.
            let (parameter, value) =
                if types::is_named(ty, "String") || types::is_named(ty, "Option") {
                    (quote!(#name: impl ::core::convert::Into<#ty>), quote!(#name.into()))
                } else {
                    (quote!(#name: #ty), quote!(#name))
                };

            if let Some(default) = self.default_value(field) {
                let setter = format_ident!("with_{}", name.unraw(), span = name.span());
                let doc = format!("Sets `{}` in place of its default.", name.unraw());
                setters.push(quote! {
                    #[doc = #doc]
                    #[must_use]
                    #vis fn #setter(mut self, #parameter) -> Self {
                        self.#name = #value;
                        self
                    }
                });
                values.push(quote!(#name: #default));
            } else {
                parameters.push(parameter);
                values.push(quote!(#name: #value));
            }
        }
        quote! {
            /// Takes the inputs that have no default, in the order of their declaration.
            #[must_use]
            #vis fn new(#(#parameters),*) -> Self {
                Self { #(#values),* }
            }
            #(#setters)*
        }
    }

    /// The value that serde gives the field when it is omitted.
    fn default_value(&self, field: &Field) -> Option<TokenStream> {
        if field.options.default.is_some() {
            let function = field.default_fn();
            return Some(quote!(Self::#function()));
        }
        let attrs = &field.serde.attrs;
        let member = &field.serde.member;
        match (attrs.default(), self.serde.attrs.default()) {
            (Default::Default, _) => Some(quote!(::core::default::Default::default())),
            (Default::Path(path), _) => Some(quote!(#path())),
            (_, Default::Default) => {
                Some(quote!(<Self as ::core::default::Default>::default().#member))
            }
            (_, Default::Path(path)) => Some(quote!(#path().#member)),
            _ => attrs
                .skip_serializing_if()
                .filter(|test| crate::attrs::last_name(&test.path) == "is_none")
                .map(|_| quote!(::core::default::Default::default())),
        }
    }
}
