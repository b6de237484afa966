//! Enums whose variants are plain strings on the wire.

use super::Contract;
use super::parse::has_serde;
use crate::attrs;
use proc_macro2::{Ident, TokenStream};
use quote::quote;
use serde_derive_internals::attr::RenameRule;
use syn::ext::IdentExt;
use syn::{Attribute, Data, DeriveInput, Fields, LitStr, Path};

/// Names the variants of an enum of plain strings in snake_case, unless the user named them.
pub(super) fn name_labels(item: &mut DeriveInput) {
    let Data::Enum(data) = &mut item.data else { return };
    let is_label = |variant: &syn::Variant| {
        matches!(variant.fields, Fields::Unit)
            || has_serde(&variant.attrs, &["untagged", "skip", "skip_deserializing"])
    };
    if has_serde(&item.attrs, &["rename_all", "tag", "untagged"])
        || !data.variants.iter().all(is_label)
    {
        return;
    }
    for variant in data.variants.iter_mut().filter(|v| !has_serde(&v.attrs, &["rename"])) {
        let name = snake_case(&variant.ident);
        if name != RenameRule::SnakeCase.apply_to_variant(&variant.ident.unraw().to_string()) {
            let name = LitStr::new(&name, variant.ident.span());
            variant.attrs.push(attrs::list("serde", quote!(rename = #name)));
        }
    }
    item.attrs.push(attrs::list("serde", quote!(rename_all = "snake_case")));
}

/// Keeps acronyms whole, where serde's own rule turns `USD` into `u_s_d`.
pub fn snake_case(ident: &Ident) -> String {
    let letters: Vec<char> = ident.unraw().to_string().chars().collect();
    let mut name = String::new();
    for (at, letter) in letters.iter().enumerate() {
        if at > 0 && letter.is_uppercase() && letters[at - 1] != '_' {
            let starts_word = letters.get(at + 1).is_some_and(|next| next.is_lowercase());
            if starts_word || !letters[at - 1].is_uppercase() {
                name.push('_');
            }
        }
        name.extend(letter.to_lowercase());
    }
    name
}

impl Contract<'_> {
    /// `Deserialize` for an enum of plain labels, in a fraction of the code that serde derives.
    pub(super) fn label_reader(&self) -> Option<TokenStream> {
        let only_renames = |attrs: &[Attribute]| {
            let is_rename = |path: &Path| path.is_ident("rename") || path.is_ident("rename_all");
            attrs::entries(attrs, "serde").iter().all(|meta| is_rename(meta.path()))
        };
        let is_plain_labels = self.is_fieldless_enum()
            && self.item.generics.params.is_empty()
            && self.users_derive("Deserialize").is_none()
            && only_renames(&self.item.attrs)
            && self.variants().iter().all(|variant| only_renames(&variant.original.attrs));
        if !is_plain_labels {
            return None;
        }
        let ident = &self.item.ident;
        let krate = self.settings.krate;
        let private = &self.private;
        let name = self.serde.attrs.name().deserialize_name().to_string();
        let labels = self
            .variants()
            .iter()
            .map(|variant| variant.attrs.name().deserialize_name().to_string());
        let variants = self.variants().iter().map(|variant| &variant.ident);
        Some(quote! {
            #[automatically_derived]
            impl<'__de> #krate::serde::Deserialize<'__de> for #ident {
                fn deserialize<__D: #krate::serde::Deserializer<'__de>>(__source: __D)
                    -> ::core::result::Result<Self, __D::Error>
                {
                    #private::label(__source, #name, &[#(#labels),*], [#(Self::#variants),*])
                }
            }
        })
    }
}
