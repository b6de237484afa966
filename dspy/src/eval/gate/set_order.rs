//! Recognizes the cases of a baseline in which a set was written in another order.
//!
//! Earlier releases wrote a `HashSet` in its arbitrary order. Such a label can be compared as a
//! set. Of an input only a hash was kept, so the orders of its sets are tried one by one.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use serde_json::Value;

use super::baseline::{Baseline, hash, sorted};
use crate::error::Result;
use crate::eval::text::{json, not_json};
use crate::program::Example;
use crate::util::canonical::{Tree, key_text};

/// Every order of a set of seven items.
const MAX_ORDERS: usize = 5040;
/// How much JSON is hashed for one case at most.
const MAX_HASHED_BYTES: usize = 4 << 20;

impl Baseline {
    /// Rewrites the cases that differ from these examples only in the order of a set.
    pub fn with_set_order_of<I: Serialize, L: Serialize>(
        mut self,
        names: &[String],
        examples: &[Example<I, L>],
    ) -> Result<Self> {
        let mut unclaimed = self.unclaimed_by_hash(names);
        for (name, example) in names.iter().zip(examples) {
            let input = sorted(json(&example.input)?);
            let input_hash = hash(&input);
            let tree = Tree::of(&example.input).map_err(not_json)?;
            let limit = (MAX_HASHED_BYTES / input.to_string().len()).clamp(1, MAX_ORDERS);
            let hashes = || all_orders(&tree).take(limit).map(|order| hash(&sorted(order)));
            if !unclaimed.is_empty()
                && !self.cases.contains_key(name)
                && name.contains(&input_hash)
                && let Some(old_name) = hashes().find_map(|old| unclaimed.get_mut(&old)?.pop())
                && let Some(case) = self.cases.remove(&old_name)
            {
                self.cases.insert(name.clone(), case);
            }
            let Some(case) = self.cases.get_mut(name) else { continue };
            if hashes().any(|other| other == case.input_hash) {
                case.input_hash = input_hash;
            }
            if is_stored_as(&Tree::of(&example.expected).map_err(not_json)?, &case.expected) {
                case.expected = sorted(json(&example.expected)?);
            }
        }
        Ok(self)
    }

    /// The cases that are named after their inputs, and whose names no example has now.
    fn unclaimed_by_hash(&self, names: &[String]) -> HashMap<String, Vec<String>> {
        let names: HashSet<_> = names.iter().collect();
        let mut unclaimed = HashMap::<_, Vec<_>>::new();
        for (name, case) in &self.cases {
            if !names.contains(name) && name.contains(&case.input_hash) {
                unclaimed.entry(case.input_hash.clone()).or_default().push(name.clone());
            }
        }
        unclaimed
    }
}

/// The value with its sets in each possible order, starting with their present one.
fn all_orders(value: &Tree) -> impl Iterator<Item = Value> {
    (0..).map_while(|mut number| {
        let reordered = reorder(value, &mut number);
        (number == 0).then_some(reordered)
    })
}

/// Each pick of a set's next item uses up one digit of `number`, whose base is the items left.
fn reorder(value: &Tree, number: &mut usize) -> Value {
    match value {
        Tree::Set(items) => {
            let mut left: Vec<_> = items.iter().rev().collect();
            let mut picked = Vec::new();
            while let Some(last) = left.len().checked_sub(1) {
                let digit = *number % left.len();
                *number /= left.len();
                picked.push(reorder(left.remove(last - digit), number));
            }
            picked.into()
        }
        Tree::List(items) => items.iter().map(|item| reorder(item, number)).collect(),
        Tree::Object(fields) => {
            fields.iter().map(|(name, field)| (key_text(name), reorder(field, number))).collect()
        }
        leaf => leaf.comparable(),
    }
}

fn is_stored_as(value: &Tree, stored: &Value) -> bool {
    match (value, stored) {
        (Tree::Set(_), Value::Array(stored)) => {
            let stored = Tree::Set(stored.iter().cloned().map(Tree::Scalar).collect());
            value.comparable() == stored.comparable()
        }
        (Tree::List(items), Value::Array(stored)) => {
            items.len() == stored.len()
                && items.iter().zip(stored).all(|(item, stored)| is_stored_as(item, stored))
        }
        (Tree::Object(fields), Value::Object(stored)) => {
            fields.len() == stored.len()
                && fields.iter().all(|(name, field)| {
                    stored.get(&key_text(name)).is_some_and(|stored| is_stored_as(field, stored))
                })
        }
        _ => value.comparable() == *stored,
    }
}
