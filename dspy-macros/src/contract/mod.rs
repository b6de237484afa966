//! A struct or enum that crosses the wire: a contract type, or one side of a signature.
//!
//! The user's item is emitted nearly as written. Serde's and schemars' derives run on a *twin* with
//! the same name, which is erased once they have read it, so their impls land on the real item. In
//! the twin a field's type is an alias that checks it. A type that fails makes the alias an error,
//! about which rustc says nothing more: one message, instead of one for each derived trait.

mod checks;
mod choices;
mod constructor;
mod derives;
mod expand;
mod flatten;
mod labels;
mod parse;
mod partial;
mod references;
mod twin;
mod validate;

use crate::errors::Errors;
use crate::field::FieldOptions;
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use serde_derive_internals::ast::{self, Style};
use serde_derive_internals::attr::TagType;
use serde_derive_internals::{Ctxt, Derive};
use syn::{DeriveInput, Expr, Type};

pub use derives::{DERIVED, is_known_derive};
pub use labels::snake_case;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A contract type, which has a `_type`.
    Type,
    /// A signature's inputs, which have a constructor.
    Input,
    /// A signature's outputs.
    Output,
    /// A tool's arguments, which are only ever read.
    Arguments,
}

/// How to expand a contract.
pub struct Settings<'a> {
    pub role: Role,
    /// The path of the `dspy` crate.
    pub krate: &'a syn::Path,
    pub no_derive: &'a [Ident],
    pub check: Option<&'a Expr>,
    /// Whether a partial type was asked for.
    pub partial: bool,
    /// The inputs that a signature's outputs may refer to.
    pub inputs: &'a [WireField],
}

/// A named field, as a prompt template or an output that refers to it sees it.
pub struct WireField {
    pub ident: Ident,
    /// `None` for a flattened field.
    pub name: Option<String>,
    /// `None` for a generic type, or one that the user's code converts.
    pub concrete_ty: Option<Type>,
}

pub struct Expansion {
    pub tokens: TokenStream,
    /// The named fields that are serialized.
    pub fields: Vec<WireField>,
}

/// Expands a struct or enum whose field options are in `#[field(..)]`.
pub fn expand(mut item: DeriveInput, settings: &Settings, errors: &mut Errors) -> Expansion {
    let parsed = parse::prepare(&mut item, settings.krate, errors);

    let before = errors.count();
    let cx = Ctxt::new();
    let serde = ast::Container::from_ast(&cx, &item, Derive::Deserialize, &format_ident!("_"));
    errors.ok(cx.check());
    let Some(serde) = serde else {
        return Expansion { tokens: item.into_token_stream(), fields: Vec::new() };
    };

    let krate = settings.krate;
    let fields = serde.data.all_fields().zip(&parsed.fields).enumerate();
    let mut contract = Contract {
        item: &item,
        serde: &serde,
        settings,
        private: quote!(#krate::__private),
        fields: fields
            .map(|(id, (serde, parsed))| Field::new(id, serde, parsed, &item.generics))
            .collect(),
        is_broken: false,
    };
    contract.validate(errors);
    contract.is_broken = errors.count() > before || !parsed.borrowed.is_empty();

    let borrowed = &parsed.borrowed;
    let tokens = contract.expand(errors);
    let fields = contract.fields.iter().filter_map(Field::wire).collect();
    Expansion { tokens: quote!(#borrowed #tokens), fields }
}

struct Contract<'a> {
    item: &'a DeriveInput,
    /// Serde's own reading of the item, without the tag that a union gets.
    serde: &'a ast::Container<'a>,
    settings: &'a Settings<'a>,
    private: TokenStream,
    /// The fields of the struct, or of all variants in order.
    fields: Vec<Field<'a>>,
    /// Serde's derives would fail, so stubs stand in for them.
    is_broken: bool,
}

impl<'a> Contract<'a> {
    fn variants(&self) -> &'a [ast::Variant<'a>] {
        match &self.serde.data {
            ast::Data::Enum(variants) => variants,
            ast::Data::Struct(..) => &[],
        }
    }

    fn is_fieldless_enum(&self) -> bool {
        matches!(&self.serde.data, ast::Data::Enum(all) if all.iter().all(is_unit))
    }

    /// Whether another type stands for this one on the wire.
    fn is_converted(&self) -> bool {
        let attrs = &self.serde.attrs;
        attrs.type_from().or(attrs.type_try_from()).or(attrs.type_into()).is_some()
    }

    fn is_object(&self) -> bool {
        matches!(self.serde.data, ast::Data::Struct(Style::Struct, _))
            && !self.serde.attrs.transparent()
            && !self.is_converted()
    }

    /// Whether this is a union that `_type` tells apart, because the user chose no other form.
    fn gets_type_tag(&self) -> bool {
        matches!(self.serde.attrs.tag(), TagType::External)
            && !self.is_converted()
            && self.variants().iter().any(|variant| !is_unit(variant) && is_tagged(variant))
    }

    fn is_internally_tagged(&self) -> bool {
        self.gets_type_tag() || matches!(self.serde.attrs.tag(), TagType::Internal { .. })
    }

    fn fields_of(&self, fields: &[ast::Field]) -> Vec<&Field<'a>> {
        let is_among = |field: &&Field| fields.iter().any(|f| std::ptr::eq(f, field.serde));
        self.fields.iter().filter(is_among).collect()
    }

    /// The fields that share one object with their variant's tag.
    fn payloads(&self) -> Vec<&Field<'a>> {
        let wraps = |variant: &&ast::Variant| {
            self.is_internally_tagged()
                && matches!(variant.style, Style::Newtype)
                && is_tagged(variant)
        };
        let fields = self.variants().iter().filter(wraps).flat_map(|v| self.fields_of(&v.fields));
        fields.filter(|field| !field.is_custom).collect()
    }
}

