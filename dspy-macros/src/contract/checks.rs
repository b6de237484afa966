//! Code that has rustc judge the fields' types, so that no alias can fool a check.

use super::Contract;
use crate::types;
use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use serde_derive_internals::ast::{self, Style};
use serde_derive_internals::attr::TagType;
use syn::{Type, Visibility, parse_quote};

/// How many layers of a type the walk opens beyond those written out: the ones aliases hide.
const HIDDEN_LAYERS: usize = 8;

impl Contract<'_> {
    pub(super) fn aliases(&self) -> TokenStream {
        let private = &self.private;
        let aliases = self.fields.iter().filter_map(|field| {
            let alias = field.alias.as_ref()?;
            let ty = field.serde.ty;
            let check = self.check_type(ty, ty);
            Some(quote!(type #alias = #private::Checked<#ty, { let _ = || { #check }; true }>;))
        });
        aliases.collect()
    }

    /// A function, never called, with the checks that no alias holds.
    pub(super) fn shape_checks(&self) -> Option<TokenStream> {
        let private = &self.private;
        let mut checks = TokenStream::new();
        for field in self.fields.iter().filter(|field| !field.is_custom && !self.is_broken) {
            if field.is_generic {
                checks.extend(self.check_type(field.serde.ty, &parse_quote!(())));
            }
        }
        for payload in self.payloads() {
            if !payload.is_generic {
                let ty = payload.ty();
                checks.extend(quote!(#private::payload::<#ty>();));
            }
        }
        // A type parameter is taken to be a good map key: its argument is not known here.
        let params = self.item.generics.type_params().map(|param| &param.ident);
        (!checks.is_empty())
            .then(|| quote!(fn __shapes() where #(#params: ::core::fmt::Display),* { #checks }))
    }

    /// Statements that compile only when JSON can hold `ty`, and `with_schema` has a schema.
    fn check_type(&self, ty: &Type, with_schema: &Type) -> TokenStream {
        let (private, (first, last)) = (&self.private, types::ends(ty));
        let steps = std::iter::repeat_n(quote!(.step()), types::parts(ty).len() + HIDDEN_LAYERS);
        // The error points at this argument, which spans what the user wrote.
        let borrow = quote_spanned!(first=> &);
        let walked = Ident::new("walked", last);
        quote! {
            let #walked = #private::walk::<#ty, #with_schema>() #(#steps)*;
            #private::field(#borrow #walked);
        }
    }

    /// The impls by which other items' checks know this type.
    pub(super) fn markers(&self) -> TokenStream {
        let name = &self.item.ident;
        let krate = self.settings.krate;
        let private = &self.private;
        let (impl_generics, ty_generics, where_clause) = self.item.generics.split_for_impl();
        let key = self.as_key();
        let arguments = self.arguments();
        let names = self.is_object().then(|| self.names());
        let object = self.is_object().then(|| {
            quote! {
                #[diagnostic::do_not_recommend]
                impl #impl_generics #krate::ContractStruct for #name #ty_generics #where_clause {}
            }
        });
        quote! {
            impl #impl_generics #private::Contract for #name #ty_generics #where_clause {
                type AsKey = #key;
                type Arguments = #arguments;
                #names
            }
            #object
        }
    }

    /// The type parameters that reach the wire, as nested pairs.
    fn arguments(&self) -> TokenStream {
        let params = self.item.generics.type_params().map(|param| &param.ident);
        let on_wire = params.filter(|param| {
            self.fields.iter().any(|f| !f.is_custom && types::mentions(f.serde.ty, param))
        });
        on_wire.fold(quote!(()), |rest, param| quote!((::std::boxed::Box<#param>, #rest)))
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
