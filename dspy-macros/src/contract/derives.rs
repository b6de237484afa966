//! Merges the user's derives with ours, and writes the standard traits where a derive cannot.

use super::{Contract, Field, Role};
use crate::{attrs, types};
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use serde_derive_internals::ast::{self, Style};
use syn::ext::IdentExt;
use syn::{Ident, Path};

/// The standard traits that a contract gets; the last three only when it is a fieldless enum.
pub const DERIVED: [&str; 6] = ["Debug", "Clone", "PartialEq", "Copy", "Eq", "Hash"];
const WIRE: [&str; 3] = ["Serialize", "Deserialize", "JsonSchema"];

/// Whether the derive is the standard library's, serde's or schemars'.
pub fn is_known_derive(path: &Path) -> bool {
    let known = [&DERIVED[..], &WIRE, &["Default", "PartialOrd", "Ord"]].concat();
    known.contains(&attrs::last_name(path).as_str())
}

fn std_path(name: &str) -> TokenStream {
    let module = match name {
        "Debug" => quote!(fmt),
        "Clone" => quote!(clone),
        "Copy" => quote!(marker),
        "Hash" => quote!(hash),
        _ => quote!(cmp),
    };
    let name = format_ident!("{name}");
    quote!(::core::#module::#name)
}

/// The struct itself, or one variant.
struct Form<'a> {
    path: TokenStream,
    name: &'a Ident,
    style: Style,
    fields: Vec<&'a Field<'a>>,
}

impl Form<'_> {
    fn bindings(&self, prefix: &str) -> Vec<Ident> {
        self.fields.iter().map(|field| format_ident!("__{prefix}{}", field.id)).collect()
    }

    /// `Self::Variant { a: x, .. }`, which is a pattern or an expression for every style.
    fn with(&self, values: &[impl ToTokens]) -> TokenStream {
        let path = &self.path;
        let members = self.fields.iter().map(|field| &field.serde.member);
        quote!(#path { #(#members: #values),* })
    }
}