fn is_unit(variant: &ast::Variant) -> bool {
    matches!(variant.style, Style::Unit)
}

fn is_tagged(variant: &ast::Variant) -> bool {
    !variant.attrs.untagged() && !variant.attrs.skip_deserializing()
}

struct Field<'a> {
    id: usize,
    serde: &'a ast::Field<'a>,
    options: &'a FieldOptions,
    /// The field is skipped, or the user's code converts it, so its type may be anything.
    is_custom: bool,
    is_generic: bool,
    /// The alias that checks the field's type, where it needs and can have one.
    alias: Option<Ident>,
}

impl<'a> Field<'a> {
    fn new(
        id: usize,
        serde: &'a ast::Field<'a>,
        parsed: &'a parse::ParsedField,
        generics: &syn::Generics,
    ) -> Self {
        let ty = serde.ty;
        let options = &parsed.options;
        let is_custom = parsed.is_custom;
        let is_generic = crate::types::is_generic(ty, generics);
        let needs_alias = !is_custom && !crate::types::is_plain(ty) && !is_generic;
        let alias = needs_alias.then(|| format_ident!("__Field{id}"));
        Self { id, serde, options, is_custom, is_generic, alias }
    }

    /// The field's type, for generated code. Errors about it point at the user's tokens.
    fn ty(&self) -> TokenStream {
        let Some(alias) = &self.alias else { return self.serde.ty.to_token_stream() };
        let (first, last) = crate::types::ends(self.serde.ty);
        let alias = Ident::new(&alias.to_string(), first);
        quote_spanned!(last=> #alias<>)
    }

    /// The type that `#[schemars(with = "..")]` names.
    fn schema_override(&self) -> Option<Type> {
        crate::attrs::string(&self.serde.original.attrs, "schemars", "with")?.parse().ok()
    }

    /// The type whose schema the field has.
    fn schema_ty(&self) -> TokenStream {
        self.schema_override().map_or_else(|| self.ty(), Type::into_token_stream)
    }

    fn ident(&self) -> Option<&'a Ident> {
        self.serde.original.ident.as_ref()
    }

    fn default_fn(&self) -> Ident {
        format_ident!("__default_{}", self.id)
    }

    fn wire(&self) -> Option<WireField> {
        let attrs = &self.serde.attrs;
        let ident = self.ident().filter(|_| !attrs.skip_serializing())?.clone();
        let name = (!attrs.flatten()).then(|| attrs.name().serialize_name().to_string());
        let concrete_ty = (!self.is_custom && !self.is_generic).then(|| self.serde.ty.clone());
        Some(WireField { ident, name, concrete_ty })
    }
}
