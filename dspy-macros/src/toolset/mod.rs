//! `#[toolset]`: an `impl` block whose `#[tool]` methods share one value.

use crate::errors::Errors;
use crate::tool::{Args, Owner, ToolFn, misplaced};
use crate::{attrs, contract};
use proc_macro2::TokenStream;
use quote::quote;
use syn::spanned::Spanned;
use syn::{Attribute, ImplItem, ImplItemFn, ItemImpl, Meta, Type, parse_quote_spanned};

struct Method {
    tool: ToolFn,
    cfgs: Vec<Attribute>,
}

pub fn attribute(args: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut block) = syn::parse2::<ItemImpl>(item.clone()) else {
        return misplaced(item, "`#[toolset]` goes on the `impl` block that has the tools");
    };
    let mut errors = Errors::default();
    let args = Args::parse(args, &mut errors);
    let approval = args.needs_approval.as_ref().map(|(key, _)| key);
    for key in approval.into_iter().chain(&args.safe_to_repeat) {
        errors.at(key, format!("`{key}` is about one tool; put it in that method's `#[tool(..)]`"));
    }
    let prefix = prefix(&args, &block.self_ty, &mut errors);
    let owner = Owner { prefix: &prefix, ty: &block.self_ty, generics: &block.generics };
    let methods = block.items.iter_mut().filter_map(|item| match item {
        ImplItem::Fn(method) => take_method(method, &owner, &mut errors),
        _ => None,
    });
    let methods: Vec<_> = methods.collect();
    if methods.is_empty() {
        errors
            .at(owner.ty, "this toolset has no tools; mark each method that is one with `#[tool]`");
    }
    check_distinct(&methods, &mut errors);
    let toolset = expand(&block, &methods, &args.krate, &mut errors);
    quote!(#errors #block #toolset)
}

fn prefix(args: &Args, ty: &Type, errors: &mut Errors) -> String {
    let (prefix, culprit) = match (&args.name, serde_derive_internals::ungroup(ty)) {
        (Some(name), _) => (name.value(), quote!(#name)),
        (None, Type::Path(path)) if let Some(segment) = path.path.segments.last() => {
            let name = contract::snake_case(&segment.ident);
            (name.strip_suffix("_toolset").unwrap_or(&name).to_owned(), quote!(#ty))
        }
        (None, _) => (String::new(), quote!(#ty)),
    };
    let Some(fault) = Args::name_fault(&prefix) else { return prefix };
    let message = format!(
        "providers reject a tool's name that starts with {prefix:?}: {fault}; give another in \
         `#[toolset(name = \"..\")]`"
    );
    errors.at(culprit, message);
    "toolset".into()
}

fn take_method(method: &mut ImplItemFn, owner: &Owner, errors: &mut Errors) -> Option<Method> {
    let marks = method.attrs.extract_if(.., |attr| attrs::last_name(attr.path()) == "tool");
    let options = match marks.last()?.meta {
        Meta::Path(_) => TokenStream::new(),
        Meta::List(list) => list.tokens,
        Meta::NameValue(pair) => {
            errors.at(pair.value, "options go in parentheses, as in `#[tool(name = \"search\")]`");
            TokenStream::new()
        }
    };
    let args = Args::parse(options, errors);
    let tool = ToolFn::take(&method.attrs, &mut method.sig, &args, Some(owner), errors);
    let cfgs = method.attrs.iter().filter(|attr| attr.path().is_ident("cfg")).cloned().collect();
    Some(Method { tool, cfgs })
}

/// Two under `cfg` may be alternatives. If they are not, the agent that gets them refuses them.
fn check_distinct(methods: &[Method], errors: &mut Errors) {
    for (at, Method { tool, cfgs }) in methods.iter().enumerate() {
        let name = tool.name.value();
        let clashes = |other: &Method| {
            other.tool.name.value() == name && (cfgs.is_empty() || other.cfgs.is_empty())
        };
        if methods[..at].iter().any(clashes) {
            let message = format!(
                "this toolset already has a tool named {name:?}; give one another name with \
                 `#[tool(name = \"..\")]`"
            );
            errors.at(&tool.name, message);
        }
    }
}

fn expand(
    block: &ItemImpl,
    methods: &[Method],
    krate: &syn::Path,
    errors: &mut Errors,
) -> TokenStream {
    let ty = &block.self_ty;
    let mut generics = block.generics.clone();
    // As a bound, a type that cannot be shared is reported once instead of for every tool.
    let shared = parse_quote_spanned!(ty.span()=> #ty: ::core::marker::Send + ::core::marker::Sync + 'static);
    generics.make_where_clause().predicates.push(shared);
    let (impl_generics, _, where_clause) = generics.split_for_impl();
    let names =
        methods.iter().map(|Method { tool: ToolFn { name, .. }, cfgs }| quote!(#(#cfgs)* #name));
    let tools = methods.iter().map(|Method { tool, cfgs }| {
        let tool = tool.expand(krate, errors);
        quote!(#(#cfgs)* __tools.push(#tool);)
    });
    quote! {
        #[allow(deprecated, unreachable_code, unused_mut, clippy::vec_init_then_push)]
        impl #impl_generics #krate::Toolset for #ty #where_clause {
            const NAMES: &'static [&'static str] = &[#(#names),*];

            fn tools(self: ::std::sync::Arc<Self>) -> #krate::Tools {
                let __this = self;
                let mut __tools = ::std::vec::Vec::<#krate::Tool>::new();
                #(#tools)*
                #krate::IntoTools::into_tools(__tools)
            }
        }
    }
}
