//! The constraints on text and collections, with keywords chosen by the field's type.

use schemars::Schema;
use schemars::transform::Transform;
use serde_json::Value;
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, LinkedList, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

#[diagnostic::on_unimplemented(
    message = "`{Self}` has no length",
    label = "needs a string, a list, a set or a map",
    note = "to limit a number, write `min` and `max`"
)]
pub trait HasLength {
    const KEYWORDS: [&'static str; 2];
}

#[diagnostic::on_unimplemented(
    message = "`unique` does not apply to `{Self}`",
    label = "needs a list",
    note = "make the field a `Vec`, or remove `unique`"
)]
pub trait List {}

#[diagnostic::on_unimplemented(
    message = "`pattern` does not apply to `{Self}`",
    label = "needs a string",
    note = "to constrain the strings in a list, make them a type: \
            `#[signature] struct Code(#[field(pattern = \"..\")] String);`"
)]
pub trait Text {}

macro_rules! has_length {
    ($keywords:expr, $marker:ident: $(<$($param:ident),*> $ty:ty),*) => {
        has_length!($keywords; $(<$($param),*> $ty),*);
        $(
            #[diagnostic::do_not_recommend]
            impl<$($param),*> $marker for $ty {}
        )*
    };
    ($keywords:expr; $(<$($param:ident),*> $ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($param),*> HasLength for $ty {
            const KEYWORDS: [&'static str; 2] = $keywords;
        }
    )*};
}

has_length!(["minLength", "maxLength"], Text: <> String, <> str, <> Cow<'_, str>, <> PathBuf);
has_length!(["minLength", "maxLength"], Text: <> crate::record::Quote);
has_length!(
    ["minItems", "maxItems"],
    List: <T> Vec<T>, <T> [T], <T> VecDeque<T>, <T> LinkedList<T>, <T> BTreeSet<T>, <T, S> HashSet<T, S>
);
has_length!(
    ["minProperties", "maxProperties"];
    <K, V> BTreeMap<K, V>, <K, V, S> HashMap<K, V, S>, <> serde_json::Map<String, Value>
);

#[diagnostic::do_not_recommend]
impl<T, const N: usize> List for [T; N] {}

macro_rules! through {
    ($($wrapper:ident $(: ?$sized:ident)?),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: HasLength $(+ ?$sized)?> HasLength for $wrapper<T> {
            const KEYWORDS: [&'static str; 2] = T::KEYWORDS;
        }
        #[diagnostic::do_not_recommend]
        impl<T: List $(+ ?$sized)?> List for $wrapper<T> {}
        #[diagnostic::do_not_recommend]
        impl<T: Text $(+ ?$sized)?> Text for $wrapper<T> {}
    )*};
}

through!(Option, Box: ?Sized, Arc: ?Sized);

/// A transform that sets the keywords which have a value.
///
/// An `impl FnMut` would capture the field's type, and rustc would report a wrong one twice.
#[derive(Debug)]
pub struct Keywords(pub(super) Vec<(&'static str, Option<Value>)>);

impl Transform for Keywords {
    fn transform(&mut self, schema: &mut Schema) {
        for (keyword, value) in &self.0 {
            if let Some(value) = value {
                schema.insert((*keyword).into(), value.clone());
            }
        }
    }
}

/// The transform for `min_len` and `max_len`.
pub fn length<T: HasLength>(min: Option<usize>, max: Option<usize>) -> Keywords {
    let [lower, upper] = T::KEYWORDS;
    Keywords(vec![(lower, min.map(Value::from)), (upper, max.map(Value::from))])
}

/// The transform for `unique`.
pub fn unique<T: List>() -> Keywords {
    Keywords(vec![("uniqueItems", Some(true.into()))])
}

/// The transform for `pattern`.
pub fn pattern<T: Text>(pattern: &str) -> Keywords {
    Keywords(vec![("pattern", Some(pattern.into()))])
}
