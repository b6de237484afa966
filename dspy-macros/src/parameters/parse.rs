use crate::errors::Errors;
use crate::options::{Entry, Value, Vocabulary};
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, Data, DeriveInput, Fields, Member, Meta, Path, Type, parse_quote};

const ON_ITEM: Vocabulary = Vocabulary {
    keys: &[("crate", "crate = path::to::dspy")],
    foreign: &[(&["skip"], "it goes on a field")],
};
const ON_FIELD: Vocabulary =
    Vocabulary { keys: &[("skip", "skip")], foreign: &[(&["ignore"], "did you mean `skip`?")] };

pub struct Program<'a> {
    pub krate: Path,
    pub forms: Vec<Form<'a>>,
}

/// The struct itself, or one variant.
pub struct Form<'a> {
    pub path: TokenStream,
    /// The fields that are not skipped.
    pub fields: Vec<(Member, &'a Type)>,
}

pub fn program<'a>(item: &'a DeriveInput, errors: &mut Errors) -> Program<'a> {
    let mut krate = parse_quote!(::dspy);
    for entry in options(&ON_ITEM, &item.attrs, errors) {
        match &entry.value {
            Value::Expr(expr) if let Some(path) = crate::attrs::path(expr) => krate = path,
            _ => entry.malformed(errors),
        }
    }

    let mut forms = Vec::new();
    match &item.data {
        Data::Struct(data) => forms.push(form(quote!(Self), &data.fields, errors)),
        Data::Enum(data) => {
            for variant in &data.variants {
                let misplaced =
                    variant.attrs.iter().find(|attr| attr.path().is_ident("parameters"));
                let name = &variant.ident;
                let mut form = form(quote!(Self::#name), &variant.fields, errors);
                if let Some(attr) = misplaced {
                    errors.at(attr, "`#[parameters]` goes on a field; move it into the variant");
                    form.fields.clear();
                }
                forms.push(form);
            }
        }
        Data::Union(data) => {
            errors.at(
                data.union_token,
                "`Parameters` cannot tell a union's fields apart; use an enum",
            );
            forms.push(Form { path: TokenStream::new(), fields: Vec::new() });
        }
    }
    Program { krate, forms }
}

fn form<'a>(path: TokenStream, fields: &'a Fields, errors: &mut Errors) -> Form<'a> {
    let mut visited = Vec::new();
    for (member, field) in fields.members().zip(fields) {
        for entry in options(&ON_FIELD, &field.attrs, errors) {
            if !matches!(entry.value, Value::Flag) {
                entry.malformed(errors);
            }
        }
        // `skip` is the only option, so a mistaken one was meant to skip as well.
        if !field.attrs.iter().any(|attr| attr.path().is_ident("parameters")) {
            visited.push((member, &field.ty));
        }
    }
    Form { path, fields: visited }
}

fn options(vocabulary: &Vocabulary, attrs: &[Attribute], errors: &mut Errors) -> Vec<Entry> {
    let mut lists = Vec::new();
    for attr in attrs.iter().filter(|attr| attr.path().is_ident("parameters")) {
        match &attr.meta {
            Meta::List(list) if !list.tokens.is_empty() => lists.push(list.tokens.clone()),
            _ => errors.at(attr, format!("write `#[parameters({})]`", vocabulary.keys[0].1)),
        }
    }
    vocabulary.parse(lists, errors)
}
