//! The rules that span fields and variants.

use super::{Contract, is_tagged};
use crate::attrs;
use crate::errors::Errors;
use quote::ToTokens;
use serde_derive_internals::ast::{self, Style};
use serde_derive_internals::name::{MultiName, Name};
use std::collections::{BTreeSet, HashMap};
use syn::Ident;

impl Contract<'_> {
    pub(super) fn validate(&self, errors: &mut Errors) {
        if self.is_converted() {
            return;
        }
        match &self.serde.data {
            ast::Data::Struct(_, fields) => field_names(fields, errors),
            ast::Data::Enum(variants) => {
                variants.iter().for_each(|variant| field_names(&variant.fields, errors));
                self.variant_names(errors);
                self.some_variant(errors);
                self.tuple_variants(errors);
            }
        }
        self.converted_fields(errors);
    }

    fn variant_names(&self, errors: &mut Errors) {
        let variants = self.variants().iter().filter(|variant| is_tagged(variant));
        let names = variants.map(|v| (&v.original.ident, v.attrs.name(), v.attrs.aliases()));
        distinct(names, errors);
    }

    fn some_variant(&self, errors: &mut Errors) {
        if self.variants().is_empty() {
            errors.at(&self.item.ident, "an enum with no variants has no value; add a variant");
        }
    }

    fn tuple_variants(&self, errors: &mut Errors) {
        for variant in self.variants().iter().filter(|_| self.gets_type_tag()) {
            if matches!(variant.style, Style::Tuple) && !variant.attrs.untagged() {
                let message = format!(
                    "a union's variant must be an object; name its fields, as in `{} {{ name: Type }}`",
                    variant.ident
                );
                errors.at(&variant.original.fields, message);
            }
        }
    }

    /// Schemars reads `#[serde(with)]` as a type, so a module there needs a schema of its own.
    fn converted_fields(&self, errors: &mut Errors) {
        for field in &self.fields {
            let attrs = &field.serde.original.attrs;
            if let Some(with) = attrs::string(attrs, "serde", "with")
                && let Ok(path) = with.parse()
                && attrs::last_name(&path).starts_with(char::is_lowercase)
                && !attrs::has(attrs, "schemars", &["with", "schema_with"])
            {
                errors.at(
                    with,
                    "the schema cannot tell what this module reads and writes; add the type that \
                     it uses in JSON, as in `#[schemars(with = \"String\")]`",
                );
            }
        }
    }
}

fn field_names(fields: &[ast::Field], errors: &mut Errors) {
    let on_wire = fields.iter().filter(|field| {
        !(field.attrs.flatten()
            || field.attrs.skip_serializing() && field.attrs.skip_deserializing())
    });
    let names: Vec<_> = on_wire
        .filter_map(|f| Some((f.original.ident.as_ref()?, f.attrs.name(), f.attrs.aliases())))
        .collect();
    for (_, name, aliases) in &names {
        if let Some(name) = spellings(name, aliases).find(|name| name.to_string() == "_type") {
            errors.at(
                name,
                "`_type` is reserved for telling a union's variants apart; choose another name, \
                 such as `kind`",
            );
        }
    }
    distinct(names, errors);
}

fn spellings<'a>(
    name: &'a MultiName,
    aliases: &'a BTreeSet<Name>,
) -> impl Iterator<Item = &'a Name> {
    [name.deserialize_name(), name.serialize_name()].into_iter().chain(aliases)
}

fn distinct<'a>(
    members: impl IntoIterator<Item = (&'a Ident, &'a MultiName, &'a BTreeSet<Name>)>,
    errors: &mut Errors,
) {
    let mut owners: HashMap<String, &Ident> = HashMap::new();
    for (ident, name, aliases) in members {
        for name in spellings(name, aliases) {
            let owner = *owners.entry(name.to_string()).or_insert(ident);
            if owner != ident {
                let message = format!(
                    "`{owner}` and `{ident}` are both \"{name}\" in JSON; give one another name \
                     with `#[serde(rename = \"..\")]`"
                );
                errors.at(name.to_token_stream(), message);
                break;
            }
        }
    }
}
