//! Objects with named fields.

use serde_json::Value;
use smallvec::SmallVec;

use super::Aligner;
use crate::record::Failure;
use crate::schema::describe::{count, expectation};
use crate::schema::names::is_misspelling;
use crate::schema::node::{Field, Object, Others, TYPE_KEY, Tagged};
use crate::schema::read::{Entry, Raw, excerpt};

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
        let mut named = SmallVec::<[_; 8]>::with_capacity(entries.len());
        let mut others = Vec::new();
        for (key, value) in entries {
            let in_order = object.fields.get(named.len()).is_some_and(|field| field.name == *key);
            match in_order.then_some(named.len()).or_else(|| object.names.exact(key)) {
                Some(index) => named.push((index, value)),
                None if is_tag(key) => {}
                // Beside free keys, another spelling is another key.
                None => match object
                    .names
                    .find(key)
                    .filter(|_| !matches!(object.others, Others::Kept(_)))
                {
                    Some(index) => named.push((index, value)),
                    None => others.push((*key, value)),
                },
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
                    given.split_at(given.iter().take_while(|it| it.0 == index).count());
                let omitted =
                    values.iter().all(|(_, value)| this.stands_for_omission(field, value));
                len += usize::from(!omitted);
                this.under(
                    || field.name.clone(),
                    |this| if omitted { this.omitted(field) } else { this.field(field, values) },
                );
                if values.is_empty() && !field.required && !others.is_empty() {
                    absent.push(field);
                }
            }
            match object.others {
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
        let (start, known) = (self.out.len(), self.failures.len());
        self.align(field.node, values[0].1);
        let first = start..self.out.len();
        for (_, value) in &values[1..] {
            if self.fits_since(known) {
                self.repeat(field.node, value, first.clone(), known);
            }
        }
        self.out.push(b',');
    }

    fn omitted(&mut self, field: &Field) {
        if self.mode.partial {
            return;
        }
        if field.required {
            return self
                .failures
                .push(Failure::new(expectation(self.graph, field.node), "nothing"));
        }
        let null = self.graph.allows_null(field.node).then_some(&Value::Null);
        if let Some(value) = field.default.as_ref().or(null).filter(|_| !self.mode.typed) {
            self.out.extend_from_slice(field.label.as_bytes());
            self.write(value);
            self.out.push(b',');
        }
    }

    /// Unknown keys are dropped, unless that would turn an answer into defaults and nulls.
    fn unknown_keys(
        &mut self,
        object: &Object,
        others: &[(&str, &Raw)],
        absent: &[&Field],
        none_known: bool,
    ) {
        let stands_in = |(key, value): &&(&str, &Raw)| {
            let is_absent = |name: &str| {
                object
                    .names
                    .find(name)
                    .is_some_and(|at| absent.iter().any(|it| it.name == object.fields[at].name))
            };
            self.mode.closed
                || object.others == Others::Refused
                || none_known && absent.len() == object.fields.len() && !absent.is_empty()
                || object.names.is_ambiguous(key)
                || absent.iter().any(|field| is_misspelling(key, &field.name))
                || matches!(value, Raw::Object(inner) if inner.iter().any(|(name, _)| is_absent(name)))
        };
        if let Some((key, _)) = others.iter().find(stands_in) {
            let names: Vec<_> = object.fields.iter().map(|field| &field.name[..]).collect();
            let expected = match &names[..] {
                [] => "no keys".into(),
                names => format!("only the keys {}", names.join(", ")),
            };
            self.failures.push(Failure::new(expected, format!("the key {:?}", excerpt(key))));
        }
    }
}
