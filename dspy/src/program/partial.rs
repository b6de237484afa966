//! Streams an output as a typed value that fills up while the model writes.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::convert::Infallible;
use std::fmt::Debug;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Module, Prediction, Update};
use crate::context::{Context, Updates};
use crate::record::{Failure, Quote};
use crate::schema::Grounding;
use crate::schema::draft::{Draft, OpenPath, Snapshot};

/// A type that has a form for the time when a model has written only a part of it.
///
/// `#[signature(partial)]` implements it, and names that form `Partial` and then the type's name.
/// See [`Module::stream_partial`].
///
/// | Type | Partial form |
/// |---|---|
/// | A struct, or a variant of a union | The same fields, each an `Option` of its partial form |
/// | A string or a [`Quote`] | The text so far, as a `String` |
/// | A number, a `bool`, a fieldless enum or a field marked `whole` | The value, once it is complete |
/// | A list or a set | A `Vec` of [`PartialItem`]s |
/// | A map with string keys | A `BTreeMap` of partial values |
/// | `Option<T>` | That of `T` |
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no partial form to stream",
    label = "needs a partial form",
    note = "write `#[signature(partial)]` on the signature, and on each struct or union in its outputs",
    note = "or mark the field `whole`, as in `#[output(whole)]`, to get it only once it is complete"
)]
pub trait HasPartial: DeserializeOwned + Debug + Clone + Send + 'static {
    /// The partial form.
    type Partial: FromDraft + Debug + Clone + Send + 'static;
}

/// How a partial form is read.
pub trait FromDraft: Sized {
    /// `None` while nothing of the value can be shown.
    fn from_draft(draft: &Draft<'_>) -> Option<Self>;
}

/// Compiles only for a type that has a partial form.
pub fn has_partial<T: HasPartial>() {}

/// An item of a list that a model is writing.
#[derive(Debug, Clone)]
pub enum PartialItem<T: HasPartial> {
    /// It is complete and meets its own contract, and its quotes are located. It stays in the
    /// answer, unless a [`PartialUpdate::Restart`] or an error follows.
    Final(T),
    /// It is still being written, or it breaks its contract.
    Open(T::Partial),
}

impl<T: HasPartial> PartialItem<T> {
    /// The item, if it is final.
    pub fn as_final(&self) -> Option<&T> {
        match self {
            Self::Final(item) => Some(item),
            Self::Open(_) => None,
        }
    }
}

/// An update of [`Module::stream_partial`]. Only `Done` has been validated as a whole.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum PartialUpdate<T: HasPartial> {
    /// The output so far, which replaces the one before. Long replies get fewer of them.
    Partial(T::Partial),
    /// An answer is being tried again, so what was shown of it should be cleared.
    Restart {
        /// What was wrong with the last answer.
        failures: Vec<Failure>,
    },
    /// New text, reasoning or an agent's step, as [`Module::stream`] gives it.
    Other(Update<Infallible>),
    /// The module's result.
    Done(Prediction<T>),
}

/// Where a predictor whose output type is `T` sends what it has so far.
struct DraftHandler<T>(Arc<dyn Fn(&Draft) + Send + Sync>, PhantomData<fn(T)>);

/// Where the reader of one predictor's reply sends it.
struct SnapshotHandler(Box<SendSnapshot>);

type SendSnapshot = dyn Fn(&Value, OpenPath) + Send + Sync;

pub(super) fn stream<'a, M: Module<Output: HasPartial> + 'a>(
    module: M,
    cx: &Context,
    input: M::Input,
) -> Updates<'a, PartialUpdate<M::Output>> {
    Updates::new(|send| {
        let send_partial = Arc::clone(&send);
        let on_draft = move |draft: &Draft| {
            if let Some(partial) = FromDraft::from_draft(draft) {
                send_partial(PartialUpdate::Partial(partial));
            }
        };
        let on_update = move |update| match update {
            Update::Partial { .. } => {}
            Update::Restart { failures, .. } => send(PartialUpdate::Restart { failures }),
            other => send(PartialUpdate::Other(other)),
        };
        let handler = DraftHandler::<M::Output>(Arc::new(on_draft), PhantomData);
        let cx = cx.pausable().with_update_handler(on_update).with_value(handler);
        async move { module.call(&cx, input).await.map(PartialUpdate::Done) }
    })
}

