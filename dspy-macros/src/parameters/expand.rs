use super::parse::Program;
use crate::types;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{DeriveInput, Generics, Member, parse_quote};

pub fn parameters(item: &DeriveInput, program: &Program) -> TokenStream {
    let name = &item.ident;
    let krate = &program.krate;
    let generics = bounds(item, program);
    let (impl_generics, ty_generics, where_clause) = generics.split_for_impl();
    let methods =
        methods(krate, &body(program, &quote!(visit)), &body(program, &quote!(visit_mut)));
    quote! {
        #[automatically_derived]
        impl #impl_generics #krate::Parameters for #name #ty_generics #where_clause {
            #methods

            fn clone_if_possible(&self) -> ::core::option::Option<Self> {
                use #krate::__private::TryClone as _;
                (&&#krate::__private::CloneProbe(self)).try_clone()
            }
        }
    }
}

/// The trait's two methods, with these bodies.
pub fn methods(krate: &syn::Path, visit: &TokenStream, visit_mut: &TokenStream) -> TokenStream {
    quote! {
        fn visit<'__a>(
            &'__a self,
            __path: &str,
            __visit: &mut dyn ::core::ops::FnMut(&str, &'__a #krate::Predictor),
        ) { #visit }

        fn visit_mut(
            &mut self,
            __path: &str,
            __visit: &mut dyn ::core::ops::FnMut(&str, &mut #krate::Predictor),
        ) { #visit_mut }
    }
}

fn body(Program { krate, forms }: &Program, method: &TokenStream) -> TokenStream {
    let arms = forms.iter().filter(|form| !form.fields.is_empty()).map(|form| {
        let values: Vec<_> =
            (0..form.fields.len()).map(|at| format_ident!("__field{at}")).collect();
        let visits = form.fields.iter().zip(&values).map(|((member, ty), value)| {
            let name = match member {
                Member::Named(name) => name.unraw().to_string(),
                Member::Unnamed(position) => position.index.to_string(),
            };
            quote!(#krate::__private::part::<#ty>(#name).#method(#value, __path, __visit);)
        });
        let path = &form.path;
        let members = form.fields.iter().map(|(member, _)| member);
        quote!(if let #path { #(#members: #values,)* .. } = self { #(#visits)* })
    });
    arms.collect()
}

/// Bounds the fields' types and not the parameters: `Predict<S>` asks nothing of `S`.
fn bounds(item: &DeriveInput, Program { krate, forms }: &Program) -> Generics {
    let mut generics = item.generics.clone();
    for (_, ty) in forms.iter().flat_map(|form| &form.fields) {
        // A bound on a type that contains the item would depend on itself.
        let is_recursive =
            types::mentions(ty, &item.ident) || types::mentions(ty, &format_ident!("Self"));
        if !is_recursive
            && item.generics.type_params().any(|param| types::mentions(ty, &param.ident))
        {
            generics.make_where_clause().predicates.push(parse_quote!(#ty: #krate::Parameters));
        }
    }
    generics
}
