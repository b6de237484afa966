//! Lists, tuples and maps. No item is ever dropped.

use std::collections::hash_map::Entry as Slot;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde_json::Value;

use super::{Aligner, Mode, canonical, same_json};
use crate::record::Failure;
use crate::schema::identity::identity;
use crate::schema::node::{Id, Kind, List, Map};
use crate::schema::read::{Entry, Raw, excerpt};

impl Aligner<'_> {
    pub(super) fn list(&mut self, id: Id, list: &List, raw: &Raw) {
        let items = match raw {
            Raw::List(items) => &items[..],
            _ if self.is_lone_item(list, raw) => std::slice::from_ref(raw),
            _ => return self.fail(id, raw),
        };
        if !list.len.allows(items.len()) {
            self.fail_with(id, format!("{} items", items.len()));
        }
        self.items(items.iter().map(|item| (list.item, item)), list.unique);
    }

    /// Whether a value that is not a list can only mean a list of that one value.
    fn is_lone_item(&self, list: &List, raw: &Raw) -> bool {
        let item = &self.graph.non_null(list.item).kind;
        if self.mode.exact
            || matches!(item, Kind::List(_) | Kind::Tuple(_) | Kind::Any | Kind::Union(_))
        {
            return false;
        }
        match raw {
            Raw::Null => false,
            Raw::Object(entries) => !entries.is_empty(),
            _ => raw.text().map(str::trim).is_none_or(|text| {
                let is_variant =
                    matches!(item, Kind::Enum(choices) if choices.names.find(text).is_some());
                let means_empty = ["", "-", "none", "null", "n/a", "nil"]
                    .iter()
                    .any(|word| word.eq_ignore_ascii_case(text));
                let may_be_several = text
                    .contains([',', ';', '\n', '\r', '|', '•', '、', '，', '；'])
                    || text.starts_with("- ")
                    || text.starts_with("* ");
                is_variant || !means_empty && !may_be_several
            }),
        }
    }

    /// Whether an item that should be a list is not one: `[1, 2]` as a list of lists may be
    /// `[[1, 2]]` or `[[1], [2]]`.
    fn is_flattened(&self, id: Id, item: &Raw) -> bool {
        matches!(self.graph.non_null(id).kind, Kind::List(_))
            && !matches!(item, Raw::List(_) | Raw::Null)
            && item.text().is_none_or(|text| !text.starts_with(['[', '<']))
    }

    pub(super) fn tuple(&mut self, id: Id, nodes: &[Id], raw: &Raw) {
        let items = match raw {
            Raw::List(items) => Some(items.iter().collect::<Vec<_>>()),
            // Dialects without tuples get an object whose keys are the positions.
            Raw::Object(entries) if !self.mode.exact && entries.len() == nodes.len() => {
                (0..nodes.len()).map(|at| value_of(entries, &at.to_string())).collect()
            }
            _ => None,
        };
        match items.filter(|items| items.len() == nodes.len()) {
            Some(items) => self.items(nodes.iter().copied().zip(items), false),
            None => self.fail(id, raw),
        }
    }

    pub(super) fn items<'r>(
        &mut self,
        items: impl Iterator<Item = (Id, &'r Raw<'r>)>,
        unique: bool,
    ) {
        let mut seen = HashSet::new();
        self.container(*b"[]", |this| {
            for (index, (id, item)) in items.enumerate() {
                this.under(
                    || format!("[{index}]"),
                    |this| {
                        let start = this.out.len();
                        let known = this.failures.len();
                        if this.is_flattened(id, item) {
                            return this.fail(id, item);
                        }
                        this.align(id, item);
                        if unique
                            && this.fits_since(known)
                            && !seen.insert(this.comparable(id, item, start))
                        {
                            this.failures.push(Failure::new(
                                "no repeated item",
                                format!("{} again", item.summary()),
                            ));
                        }
                        this.out.push(b',');
                    },
                );
            }
        });
    }

    /// The form that an item, which is written from `start` on, shares with all that equal it.
    fn comparable(&mut self, id: Id, item: &Raw, start: usize) -> Option<Value> {
        if !self.graph.has_several_spellings || self.writes_identities {
            return canonical(&self.out[start..]);
        }
        let end = self.out.len();
        let mode = self.mode;
        self.mode = Mode { skip_rules: true, ..mode };
        self.writes_identities = true;
        self.align(id, item);
        self.writes_identities = false;
        self.mode = mode;
        canonical(&self.out.split_off(end))
    }

    /// A map's schema does not say that its keys are UUIDs or times. If they are, the Rust type
    /// would keep only the last of two spellings.
    fn refuse_respelt_keys(&mut self, entries: &[(&str, &Raw)]) {
        let mut spellings = HashMap::new();
        for (key, _) in entries {
            let Some(identity) = identity(key) else { continue };
            let first = *spellings.entry(identity).or_insert(*key);
            if first != *key {
                let found = format!("both {:?} and {:?}", excerpt(first), excerpt(key));
                return self.failures.push(Failure::new("each key once, in one spelling", found));
            }
        }
    }

    pub(super) fn map(&mut self, id: Id, map: &Map, raw: &Raw) {
        let entries: Option<Vec<_>> = match raw {
            Raw::Object(entries) => {
                Some(entries.iter().map(|(key, value)| (*key, value)).collect())
            }
            // Dialects without maps get a list of `{key, value}` objects.
            Raw::List(items) if !self.mode.exact => items.iter().map(key_and_value).collect(),
            _ => None,
        };
        let Some(entries) = entries else { return self.fail(id, raw) };
        // An input is partial, and is a Rust value already.
        if self.mode.typed && !self.mode.partial {
            self.refuse_respelt_keys(&entries);
        }
        self.container(*b"{}", |this| {
            let known = this.failures.len();
            let count = this.entries(map.key, map.value, entries.into_iter());
            if this.fits_since(known) && !map.len.allows(count) {
                this.fail_with(id, format!("{count} entries"));
            }
        });
    }

    /// Writes entries with free keys, and returns how many distinct ones there were.
    pub(super) fn entries<'r>(
        &mut self,
        key_node: Id,
        value_node: Id,
        entries: impl Iterator<Item = (&'r str, &'r Raw<'r>)>,
    ) -> usize {
        let mut written: HashMap<Vec<u8>, Range<usize>> = HashMap::new();
        let known = self.failures.len();
        for (key, value) in entries {
            self.under(
                || format!("[{:?}]", excerpt(key)),
                |this| {
                    // serde_json reads such an object as the JSON in its string, unchecked.
                    if key.starts_with("$serde_json::private::") {
                        return this.failures.push(Failure::new("another key", "a reserved one"));
                    }
                    let start = this.out.len();
                    this.align(key_node, &Raw::Str(key));
                    match written.entry(this.out[start..].to_vec()) {
                        Slot::Occupied(first) => {
                            this.out.truncate(start);
                            this.repeat(value_node, value, first.get().clone(), known);
                        }
                        Slot::Vacant(slot) => {
                            this.out.push(b':');
                            let start = this.out.len();
                            this.align(value_node, value);
                            slot.insert(start..this.out.len());
                            this.out.push(b',');
                        }
                    }
                },
            );
        }
        written.len()
    }

    /// Checks that a key's second value equals the one already written at `first`. A failure since
    /// the first `known` may have left either unwritten, and then there is nothing to compare.
    pub(super) fn repeat(&mut self, id: Id, raw: &Raw, first: Range<usize>, known: usize) {
        let start = self.out.len();
        self.align(id, raw);
        if self.fits_since(known) && !same_json(&self.out[first], &self.out[start..]) {
            let found = format!("a second, different value: {}", raw.summary());
            self.failures.push(Failure::new("one value", found));
        }
        self.out.truncate(start);
    }
}

fn value_of<'r, 'a>(entries: &'r [Entry<'a>], key: &str) -> Option<&'r Raw<'a>> {
    entries.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
}

fn key_and_value<'r>(item: &'r Raw<'r>) -> Option<(&'r str, &'r Raw<'r>)> {
    let Raw::Object(entries) = item else { return None };
    let (Raw::Str(key), 2) = (value_of(entries, "key")?, entries.len()) else { return None };
    Some((key, value_of(entries, "value")?))
}
