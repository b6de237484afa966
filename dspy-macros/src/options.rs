//! Reads `key`, `key = value` and `key(..)` lists, and reports unknown and repeated keys.

use crate::errors::{Errors, list, nearest};
use proc_macro2::{Group, Ident, TokenStream};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Expr, Token};

/// The options that one attribute takes.
pub struct Vocabulary {
    /// Each key, and an example of its use.
    pub keys: &'static [(&'static str, &'static str)],
    /// What other libraries call an option, in lower case without `_`, and the advice to give.
    pub foreign: &'static [(&'static [&'static str], &'static str)],
}

pub enum Value {
    Flag,
    Expr(Box<Expr>),
    List(TokenStream),
}

/// One option with a known key.
pub struct Entry {
    pub name: &'static str,
    pub key: Ident,
    pub value: Value,
    example: &'static str,
}

impl Entry {
    /// Reports that the option's value has the wrong form.
    pub fn malformed(&self, errors: &mut Errors) {
        errors.at(&self.key, format!("write this option as `{}`", self.example));
    }
}

impl Vocabulary {
    /// The well-formed options in `lists`, each key at most once.
    pub fn parse(
        &self,
        lists: impl IntoIterator<Item = TokenStream>,
        errors: &mut Errors,
    ) -> Vec<Entry> {
        let mut written = Vec::new();
        for tokens in lists {
            let parser = |input: ParseStream| self.parse_list(input, &mut written);
            errors.ok(parser.parse2(tokens));
        }

        let mut entries: Vec<Entry> = Vec::new();
        let mut misspelt = Vec::new();
        for (key, value) in written {
            match self.keys.iter().find(|(name, _)| key == name) {
                Some((name, _)) if entries.iter().any(|entry| entry.name == *name) => {
                    errors.at(&key, format!("`{key}` is given twice; remove one"));
                }
                Some(&(name, example)) => entries.push(Entry { name, key, value, example }),
                None => {
                    if self.unknown(&key, errors) == Some("default") {
                        misspelt.push(Entry { name: "default", key, value, example: "default" });
                    }
                }
            }
        }
        // Dropping a misspelt `default` would change the constructor and break its callers.
        if entries.iter().all(|entry| entry.name != "default") {
            entries.extend(misspelt.pop());
        }
        entries
    }

    fn parse_list(&self, input: ParseStream, into: &mut Vec<(Ident, Value)>) -> syn::Result<()> {
        while !input.is_empty() {
            let key = Ident::parse_any(input).map_err(|error| {
                let message = format!("expected an option: {}", list(self.names()));
                syn::Error::new(error.span(), message)
            })?;
            let value = if input.parse::<Option<Token![=]>>()?.is_some() {
                if input.is_empty() || input.peek(Token![,]) {
                    return Err(syn::Error::new(key.span(), format!("`{key} =` needs a value")));
                }
                Value::Expr(input.parse()?)
            } else if input.peek(syn::token::Paren) {
                Value::List(input.parse::<Group>()?.stream())
            } else {
                Value::Flag
            };
            into.push((key, value));
            if !input.is_empty() && input.parse::<Option<Token![,]>>()?.is_none() {
                return Err(input.error("expected `,`; options are written `key = value, key`"));
            }
        }
        Ok(())
    }

    fn names(&self) -> impl Iterator<Item = &'static str> {
        self.keys.iter().map(|(name, _)| *name)
    }

    /// Reports an unknown key, and returns the key that was probably meant.
    fn unknown(&self, key: &Ident, errors: &mut Errors) -> Option<&'static str> {
        let word = key.to_string();
        let plain = word.to_lowercase().replace('_', "");
        let foreign = self.foreign.iter().find(|(names, _)| names.contains(&plain.as_str()));
        let meant = nearest(&word, self.names());
        let advice = match (foreign, meant) {
            (Some((_, advice)), _) => (*advice).to_owned(),
            (None, Some(name)) => format!("did you mean `{name}`?"),
            (None, None) => format!("the options are {}", list(self.names())),
        };
        errors.at(key, format!("unknown option `{key}`; {advice}"));
        meant
    }
}
