//! Assembles the item and everything generated for it.

use super::{Contract, Role};
use crate::attrs;
use crate::errors::Errors;
use proc_macro2::TokenStream;
use quote::quote;
use syn::{DeriveInput, parse_quote};

impl Contract<'_> {
    pub(super) fn expand(&self, errors: &mut Errors) -> TokenStream {
        let name = &self.item.ident;
        let generics = &self.item.generics;
        let (impl_generics, ty_generics, where_clause) = generics.split_for_impl();

        let mut constraints: Vec<_> = self
            .fields
            .iter()
            .map(|f| f.options.constraints(f.id, &f.schema_ty(), generics, &self.private))
            .collect();
        for (field, constraints) in self.fields.iter().zip(&mut constraints) {
            if let Some(reference) = self.reference(field, errors) {
                constraints.transforms.push(reference.transform);
                constraints.items.extend(reference.input_check);
            }
        }
        let constants = constraints.iter().map(|constraints| &constraints.items);
        let transforms: Vec<_> = constraints.iter().map(|c| c.transforms.as_slice()).collect();

        let defaults = self.fields.iter().filter_map(|field| {
            let name = field.default_fn();
            let ty = field.ty();
            let value = field.options.default.as_ref()?.expand(&ty, &self.private);
            Some(quote!(fn #name() -> #ty { #value }))
        });
        let mut methods: TokenStream = defaults.collect();
        methods.extend(self.shape_checks());
        let wire_traits = if self.is_broken {
            // The twin would have held the constraints, and they may have mistakes of their own.
            let transforms = transforms.concat();
            methods.extend(quote!(fn __constraints() { #(let _ = #transforms;)* }));
            self.stubs()
        } else {
            self.twin(&transforms)
        };
        if self.settings.role == Role::Input {
            methods.extend(self.constructor());
        }
        let methods = (!methods.is_empty())
            .then(|| quote!(impl #impl_generics #name #ty_generics #where_clause { #methods }));

        let item = self.real_item();
        let aliases = self.aliases();
        let std_traits = self.std_impls();
        let overlaps = self.overlap_checks();
        let quotes = self.quote_checks();
        let partial = self.partial();
        let choices = self.choice_impls();
        let markers = (self.settings.role == Role::Type).then(|| {
            let markers = self.markers();
            let parameters = self.parameters();
            quote!(#markers #parameters)
        });
        quote! {
            #item
            #partial
            #[allow(deprecated)]
            const _: () = {
                #aliases #(#constants)* #overlaps #quotes
                #methods #wire_traits #std_traits #markers #choices
            };
        }
    }

    fn real_item(&self) -> DeriveInput {
        let mut item = self.item.clone();
        let private = &self.private;
        let derives = self.real_derives();
        item.attrs.retain(|attr| !attr.path().is_ident("derive"));
        if !derives.is_empty() {
            item.attrs.insert(0, attrs::list("derive", quote!(#(#derives),*)));
        }
        item.attrs.push(attrs::list("allow", quote!(clippy::derive_partial_eq_without_eq)));
        if self.has_foreign_derive() && !self.is_broken {
            item.attrs.insert(0, parse_quote!(#[derive(#private::KeepAttributes)]));
            item.attrs.extend(self.type_tag());
        } else {
            attrs::retain(&mut item, |attr| !attrs::is_wire(attr));
        }
        item
    }

    /// Impls that let the rest of the crate be checked while this item has an error.
    fn stubs(&self) -> TokenStream {
        let name = &self.item.ident;
        let krate = self.settings.krate;
        let (impl_generics, ty_generics, where_clause) = self.item.generics.split_for_impl();
        let mut with_de = self.item.generics.clone();
        with_de.params.insert(0, parse_quote!('__de));
        let (de_generics, ..) = with_de.split_for_impl();
        quote! {
            impl #impl_generics #krate::serde::Serialize for #name #ty_generics #where_clause {
                fn serialize<__S: #krate::serde::Serializer>(&self, _: __S)
                    -> ::core::result::Result<__S::Ok, __S::Error> { loop {} }
            }
            impl #de_generics #krate::serde::Deserialize<'__de> for #name #ty_generics #where_clause {
                fn deserialize<__D: #krate::serde::Deserializer<'__de>>(_: __D)
                    -> ::core::result::Result<Self, __D::Error> { loop {} }
            }
            impl #impl_generics #krate::schemars::JsonSchema for #name #ty_generics #where_clause {
                fn schema_name() -> ::std::borrow::Cow<'static, str> { loop {} }
                fn json_schema(_: &mut #krate::schemars::SchemaGenerator) -> #krate::schemars::Schema {
                    loop {}
                }
            }
        }
    }
}
