//! Looks into attributes that belong to others: serde's, schemars' and `derive`.

use proc_macro2::{Delimiter, Ident, Span, TokenStream, TokenTree};
use syn::punctuated::Punctuated;
use syn::{
    AttrStyle, Attribute, Data, Expr, Field, Lit, LitStr, MacroDelimiter, Meta, MetaList, Path,
    Token,
};

/// `#[name(tokens)]`, built without the cost of parsing it.
pub fn list(name: &str, tokens: TokenStream) -> Attribute {
    let path = Ident::new(name, Span::call_site()).into();
    let delimiter = MacroDelimiter::Paren(Default::default());
    Attribute {
        pound_token: Default::default(),
        style: AttrStyle::Outer,
        bracket_token: Default::default(),
        meta: Meta::List(MetaList { path, delimiter, tokens }),
    }
}

/// The entries of every `#[name(..)]`. Malformed ones are left for their owner to report.
pub fn entries(attrs: &[Attribute], name: &str) -> Vec<Meta> {
    attrs
        .iter()
        .filter(|attr| attr.path().is_ident(name))
        .flat_map(|attr| attr.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated))
        .flatten()
        .collect()
}

/// The entry `key` of `#[name(..)]`.
pub fn find(attrs: &[Attribute], name: &str, key: &str) -> Option<Meta> {
    entries(attrs, name).into_iter().find(|meta| meta.path().is_ident(key))
}

/// Whether `#[name(..)]` has any of these entries.
pub fn has(attrs: &[Attribute], name: &str, keys: &[&str]) -> bool {
    entries(attrs, name).iter().any(|meta| keys.iter().any(|key| meta.path().is_ident(key)))
}

/// The string in `#[name(key = "..")]`.
pub fn string(attrs: &[Attribute], name: &str, key: &str) -> Option<LitStr> {
    string_literal(&find(attrs, name, key)?.require_name_value().ok()?.value).cloned()
}

/// The literal that `expr` is, also when a `macro_rules` fragment wraps it.
pub fn literal(expr: &Expr) -> Option<&Lit> {
    match expr {
        Expr::Lit(expr) => Some(&expr.lit),
        Expr::Group(group) => literal(&group.expr),
        _ => None,
    }
}

pub fn string_literal(expr: &Expr) -> Option<&LitStr> {
    match literal(expr)? {
        Lit::Str(text) => Some(text),
        _ => None,
    }
}

/// A path, bare or in quotes as serde has it.
pub fn path(expr: &Expr) -> Option<Path> {
    match expr {
        Expr::Path(expr) => Some(expr.path.clone()),
        Expr::Group(group) => path(&group.expr),
        _ => string_literal(expr)?.parse().ok(),
    }
}

pub fn last_name(path: &Path) -> String {
    path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default()
}

/// Whether serde's or schemars' derive reads this attribute.
pub fn is_wire(attr: &Attribute) -> bool {
    attr.path().is_ident("serde") || attr.path().is_ident("schemars")
}

/// The fields of a struct, or of all variants in order.
pub fn fields_mut(data: &mut Data) -> Vec<&mut Field> {
    match data {
        Data::Struct(data) => data.fields.iter_mut().collect(),
        Data::Enum(data) => data.variants.iter_mut().flat_map(|v| &mut v.fields).collect(),
        Data::Union(data) => data.fields.named.iter_mut().collect(),
    }
}

/// Filters the attributes of an item, its variants and its fields.
pub fn retain(item: &mut syn::DeriveInput, mut keep: impl FnMut(&Attribute) -> bool) {
    item.attrs.retain(&mut keep);
    if let Data::Enum(data) = &mut item.data {
        data.variants.iter_mut().for_each(|variant| variant.attrs.retain(&mut keep));
    }
    fields_mut(&mut item.data).into_iter().for_each(|field| field.attrs.retain(&mut keep));
}

/// Whether any attribute within `tokens` is `cfg` or `cfg_attr`.
pub fn has_cfg(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| {
        let TokenTree::Group(group) = token else { return false };
        let is_cfg = matches!(
            group.stream().into_iter().next(),
            Some(TokenTree::Ident(name)) if name == "cfg" || name == "cfg_attr"
        );
        (is_cfg && group.delimiter() == Delimiter::Bracket) || has_cfg(group.stream())
    })
}
