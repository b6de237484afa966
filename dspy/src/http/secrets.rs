//! Keeps keys out of errors, replies, spans and files.

use std::cmp::Reverse;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use indexmap::IndexMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::spelling;
use crate::error::Error;

/// What has to be escaped in a part of a URL.
pub(crate) const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const MASK: &str = "[redacted]";
/// A shorter secret, such as the placeholder `k`, also occurs inside ordinary words.
const DISTINCT_LEN: usize = 8;
/// No word, date or group of a UUID has this many letters and digits in a row.
const RANDOM_RUN_LEN: usize = 20;
/// How many tokens stay masked after their last request. Each one adds to the work of masking.
const MOST_IDLE_TOKENS: usize = 32;

/// The credentials of a [`Provider`](crate::Provider), which are shown as `[redacted]`.
///
/// Clones share their list, so a provider can keep one and add each token that it fetches later.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Lists>>);

#[derive(Default)]
struct Lists {
    /// The texts that must not be shown, longest first.
    all: Vec<String>,
    /// Those that no honest answer holds, so that they can be masked in answers too.
    keys: Vec<String>,
    /// The tokens that rotate, each with the number of requests that carry it. The one that has
    /// been idle the longest comes first.
    tokens: IndexMap<String, usize>,
}

/// Keeps a token masked while a request carries it.
pub(super) struct TokenMask {
    secrets: Secrets,
    token: String,
}

impl Drop for TokenMask {
    fn drop(&mut self) {
        let mut lists = self.secrets.write();
        let requests = lists.tokens.shift_remove(&self.token).unwrap_or(1);
        lists.tokens.insert(std::mem::take(&mut self.token), requests - 1);

        let mut idle = lists.tokens.iter().rev().filter(|(_, requests)| **requests == 0);
        let Some(oldest) = idle.nth(MOST_IDLE_TOKENS).map(|(token, _)| token.clone()) else {
            return;
        };
        lists.tokens.shift_remove(&oldest);
        let outdated = spellings(&oldest);
        lists.all.retain(|secret| !outdated.contains(secret));
        lists.keys.retain(|secret| !outdated.contains(secret));
    }
}

impl Lists {
    fn add(&mut self, secret: &str) {
        add_spellings(&mut self.all, secret);
        if looks_like_key(secret) {
            add_spellings(&mut self.keys, secret);
        }
    }
}

impl Secrets {
    /// Adds a credential. One that could be an ordinary word, such as `not-needed`, is masked in
    /// errors but never in a model's answer.
    pub fn add(&self, secret: &str) {
        self.write().add(secret);
    }

    /// Adds a token that rotates. It is forgotten once enough others have been used after it.
    pub(super) fn add_token(&self, token: &str) -> TokenMask {
        let mut lists = self.write();
        if !lists.tokens.contains_key(token) {
            lists.add(token);
        }
        *lists.tokens.entry(token.into()).or_default() += 1;
        TokenMask { secrets: self.clone(), token: token.into() }
    }

    /// Adds the value of a header or query parameter. Any long value may be a key.
    pub(crate) fn add_named(&self, name: &str, value: &str) {
        if names_credential(name) || looks_random(value) {
            // What follows a scheme such as `Bearer` may be echoed alone.
            self.add(value.rsplit(' ').next().unwrap_or(value));
            self.add(value);
        } else if value.len() >= DISTINCT_LEN {
            add_spellings(&mut self.write().all, value);
        }
    }

    /// Adds the credentials in a field of a request's body, as gateways take them.
    pub(crate) fn add_body_field(&self, name: &str, value: &Value) {
        // Bodies have harmless names such as `prompt_cache_key`, so this is stricter than for headers.
        const ENDINGS: [&str; 7] = [
            "api_key",
            "apikey",
            "access_key",
            "access_token",
            "authorization",
            "password",
            "secret",
        ];
        let name = name.to_ascii_lowercase().replace('-', "_");
        match value {
            Value::String(text) if ENDINGS.iter().any(|ending| name.ends_with(ending)) => {
                self.add_named(&name, text);
            }
            Value::Object(fields) => {
                fields.iter().for_each(|(name, value)| self.add_body_field(name, value));
            }
            _ => {}
        }
    }

    pub(crate) fn redact(&self, mut error: Error) -> Error {
        error.edit_texts(|text| self.mask(text));
        error
    }

    /// Masks a prompt or a span. A short secret is far likelier to be an ordinary word there.
    pub(crate) fn mask_distinct(&self, text: &mut String) {
        let lists = self.read();
        let distinct = lists.all.iter().filter(|secret| secret.len() >= DISTINCT_LEN);
        distinct.for_each(|secret| mask_one(text, secret));
    }

    /// Masks a model's answer, in which only what is surely a key may be changed.
    pub(crate) fn mask_keys(&self, text: &mut String) {
        self.read().keys.iter().for_each(|key| mask_one(text, key));
    }

