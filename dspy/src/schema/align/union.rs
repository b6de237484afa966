//! Unions. A member is taken when its tag names it, or when it alone fits.

use super::{Aligner, same_json};
use crate::record::Failure;
use crate::schema::describe::one_of;
use crate::schema::names::fold;
use crate::schema::node::{Id, Kind, Object, Origin, Others, Tagged};
use crate::schema::read::{Entry, Raw};

/// What became of trying one member.
struct MemberMatch {
    index: usize,
    json: Vec<u8>,
    failures: Vec<Failure>,
}

impl<'g> Aligner<'g> {
    pub(super) fn tagged(&mut self, id: Id, union: &Tagged, raw: &Raw) {
        let start = self.out.len();
        let known = self.failures.len();
        if let Some(index) = self.take_member(id, union, raw).filter(|_| !union.required) {
            self.refuse_if_shadowed(&union.members[..index], start, known);
        }
    }

    /// Writes the member that is meant, and returns which it is.
    fn take_member(&mut self, id: Id, union: &Tagged, raw: &Raw) -> Option<usize> {
        let Raw::Object(entries) = raw else {
            // A member with no fields may be given by its name alone.
            let index = raw.text().and_then(|name| union.tags.names.find(name));
            let is_unit = |at: &usize| {
                self.as_object(union.members[*at]).is_some_and(|object| object.fields.is_empty())
            };
            let index = index.filter(|at| !self.mode.exact && is_unit(at));
            match index {
                Some(index) => self.member(union, index, &Raw::Object(&[])),
                None => self.fail(id, raw),
            }
            return index;
        };
        let (mut named, raw, entries) = match self.under_its_name(union, entries) {
            Some((index, inner @ Raw::Object(entries))) => (Some(index), inner, entries),
            _ => (None, raw, entries),
        };
        for (_, tag) in entries.iter().filter(|(key, _)| self.is_tag_key(union, key)) {
            let index = tag.text().and_then(|name| union.tags.names.find(name));
            if index.is_none() || named.is_some_and(|first| Some(first) != index) {
                let also = if index.is_some() { " as well" } else { "" };
                return self.wrong_tag(union, tag.summary() + also);
            }
            named = index;
        }
        if let Some(index) = named {
            if self.has_anothers_fields(union, index, entries) {
                let found = format!("{} with another's fields", union.tags.list[index].value);
                return self.wrong_tag(union, found);
            }
            self.member(union, index, raw);
            return named;
        }
        let candidates =
            if entries.is_empty() { Vec::new() } else { self.candidates(&union.members, raw) };
        self.take_only_fit(&candidates, |this, index| this.member(union, index, raw))
            .or_else(|| self.wrong_tag(union, "nothing, and the fields do not settle it".into()))
    }

    pub(super) fn union(&mut self, id: Id, members: &[Id], raw: &Raw) {
        let candidates = self.candidates(members, raw);
        let start = self.out.len();
        let known = self.failures.len();
        match self.take_only_fit(&candidates, |this, index| this.align(members[index], raw)) {
            Some(index) => self.refuse_if_shadowed(&members[..index], start, known),
            None if self.keep_as_written(members, raw) => {}
            None => self.fail_with(id, format!("{}, which is not just one of them", raw.summary())),
        }
    }

    /// A Rust enum holds one variant, but a JSON value may fit several members of an `anyOf`. Writes
    /// such an object with all of its keys if it needs no repair, and returns whether it did.
    fn keep_as_written(&mut self, members: &[Id], raw: &Raw) -> bool {
        let Raw::Object(entries) = raw else { return false };
        if self.graph.origin == Origin::Derived || self.keeps_unknown_keys {
            return false;
        }
        let knows_a_key = |object: &Object| {
            entries.is_empty() || entries.iter().any(|(key, _)| object.names.exact(key).is_some())
        };
        let candidates: Vec<_> = (0..members.len())
            .filter(|&index| self.as_object(members[index]).is_none_or(knows_a_key))
            .collect();
        let mode = self.mode;
        self.mode.keep_omitted = true;
        self.keeps_unknown_keys = true;
        let write = |this: &mut Self, index: usize| this.align(members[index], raw);
        let mut trials = candidates.into_iter().map(|index| self.trial(index, true, &write));
        let fit = trials.find(|trial| trial.failures.is_empty());
        self.keeps_unknown_keys = false;
        self.mode = mode;
        let Some(fit) = fit else { return false };
        self.out.extend(fit.json);
        true
    }