impl Contract<'_> {
    fn users_derives(&self) -> Vec<Path> {
        attrs::entries(&self.item.attrs, "derive").iter().map(|meta| meta.path().clone()).collect()
    }

    pub(super) fn users_derive(&self, name: &str) -> Option<Path> {
        self.users_derives().into_iter().find(|path| attrs::last_name(path) == name)
    }

    /// Whether a derive from another crate may want to read the serde attributes.
    pub(super) fn has_foreign_derive(&self) -> bool {
        !self.users_derives().iter().all(is_known_derive)
    }

    /// The standard traits that are ours to implement.
    fn std_traits(&self) -> Vec<&'static str> {
        let is_off = |name: &str| self.settings.no_derive.iter().any(|off| off == name);
        let lacks_supertrait = |name: &str| match name {
            "Copy" => is_off("Clone"),
            "Eq" | "Hash" => is_off("PartialEq"),
            _ => false,
        };
        let names = &DERIVED[..if self.is_fieldless_enum() { 6 } else { 3 }];
        let is_ours = |name: &&str| {
            !is_off(name) && !lacks_supertrait(name) && self.users_derive(name).is_none()
        };
        names.iter().copied().filter(is_ours).collect()
    }

    fn is_plain(&self) -> bool {
        self.fields.iter().all(|field| types::is_plain(field.serde.ty))
    }

    pub(super) fn real_derives(&self) -> Vec<TokenStream> {
        let ours = self.std_traits().into_iter().filter(|_| self.is_plain());
        let theirs = self.users_derives().into_iter();
        let theirs = theirs.filter(|path| !WIRE.contains(&attrs::last_name(path).as_str()));
        ours.map(std_path).chain(theirs.map(Path::into_token_stream)).collect()
    }

    /// The impls of the wire's traits: ours, and the attribute that derives the rest on the twin.
    pub(super) fn wire_traits(&self) -> TokenStream {
        let krate = self.settings.krate;
        let reader = self.label_reader();
        let is_derived = |name: &&str| match *name {
            "Serialize" => self.settings.role != Role::Arguments,
            "Deserialize" => reader.is_none(),
            _ => true,
        };
        let derives = WIRE.into_iter().filter(is_derived).map(|name| {
            let module = if name == "JsonSchema" { quote!(schemars) } else { quote!(serde) };
            let ident = format_ident!("{name}");
            // The user's own path where there is one, so that their import stays in use.
            self.users_derive(name).map_or(quote!(#krate::#module::#ident), Path::into_token_stream)
        });
        quote!(#reader #[derive(#(#derives),*)])
    }

    /// Only plain fields surely hold no predictor. Any other type may have one that serde skips.
    pub(super) fn parameters(&self) -> Option<TokenStream> {
        if self.users_derive("Parameters").is_some() || !self.is_plain() {
            return None;
        }
        let name = &self.item.ident;
        let krate = self.settings.krate;
        let (impl_generics, ty_generics, where_clause) = self.item.generics.split_for_impl();
        let methods = crate::parameters::methods(krate, &TokenStream::new(), &TokenStream::new());
        Some(quote! {
            #[diagnostic::do_not_recommend]
            impl #impl_generics #krate::Parameters for #name #ty_generics #where_clause { #methods }
        })
    }

    /// The built-in derives read the real fields, and would each repeat an error in a field's type.
    pub(super) fn std_impls(&self) -> TokenStream {
        if self.is_plain() {
            return TokenStream::new();
        }
        let forms = self.forms();
        let impls = self.std_traits().into_iter().map(|name| {
            let method = match name {
                "Debug" => self.debug(&forms),
                "Clone" => self.clone_method(&forms),
                _ => self.eq(&forms),
            };
            let path = std_path(name);
            let name = &self.item.ident;
            let generics = self.bounded_by(&path);
            let (impl_generics, ty_generics, where_clause) = generics.split_for_impl();
            quote! {
                #[automatically_derived]
                impl #impl_generics #path for #name #ty_generics #where_clause { #method }
            }
        });
        impls.collect()
    }

    /// The bounds that a built-in derive would add: on each parameter, and on each `T::Item`.
    fn bounded_by(&self, bound: &TokenStream) -> syn::Generics {
        let mut generics = types::bounded(&self.item.generics, bound);
        for ty in self.fields.iter().flat_map(|field| types::parts(field.serde.ty)) {
            if let syn::Type::Path(path) = ty
                && (path.qself.is_some() || path.path.segments.len() > 1)
                && types::is_generic(
                    path.qself.as_ref().map_or_else(
                        || path.path.segments[0].ident.to_token_stream(),
                        |qself| qself.ty.to_token_stream(),
                    ),
                    &self.item.generics,
                )
            {
                generics.make_where_clause().predicates.push(syn::parse_quote!(#ty: #bound));
            }
        }
        generics
    }

    fn forms(&self) -> Vec<Form<'_>> {
        if let ast::Data::Struct(style, _) = self.serde.data {
            let fields = self.fields.iter().collect();
            return vec![Form { path: quote!(Self), name: &self.item.ident, style, fields }];
        }
        let forms = self.variants().iter().map(|variant| {
            let name = &variant.ident;
            let fields = self.fields_of(&variant.fields);
            Form { path: quote!(Self::#name), name, style: variant.style, fields }
        });
        forms.collect()
    }

    fn debug(&self, forms: &[Form]) -> TokenStream {
        let private = &self.private;
        let arms = forms.iter().map(|form| {
            let name = form.name.unraw().to_string();
            let values = form.bindings("a");
            let start = match form.style {
                Style::Struct => quote!(debug_struct),
                _ => quote!(debug_tuple),
            };
            let fields = form.fields.iter().zip(&values).map(|(field, value)| {
                let label = field.ident().map(|i| i.unraw().to_string()).into_iter();
                let ty = field.ty();
                quote!(.field(#(#label,)* #private::debug::<#ty>(#value)))
            });
            let pattern = form.with(&values);
            quote!(#pattern => __f.#start(#name) #(#fields)* .finish(),)
        });
        quote! {
            fn fmt(&self, __f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                match self { #(#arms)* }
            }
        }
    }

    fn clone_method(&self, forms: &[Form]) -> TokenStream {
        let private = &self.private;
        let arms = forms.iter().map(|form| {
            let values = form.bindings("a");
            let clones = form.fields.iter().zip(&values).map(|(field, value)| {
                let ty = field.ty();
                quote!(#private::clone::<#ty>(#value))
            });
            let pattern = form.with(&values);
            let copy = form.with(&clones.collect::<Vec<_>>());
            quote!(#pattern => #copy,)
        });
        quote!(fn clone(&self) -> Self { match self { #(#arms)* } })
    }

    fn eq(&self, forms: &[Form]) -> TokenStream {
        let private = &self.private;
        let arms = forms.iter().map(|form| {
            let ours = form.bindings("a");
            let theirs = form.bindings("b");
            let left = form.with(&ours);
            let right = form.with(&theirs);
            let types = form.fields.iter().map(|field| field.ty());
            quote!((#left, #right) => true #(&& #private::eq::<#types>(#ours, #theirs))*,)
        });
        let otherwise = (forms.len() > 1).then(|| quote!(_ => false,));
        quote! {
            fn eq(&self, __other: &Self) -> bool {
                match (self, __other) { #(#arms)* #otherwise }
            }
        }
    }
}
