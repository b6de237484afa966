//! `#[signature(partial)]`: the type that holds a value while a model is still writing it.

use super::{Contract, Field, Role, is_tagged};
use crate::types;
use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use serde_derive_internals::ast::{self, Style};
use serde_derive_internals::attr::TagType;
use syn::ext::IdentExt;

impl Contract<'_> {
    /// The partial type and its impls. A fieldless enum needs no request, as it is its own.
    pub(super) fn partial(&self) -> Option<TokenStream> {
        let is_label = self.is_fieldless_enum() && self.settings.no_derive.is_empty();
        let is_wanted = match self.settings.role {
            Role::Type => self.settings.partial || is_label,
            Role::Output => self.settings.partial,
            Role::Input | Role::Arguments => false,
        };
        if !is_wanted {
            return None;
        }
        let krate = self.settings.krate;
        let private = &self.private;
        let name = &self.item.ident;
        let generics = types::bounded(&self.item.generics, &quote!(#krate::HasPartial));
        let (impl_generics, ty_generics, where_clause) = generics.split_for_impl();

        let partial_name = format_ident!("Partial{}", name.unraw(), span = name.span());
        let has_parts = self.is_object() || (self.is_internally_tagged() && !is_label);
        let (partial, definition, read) = if has_parts {
            let (keyword, body, read) = match &self.serde.data {
                ast::Data::Struct(_, fields) => {
                    let (body, values) = self.partial_fields(fields, true);
                    (quote!(struct), body, quote!(__draft.is_object().then(|| Self #values)))
                }
                ast::Data::Enum(_) => {
                    let (body, read) = self.partial_variants();
                    (quote!(enum), body, read)
                }
            };
            let vis = &self.item.vis;
            let doc = format!("As much of a [`{}`] as a model has written.", name.unraw());
            let definition = quote! {
                #[doc = #doc]
                #[derive(::core::fmt::Debug, ::core::clone::Clone)]
                #[allow(dead_code, missing_docs)]
                #vis #keyword #partial_name #generics #where_clause #body
            };
            (&partial_name, definition, read)
        } else {
            (name, TokenStream::new(), quote!(__draft.whole()))
        };
        Some(quote! {
            #definition
            #[diagnostic::do_not_recommend]
            impl #impl_generics #krate::HasPartial for #name #ty_generics #where_clause {
                type Partial = #partial #ty_generics;
            }
            impl #impl_generics #private::FromDraft for #partial #ty_generics #where_clause {
                fn from_draft(__draft: &#private::Draft<'_>) -> ::core::option::Option<Self> {
                    #read
                }
            }
        })
    }

    /// The body of the enum, and the expression that reads it.
    fn partial_variants(&self) -> (TokenStream, TokenStream) {
        let private = &self.private;
        let tag = match self.serde.attrs.tag() {
            TagType::Internal { tag } => tag.as_str(),
            _ => "_type",
        };
        let mut definitions = Vec::new();
        let mut arms = Vec::new();
        for variant in self.variants().iter().filter(|variant| is_tagged(variant)) {
            let (body, values) = match (variant.style, &self.fields_of(&variant.fields)[..]) {
                (Style::Struct, _) => self.partial_fields(&variant.fields, false),
                (Style::Newtype, [payload]) if !payload.is_custom => {
                    let ty = self.partial_ty(payload);
                    let value = self.read_partial(payload, &quote!(__draft));
                    (quote!((#ty)), quote!((#value?)))
                }
                _ => Default::default(),
            };
            let ident = &variant.ident;
            let label = variant.attrs.name().deserialize_name().to_string();
            definitions.push(quote!(#ident #body));
            arms.push(quote!(#label => ::core::option::Option::Some(Self::#ident #values),));
        }
        let read = quote! {
            match #private::Draft::tag(__draft, #tag)? {
                #(#arms)*
                _ => ::core::option::Option::None,
            }
        };
        (quote!({ #(#definitions),* }), read)
    }

    /// The fields in braces, as they are declared and as they are read. A field that the user's
    /// own code converts is left out, as only that code can read it.
    fn partial_fields(&self, fields: &[ast::Field], has_vis: bool) -> (TokenStream, TokenStream) {
        let mut definitions = Vec::new();
        let mut values = Vec::new();
        for field in self.fields_of(fields).into_iter().filter(|field| !field.is_custom) {
            let ident = field.ident();
            let vis = has_vis.then_some(&field.serde.original.vis);
            let ty = self.partial_ty(field);
            let name = field.serde.attrs.name().deserialize_name().to_string();
            let draft = if field.serde.attrs.flatten() {
                quote!(__draft)
            } else {
                quote!((&__draft.field(#name)))
            };
            let value = self.read_partial(field, &draft);
            definitions.push(quote!(#vis #ident: ::core::option::Option<#ty>));
            values.push(quote!(#ident: #value));
        }
        (quote!({ #(#definitions),* }), quote!({ #(#values),* }))
    }

    fn partial_ty(&self, field: &Field) -> TokenStream {
        let krate = self.settings.krate;
        let private = &self.private;
        let ty = field.serde.ty;
        if field.options.whole.is_some() {
            return quote!(#ty);
        }
        if types::is_plain(ty) || field.is_generic {
            return quote!(<#ty as #krate::HasPartial>::Partial);
        }
        // A type that fails the check becomes an error, which the derives do not report again.
        let check = quote_spanned!(types::ends(ty).0=> has_partial::<#ty>);
        let checked = quote!(#private::Checked<#ty, { let _ = #private::#check; true }>);
        quote!(<#checked as #krate::HasPartial>::Partial)
    }

    fn read_partial(&self, field: &Field, draft: &TokenStream) -> TokenStream {
        let private = &self.private;
        match field.options.whole {
            Some(_) => quote!(#private::Draft::whole(#draft)),
            None => quote!(#private::FromDraft::from_draft(#draft)),
        }
    }
}
