//! Matches a model's spelling of a field or variant to the schema's.

use std::collections::{BTreeMap, HashMap};

/// Finds a name exactly, then ignoring case, then ignoring separators too. A looser spelling
/// counts only where it fits one name.
#[derive(Clone, Default)]
pub(crate) struct Names {
    /// Most sets of names are small, and comparing a few is quicker than hashing one.
    exact: BTreeMap<String, usize>,
    loose: [HashMap<String, Option<usize>>; 2],
}

const SPELLINGS: [fn(&str) -> String; 2] = [lowercase, fold];

impl Names {
    pub fn new<'a>(names: impl Iterator<Item = (usize, &'a str, &'a [String])>) -> Self {
        let mut this = Self::default();
        for (index, name, aliases) in names {
            this.exact.insert(name.to_owned(), index);
            for name in aliases.iter().map(String::as_str).chain([name]) {
                this.exact.entry(name.to_owned()).or_insert(index);
                for (table, spell) in this.loose.iter_mut().zip(SPELLINGS) {
                    let owner = table.entry(spell(name)).or_insert(Some(index));
                    *owner = owner.filter(|&owner| owner == index);
                }
            }
        }
        this
    }

    pub fn exact(&self, name: &str) -> Option<usize> {
        self.exact.get(name).copied()
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.exact(name).or_else(|| self.loose(name)?)
    }

    /// Whether the spelling fits several names and none exactly.
    pub fn is_ambiguous(&self, name: &str) -> bool {
        self.loose(name) == Some(None)
    }

    fn loose(&self, name: &str) -> Option<Option<usize>> {
        self.loose.iter().zip(SPELLINGS).find_map(|(table, spell)| table.get(&spell(name)).copied())
    }
}

fn lowercase(name: &str) -> String {
    name.trim().to_lowercase()
}

/// Lowercases and drops separators between words. One at either end or between digits has a
/// meaning of its own (`A-`, `-1`, `1-2`), so it stays.
pub(crate) fn fold(name: &str) -> String {
    let mut folded = String::with_capacity(name.len());
    let mut gap = String::new();
    for c in name.trim().chars().flat_map(char::to_lowercase) {
        if matches!(c, ' ' | '_' | '-') {
            gap.push(c);
            continue;
        }
        match folded.chars().next_back() {
            None => folded.push_str(&gap),
            Some(last) if last.is_numeric() && c.is_numeric() && !gap.is_empty() => {
                folded.push('_')
            }
            Some(_) => {}
        }
        gap.clear();
        folded.push(c);
    }
    folded + &gap
}

pub(crate) fn is_misspelling(key: &str, name: &str) -> bool {
    name.len() > 3
        && key.len().abs_diff(name.len()) < 4
        && strsim::osa_distance(&fold(key), &fold(name)) <= 1
}
