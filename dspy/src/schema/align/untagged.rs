//! serde gives an untagged enum the first variant that it can read. It goes by types alone: it sees
//! no `_type` and no constraint, drops unknown keys, and takes a missing `Option` for `None`.

use bumpalo::Bump;

use super::Aligner;
use crate::record::Failure;
use crate::schema::node::{Id, Kind, Others};
use crate::schema::read::{Raw, read_whole};
use crate::schema::{format, number};

impl Aligner<'_> {
    /// Fails if serde would give one of the `earlier` variants for the later one that was written
    /// from `start` on, when there were `known` failures.
    pub(super) fn refuse_if_shadowed(&mut self, earlier: &[Id], start: usize, known: usize) {
        let graph = self.graph;
        let json = &self.out[start..];
        let is_alike = |id: &Id| match (&graph[*id].kind, json) {
            // As in an externally tagged enum, whose variants each have a key of their own.
            (Kind::Object(object), [b'{', rest @ ..]) if object.others == Others::Refused => {
                rest == b"}"
                    || object.fields.iter().any(|field| rest.starts_with(field.label.as_bytes()))
            }
            // `Result` is one too, though its schema does not refuse other keys.
            (Kind::Object(object), _) if matches!(&object.fields[..], [field] if field.name == "Ok") => {
                false
            }
            (kind, json) => kind.is_container() && matches!(json, [b'[' | b'{', ..]),
        };
        if !self.mode.typed || !self.fits_since(known) || !earlier.iter().any(is_alike) {
            return;
        }
        let json = String::from_utf8_lossy(json).into_owned();
        let arena = Bump::new();
        if read_whole(&json, &arena)
            .is_ok_and(|raw| earlier.iter().any(|&id| self.serde_reads(id, &raw)))
        {
            self.failures.push(Failure::new(
                "a variant that the `untagged` enum can tell from those before it",
                "one that serde would take for an earlier one",
            ));
        }
    }

    fn serde_reads(&mut self, id: Id, raw: &Raw) -> bool {
        let graph = self.graph;
        if !self.take_steps(raw) {
            return true;
        }
        match (&graph[id].kind, raw) {
            (Kind::Any, _)
            | (Kind::Null | Kind::Nullable(_), Raw::Null)
            | (Kind::Bool, Raw::Bool(_))
            | (Kind::Float(_), Raw::Number(_)) => true,
            (Kind::Nullable(inner), _) => self.serde_reads(*inner, raw),
            (Kind::Integer(integer), Raw::Number(digits)) if number::is_plain_integer(digits) => {
                number::integer(digits)
                    .is_some_and(|n| (integer.natural.0..=integer.natural.1).contains(&n))
            }
            (Kind::Text(expected), Raw::Str(text)) => {
                expected.format.as_deref().is_none_or(|name| format::fits(name, text))
            }
            (Kind::Enum(choices), Raw::Str(name)) => choices.names.exact(name).is_some(),
            (Kind::Enum(choices), _) => self.constant(choices, raw).is_some(),
            (Kind::List(list), Raw::List(items)) => {
                items.iter().all(|item| self.serde_reads(list.item, item))
            }
            (Kind::Tuple(ids), Raw::List(items)) if ids.len() == items.len() => {
                ids.iter().zip(*items).all(|(&id, item)| self.serde_reads(id, item))
            }
            (Kind::Map(map), Raw::Object(entries)) => {
                entries.iter().all(|(_, value)| self.serde_reads(map.value, value))
            }
            (Kind::Object(object), Raw::Object(entries)) => {
                let has = |name: &str| entries.iter().any(|(key, _)| *key == name);
                let mut needed = object
                    .fields
                    .iter()
                    .filter(|field| field.required && !graph.allows_null(field.node));
                needed.all(|field| has(&field.name))
                    && entries.iter().all(|(key, value)| {
                        match (object.names.exact(key), object.others) {
                            (Some(at), _) => self.serde_reads(object.fields[at].node, value),
                            (None, Others::Kept(id)) => self.serde_reads(id, value),
                            (None, others) => others == Others::Dropped,
                        }
                    })
            }
            (Kind::Tagged(union), Raw::Object(entries)) if union.required => {
                let tag = entries.iter().find(|(key, _)| *key == union.key);
                tag.and_then(|(_, tag)| union.tags.names.exact(tag.text()?)).is_some()
            }
            (kind @ (Kind::Tagged(_) | Kind::Union(_)), _) => {
                kind.children().into_iter().any(|member| self.serde_reads(member, raw))
            }
            _ => false,
        }
    }
}
