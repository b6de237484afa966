//! Outputs that refer to inputs: `quotes = input` and `one_of = input`.

use super::{Contract, Field, Role, WireField};
use crate::errors::{Errors, list, nearest, refuse_if};
use crate::field::Keyed;
use crate::types;
use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::{Type, parse_quote};

/// The code for one field's reference to an input.
pub(super) struct Reference {
    /// The transform that writes the input's name into the field's schema.
    pub transform: TokenStream,
    /// A constant that compiles only if the input has a type that suits the option.
    pub input_check: TokenStream,
}

impl Contract<'_> {
    /// The field's reference, unless it has none or a mistaken one.
    pub(super) fn reference(&self, field: &Field, errors: &mut Errors) -> Option<Reference> {
        let options = field.options;
        let Keyed { key, value: name } = options.quotes.as_ref().or(options.one_of.as_ref())?;
        if let Some(mistake) = self.misplaced_reference(field, key) {
            errors.at(key, mistake);
            return None;
        }
        let input = self.input_named(name, errors)?;
        let Some((wire_name, input_ty)) = input.name.as_ref().zip(input.concrete_ty.as_ref())
        else {
            let message = format!(
                "`{key}` cannot name `{name}`, which is generic, flattened or converted by serde; \
                 give it a plain type"
            );
            errors.at(name, message);
            return None;
        };
        let private = &self.private;
        let input_ty = types::located_at(input_ty, name.span());
        let (transform, check) = if options.quotes.is_some() {
            (quote!(#private::quotes(#wire_name)), quote!(#private::quoted_input::<#input_ty>))
        } else {
            let ty = types::located_at(field.schema_ty(), key.span());
            (quote!(#private::one_of::<#ty>(#wire_name)), quote!(#private::labels::<#input_ty>))
        };
        Some(Reference { transform, input_check: quote!(const _: fn() = #check;) })
    }

    fn misplaced_reference(&self, field: &Field, key: &Ident) -> Option<String> {
        let options = field.options;
        if self.settings.role != Role::Output {
            Some(format!(
                "`{key}` names an input, so it goes on an output of a signature, as in \
                 `#[output({key} = ..)]`"
            ))
        } else if options.quotes.is_some() && options.one_of.is_some() {
            Some("an output has `quotes` or `one_of`, not both; remove one".into())
        } else if field.serde.attrs.flatten() {
            Some(format!("`{key}` needs a field of its own in JSON; remove `#[serde(flatten)]`"))
        } else if options.quotes.is_some() && types::is_plain(field.serde.ty) {
            Some("this output holds no `Quote`; use `Quote` for the text that is copied".into())
        } else {
            None
        }
    }

    fn input_named(&self, name: &Ident, errors: &mut Errors) -> Option<&WireField> {
        let inputs = self.settings.inputs;
        let found = inputs.iter().find(|input| input.ident.unraw() == name.unraw());
        if found.is_none() {
            let names: Vec<_> = inputs.iter().map(|input| input.ident.to_string()).collect();
            let advice = match nearest(&name.to_string(), names.iter().map(String::as_str)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None if names.is_empty() => "add it as an `#[input]`".to_owned(),
                None => format!("the inputs are {}", list(&names)),
            };
            errors.at(name, format!("`{name}` is not an input; {advice}"));
        }
        found
    }

    /// For a type, the impls that tell whether it holds a `Quote`. For what a model writes, the
    /// assertions that each `Quote` has a source.
    pub(super) fn quote_checks(&self) -> TokenStream {
        let message = match self.settings.role {
            _ if self.is_broken => return TokenStream::new(),
            Role::Input => return TokenStream::new(),
            Role::Type => return self.quote_search().unwrap_or_default(),
            Role::Output => {
                "this output holds a `Quote`, which needs a source; name the input that it is \
                 copied from, as in `#[output(quotes = text)]`"
            }
            Role::Arguments => {
                "a tool's argument cannot hold a `Quote`, because a tool has no input to find it \
                 in; use `String`"
            }
        };
        let private = &self.private;
        let unsourced = self.fields.iter().filter(|field| field.options.quotes.is_none());
        let assertions = unsourced.filter_map(|field| {
            let mut suspects = may_hold_quote(field);
            suspects.retain(|ty| !types::is_generic(ty, &self.item.generics));
            let holds_quote = self.any_holds_quote(&suspects, &quote!(#private::FullDepth))?;
            Some(refuse_if(holds_quote, field.serde.ty, message))
        });
        assertions.collect()
    }

    fn quote_search(&self) -> Option<TokenStream> {
        let private = &self.private;
        let name = &self.item.ident;
        let suspects: Vec<_> = self.fields.iter().flat_map(may_hold_quote).collect();
        let holds_quote = self.any_holds_quote(&suspects, &quote!(__Depth))?;
        let (impl_generics, ty_generics, where_clause) = self.item.generics.split_for_impl();
        let mut with_depth = self.item.generics.clone();
        with_depth.params.push(parse_quote!(__Depth: #private::Depth));
        let (depth_generics, ..) = with_depth.split_for_impl();
        Some(quote! {
            impl #impl_generics #private::QuoteSearch for #name #ty_generics #where_clause {
                type Within<__Depth: #private::Depth> = Self;
            }
            impl #depth_generics #private::HoldsQuote<__Depth> for #name #ty_generics #where_clause {
                const ANSWER: bool = #holds_quote;
            }
        })
    }

    /// A constant expression, or `None` if there is no type to ask about.
    fn any_holds_quote(&self, suspects: &[&Type], depth: &TokenStream) -> Option<TokenStream> {
        let private = &self.private;
        (!suspects.is_empty()).then(|| {
            quote!(({
                use #private::Unsearchable as _;
                #(#private::QuoteIn::<#suspects, #depth>::FOUND)||*
            }))
        })
    }
}

/// The types written in the field that only rustc can tell about.
fn may_hold_quote<'a>(field: &Field<'a>) -> Vec<&'a Type> {
    if field.is_custom || types::is_phantom(field.serde.ty) {
        return Vec::new();
    }
    let is_container =
        |ty: &Type| ["Option", "Vec", "Box"].iter().any(|name| types::is_named(ty, name));
    let mut parts = types::parts(field.serde.ty);
    parts.retain(|ty| matches!(ty, Type::Path(_)) && !types::is_plain(ty) && !is_container(ty));
    parts
}
