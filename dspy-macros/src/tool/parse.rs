//! Reads a function or a method as a tool, and checks what rustc would not.

use super::Args;
use super::parameter::Parameter;
use crate::docs;
use crate::errors::Errors;
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{
    Attribute, Expr, FnArg, GenericParam, Generics, LitStr, Receiver, ReturnType, Signature, Type,
};

const LONGEST_NAME: usize = 64;

/// The toolset that a method is in.
pub struct Owner<'a> {
    pub prefix: &'a str,
    pub ty: &'a Type,
    pub generics: &'a Generics,
}

pub struct ToolFn {
    pub name: LitStr,
    pub(super) description: TokenStream,
    /// The path to call.
    pub(super) callee: TokenStream,
    pub(super) ident: Ident,
    /// What to pass for `self`, given `__this: Arc<Self>`.
    pub(super) receiver: Option<TokenStream>,
    pub(super) parameters: Vec<Parameter>,
    pub(super) is_async: bool,
    /// `Some` if calls need approval, with the condition if there is one.
    pub(super) approval: Option<Option<Expr>>,
    pub(super) is_safe_to_repeat: bool,
    /// Where to point an error about the result.
    pub(super) result: TokenStream,
    /// A call would only repeat an error that has been reported.
    pub(super) is_broken: bool,
}

impl ToolFn {
    /// Takes our attributes off the parameters.
    pub fn take(
        attrs: &[Attribute],
        sig: &mut Signature,
        args: &Args,
        owner: Option<&Owner>,
        errors: &mut Errors,
    ) -> Self {
        let ident = sig.ident.clone();
        let name = name(&ident, args, owner, errors);
        let description = docs::text(attrs).unwrap_or_else(|| {
            let message = "a model picks a tool by its description; say what this one does in a \
                           `///` comment above it";
            if !args.is_faulty {
                errors.at(&ident, message);
            }
            quote!("")
        });

        let before = errors.count();
        check_signature(sig, errors);
        let mut receiver = None;
        let mut parameters = Vec::new();
        for input in &mut sig.inputs {
            match input {
                FnArg::Receiver(this) => receiver = pass_self(this, owner.is_some(), errors),
                FnArg::Typed(typed) => parameters.extend(Parameter::take(typed, owner, errors)),
            }
        }
        Self {
            name,
            description,
            callee: if owner.is_some() { quote!(Self::#ident) } else { quote!(#ident) },
            receiver,
            parameters,
            is_async: sig.asyncness.is_some(),
            approval: args.needs_approval.clone().map(|(_, condition)| condition),
            is_safe_to_repeat: args.safe_to_repeat.is_some(),
            result: match &sig.output {
                ReturnType::Type(_, ty) => ty.to_token_stream(),
                ReturnType::Default => ident.to_token_stream(),
            },
            ident,
            is_broken: errors.count() > before,
        }
    }
}

fn name(ident: &Ident, args: &Args, owner: Option<&Owner>, errors: &mut Errors) -> LitStr {
    let name = args.name.clone().unwrap_or_else(|| {
        let prefix = owner.map(|owner| format!("{}_", owner.prefix)).unwrap_or_default();
        LitStr::new(&format!("{prefix}{}", ident.unraw()), ident.span())
    });
    if let Some(fault) = Args::name_fault(&name.value()) {
        let advice = match args.name {
            Some(_) => "",
            None => "; give it another with `#[tool(name = \"..\")]`",
        };
        errors.at(&name, format!("providers reject the name {:?}: {fault}{advice}", name.value()));
    }
    name
}

impl Args {
    /// Why some provider would reject a tool of this name.
    pub fn name_fault(name: &str) -> Option<String> {
        let is_allowed = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        if let Some(bad) = name.chars().find(|c| !is_allowed(c)) {
            Some(format!("it has {bad:?}, and only `A-Z a-z 0-9 _ -` are allowed"))
        } else if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            Some("it must start with a letter or `_`".into())
        } else {
            let len = name.len();
            (len > LONGEST_NAME)
                .then(|| format!("it has {len} characters, and the limit is {LONGEST_NAME}"))
        }
    }
}

fn check_signature(sig: &Signature, errors: &mut Errors) {
    for param in
        sig.generics.params.iter().filter(|param| !matches!(param, GenericParam::Lifetime(_)))
    {
        errors.at(
            crate::types::param_name(param),
            "a tool has one schema, so it cannot be generic; use a concrete type, or a \
             `#[signature]` enum of the types that it takes",
        );
    }
    if let syn::Safety::Unsafe(token) = &sig.safety {
        errors.at(token, "a model cannot uphold a safety contract; wrap this in a safe function");
    }
}

fn pass_self(this: &Receiver, is_in_toolset: bool, errors: &mut Errors) -> Option<TokenStream> {
    let words: Vec<String> = words(this.to_token_stream());
    let has = |word: &str| words.iter().any(|known| known == word);
    let message = if !is_in_toolset {
        "a tool that takes `self` belongs to a toolset; put `#[toolset]` on this `impl` block"
    } else if has("Arc") {
        return Some(if has("&") { quote!(&__this) } else { quote!(__this) });
    } else if !has("&") {
        "a toolset outlives each call, so a tool cannot consume it; take `&self`"
    } else if has("mut") {
        "tool calls may run at the same time, so they share the toolset; take `&self`, and keep \
         what changes in a `Mutex` or an atomic"
    } else {
        return Some(quote!(&*__this));
    };
    errors.at(this, message);
    None
}

fn words(tokens: TokenStream) -> Vec<String> {
    tokens.into_iter().map(|token| token.to_string()).collect()
}
