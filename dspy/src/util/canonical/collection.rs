//! Tells the kind of a collection from the name of its type.
//!
//! Serde's data model has only sequences and maps, and a schema is the same for a `HashSet` and an
//! `IndexSet`. The type's name is the one thing that a serializer can see. A type that is not
//! known here keeps the order in which it writes itself.

/// Types that iterate in an arbitrary order, in whichever crate and with whichever hasher.
const UNORDERED: [&str; 7] =
    ["HashMap", "HashSet", "AHashMap", "AHashSet", "DashMap", "DashSet", "BinaryHeap"];
/// Modules whose iterators run over a hash table.
const HASH_MODULES: [&str; 2] = ["std::collections::hash::", "hashbrown::"];
const ORDERED_SETS: [&str; 4] = ["BTreeSet", "IndexSet", "LinkedHashSet", "OrdSet"];
/// Pointers and iterator adapters, which have the order of their first type argument.
const WRAPPERS: [&str; 5] =
    ["alloc::boxed::", "alloc::rc::", "alloc::sync::", "alloc::borrow::", "core::iter::adapters::"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Collection {
    /// Its order is arbitrary, so it is always sorted.
    Unordered,
    /// Its order is shown, but has no part in its equality.
    OrderedSet,
    Other,
}

impl Collection {
    pub fn named(type_name: &str) -> Self {
        let type_name = type_name.trim_start_matches('&').trim_start_matches("mut ");
        let Some((path, arguments)) = type_name.split_once('<') else { return Self::Other };
        if WRAPPERS.iter().any(|wrapper| path.starts_with(wrapper)) {
            return Self::named(arguments.trim_start_matches("'_, "));
        }
        // An array, a slice or a tuple is ordered, whatever it holds.
        if path.starts_with(['[', '(']) {
            return Self::Other;
        }
        let name = path.rsplit("::").next().unwrap_or(path);
        if UNORDERED.contains(&name) || HASH_MODULES.iter().any(|module| path.starts_with(module)) {
            Self::Unordered
        } else if ORDERED_SETS.contains(&name) {
            Self::OrderedSet
        } else {
            Self::Other
        }
    }
}
