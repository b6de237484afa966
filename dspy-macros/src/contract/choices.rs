//! The impls by which a classifier knows that a signature's outputs are all choices.

use super::{Contract, Role};
use proc_macro2::TokenStream;
use quote::quote;
use serde_derive_internals::attr::TagType;
use syn::parse_quote;

impl Contract<'_> {
    pub(super) fn choice_impls(&self) -> Option<TokenStream> {
        let krate = self.settings.krate;
        let private = &self.private;
        let mut generics = self.item.generics.clone();
        let is_labels =
            self.is_fieldless_enum() && matches!(self.serde.attrs.tag(), TagType::External);
        let opening = match self.settings.role {
            Role::Type if is_labels => quote!(#[diagnostic::do_not_recommend] impl),
            Role::Output if !self.is_broken => quote!(impl),
            _ => return None,
        };
        let implemented =
            if is_labels { quote!(#krate::Choice) } else { quote!(#krate::OnlyChoices) };
        // Only its schema tells what a converted field is, so that is checked when it is used.
        for field in self.fields.iter().filter(|field| !field.is_custom) {
            let ty = field.ty();
            let choice = if field.options.one_of.is_some() {
                quote!(#private::SingleLabel)
            } else {
                quote!(#krate::Choice)
            };
            // With the binder, a bound that does not hold is an error only where the impl is used.
            generics.make_where_clause().predicates.push(parse_quote!(for<'__any> #ty: #choice));
        }
        let name = &self.item.ident;
        let (impl_generics, ty_generics, where_clause) = generics.split_for_impl();
        Some(quote!(#opening #impl_generics #implemented for #name #ty_generics #where_clause {}))
    }
}
