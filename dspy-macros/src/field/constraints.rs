//! Expands constraints into schema transforms, whose bounds let rustc judge the field's type.

use super::validate::{Number, out_of_order};
use super::{FieldOptions, Keyed, Limits};
use crate::errors::refuse_if;
use crate::types::{is_generic, located_at, mentions};
use proc_macro2::{Ident, Literal, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{Expr, Generics};

/// The code for one field's constraints.
#[derive(Default)]
pub struct Constraints {
    /// Expressions that implement `schemars::transform::Transform`.
    pub transforms: Vec<TokenStream>,
    /// Constants that the transforms use, and assertions.
    pub items: TokenStream,
}

impl FieldOptions {
    /// The constraints of a field of type `ty`. `id` is unique among the fields of one item.
    pub fn constraints(
        &self,
        id: usize,
        ty: &TokenStream,
        generics: &Generics,
        private: &TokenStream,
    ) -> Constraints {
        let mut out = Constraints::default();
        let ty_at = |key: &Ident| located_at(ty, key.span());

        if let Some(key) = self.range.key() {
            let number = ty_at(key);
            let mut range = quote!(#private::range::<#number>());
            // One constant, so that a type that is not a number is reported once.
            let name = format_ident!("__RANGE_{id}").into_token_stream();
            let assertions = self.range.assert_within(&name, generics, private);
            if !assertions.is_empty() && !is_generic(ty, generics) {
                out.items.extend(quote!(const #name: #private::Range = #range; #assertions));
                range = name;
            }
            let (min, max) = self.range.arguments(|value| {
                let value = exact(value);
                quote!(#private::Number::number(#value))
            });
            out.transforms.push(quote!(#range.narrowed(#min, #max)));
            out.items.extend(self.range.assert_order(generics, private));
        }
        if let Some(key) = self.length.key() {
            let ty = ty_at(key);
            let (min, max) = self.length.arguments(Expr::to_token_stream);
            out.transforms.push(quote!(#private::length::<#ty>(#min, #max)));
            out.items.extend(self.length.assert_order(generics, private));
        }
        if let Some(key) = &self.unique {
            let ty = ty_at(key);
            out.transforms.push(quote!(#private::unique::<#ty>()));
        }
        if let Some(Keyed { key, value }) = &self.pattern {
            let ty = ty_at(key);
            out.transforms.push(quote!(#private::pattern::<#ty>(#value)));
        }
        out
    }
}

impl Limits {
    fn key(&self) -> Option<&Ident> {
        self.min.as_ref().or(self.max.as_ref()).map(|limit| &limit.key)
    }

    fn arguments(&self, convert: impl Fn(&Expr) -> TokenStream) -> (TokenStream, TokenStream) {
        let argument = |limit: &Option<Keyed<Expr>>| match limit {
            Some(limit) => {
                let value = convert(&limit.value);
                quote!(::core::option::Option::Some(#value))
            }
            None => quote!(::core::option::Option::None),
        };
        (argument(&self.min), argument(&self.max))
    }

    /// Asserts `min <= max` where one is a constant. Two literals were compared already.
    fn assert_order(&self, generics: &Generics, private: &TokenStream) -> Option<TokenStream> {
        let min = self.min.as_ref()?;
        let max = self.max.as_ref()?;
        if Number::of(&min.value).is_some() && Number::of(&max.value).is_some() {
            return None;
        }
        let low = constant(&min.value, generics, private)?;
        let high = constant(&max.value, generics, private)?;
        Some(refuse_if(quote!(#low.exceeds(#high)), &min.value, &out_of_order(min, max)))
    }

    /// Asserts that the limits leave some value of the type.
    fn assert_within(
        &self,
        range: &TokenStream,
        generics: &Generics,
        private: &TokenStream,
    ) -> TokenStream {
        let mut assertions = TokenStream::new();
        for (limit, test, side) in [
            (&self.min, quote!(is_below), "above the largest"),
            (&self.max, quote!(is_above), "below the smallest"),
        ] {
            let Some(Keyed { key, value }) = limit else { continue };
            // Every type reaches these, which are most bounds, so spare rustc the evaluation.
            let is_usual = |n: f64| if key == "min" { n <= 127.0 } else { n >= 1.0 };
            if Number::of(value).map(Number::as_f64).is_some_and(is_usual) {
                continue;
            }
            let Some(limit) = constant(value, generics, private) else { continue };
            let message = format!(
                "`{key}` is {side} value of the field's type; change the bound or widen the type"
            );
            assertions.extend(refuse_if(quote!(#range.#test(#limit)), value, &message));
        }
        assertions
    }
}

/// A literal with a type wide enough to hold it, or else the expression itself.
fn exact(value: &Expr) -> TokenStream {
    match Number::of(value) {
        Some(Number::Integer(value)) => Literal::i128_suffixed(value).into_token_stream(),
        Some(Number::Float(value)) => Literal::f64_suffixed(value).into_token_stream(),
        None => value.to_token_stream(),
    }
}

/// The limit as a `Bound` in a constant, which cannot name `Self` or a generic parameter.
fn constant(value: &Expr, generics: &Generics, private: &TokenStream) -> Option<TokenStream> {
    let is_generic = is_generic(value, generics) || mentions(value, &format_ident!("Self"));
    let value = exact(value);
    (!is_generic).then(|| quote!(#private::Bound::new((#value) as i128, (#value) as f64)))
}
