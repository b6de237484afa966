//! A value's `Debug` text, the same in every process.
//!
//! Feedback goes into optimizers' prompts, and so into cache keys and recordings. A `HashSet` or a
//! `HashMap` would write its entries there in another order each time.

use std::fmt::Debug;

/// What is between one pair of brackets, cut at its commas.
#[derive(Default)]
struct Group {
    finished_entries: Vec<String>,
    entry: String,
}

/// The `Debug` text of `value`, with the entries of each set and map sorted.
pub(super) fn sorted_debug(value: &(impl Debug + ?Sized)) -> String {
    let text = format!("{value:?}");
    sort_entries(&text).unwrap_or(text)
}

/// Gives `None` if brackets or quotes do not pair up, as they may not in a type's own `Debug`.
fn sort_entries(text: &str) -> Option<String> {
    let mut outer_groups = Vec::new();
    let mut group = Group::default();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' | '\'' => copy_literal(character, &mut characters, &mut group.entry)?,
            '{' | '[' | '(' => {
                group.entry.push(character);
                outer_groups.push(std::mem::take(&mut group));
            }
            '}' | ']' | ')' => {
                let inner = std::mem::replace(&mut group, outer_groups.pop()?);
                group.entry += &inner.join(character == '}');
                group.entry.push(character);
            }
            ',' if characters.next_if_eq(&' ').is_some() => {
                group.finished_entries.push(std::mem::take(&mut group.entry));
            }
            _ => group.entry.push(character),
        }
    }
    outer_groups.is_empty().then(|| group.join(false))
}

/// Copies a string or a character, whose opening `quote` has been read.
fn copy_literal(
    quote: char,
    characters: &mut impl Iterator<Item = char>,
    copy: &mut String,
) -> Option<()> {
    copy.push(quote);
    loop {
        let character = characters.next()?;
        copy.push(character);
        if character == '\\' {
            copy.push(characters.next()?);
        } else if character == quote {
            return Some(());
        }
    }
}

impl Group {
    fn join(self, is_in_braces: bool) -> String {
        let mut entries = self.finished_entries;
        entries.push(self.entry);
        // A struct has a space after its opening brace, and a set or a map has none.
        if is_in_braces && !entries[0].starts_with(' ') {
            entries.sort_unstable();
        }
        entries.join(", ")
    }
}
