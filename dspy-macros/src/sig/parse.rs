use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Attribute, Error, Meta, Result, Token, Type, Visibility, parse_quote_spanned};

const EXAMPLE: &str = "`sig!(Qa: question, context: Vec<String> -> answer)`";

/// Everything before the first colon.
pub struct Head {
    /// The contents of a `#[signature(..)]` among the attributes.
    pub args: TokenStream,
    pub attrs: Vec<Attribute>,
    pub vis: Visibility,
    pub name: Ident,
}

fn malformed(span: Span, problem: &str) -> Error {
    Error::new(span, format!("{problem}, as in {EXAMPLE}"))
}

pub fn head(input: ParseStream) -> Result<Head> {
    let mut attrs = Attribute::parse_outer(input)?;
    let options = attrs.extract_if(.., |attr| attr.path().is_ident("signature"));
    let lists = options.filter_map(|attr| match attr.meta {
        Meta::List(list) => Some(list.tokens),
        _ => None,
    });
    let args = quote!(#(#lists),*);
    let vis = input.parse()?;
    if input.peek(syn::LitStr) {
        return Err(malformed(input.span(), "write the signature with a name and no quotes"));
    }
    let unnamed = |span| malformed(span, "start with the signature's name and a colon");
    let name: Ident = input.parse().map_err(|error| unnamed(error.span()))?;
    if input.peek(Token![->]) || input.peek(Token![,]) {
        return Err(unnamed(name.span()));
    }
    Ok(Head { args, attrs, vis, name })
}

/// The fields after the name, each marked `#[input]` or `#[output]`.
pub fn fields(input: ParseStream, name: &Ident) -> Result<Vec<TokenStream>> {
    if input.parse::<Option<Token![:]>>()?.is_none() {
        return Err(malformed(name.span(), "put a colon after the signature's name"));
    }
    let (mut fields, last) = side(input, &quote!(#[input]))?;
    let Some(arrow) = input.parse::<Option<Token![->]>>()? else {
        return Err(malformed(
            last.unwrap_or(name.span()),
            "add `->` and the outputs after the inputs",
        ));
    };
    let (outputs, _) = side(input, &quote!(#[output]))?;
    if !input.is_empty() {
        let second: Token![->] = input.parse()?;
        return Err(Error::new_spanned(
            second,
            "a signature has one `->`; separate outputs with commas",
        ));
    }
    if outputs.is_empty() {
        return Err(Error::new_spanned(
            arrow,
            format!("add an output after `->`, as in {EXAMPLE}"),
        ));
    }
    fields.extend(outputs);
    Ok(fields)
}

/// The fields up to `->` or the end, and the span of the last one's name.
fn side(input: ParseStream, mark: &TokenStream) -> Result<(Vec<TokenStream>, Option<Span>)> {
    let is_over = || input.is_empty() || input.peek(Token![->]);
    let mut fields = Vec::new();
    let mut last = None;
    while !is_over() {
        let attrs = Attribute::parse_outer(input)?;
        let name = field_name(input)?;
        let ty: Type = match input.parse::<Option<Token![:]>>()? {
            Some(colon) if is_over() || input.peek(Token![,]) => {
                return Err(Error::new_spanned(
                    colon,
                    "add a type, or remove the colon for a `String`",
                ));
            }
            Some(_) => input.parse()?,
            None => parse_quote_spanned!(name.span()=> String),
        };
        fields.push(quote!(#mark #(#attrs)* #name: #ty));
        last = Some(name.span());
        if !is_over() && input.parse::<Option<Token![,]>>()?.is_none() {
            return Err(malformed(
                input.span(),
                "expected `,` between fields or `->` before the outputs",
            ));
        }
    }
    Ok((fields, last))
}

fn field_name(input: ParseStream) -> Result<Ident> {
    input.parse().map_err(|error| match Ident::parse_any(input) {
        Ok(word) => Error::new(
            word.span(),
            format!("`{word}` is a keyword; write `r#{word}` or another name"),
        ),
        Err(_) => malformed(error.span(), "expected a field's name"),
    })
}
