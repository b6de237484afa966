//! What the spelling of a type tells. It picks shortcuts and spans; rustc judges the type itself.

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::visit::{self, Visit};
use syn::{GenericArgument, GenericParam, Generics, PathArguments, Type};

const SCALARS: &[&str] = &[
    "String", "bool", "char", "f32", "f64", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32",
    "u64", "usize",
];

/// The name and type arguments of a type written as one word, such as `Vec<T>`.
fn head(ty: &Type) -> Option<(String, Vec<&Type>)> {
    let Type::Path(ty) = serde_derive_internals::ungroup(ty) else { return None };
    let segment = ty.path.segments.first().filter(|_| ty.path.segments.len() == 1)?;
    let mut types = Vec::new();
    if let PathArguments::AngleBracketed(arguments) = &segment.arguments {
        for argument in &arguments.args {
            let GenericArgument::Type(ty) = argument else { return None };
            types.push(ty);
        }
    }
    ty.qself.is_none().then(|| (segment.ident.to_string(), types))
}

pub fn is_named(ty: &Type, name: &str) -> bool {
    head(ty).is_some_and(|(head, _)| head == name)
}

pub fn is_phantom(ty: &Type) -> bool {
    matches!(ty, Type::Path(ty) if crate::attrs::last_name(&ty.path) == "PhantomData")
}

/// Whether the type is built from the prelude's scalars and containers, and so needs no check.
pub fn is_plain(ty: &Type) -> bool {
    head(ty).is_some_and(|(name, arguments)| match arguments[..] {
        [] => SCALARS.contains(&name.as_str()),
        [inner] => ["Option", "Vec", "Box"].contains(&name.as_str()) && is_plain(inner),
        _ => false,
    })
}

/// The type itself, then every type written inside it.
pub fn parts(ty: &Type) -> Vec<&Type> {
    struct Parts<'a>(Vec<&'a Type>);
    impl<'a> Visit<'a> for Parts<'a> {
        fn visit_type(&mut self, ty: &'a Type) {
            self.0.push(ty);
            visit::visit_type(self, ty);
        }
    }
    let mut parts = Parts(Vec::new());
    parts.visit_type(ty);
    parts.0
}

/// Whether `name` occurs anywhere in `tokens`.
pub fn mentions(tokens: impl ToTokens, name: &Ident) -> bool {
    tokens.into_token_stream().into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == *name,
        TokenTree::Group(group) => mentions(group.stream(), name),
        _ => false,
    })
}

pub fn param_name(param: &GenericParam) -> &Ident {
    match param {
        GenericParam::Type(param) => &param.ident,
        GenericParam::Const(param) => &param.ident,
        GenericParam::Lifetime(param) => &param.lifetime.ident,
    }
}

pub fn is_generic(tokens: impl ToTokens, generics: &Generics) -> bool {
    generics.params.iter().any(|param| mentions(&tokens, param_name(param)))
}

/// A type that uses the lifetimes and types among `params`, and holds nothing.
pub fn phantom<'a>(params: impl IntoIterator<Item = &'a GenericParam>) -> TokenStream {
    let uses = params.into_iter().filter_map(|param| match param {
        GenericParam::Lifetime(syn::LifetimeParam { lifetime, .. }) => Some(quote!(&#lifetime ())),
        GenericParam::Type(syn::TypeParam { ident, .. }) => Some(quote!(fn(&#ident))),
        GenericParam::Const(_) => None,
    });
    quote!(::core::marker::PhantomData<(#(#uses,)*)>)
}

/// `generics`, with `bound` added to every type parameter.
pub fn bounded(generics: &Generics, bound: &TokenStream) -> Generics {
    let mut bounded = generics.clone();
    for param in generics.type_params() {
        let name = &param.ident;
        bounded.make_where_clause().predicates.push(syn::parse_quote!(#name: #bound));
    }
    bounded
}

/// The same tokens, which errors will now show at `span`.
pub fn located_at(tokens: impl ToTokens, span: Span) -> TokenStream {
    let moved = tokens.into_token_stream().into_iter().map(|mut token| {
        let span = token.span().located_at(span);
        if let TokenTree::Group(group) = &token {
            token = Group::new(group.delimiter(), located_at(group.stream(), span)).into();
        }
        token.set_span(span);
        token
    });
    moved.collect()
}

/// The spans of the first and last token. Stable Rust cannot join them.
pub fn ends(tokens: impl ToTokens) -> (Span, Span) {
    let mut spans = tokens.into_token_stream().into_iter().map(|token| token.span());
    let first = spans.next().unwrap_or_else(Span::call_site);
    (first, spans.last().unwrap_or(first))
}
