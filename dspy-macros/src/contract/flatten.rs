//! Checks that a flattened struct brings no name which its object has already.

use super::{Contract, Field};
use crate::errors::refuse_if;
use crate::types;
use proc_macro2::TokenStream;
use quote::quote;

impl Contract<'_> {
    /// The constant that lists this struct's names.
    pub(super) fn names(&self) -> TokenStream {
        let private = &self.private;
        let fields = self.fields.iter();
        let own = fields.clone().filter_map(|field| field.wire()?.name);
        let inner = fields.filter_map(|field| self.flattened_names(field));
        quote!(const NAMES: #private::Names = #private::Names(&[#(#own),*], &[#(#inner),*]);)
    }

    pub(super) fn overlap_checks(&self) -> TokenStream {
        let objects = match self.variants() {
            [] => vec![self.fields.iter().collect()],
            variants => variants.iter().map(|variant| self.fields_of(&variant.fields)).collect(),
        };
        let mut checks = TokenStream::new();
        for fields in objects {
            for flat in &fields {
                let Some(brought) = self.flattened_names(flat) else { continue };
                checks.extend(fields.iter().filter_map(|other| self.clash(flat, &brought, other)));
            }
        }
        checks
    }

    fn clash(&self, flat: &Field, brought: &TokenStream, other: &Field) -> Option<TokenStream> {
        let private = &self.private;
        let source = flat.ident()?;
        let other_wire = other.wire()?;
        let (names, shared) = match &other_wire.name {
            Some(name) => (quote!(#private::Names(&[#name], &[])), format!("\"{name}\"")),
            // Each pair of flattened fields is compared once.
            None if other.id > flat.id => (self.flattened_names(other)?, "one name".to_owned()),
            None => return None,
        };
        let message = format!(
            "`{}` and the flattened `{source}` share {shared} in JSON; rename one field with \
             `#[serde(rename = \"..\")]`",
            other_wire.ident
        );
        Some(refuse_if(quote!(#brought.overlap(#names)), &other_wire.ident, &message))
    }

    fn flattened_names(&self, field: &Field) -> Option<TokenStream> {
        let private = &self.private;
        let ty = field.ty();
        let is_known = !field.is_custom && !types::is_generic(&ty, &self.item.generics);
        (field.serde.attrs.flatten() && is_known)
            .then(|| quote!(({ use #private::Foreign as _; #private::NamesOf::<#ty>::NAMES })))
    }
}