impl Context {
    /// The context for one call of a predictor whose output type is `T`. Its replies go to the
    /// stream of partial values, if there is one of that type.
    pub(crate) fn for_output<T: 'static>(&self, grounding: &Grounding) -> Cow<'_, Self> {
        if let Some(DraftHandler::<T>(on_draft, _)) = self.value() {
            let on_draft = Arc::clone(on_draft);
            let grounding = grounding.clone();
            let on_snapshot = move |written: &Value, open: OpenPath| {
                on_draft(&Snapshot::new(&grounding, written, open).root());
            };
            // A predictor in one of an agent's tools does not write the agent's answer.
            let cx = self.without_value::<DraftHandler<T>>();
            Cow::Owned(cx.with_value(SnapshotHandler(Box::new(on_snapshot))))
        } else if self.value::<SnapshotHandler>().is_some() {
            Cow::Owned(self.without_value::<SnapshotHandler>())
        } else {
            Cow::Borrowed(self)
        }
    }

    /// Sends the reply so far to the stream of partial values, if there is one. `open` gives the
    /// keys and list positions that lead to the value being written, or `None` after the end.
    pub(crate) fn send_snapshot(
        &self,
        written: &Value,
        open: impl FnOnce() -> Option<Vec<String>>,
    ) {
        if let Some(SnapshotHandler(on_snapshot)) = self.value() {
            on_snapshot(written, open().as_deref());
        }
    }
}

macro_rules! has_partial {
    ($([$($generics:tt)*] $ty:ty => $partial:ty),* $(,)?) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> HasPartial for $ty {
            type Partial = $partial;
        }
    )*};
}

has_partial! {
    [] String => String,
    [] Quote => String,
    [] Value => Value,
    [T: HasPartial] Option<T> => T::Partial,
    [T: HasPartial] Box<T> => Box<T::Partial>,
    [T: HasPartial] Vec<T> => Vec<PartialItem<T>>,
    [T: HasPartial] VecDeque<T> => Vec<PartialItem<T>>,
    [T: HasPartial + Ord] BTreeSet<T> => Vec<PartialItem<T>>,
    [T: HasPartial + Eq + std::hash::Hash] HashSet<T> => Vec<PartialItem<T>>,
    [T: HasPartial] BTreeMap<String, T> => BTreeMap<String, T::Partial>,
    [T: HasPartial] HashMap<String, T> => BTreeMap<String, T::Partial>,
}

macro_rules! whole {
    ($($ty:ty),*) => {$(
        has_partial!([] $ty => $ty);

        impl FromDraft for $ty {
            fn from_draft(draft: &Draft<'_>) -> Option<Self> {
                draft.whole()
            }
        }
    )*};
}

whole!(bool, char, f32, f64, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
#[cfg(feature = "rust_decimal")]
whole!(rust_decimal::Decimal);

impl FromDraft for String {
    fn from_draft(draft: &Draft<'_>) -> Option<Self> {
        // A quote reads both a string and the form that it has once it is located.
        draft.so_far::<Quote>().map(Self::from)
    }
}

impl FromDraft for Value {
    fn from_draft(draft: &Draft<'_>) -> Option<Self> {
        draft.so_far().filter(|value: &Self| !value.is_null())
    }
}

impl<T: FromDraft> FromDraft for Box<T> {
    fn from_draft(draft: &Draft<'_>) -> Option<Self> {
        T::from_draft(draft).map(Self::new)
    }
}

impl<T: HasPartial> FromDraft for Vec<PartialItem<T>> {
    fn from_draft(draft: &Draft<'_>) -> Option<Self> {
        let items = draft.items()?.filter_map(|item| match item.complete() {
            Some(complete) => Some(PartialItem::Final(complete)),
            None => FromDraft::from_draft(&item).map(PartialItem::Open),
        });
        Some(items.collect())
    }
}

impl<T: FromDraft> FromDraft for BTreeMap<String, T> {
    fn from_draft(draft: &Draft<'_>) -> Option<Self> {
        let entries = draft.entries()?;
        Some(
            entries
                .filter_map(|(key, entry)| Some((key.clone(), T::from_draft(&entry)?)))
                .collect(),
        )
    }
}
