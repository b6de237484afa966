//! Objects with named fields.

use serde_json::Value;
use smallvec::SmallVec;

use super::Aligner;
use crate::record::Failure;
use crate::schema::describe::{count, expectation};
use crate::schema::node::{Field, Object, Origin, Others, TYPE_KEY, Tagged};
use crate::schema::read::{Entry, Raw};

impl Aligner<'_> {
    /// Writes the fields in the schema's order. `member` is the union that the object is in, and
    /// its tag there.
    pub(super) fn object(
        &mut self,
        object: &Object,
        entries: &[Entry],
        member: Option<(&Tagged, &Value)>,
    ) {
        let is_tag =
            |key: &str| key == TYPE_KEY || member.is_some_and(|(union, _)| key == union.key);
        let other_keys = match object.others {
            Others::Dropped if self.keeps_unknown_keys => Others::Kept(self.graph.any),
            others => others,
        };
        let mut named = SmallVec::<[_; 8]>::with_capacity(entries.len());
        let mut others = Vec::new();
        for (key, value) in entries {
            let in_order = object.fields.get(named.len()).is_some_and(|field| field.name == *key);
            match in_order.then_some(named.len()).or_else(|| object.names.exact(key)) {
                Some(index) => named.push((index, value)),
                None if is_tag(key) => {}
                // Beside free keys, another spelling is another key.
                None => {
                    match object.names.find(key).filter(|_| !matches!(other_keys, Others::Kept(_)))
                    {
                        Some(index) => named.push((index, value)),
                        None => others.push((*key, value)),
                    }
                }
            }
        }
        named.sort_by_key(|(index, _)| *index);

        self.container(*b"{}", |this| {
            if let Some((union, tag)) =
                member.filter(|(union, _)| union.required || !this.mode.typed)
            {
                this.write(&union.key);
                this.out.push(b':');
                this.write(tag);
                this.out.push(b',');
            }
            let mut given = &named[..];
            let mut absent = Vec::new();
            let mut len = 0;
            for (index, field) in object.fields.iter().enumerate() {
                let values;
                (values, given) =
                    given.split_at(given.iter().take_while(|entry| entry.0 == index).count());
                let omitted =
                    values.iter().all(|(_, value)| this.stands_for_omission(field, value));
                len += usize::from(!omitted);
                this.under(
                    || field.name.clone(),
                    |this| {
                        if omitted {
                            this.omitted(object, field)
                        } else {
                            this.field(field, values)
                        }
                    },
                );
                if values.is_empty() && !field.required && !others.is_empty() {
                    absent.push(field);
                }
            }
            match other_keys {
                Others::Kept(id) => len += this.entries(this.graph.any, id, others.into_iter()),
                _ if this.mode.partial || others.is_empty() => {}
                _ => this.unknown_keys(
                    object,
                    &others,
                    &absent,
                    named.is_empty() && member.is_none(),
                ),
            }
            if !object.len.allows(len) {
                let expected = count(object.len, "entries").unwrap_or_default();
                this.failures.push(Failure::new(expected, format!("{len} entries")));
            }
        });
    }

    fn stands_for_omission(&self, field: &Field, value: &Raw) -> bool {
        !field.required
            && self.mode.null_omits
            && matches!(value, Raw::Null)
            && !self.graph.allows_null(field.node)
    }

    #[inline]
    fn field(&mut self, field: &Field, values: &[(usize, &Raw)]) {
        self.out.extend_from_slice(field.label.as_bytes());
        let start = self.out.len();
        let known = self.failures.len();
        self.align(field.node, values[0].1);
        let first = start..self.out.len();
        for (_, value) in &values[1..] {
            if self.fits_since(known) {
                self.repeat(field.node, value, first.clone(), known);
            }
        }
        self.out.push(b',');
    }

    fn omitted(&mut self, object: &Object, field: &Field) {
        if self.mode.partial {
            return;
        }
        if field.required {
            return self
                .failures
                .push(Failure::new(expectation(self.graph, field.node), "nothing"));
        }
        // One more key could take the object past its limit.
        let is_limited = self.graph.origin == Origin::RunTime && object.len.max.is_some();
        if self.mode.typed || self.mode.keep_omitted || is_limited {
            return;
        }
        let null = self.graph.allows_null(field.node).then_some(&Value::Null);
        let is_filled_in = |value: &&Value| !(value.is_null() && self.graph.is_sent_as_written);
        if let Some(value) = field.default.as_ref().or(null).filter(is_filled_in) {
            self.out.extend_from_slice(field.label.as_bytes());
            self.write(value);
            self.out.push(b',');
        }
    }
}