    fn as_object(&self, id: Id) -> Option<&'g Object> {
        if let Kind::Object(object) = &self.graph[id].kind { Some(object) } else { None }
    }

    fn is_field_of_any(&self, union: &Tagged, key: &str) -> bool {
        let mut objects = union.members.iter().filter_map(|&id| self.as_object(id));
        objects.any(|object| object.names.find(key).is_some())
    }

    /// The member and its payload in `{"Refund": {"amount": 3}}`.
    fn under_its_name<'r>(
        &self,
        union: &Tagged,
        entries: &'r [Entry],
    ) -> Option<(usize, &'r Raw<'r>)> {
        let [(key, inner @ Raw::Object(_))] = entries else { return None };
        let index = union.tags.names.find(key)?;
        (!self.mode.exact && !self.is_field_of_any(union, key)).then_some((index, inner))
    }

    /// Whether the named member would be all defaults, while what was written is another's.
    fn has_anothers_fields(&self, union: &Tagged, index: usize, entries: &[Entry]) -> bool {
        self.as_object(union.members[index]).is_some_and(|own| {
            !own.fields.is_empty()
                && !matches!(own.others, Others::Kept(_))
                && own.fields.iter().all(|field| !field.required)
                && entries.iter().all(|(key, _)| own.names.find(key).is_none())
                && entries
                    .iter()
                    .any(|(key, value)| *value != Raw::Null && self.is_field_of_any(union, key))
        })
    }

    /// `type` counts as `_type`, unless it is a field.
    fn is_tag_key(&self, union: &Tagged, key: &str) -> bool {
        let bare = |key: &str| fold(key.trim_start_matches('_'));
        key == union.key
            || key.len().abs_diff(union.key.len()) < 2
                && bare(key) == bare(&union.key)
                && !self.is_field_of_any(union, key)
    }

    fn wrong_tag(&mut self, union: &Tagged, found: String) -> Option<usize> {
        self.failures
            .push(Failure { path: union.key.clone(), ..Failure::new(one_of(&union.tags), found) });
        None
    }

    fn member(&mut self, union: &Tagged, index: usize, raw: &Raw) {
        let id = union.members[index];
        if let (Some(object), Raw::Object(entries)) = (self.as_object(id), raw) {
            let member = Some((union, &union.tags.list[index].value));
            self.checked(id, raw, |this| this.object(object, entries, member));
        }
    }

    /// The members worth trying. An object has to have its required fields, and has to explain
    /// every key that another member would: otherwise taking it would lose part of the answer.
    fn candidates(&self, members: &[Id], raw: &Raw) -> Vec<usize> {
        let Raw::Object(entries) = raw else { return (0..members.len()).collect() };
        let knows = |object: &Object, key: &str| object.names.find(key).is_some();
        let objects = || members.iter().filter_map(|&id| self.as_object(id));
        let known: Vec<_> =
            entries.iter().filter(|(key, _)| objects().any(|object| knows(object, key))).collect();
        let is_candidate = |object: &Object| {
            (entries.is_empty() || !known.is_empty())
                && known.iter().all(|(key, _)| knows(object, key))
                && (self.mode.partial || object.has_required(entries))
        };
        (0..members.len())
            .filter(|&at| self.as_object(members[at]).is_none_or(is_candidate))
            .collect()
    }

    /// Writes the one reading that the candidates give, preferring those that need no conversion.
    /// Returns whose it is, unless there are several or no candidate's failures would be the right
    /// ones.
    fn take_only_fit(
        &mut self,
        candidates: &[usize],
        write: impl Fn(&mut Self, usize),
    ) -> Option<usize> {
        let mut fits = Vec::new();
        if let [only] = candidates {
            fits.push(self.trial(*only, self.mode.exact, &write));
        }
        for exact in [true, false] {
            if fits.is_empty() && (exact || !self.mode.exact) {
                let trials = candidates.iter().map(|&index| self.trial(index, exact, &write));
                fits = trials
                    .filter(|trial| trial.failures.iter().all(|failure| failure.found.is_none()))
                    .collect();
            }
        }
        let (first, rest) = fits.split_first()?;
        // An input is a typed value already, so it needs only one member that accepts it.
        if !self.mode.partial && !rest.iter().all(|other| same_json(&first.json, &other.json)) {
            return None;
        }
        self.out.extend_from_slice(&first.json);
        self.failures.extend_from_slice(&first.failures);
        Some(first.index)
    }

    fn trial(
        &mut self,
        index: usize,
        exact: bool,
        write: &impl Fn(&mut Self, usize),
    ) -> MemberMatch {
        let mode = self.mode;
        let start = self.out.len();
        let failures = std::mem::take(&mut self.failures);
        self.mode.exact = exact;
        write(self, index);
        self.mode = mode;
        MemberMatch {
            index,
            json: self.out.split_off(start),
            failures: std::mem::replace(&mut self.failures, failures),
        }
    }
}

impl Object {
    pub(in crate::schema) fn has_required(&self, entries: &[Entry]) -> bool {
        let mut given: Vec<_> =
            entries.iter().filter_map(|(key, _)| self.names.find(key)).collect();
        given.sort_unstable();
        let is_given = |at| given.binary_search(&at).is_ok();
        self.fields.iter().enumerate().all(|(at, field)| !field.required || is_given(at))
    }
}
