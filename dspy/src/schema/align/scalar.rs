//! Booleans, numbers, strings and enums. A conversion is exact or it is a failure.

use serde_json::Value;

use super::{Aligner, same_json};
use crate::record::Failure;
use crate::schema::decimal::Amount;
use crate::schema::identity::identity;
use crate::schema::node::{Choices, Float, Id, Integer, Length, Reference, Text};
use crate::schema::number;
use crate::schema::read::{Entry, Raw};

impl Aligner<'_> {
    /// The text of a string or section that may be read as something else.
    fn convertible<'r>(&self, raw: &'r Raw) -> Option<&'r str> {
        match raw {
            Raw::Str(_) | Raw::Text(_) if !self.mode.exact => raw.text().map(str::trim),
            _ => None,
        }
    }

    fn digits<'r>(&self, raw: &'r Raw) -> Option<&'r str> {
        if let Raw::Number(digits) = raw { Some(digits) } else { self.convertible(raw) }
    }

    pub(super) fn boolean(&mut self, id: Id, raw: &Raw) {
        match self.convertible(raw).map(Raw::bare).as_ref().unwrap_or(raw) {
            Raw::Bool(value) => self.write(value),
            _ => self.fail(id, raw),
        }
    }

    pub(super) fn integer(&mut self, id: Id, integer: &Integer, raw: &Raw) {
        let digits =
            self.digits(raw).filter(|digits| !self.mode.exact || number::is_plain_integer(digits));
        let Some(value) = digits.and_then(number::integer) else { return self.fail(id, raw) };
        let is_multiple = |step: f64| match step as i128 {
            whole if whole > 0 && step.fract() == 0.0 => value % whole == 0,
            _ => number::is_multiple(value as f64, step),
        };
        if !(integer.min..=integer.max).contains(&value) {
            let expected = format!("an integer from {} to {}", integer.min, integer.max);
            self.failures.push(Failure::new(expected, raw.summary()));
        } else if integer.multiple_of.is_none_or(is_multiple) {
            match i64::try_from(value) {
                Ok(value) => self.write(&value),
                Err(_) => self.write(&value),
            }
        } else {
            self.fail(id, raw);
        }
    }

    pub(super) fn float(&mut self, id: Id, float: &Float, raw: &Raw) {
        let Some(digits) = self.digits(raw) else { return self.fail(id, raw) };
        let value =
            number::float(digits, float.single_precision).filter(|value| float.allows(*value));
        match value {
            Some(value) if self.writes_identities && float.single_precision => {
                self.write(&(value as f32));
            }
            Some(value) => self.write_number(digits, value),
            None => self.fail(id, raw),
        }
    }

    fn write_number(&mut self, digits: &str, value: f64) {
        if digits.len() <= 40 && number::is_json(digits) {
            self.out.extend_from_slice(digits.as_bytes());
        } else {
            self.write(&value);
        }
    }

    /// Writes the digits as a string, which a decimal type reads without a float.
    fn decimal(&mut self, id: Id, range: &Float, raw: &Raw) {
        let digits =
            if let Raw::Str(digits) = raw { Some(digits.trim()) } else { self.digits(raw) };
        let amount = digits.and_then(Amount::parse).filter(|amount| amount.is_within(range));
        let Some(amount) = amount else { return self.fail(id, raw) };
        match amount.held_exactly() {
            Some(amount) if self.writes_identities => {
                self.write(&amount.without_trailing_zeros().digits());
            }
            Some(amount) => self.write(&amount.digits()),
            None => {
                self.failures.push(Failure::new("a decimal of at most 28 digits", raw.summary()));
            }
        }
    }

    /// Reads a quote in the form that has its range. A model's own idea of the range is dropped.
    fn located_quote(&mut self, id: Id, text: &Text, raw: &Raw, entries: &[Entry]) {
        let Some((_, quoted @ Raw::Str(_))) = entries.iter().find(|(key, _)| *key == "text") else {
            return self.fail(id, raw);
        };
        let start = self.out.len();
        self.text(id, text, quoted);
        let has_range = entries.iter().any(|(key, _)| *key == "start");
        if has_range && !self.is_reply && !self.writes_identities {
            self.out.truncate(start);
            self.any(raw);
        }
    }

    pub(super) fn text(&mut self, id: Id, text: &Text, raw: &Raw) {
        if let Some(range) = &text.decimal {
            return self.decimal(id, range, raw);
        }
        let value = match raw {
            Raw::Object(entries) if matches!(text.refers_to, Some(Reference::Quote(_))) => {
                return self.located_quote(id, text, raw, entries);
            }
            Raw::Str(value) => *value,
            Raw::Text(value) | Raw::Number(value) if !self.mode.exact => *value,
            _ => return self.fail(id, raw),
        };
        if text.len != Length::default() && !text.len.allows(value.chars().count()) {
            let len = value.chars().count();
            self.fail_with(id, format!("{len} characters"));
        } else if text.matches(value) {
            let has_identity = self.writes_identities && text.format.is_some();
            let identity = if has_identity { identity(value) } else { None };
            self.write(identity.as_deref().unwrap_or(value));
        } else {
            self.fail(id, raw);
        }
    }

    pub(super) fn choice(&mut self, id: Id, choices: &Choices, raw: &Raw) {
        let named = match raw {
            Raw::Str(name) if self.mode.exact => choices.names.exact(name),
            _ if self.mode.exact => None,
            _ => raw.text().and_then(|name| choices.names.find(name)),
        };
        let value = named.map(|at| &choices.list[at].value).or_else(|| self.constant(choices, raw));
        match value {
            Some(value) => self.write(value),
            None => self.fail(id, raw),
        }
    }

    /// The choice that equals `raw` and is not a string.
    pub(super) fn constant<'c>(&mut self, choices: &'c Choices, raw: &Raw) -> Option<&'c Value> {
        let start = self.out.len();
        let known = self.failures.len();
        self.any(self.convertible(raw).map(Raw::bare).as_ref().unwrap_or(raw));
        self.failures.truncate(known);
        let json = self.out.split_off(start);
        let mut values = choices.list.iter().map(|choice| &choice.value);
        values.find(|value| !value.is_string() && same_json(&json, value.to_string().as_bytes()))
    }

    pub(super) fn any(&mut self, raw: &Raw) {
        let any = self.graph.any;
        match raw {
            Raw::Null => self.write(&()),
            Raw::Bool(value) => self.write(value),
            Raw::Str(text) | Raw::Text(text) => self.write(text),
            Raw::Word(_) => self.fail(any, raw),
            Raw::Number(digits) if number::is_plain_integer(digits) => {
                match number::integer(digits).and_then(serde_json::Number::from_i128) {
                    Some(integer) => self.write(&integer),
                    None => self
                        .failures
                        .push(Failure::new("an integer of at most 64 bits", raw.summary())),
                }
            }
            Raw::Number(digits) => match number::float(digits, false) {
                Some(value) => self.write_number(digits, value),
                None => self.fail(any, raw),
            },
            Raw::List(items) => self.items(items.iter().map(|item| (any, item)), false),
            Raw::Object(entries) => {
                let entries = entries.iter().map(|(key, value)| (*key, value));
                self.container(*b"{}", |this| {
                    this.entries(any, any, entries);
                });
            }
        }
    }
}
