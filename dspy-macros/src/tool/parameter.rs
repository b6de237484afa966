//! A function's parameter as a field of its arguments.

use super::Owner;
use crate::errors::Errors;
use crate::{attrs, types};
use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use serde_derive_internals::ungroup;
use syn::ext::IdentExt;
use syn::{Attribute, GenericArgument, Pat, PatIdent, PatType, PathArguments, Type};

const LINTS: [&str; 5] = ["allow", "expect", "warn", "deny", "forbid"];

pub struct Parameter {
    /// The field's declaration. The context has none.
    pub field: Option<TokenStream>,
    /// What to pass, given `__arguments` and `__cx`.
    pub value: TokenStream,
    /// Its name, unless it is a context that is ignored with `_`.
    pub name: Option<Ident>,
}

impl Parameter {
    pub fn take(typed: &mut PatType, owner: Option<&Owner>, errors: &mut Errors) -> Option<Self> {
        let is_ours = |attr: &mut Attribute| !LINTS.iter().any(|lint| attr.path().is_ident(lint));
        let mut attrs: Vec<_> = typed.attrs.extract_if(.., is_ours).collect();
        if is_context(&typed.ty) {
            let name = match &*typed.pat {
                Pat::Ident(pattern) => Some(pattern.ident.clone()),
                _ => None,
            };
            return Some(Self { field: None, value: quote!(&__cx), name });
        }
        let Pat::Ident(PatIdent { ident, subpat: None, .. }) = &*typed.pat else {
            let message = "a model passes arguments by name, so this needs one; write `name: Type`, \
                           and take it apart in the body";
            errors.at(&typed.pat, message);
            return None;
        };
        if let Err(error) = check(&attrs, &typed.ty, owner) {
            errors.ok::<()>(Err(error));
            return None;
        }
        // The underscore is for rustc's lint, not for the model.
        if let Some(name) =
            ident.unraw().to_string().strip_prefix('_').filter(|name| !name.is_empty())
            && attrs::find(&attrs, "serde", "rename").is_none()
        {
            attrs.push(attrs::list("serde", quote!(rename = #name)));
        }
        let (ty, value) = owned(&typed.ty, ident);
        let field = quote!(#(#attrs)* #ident: #ty);
        let field = owner.map_or(field.clone(), |owner| replace_self(field, owner.ty));
        Some(Self { field: Some(field), value, name: Some(ident.clone()) })
    }
}

fn check(attrs: &[Attribute], ty: &Type, owner: Option<&Owner>) -> syn::Result<()> {
    let refuse = |culprit: &dyn ToTokens, message| Err(syn::Error::new_spanned(culprit, message));
    if let Some(cfg) = attrs.iter().find(|attr| attr.path().is_ident("cfg")) {
        return refuse(cfg, "put `cfg` on the whole tool, not on a parameter");
    }
    for part in types::parts(ty) {
        match part {
            Type::ImplTrait(_) => {
                let message = "a tool has one schema, so it cannot be generic; use a concrete type";
                return refuse(part, message);
            }
            Type::Reference(reference) if reference.mutability.is_some() => {
                let message = "the model would not see a change to its argument; take it by value, \
                               or keep the state in a `#[toolset]`";
                return refuse(part, message);
            }
            _ => {}
        }
    }
    if owner.is_some_and(|owner| types::is_generic(ty, owner.generics)) {
        return refuse(ty, "an argument's type cannot depend on the toolset's type parameters");
    }
    Ok(())
}

fn is_context(ty: &Type) -> bool {
    matches!(ungroup(ty), Type::Reference(reference) if is_called(&reference.elem, "Context"))
}

fn is_called(ty: &Type, name: &str) -> bool {
    matches!(ungroup(ty), Type::Path(ty) if attrs::last_name(&ty.path) == name)
}

/// The type to decode, and how to pass it as the type that the function takes.
fn owned(ty: &Type, field: &Ident) -> (TokenStream, TokenStream) {
    let value = quote!(__arguments.#field);
    if let Some((owned, _)) = referent(ty) {
        return (owned, quote!(&#value));
    }
    match option_of(ty).and_then(referent) {
        Some((owned, true)) => (quote!(Option<#owned>), quote!(#value.as_deref())),
        Some((owned, false)) => (quote!(Option<#owned>), quote!(#value.as_ref())),
        None => (ty.to_token_stream(), value),
    }
}

/// What owns a reference's target, and whether that is another type, which derefs to it.
fn referent(ty: &Type) -> Option<(TokenStream, bool)> {
    let Type::Reference(reference) = ungroup(ty) else { return None };
    if reference.lifetime.as_ref().is_some_and(|lifetime| lifetime.ident == "static") {
        return None;
    }
    Some(match ungroup(&reference.elem) {
        Type::Slice(syn::TypeSlice { elem, .. }) => (quote!(Vec<#elem>), true),
        elem if is_called(elem, "str") => (quote!(String), true),
        elem if is_called(elem, "Path") => (quote!(<#elem as ::std::borrow::ToOwned>::Owned), true),
        elem => (elem.to_token_stream(), false),
    })
}

fn option_of(ty: &Type) -> Option<&Type> {
    let Type::Path(path) = ungroup(ty) else { return None };
    let segment = path.path.segments.last().filter(|segment| segment.ident == "Option")?;
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return None };
    match arguments.args.first()? {
        GenericArgument::Type(inner) => Some(inner),
        _ => None,
    }
}

/// Among the arguments' fields, `Self` would be their own struct.
fn replace_self(tokens: TokenStream, ty: &Type) -> TokenStream {
    let replace = |token| match token {
        TokenTree::Ident(ident) if ident == "Self" => ty.to_token_stream(),
        TokenTree::Group(old) => {
            let mut new = Group::new(old.delimiter(), replace_self(old.stream(), ty));
            new.set_span(old.span());
            new.into_token_stream()
        }
        other => other.into(),
    };
    tokens.into_iter().map(replace).collect()
}
