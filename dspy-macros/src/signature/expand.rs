//! Turns a signature into its marker, its two structs and the `Signature` impl.

use super::args::Args;
use super::prompt;
use super::sides::Sides;
use crate::contract::{self, Role, Settings};
use crate::errors::Errors;
use crate::{attrs, docs, types};
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{
    Data, DataStruct, DeriveInput, Field, Fields, FieldsNamed, GenericParam, Generics, Visibility,
    parse_quote,
};

pub fn signature(
    item: &DeriveInput,
    sides: Sides,
    mut args: Args,
    errors: &mut Errors,
) -> TokenStream {
    for clone in args.no_derive.extract_if(.., |name| name == "Clone") {
        errors.at(
            clone,
            "a signature's inputs and outputs must be `Clone`; remove it from `no_derive`",
        );
    }
    let input = side(item, "Input", sides.inputs);
    let output = side(item, "Output", sides.outputs);
    let input_ty = type_of(&input);
    let output_ty = type_of(&output);
    let is_on_a_side = |param: &GenericParam| {
        let mut used = input.generics.params.iter().chain(&output.generics.params);
        used.any(|used| types::param_name(used) == types::param_name(param))
    };
    let sides_tell_signature = item.generics.params.iter().all(is_on_a_side);
    let input = contract::expand(input, &args.settings(Role::Input), errors);
    let output_settings = Settings { inputs: &input.fields, ..args.settings(Role::Output) };
    let output = contract::expand(output, &output_settings, errors);

    let prompt = args.prompt.as_ref().map(|template| {
        let text = prompt::compile(&template.value, &input.fields, &output.fields, errors);
        quote!(const PROMPT: ::core::option::Option<&'static str> = ::core::option::Option::Some(#text);)
    });
    let check = args.check.as_ref().map(|check| {
        let result = quote!(::core::result::Result<(), ::std::string::String>);
        quote! {
            fn check(__input: &#input_ty, __output: &#output_ty) -> #result {
                let __rule: fn(&#input_ty, &#output_ty) -> #result = #check;
                __rule(__input, __output)
            }
        }
    });

    let name = &item.ident;
    let krate = &args.krate;
    let mut generics = item.generics.clone();
    if !generics.params.is_empty() {
        let (_, own_generics, _) = item.generics.split_for_impl();
        let bounds = quote! {
            #krate::serde::Serialize + #krate::serde::de::DeserializeOwned
                + #krate::schemars::JsonSchema + ::core::clone::Clone
                + ::core::marker::Send + ::core::marker::Sync + 'static
        };
        generics.make_where_clause().predicates.extend::<[syn::WherePredicate; 3]>([
            parse_quote!(#name #own_generics: 'static),
            parse_quote!(#input_ty: #bounds),
            parse_quote!(#output_ty: #bounds),
        ]);
    }
    let (impl_generics, ty_generics, where_clause) = generics.split_for_impl();
    let instruction = docs::text(&item.attrs).unwrap_or_else(|| quote!(""));
    let label = name.unraw().to_string();
    let marker = marker(item);
    let output_of = sides_tell_signature.then(|| {
        quote! {
            #[diagnostic::do_not_recommend]
            impl #impl_generics #krate::OutputOf<#input_ty> for #output_ty #where_clause {
                type Signature = #name #ty_generics;
            }
        }
    });
    let input = input.tokens;
    let output = output.tokens;
    quote! {
        #marker
        #input
        #output
        #output_of
        #[diagnostic::do_not_recommend]
        impl #impl_generics #krate::Signature for #name #ty_generics #where_clause {
            type Input = #input_ty;
            type Output = #output_ty;
            const NAME: &'static str = #label;
            const INSTRUCTION: &'static str = #instruction;
            #prompt
            #check
        }
    }
}

fn marker(item: &DeriveInput) -> TokenStream {
    let DeriveInput { vis, ident, generics, .. } = item;
    let is_kept = |attr: &&syn::Attribute| {
        ["doc", "allow", "deprecated"].iter().any(|name| attr.path().is_ident(name))
    };
    let attrs = item.attrs.iter().filter(is_kept);
    let phantom = types::phantom(&generics.params);
    let body = (!generics.params.is_empty()).then(|| quote!((#phantom)));
    let where_clause = &generics.where_clause;
    quote! {
        #(#attrs)*
        #[derive(::core::fmt::Debug, ::core::clone::Clone, ::core::marker::Copy)]
        #vis struct #ident #generics #body #where_clause;
    }
}

/// The struct that holds one side's fields.
fn side(item: &DeriveInput, suffix: &str, mut fields: Vec<Field>) -> DeriveInput {
    for field in &mut fields {
        field.vis = Visibility::Public(Default::default());
    }
    let name: Ident = format_ident!("{}{suffix}", item.ident);
    let doc = format!("The {}s of [`{}`].", suffix.to_lowercase(), item.ident.unraw());
    let attrs = item
        .attrs
        .iter()
        .filter(|attr| !attr.path().is_ident("doc") && !attr.path().is_ident("deprecated"));
    let generics = used_generics(&item.generics, &fields);
    // A field's doc comment is part of the prompt, so no lint should force one.
    let mut own = vec![parse_quote!(#[doc = #doc]), attrs::list("allow", quote!(missing_docs))];
    own.extend(attrs.cloned());
    let fields = Fields::Named(FieldsNamed {
        brace_token: Default::default(),
        named: fields.into_iter().collect(),
    });
    let data =
        Data::Struct(DataStruct { struct_token: Default::default(), fields, semi_token: None });
    DeriveInput { attrs: own, vis: item.vis.clone(), ident: name, generics, data }
}

fn type_of(item: &DeriveInput) -> TokenStream {
    let (name, (_, ty_generics, _)) = (&item.ident, item.generics.split_for_impl());
    quote!(#name #ty_generics)
}

/// The parameters that `fields` use, with the bounds that name no others.
fn used_generics(all: &Generics, fields: &[Field]) -> Generics {
    let is_used = |param: &GenericParam| {
        let name = types::param_name(param);
        fields.iter().any(|field| {
            // A const parameter may appear only in a constraint.
            let in_options =
                matches!(param, GenericParam::Const(_)) && types::mentions(field, name);
            in_options || types::mentions(&field.ty, name)
        })
    };
    let (used, unused): (Vec<_>, Vec<_>) = all.params.iter().cloned().partition(is_used);
    let unused = Generics { params: unused.into_iter().collect(), ..Generics::default() };
    let mut generics = Generics { params: used.into_iter().collect(), ..Generics::default() };
    for param in generics.type_params_mut() {
        let bounds = std::mem::take(&mut param.bounds).into_iter();
        param.bounds = bounds.filter(|bound| !types::is_generic(bound, &unused)).collect();
    }
    let predicates = all.where_clause.iter().flat_map(|clause| &clause.predicates);
    let predicates = predicates.filter(|predicate| !types::is_generic(predicate, &unused));
    generics.make_where_clause().predicates.extend(predicates.cloned());
    generics
}
