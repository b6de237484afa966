//! The copy of the item that serde's and schemars' derives read.

use super::{Contract, Field, Role};
use crate::{attrs, docs, types};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use serde_derive_internals::name::{MultiName, Name};
use std::collections::BTreeSet;
use syn::{Attribute, Data, DeriveInput, Type, parse_quote};

impl Contract<'_> {
    /// `transforms` holds each field's constraints.
    pub(super) fn twin(&self, transforms: &[&[TokenStream]]) -> TokenStream {
        let krate = self.settings.krate;
        let private = &self.private;
        let mut twin = self.item.clone();
        attrs::retain(&mut twin, attrs::is_wire);
        self.annotate_container(&mut twin);
        self.annotate_variants(&mut twin);

        let payloads = self.payloads();
        for (field, copy) in self.fields.iter().zip(attrs::fields_mut(&mut twin.data)) {
            let is_payload = payloads.iter().any(|payload| payload.id == field.id);
            self.annotate_field(field, copy, is_payload);
            let transforms = transforms[field.id];
            add(&mut copy.attrs, "schemars", transforms.iter().map(|t| quote!(transform = #t)));
        }
        for ty in payloads.iter().map(|payload| payload.serde.ty) {
            if types::is_generic(ty, &self.item.generics) {
                let predicates = &mut twin.generics.make_where_clause().predicates;
                predicates.push(parse_quote!(#ty: #krate::ContractStruct));
            }
        }

        // Schemars names `serde` directly for the default of a field with `serialize_with`.
        let needs_serde = self.fields.iter().any(|f| f.alias.is_some() || f.is_custom);
        let import = needs_serde.then(|| quote!(use #krate::serde;));
        let traits = self.wire_traits();
        quote!(#import #traits #[#private::erase] #twin)
    }

    pub(super) fn type_tag(&self) -> Option<Attribute> {
        self.gets_type_tag().then(|| parse_quote!(#[serde(tag = "_type")]))
    }

    fn annotate_container(&self, twin: &mut DeriveInput) {
        let krate = self.settings.krate;
        let private = &self.private;
        let own = &self.item.attrs;
        twin.attrs.extend(self.type_tag());
        for (name, path) in [("serde", quote!(serde)), ("schemars", quote!(schemars))] {
            if attrs::find(own, name, "crate").is_none() {
                let text = quote!(#krate::#path).to_string();
                add(&mut twin.attrs, name, [quote!(crate = #text)]);
            }
        }

        let mut entries = Vec::new();
        if self.settings.role == Role::Type {
            entries.extend(description(own));
            if self.is_object() {
                let name = self.serde.attrs.name().deserialize_name().to_string();
                entries.push(quote!(transform = #private::type_name(#name)));
            }
        } else if self.fields.is_empty() && self.settings.role == Role::Arguments {
            entries.push(quote!(transform = #private::no_fields));
        } else if self.fields.iter().any(|field| field.serde.attrs.flatten()) {
            entries.push(quote!(transform = #private::no_type_name));
        }
        if let Some(check) = self.settings.check {
            entries.push(quote! {
                transform = (|__schema: &mut #krate::schemars::Schema| {
                    let __rule: fn(&Self) -> ::core::result::Result<(), ::std::string::String> = #check;
                    #private::attach_rule::<Self>(__schema, __rule);
                })
            });
        }
        if attrs::find(own, "schemars", "bound").is_none() {
            entries.extend(self.schema_bound());
        }
        add(&mut twin.attrs, "schemars", entries);
    }

    /// A schema's defaults and rules need more of a parameter than `JsonSchema`. Every contract
    /// asks the same, so that generic ones can hold each other.
    fn schema_bound(&self) -> Option<TokenStream> {
        let krate = self.settings.krate;
        let bounds = self.item.generics.type_params().map(|param| {
            let name = &param.ident;
            let needs_schema = self.fields.iter().any(|field| {
                !field.serde.attrs.skip_deserializing()
                    && !types::is_phantom(field.serde.ty)
                    && types::mentions(field.schema_ty(), name)
            });
            let wire = needs_schema.then(|| {
                quote!(+ #krate::schemars::JsonSchema + #krate::serde::Serialize + #krate::serde::de::DeserializeOwned)
            });
            quote!(#name: 'static #wire)
        });
        let bound = quote!(#(#bounds),*).to_string();
        (!bound.is_empty()).then(|| quote!(bound = #bound))
    }

    fn annotate_variants(&self, twin: &mut DeriveInput) {
        let Data::Enum(data) = &mut twin.data else { return };
        let annotations: Vec<Vec<TokenStream>> = self
            .variants()
            .iter()
            .map(|variant| {
                let aliases = aliases(variant.attrs.name(), variant.attrs.aliases());
                description(&variant.original.attrs).into_iter().chain(aliases).collect()
            })
            .collect();
        // Schemars lists the bare variants first. Annotating them all keeps the declared order.
        let any = annotations.iter().any(|entries| !entries.is_empty());
        if any && self.is_fieldless_enum() {
            let private = &self.private;
            add(&mut twin.attrs, "schemars", [quote!(transform = #private::list_labels)]);
        }
        for (variant, mut entries) in data.variants.iter_mut().zip(annotations) {
            if any && entries.is_empty() && attrs::entries(&variant.attrs, "schemars").is_empty() {
                entries.push(quote!(description = ""));
            }
            add(&mut variant.attrs, "schemars", entries);
        }
    }

    fn annotate_field(&self, field: &Field, copy: &mut syn::Field, is_payload: bool) {
        let krate = self.settings.krate;
        let private = &self.private;
        let attrs = &field.serde.attrs;
        let mut serde = Vec::new();
        let mut schemars = Vec::new();

        if let Some(alias) = &field.alias {
            copy.ty = Type::Verbatim(alias.to_token_stream());
            // Serde would otherwise serialize the real field, under its unchecked type.
            let serialize = quote!(<#alias as #krate::serde::Serialize>::serialize).to_string();
            serde.push(quote!(serialize_with = #serialize));
            // Its code for a missing field infers that type too. Either entry avoids that code.
            if self.is_property(field) && !self.has_default(field) {
                if types::is_named(field.serde.ty, "Option") {
                    serde.push(quote!(default));
                    schemars.push(quote!(!default));
                } else {
                    let read =
                        quote!(<#alias as #krate::serde::Deserialize>::deserialize).to_string();
                    serde.push(quote!(deserialize_with = #read));
                }
            }
        }
        if field.options.default.is_some() {
            let name = &self.item.ident;
            let function = field.default_fn();
            let (_, ty_generics, _) = self.item.generics.split_for_impl();
            let turbofish = ty_generics.as_turbofish();
            let path = quote!(#name #turbofish::#function).to_string();
            serde.push(quote!(default = #path));
        }

        let wrapper = if is_payload {
            Some(quote!(Payload))
        } else {
            self.may_wrongly_be_optional(field).then(|| quote!(Required))
        };
        if let Some(wrapper) = wrapper {
            let ty = field.schema_ty();
            let with = quote!(#private::#wrapper<#ty>).to_string();
            remove_schemars_with(&mut copy.attrs);
            schemars.push(quote!(with = #with));
        }
        if !attrs.flatten() {
            schemars.extend(description(&field.serde.original.attrs));
            schemars.extend(aliases(attrs.name(), attrs.aliases()));
        }
        add(&mut copy.attrs, "serde", serde);
        add(&mut copy.attrs, "schemars", schemars);
    }

    fn is_property(&self, field: &Field) -> bool {
        field.ident().is_some() && !field.serde.attrs.flatten() && !self.serde.attrs.transparent()
    }

    fn has_default(&self, field: &Field) -> bool {
        field.options.default.is_some()
            || !field.serde.attrs.default().is_none()
            || !self.serde.attrs.default().is_none()
    }

    /// Whether the field must be present, and could be an `Option`, which schemars lets go missing.
    fn may_wrongly_be_optional(&self, field: &Field) -> bool {
        let attrs = &field.serde.attrs;
        let ty = field.serde.ty;
        let own = &field.serde.original.attrs;
        let may_be_omitted = self.has_default(field)
            || attrs.skip_serializing_if().is_some()
            || attrs.skip_deserializing();
        let is_overridden = field.schema_override().is_some();
        let has_other_schema = attrs::find(own, "schemars", "schema_with").is_some()
            || (!is_overridden && attrs::find(own, "serde", "with").is_some());
        let may_be_option = is_overridden
            || !types::is_plain(ty)
            || types::is_named(ty, "Option")
            || types::is_named(ty, "Box");
        self.is_property(field) && may_be_option && !may_be_omitted && !has_other_schema
    }
}

fn add(attrs: &mut Vec<Attribute>, name: &str, entries: impl IntoIterator<Item = TokenStream>) {
    let entries: Vec<_> = entries.into_iter().collect();
    if !entries.is_empty() {
        attrs.push(attrs::list(name, quote!(#(#entries),*)));
    }
}

fn remove_schemars_with(attrs: &mut Vec<Attribute>) {
    if attrs::find(attrs, "schemars", "with").is_some() {
        let rest =
            attrs::entries(attrs, "schemars").into_iter().filter(|m| !m.path().is_ident("with"));
        attrs.retain(|attr| !attr.path().is_ident("schemars"));
        add(attrs, "schemars", rest.map(ToTokens::into_token_stream));
    }
}

fn description(attrs: &[Attribute]) -> Option<TokenStream> {
    let text =
        docs::text(attrs).filter(|_| attrs::find(attrs, "schemars", "description").is_none())?;
    Some(quote!(description = #text))
}

fn aliases(name: &MultiName, aliases: &BTreeSet<Name>) -> Option<TokenStream> {
    let others = aliases.iter().filter(|alias| *alias != name.deserialize_name());
    let others: Vec<String> = others.map(Name::to_string).collect();
    (!others.is_empty()).then(|| quote!(extend("x-aliases" = [#(#others),*])))
}
