//! The mistakes in field options that literals alone reveal.

use super::{FieldOptions, Keyed, Limits};
use crate::attrs::{literal, string_literal};
use crate::errors::Errors;
use std::cmp::Ordering;
use syn::{Expr, Lit, UnOp};

/// A numeric literal. Integers are kept apart because `f64` rounds those above 2^53.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub(super) fn of(expr: &Expr) -> Option<Self> {
        match expr {
            Expr::Group(group) => Self::of(&group.expr),
            Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => {
                Some(match Self::of(&unary.expr)? {
                    Self::Integer(value) => Self::Integer(-value),
                    Self::Float(value) => Self::Float(-value),
                })
            }
            _ => match literal(expr)? {
                Lit::Int(value) => value.base10_parse().ok().map(Self::Integer),
                Lit::Float(value) => {
                    value.base10_parse().ok().filter(|v: &f64| v.is_finite()).map(Self::Float)
                }
                _ => None,
            },
        }
    }

    pub(super) fn as_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    fn compare(self, limit: &Keyed<Expr>) -> Option<Ordering> {
        match (self, Self::of(&limit.value)?) {
            (Self::Integer(a), Self::Integer(b)) => Some(a.cmp(&b)),
            (a, b) => a.as_f64().partial_cmp(&b.as_f64()),
        }
    }
}

impl FieldOptions {
    pub(super) fn validate(&mut self, errors: &mut Errors) {
        self.range.check_literals(errors, "a number, such as `0` or `0.5`", |_| true);
        self.length.check_literals(
            errors,
            "a whole number that is not negative",
            |number| matches!(number, Number::Integer(n) if usize::try_from(n).is_ok()),
        );
        self.range.check_order(errors);
        self.length.check_order(errors);
        self.check_pattern(errors);
        self.check_default(errors);
    }

    fn check_pattern(&mut self, errors: &mut Errors) {
        let Some(pattern) = &self.pattern else { return };
        let problem = match regex_syntax::parse(&pattern.value.value()) {
            Ok(_) => return,
            Err(regex_syntax::Error::Parse(error)) => locate(error.kind(), error.span()),
            Err(regex_syntax::Error::Translate(error)) => locate(error.kind(), error.span()),
            Err(error) => error.to_string(),
        };
        errors.at(
            &pattern.value,
            format!("invalid regular expression: {problem}; use the syntax of the `regex` crate"),
        );
        self.pattern = None;
    }

    fn check_default(&self, errors: &mut Errors) {
        let Some(Keyed { value: Some(default), .. }) = &self.default else { return };
        let length = string_literal(default).map(|text| text.value().chars().count() as i128);
        let broken = match (Number::of(default), length) {
            (Some(number), _) => self.range.broken_by(number),
            (_, Some(length)) => self.length.broken_by(Number::Integer(length)),
            _ => None,
        };
        if let Some(Keyed { key, .. }) = broken {
            errors.at(default, format!("this default breaks the field's `{key}`; change one"));
        }
    }
}

fn locate(problem: impl std::fmt::Display, span: &regex_syntax::ast::Span) -> String {
    format!("{problem} at character {}", span.start.column)
}

impl Limits {
    fn check_literals(&mut self, errors: &mut Errors, expected: &str, fits: fn(Number) -> bool) {
        for slot in [&mut self.min, &mut self.max] {
            let is_wrong = |limit: &mut Keyed<Expr>| match Number::of(&limit.value) {
                Some(number) => !fits(number),
                None => literal(&limit.value).is_some(),
            };
            if let Some(Keyed { key, value }) = slot.take_if(is_wrong) {
                errors.at(value, format!("`{key}` takes {expected}"));
            }
        }
    }

    fn check_order(&mut self, errors: &mut Errors) {
        if let (Some(min), Some(max)) = (&self.min, &self.max)
            && Number::of(&min.value).and_then(|min| min.compare(max)) == Some(Ordering::Greater)
        {
            errors.at(&min.value, out_of_order(min, max));
            *self = Self::default();
        }
    }

    fn broken_by(&self, number: Number) -> Option<&Keyed<Expr>> {
        let below = self.min.as_ref().filter(|min| number.compare(min) == Some(Ordering::Less));
        below.or(self.max.as_ref().filter(|max| number.compare(max) == Some(Ordering::Greater)))
    }
}

pub(super) fn out_of_order(min: &Keyed<Expr>, max: &Keyed<Expr>) -> String {
    format!("`{}` is above `{}`, so no value fits; swap them", min.key, max.key)
}
