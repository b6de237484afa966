//! Takes our attributes off an item, and readies it for serde to read.

use super::labels::name_labels;
use crate::errors::Errors;
use crate::field::{FieldOptions, Keyed};
use crate::{attrs, types};
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};
use std::collections::HashSet;
use std::mem::take;
use syn::ext::IdentExt;
use syn::visit::Visit;
use syn::{Attribute, Data, DeriveInput, Field, Fields, Type, parse_quote};

pub struct Parsed {
    /// The fields of the struct, or of all variants in order.
    pub fields: Vec<ParsedField>,
    /// A constant for each borrowed field, which holds the error about it.
    pub borrowed: TokenStream,
}

pub struct ParsedField {
    pub options: FieldOptions,
    pub is_custom: bool,
}

pub fn prepare(item: &mut DeriveInput, krate: &syn::Path, errors: &mut Errors) -> Parsed {
    serde_derive_internals::replace_receiver(item);
    remove_repeated(item, errors);
    name_labels(item);
    remove_misplaced(item, errors);

    let mut parsed = Parsed { fields: Vec::new(), borrowed: TokenStream::new() };
    let custom = custom_fields(item);
    let fields = attrs::fields_mut(&mut item.data);
    for (id, (field, is_custom)) in fields.into_iter().zip(custom).enumerate() {
        let mut options = FieldOptions::take(&mut field.attrs, errors);
        settle_default(field, &mut options, errors);
        if let Some(error) = borrowed(&field.ty).filter(|_| !is_custom) {
            let name = format_ident!("__BORROWED_{}_{id}", item.ident);
            let error = error.to_compile_error();
            parsed.borrowed.extend(quote!(const #name: bool = #error;));
            let kept = types::phantom(
                item.generics
                    .params
                    .iter()
                    .filter(|param| types::mentions(&field.ty, types::param_name(param))),
            );
            // With an erroneous type, the field causes no more errors where it is used.
            field.ty = parse_quote!(#krate::__private::Checked<#kept, #name>);
        }
        parsed.fields.push(ParsedField { options, is_custom });
    }
    parsed
}

pub(super) fn has_serde(attrs: &[Attribute], keys: &[&str]) -> bool {
    attrs::has(attrs, "serde", keys)
}

/// For each field, whether an attribute on it or around it lifts the usual demands on its type.
fn custom_fields(item: &DeriveInput) -> Vec<bool> {
    let is_custom = |attrs: &[Attribute]| {
        has_serde(attrs, &["skip", "skip_serializing", "skip_deserializing"])
            || has_serde(attrs, &["with", "serialize_with", "deserialize_with"])
            || has_serde(attrs, &["from", "try_from", "into"])
            || attrs::has(attrs, "schemars", &["with", "schema_with", "skip"])
    };
    let within = |outer: bool, fields: &Fields| -> Vec<bool> {
        fields.iter().map(|field| outer || is_custom(&field.attrs)).collect()
    };
    let outer = is_custom(&item.attrs);
    match &item.data {
        Data::Struct(data) => within(outer, &data.fields),
        Data::Enum(data) => data
            .variants
            .iter()
            .flat_map(|v| within(outer || is_custom(&v.attrs), &v.fields))
            .collect(),
        Data::Union(_) => Vec::new(),
    }
}

/// rustc would report a repeated name once for each impl that mentions it.
fn remove_repeated(item: &mut DeriveInput, errors: &mut Errors) {
    let mut is_new = |seen: &mut HashSet<Ident>, name: &Ident| {
        let is_new = seen.insert(name.unraw());
        if !is_new {
            errors.at(name, format!("`{name}` is declared twice; rename or remove one"));
        }
        is_new
    };
    let groups = match &mut item.data {
        Data::Struct(data) => vec![&mut data.fields],
        Data::Enum(data) => {
            let mut seen = HashSet::new();
            let all = take(&mut data.variants).into_iter();
            data.variants = all.filter(|variant| is_new(&mut seen, &variant.ident)).collect();
            data.variants.iter_mut().map(|variant| &mut variant.fields).collect()
        }
        Data::Union(_) => Vec::new(),
    };
    for fields in groups {
        if let Fields::Named(fields) = fields {
            let mut seen = HashSet::new();
            let all = take(&mut fields.named).into_iter();
            fields.named =
                all.filter(|f| f.ident.iter().all(|name| is_new(&mut seen, name))).collect();
        }
    }
}

fn remove_misplaced(item: &mut DeriveInput, errors: &mut Errors) {
    let mut outer = vec![&mut item.attrs];
    if let Data::Enum(data) = &mut item.data {
        outer.extend(data.variants.iter_mut().map(|variant| &mut variant.attrs));
    }
    for attrs in outer {
        for attr in attrs.extract_if(.., |attr| attr.path().is_ident("field")) {
            errors.at(attr, "`#[field]` goes on a field; move it to the field that it constrains");
        }
    }
    attrs::retain(item, |attr| {
        let side = ["input", "output"].into_iter().find(|side| attr.path().is_ident(side));
        if let Some(side) = side {
            let message = format!(
                "`#[{side}]` goes on a named field of a struct; elsewhere, options go in `#[field(..)]`"
            );
            errors.at(attr, message);
        }
        side.is_none()
    });
}

fn settle_default(field: &Field, options: &mut FieldOptions, errors: &mut Errors) {
    let has_own = has_serde(&field.attrs, &["default"]);
    if let Some(default) = options.default.take_if(|_| has_own || field.ident.is_none()) {
        let message = if has_own {
            "this field also has `#[serde(default)]`; remove one"
        } else {
            "only a named field can be omitted; name the field or remove `default`"
        };
        errors.at(default.key, message);
    }

    // What is left out when empty must read back as empty. For any other test the value that was
    // left out is unknown, and `Default` would be a guess.
    if options.default.is_none()
        && !has_own
        && field.ident.is_some()
        && let Some(test) = attrs::string(&field.attrs, "serde", "skip_serializing_if")
        && test.value().ends_with("::is_empty")
    {
        options.default = Some(Keyed { key: Ident::new("default", test.span()), value: None });
    }
}

fn borrowed(ty: &Type) -> Option<syn::Error> {
    struct Lifetimes(bool);
    impl Visit<'_> for Lifetimes {
        fn visit_lifetime(&mut self, lifetime: &syn::Lifetime) {
            self.0 |= lifetime.ident != "static";
        }
    }

    let (culprit, owned) =
        match types::parts(ty).into_iter().find(|ty| matches!(ty, Type::Reference(_))) {
            Some(culprit @ Type::Reference(reference)) => {
                let owned = match &*reference.elem {
                    elem if types::is_named(elem, "str") => "`String`".to_owned(),
                    Type::Slice(_) => "a `Vec`".to_owned(),
                    elem => format!("`{}`", elem.to_token_stream().to_string().replace(' ', "")),
                };
                (culprit, owned)
            }
            _ => {
                let mut lifetimes = Lifetimes(false);
                lifetimes.visit_type(ty);
                (lifetimes.0.then_some(ty)?, "a type with no lifetime".to_owned())
            }
        };
    let message = format!("a field cannot borrow, because values outlive the call; use {owned}");
    Some(syn::Error::new_spanned(culprit, message))
}