    /// Where the end of a streamed text begins to spell a key, if it does.
    pub(crate) fn unfinished_key(&self, text: &str) -> Option<usize> {
        self.read().keys.iter().filter_map(|key| spelling::find_unfinished(text, key)).min()
    }

    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn has_other_owner(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    fn mask(&self, text: &mut String) {
        self.read().all.iter().for_each(|secret| mask_one(text, secret));
    }

    fn read(&self) -> RwLockReadGuard<'_, Lists> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Lists> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<S: AsRef<str>> FromIterator<S> for Secrets {
    fn from_iter<I: IntoIterator<Item = S>>(credentials: I) -> Self {
        let secrets = Self::default();
        credentials.into_iter().for_each(|credential| secrets.add(credential.as_ref()));
        secrets
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

fn mask_one(text: &mut String, secret: &str) {
    let is_in_word = |place: &Range<usize>| {
        text[..place.start].ends_with(char::is_alphanumeric)
            || text[place.end..].starts_with(char::is_alphanumeric)
    };
    let mut masked = String::new();
    let mut copied = 0;
    for place in spelling::find_all(text, secret) {
        if secret.len() >= DISTINCT_LEN || !is_in_word(&place) {
            masked.extend([&text[copied..place.start], MASK]);
            copied = place.end;
        }
    }
    if copied > 0 {
        *text = masked + &text[copied..];
    }
}

/// Whether a value is a key under whatever name it is sent.
fn looks_random(value: &str) -> bool {
    let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric());
    value.starts_with("sk-") || runs.any(|run| run.len() >= RANDOM_RUN_LEN && is_mixed(run))
}

fn is_mixed(text: &str) -> bool {
    text.contains(char::is_numeric) && text.contains(char::is_alphabetic)
}

/// The spellings in which a server may echo a secret.
fn spellings(secret: &str) -> [String; 3] {
    let quoted = Value::from(secret).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let in_url = utf8_percent_encode(secret, RESERVED).to_string();
    [secret.to_owned(), json.to_owned(), in_url]
}

fn add_spellings(list: &mut Vec<String>, secret: &str) {
    for spelling in spellings(secret) {
        if !spelling.is_empty() && !list.contains(&spelling) {
            list.push(spelling);
        }
    }
    list.sort_by_key(|secret| Reverse(secret.len()));
}

/// Local servers get placeholders such as `not-needed`, which an answer may hold by chance.
fn looks_like_key(secret: &str) -> bool {
    secret.len() >= 2 * DISTINCT_LEN
        || secret.len() >= DISTINCT_LEN && (is_mixed(secret) || secret.starts_with("sk-"))
}

/// Whether a header or query parameter of this name says who is asking rather than what is asked.
pub(crate) fn names_credential(name: &str) -> bool {
    const SIGNS: [&str; 8] =
        ["auth", "key", "token", "secret", "cookie", "password", "credential", "sig"];
    // `x-portkey-provider` chooses the model, so it has to reach the cache's key.
    let name = name.to_ascii_lowercase();
    let words = || name.split(|c: char| !c.is_ascii_alphanumeric());
    SIGNS.iter().any(|sign| name.ends_with(sign) || words().any(|word| word.starts_with(sign)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(secret: &str, text: &str) -> String {
        let secrets = Secrets::default();
        secrets.add_named("authorization", secret);
        let mut text = text.to_owned();
        secrets.mask(&mut text);
        text
    }

    #[test]
    fn every_spelling_is_masked() {
        let text = r"xsk/abc+123 sk\/abc+123 sk%2Fabc%2B123";
        assert_eq!(masked("Bearer sk/abc+123", text), "x[redacted] [redacted] [redacted]");
    }

    #[test]
    fn a_name_is_judged_by_its_words() {
        let credentials =
            ["Authorization", "x-portkey-api-key", "apikey", "X-Amz-Signature", "sig"];
        assert!(credentials.into_iter().all(names_credential));
        assert!(
            !["x-portkey-provider", "x-design", "api-version"].into_iter().any(names_credential)
        );
    }

    #[test]
    fn old_tokens_are_forgotten_unless_a_request_still_carries_them() {
        let secrets = Secrets::default();
        let _in_use = secrets.add_token("slow-token-1");
        for number in 1000..2000 {
            secrets.add_token(&format!("token-{number}"));
        }
        let mut text = "slow-token-1 token-1000 token-1999".to_owned();
        secrets.mask_keys(&mut text);
        assert_eq!(text, "[redacted] token-1000 [redacted]");
        assert_eq!(secrets.read().all.len(), MOST_IDLE_TOKENS + 1);
    }

    #[test]
    fn a_short_key_leaves_words_alone() {
        assert_eq!(masked("k", "unknown key 'k'"), "unknown key '[redacted]'");
    }
}
