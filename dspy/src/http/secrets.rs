//! Keeps keys out of errors.

use std::cmp::Reverse;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::error::Error;

/// What has to be escaped in a part of a URL.
pub(crate) const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
pub(crate) const MASK: &str = "[redacted]";
/// A shorter secret, such as the placeholder `k`, also occurs inside ordinary words.
const DISTINCT_LEN: usize = 8;

#[derive(Default)]
pub(crate) struct Secrets {
    /// The texts that must not be shown, longest first.
    all: Vec<String>,
    /// Those that no honest answer holds, so that they can be masked in answers too.
    pub(crate) keys: Vec<String>,
}

impl Secrets {
    /// Adds a credential.
    pub fn add(&mut self, secret: &str) {
        add_spellings(&mut self.all, secret);
        if looks_like_key(secret) {
            add_spellings(&mut self.keys, secret);
        }
    }

    /// Adds the value of a header or query parameter. Any long value may be a key.
    pub fn add_named(&mut self, name: &str, value: &str) {
        if names_credential(name) {
            // What follows a scheme such as `Bearer` may be echoed alone.
            self.add(value.rsplit(' ').next().unwrap_or(value));
            self.add(value);
        } else if value.len() >= DISTINCT_LEN {
            add_spellings(&mut self.all, value);
        }
    }

    pub fn redact(&self, mut error: Error) -> Error {
        error.edit_texts(|text| self.mask(text));
        error
    }

    /// Leaves short secrets alone: in a stored reply they are far likelier to be ordinary words.
    pub fn mask_distinct(&self, text: &mut String) {
        self.mask_from(DISTINCT_LEN, text);
    }

    fn mask(&self, text: &mut String) {
        self.mask_from(0, text);
    }

    fn mask_from(&self, shortest: usize, text: &mut String) {
        for secret in self.all.iter().filter(|secret| secret.len() >= shortest) {
            let mut masked = String::new();
            let mut copied = 0;
            for (start, _) in text.match_indices(secret) {
                let end = start + secret.len();
                let in_word = text[..start].ends_with(char::is_alphanumeric)
                    || text[end..].starts_with(char::is_alphanumeric);
                if secret.len() >= DISTINCT_LEN || !in_word {
                    masked.extend([&text[copied..start], MASK]);
                    copied = end;
                }
            }
            if copied > 0 {
                *text = masked + &text[copied..];
            }
        }
    }
}

/// Adds the spellings in which a server may echo a secret.
fn add_spellings(list: &mut Vec<String>, secret: &str) {
    let quoted = serde_json::Value::from(secret).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let in_url = utf8_percent_encode(secret, RESERVED).to_string();
    let spellings = [secret.to_owned(), json.to_owned(), json.replace('/', "\\/"), in_url];
    for spelling in spellings {
        if !spelling.is_empty() && !list.contains(&spelling) {
            list.push(spelling);
        }
    }
    list.sort_by_key(|secret| Reverse(secret.len()));
}

/// Local servers get placeholders such as `not-needed`, which an answer may hold by chance.
fn looks_like_key(secret: &str) -> bool {
    let is_mixed = secret.contains(char::is_numeric) && secret.contains(char::is_alphabetic);
    secret.len() >= 2 * DISTINCT_LEN
        || secret.len() >= DISTINCT_LEN && (is_mixed || secret.starts_with("sk-"))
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
        let mut secrets = Secrets::default();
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
    fn a_short_key_leaves_words_alone() {
        assert_eq!(masked("k", "unknown key 'k'"), "unknown key '[redacted]'");
    }
}
