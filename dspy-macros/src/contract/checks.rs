//! Code that has rustc judge the fields' types, so that no alias can fool a check.

use super::{Contract, Field};
use crate::types;
use proc_macro2::{Ident, TokenStream};
use quote::quote;
use serde_derive_internals::ast::{self, Style};
use serde_derive_internals::attr::TagType;
use syn::Visibility;

/// How many layers of a type the walk opens beyond those written out: the ones aliases hide.
const HIDDEN_LAYERS: usize = 8;

impl Contract<'_> {
    pub(super) fn aliases(&self) -> TokenStream {
        let private = &self.private;
        let aliases = self.fields.iter().filter_map(|field| {
            let (alias, ty) = (field.alias.as_ref()?, field.serde.ty);
            Some(quote!(type #alias = #private::Checked<#ty, { #private::field::<#ty>() }>;))
        });
        aliases.collect()
    }

    /// A function, never called, that compiles only when JSON can hold every field.
    pub(super) fn shape_checks(&self) -> Option<TokenStream> {
        let private = &self.private;
        let mut checks = TokenStream::new();
        for field in &self.fields {
            if !field.is_custom && !types::is_plain(field.serde.ty) {
                checks.extend(self.walk(field));
            }
        }
        for payload in self.payloads() {
            if !types::is_generic(payload.serde.ty, &self.item.generics) {
                let ty = payload.ty();
                checks.extend(quote!(#private::payload::<#ty>();));
            }
        }
        // A type parameter is taken to be a good map key: its argument is not known here.
        let params = self.item.generics.type_params().map(|param| &param.ident);
        (!checks.is_empty())
            .then(|| quote!(fn __shapes() where #(#params: ::core::fmt::Display),* { #checks }))
    }

    fn walk(&self, field: &Field) -> TokenStream {
        let (private, ty) = (&self.private, field.ty());
        let step = Ident::new("step", types::ends(field.serde.ty).0);
        let steps = std::iter::repeat_n(step, types::parts(field.serde.ty).len() + HIDDEN_LAYERS);
        quote!(let _ = #private::walk::<#ty>() #(.#steps())*;)
    }

    /// The impls by which other items' checks know this type.
    pub(super) fn markers(&self) -> TokenStream {
        let (name, krate, private) = (&self.item.ident, self.settings.krate, &self.private);
        let (impl_generics, ty_generics, where_clause) = self.item.generics.split_for_impl();
        let key = self.as_key();
        let object = self.is_object().then(|| {
            quote! {
                #[diagnostic::do_not_recommend]
                impl #impl_generics #krate::ContractStruct for #name #ty_generics #where_clause {}
            }
        });
        quote! {
            impl #impl_generics #private::Contract for #name #ty_generics #where_clause {
                type AsKey = #key;
            }
            #object
        }
    }

    /// What is left to check when this type is a map's key.
    fn as_key(&self) -> TokenStream {
        let private = &self.private;
        let is_tagged = !matches!(self.serde.attrs.tag(), TagType::External | TagType::None);
        let inner = match &self.serde.data {
            _ if self.is_converted() => return quote!(()),
            ast::Data::Enum(_) if !is_tagged && !self.gets_type_tag() => return quote!(()),
            ast::Data::Struct(Style::Newtype, _) => self.fields.first(),
            _ => self.fields.iter().find(|field| field.serde.attrs.transparent()),
        };
        let Some(inner) = inner else { return quote!(#private::NotKey<Self>) };
        let ty = inner.serde.ty;
        // A public impl cannot name a private type.
        let is_nameable = types::is_plain(ty) || matches!(self.item.vis, Visibility::Inherited);
        if is_nameable && !inner.is_custom { quote!(#private::Key<#ty>) } else { quote!(()) }
    }
}
