//! Seeded splits. Users compare scores across releases, so no change here may move an example.

use std::cmp::Reverse;
use std::hash::Hash;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::util::canonical;
use crate::util::stored::sha256;

/// Shuffles examples and deals every one of them into parts, in proportion to `shares`.
///
/// [`Example`](crate::Example)s with equal inputs go to one part, so that no test input was seen
/// in training, and count as one towards the shares. So do equal values of any other type.
///
/// The same examples, shares and seed give the same parts on every platform and in every release.
///
/// ```
/// let [train, val, test] = dspy::data::split(0..10, [0.6, 0.2, 0.2], 7)?;
/// assert_eq!((train.len(), val.len(), test.len()), (6, 2, 2));
/// # Ok::<(), dspy::Error>(())
/// ```
///
/// # Errors
/// [`ErrorKind::Config`] if a share is not a positive number, a part would be empty, or an
/// example cannot be serialized.
pub fn split<T: Serialize, const N: usize>(
    examples: impl IntoIterator<Item = T>,
    shares: [f64; N],
    seed: u64,
) -> Result<[Vec<T>; N]> {
    split_stratified(examples, shares, seed, |_| ())
}

/// Like [`split`], but each part gets its share of every class, to within one input. An input
/// that has several examples is in the class of its first.
///
/// ```
/// let [train, test] = dspy::data::split_stratified(0..100, [0.8, 0.2], 7, |n| *n < 10)?;
/// assert_eq!(test.iter().filter(|n| **n < 10).count(), 2);
/// # Ok::<(), dspy::Error>(())
/// ```
///
/// # Errors
/// As for [`split`].
pub fn split_stratified<T: Serialize, Class: Eq + Hash, const N: usize>(
    examples: impl IntoIterator<Item = T>,
    shares: [f64; N],
    seed: u64,
    mut class_of: impl FnMut(&T) -> Class,
) -> Result<[Vec<T>; N]> {
    let mut random = SplitMix(seed);
    let mut groups = group_by_input(examples)?;
    let sizes = sizes(groups.len(), shares)?;
    random.shuffle(&mut groups);

    // The classes keep the order in which they appear, so that no hash decides anything.
    let mut classes = IndexMap::<Class, Vec<Vec<T>>>::new();
    for group in groups {
        classes.entry(class_of(&group[0])).or_default().push(group);
    }
    let mut classes: Vec<_> = classes.into_values().collect();
    random.shuffle(&mut classes);

    let quotas = quotas(&classes.iter().map(Vec::len).collect::<Vec<_>>(), sizes);
    let mut parts = sizes.map(Vec::with_capacity);
    for (class, quota) in classes.into_iter().zip(quotas) {
        let mut groups = class.into_iter();
        for (part, count) in parts.iter_mut().zip(quota) {
            part.extend(groups.by_ref().take(count).flatten());
        }
    }
    parts.iter_mut().for_each(|part| random.shuffle(part));
    Ok(parts)
}

/// Splits by a hash of each example's key, so that an example keeps its part when others are
/// added, removed or reordered. Examples with equal keys share a part.
///
/// The key may be the input, or what must not be in two parts, such as a customer or a document.
/// Each key falls into a part by chance, so the sizes only approach `shares`.
///
/// ```
/// use dspy::data::split_by_key;
///
/// let [_, test] = split_by_key(0..100, [0.8, 0.2], 7, |id| *id)?;
/// let [_, larger_test] = split_by_key(0..200, [0.8, 0.2], 7, |id| *id)?;
/// assert!(test.iter().all(|id| larger_test.contains(id)));
/// # Ok::<(), dspy::Error>(())
/// ```
///
/// # Errors
/// As for [`split`].
pub fn split_by_key<T, Key: Serialize, const N: usize>(
    examples: impl IntoIterator<Item = T>,
    shares: [f64; N],
    seed: u64,
    mut key_of: impl FnMut(&T) -> Key,
) -> Result<[Vec<T>; N]> {
    let fractions = fractions(shares)?;
    let mut placed = Vec::new();
    for example in examples {
        let hash = sha256(format!("{seed}:{}", comparable(&key_of(&example))?));
        let position = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]);
        placed.push((position, example));
    }
    placed.sort_by_key(|(position, _)| *position);

    let total = placed.len();
    let mut parts = [(); N].map(|()| Vec::new());
    let mut part = 0;
    let mut part_end = fractions[0];
    for (position, example) in placed {
        while part + 1 < N && f64::from(position) / 2_f64.powi(32) >= part_end {
            part += 1;
            part_end += fractions[part];
        }
        parts[part].push(example);
    }
    if parts.iter().any(Vec::is_empty) {
        return Err(too_few(format!("the keys of {total} examples"), &shares));
    }
    Ok(parts)
}

/// The examples that share each input, in order of first appearance.
fn group_by_input<T: Serialize>(examples: impl IntoIterator<Item = T>) -> Result<Vec<Vec<T>>> {
    let mut groups = IndexMap::<_, Vec<T>>::new();
    for example in examples {
        let value = comparable(&example)?;
        // `T` may be any type, so an `Example` is recognized by the keys that it serializes to.
        let input = value.get("input").filter(|_| value.get("expected").is_some());
        groups.entry(sha256(input.unwrap_or(&value).to_string())).or_default().push(example);
    }
    Ok(groups.into_values().collect())
}

fn comparable(value: &impl Serialize) -> Result<Value> {
    canonical::comparable(value).map_err(|cause| {
        Error::new(ErrorKind::Config, format!("cannot compare the examples to split: {cause}"))
    })
}

/// The shares, scaled to add up to one.
fn fractions<const N: usize>(shares: [f64; N]) -> Result<[f64; N]> {
    let sum: f64 = shares.iter().sum();
    if N == 0 || !sum.is_finite() || shares.iter().any(|share| *share <= 0.0) {
        let message = format!("a split's shares must be positive numbers, not {shares:?}");
        return Err(Error::new(ErrorKind::Config, message));
    }
    Ok(shares.map(|share| share / sum))
}

fn too_few(things: String, shares: &[f64]) -> Error {
    let message = format!("{things} are too few to split by {shares:?}: a part would be empty");
    Error::new(ErrorKind::Config, message)
}

/// The parts' sizes, by largest remainder.
fn sizes<const N: usize>(total: usize, shares: [f64; N]) -> Result<[usize; N]> {
    let exact = fractions(shares)?.map(|fraction| fraction * total as f64);
    let mut sizes = exact.map(|size| size as usize);
    let mut order: [usize; N] = std::array::from_fn(|part| part);
    order.sort_by(|&a, &b| exact[b].fract().total_cmp(&exact[a].fract()));
    let left = total.saturating_sub(sizes.iter().sum());
    order.into_iter().take(left).for_each(|part| sizes[part] += 1);
    if sizes.contains(&0) {
        return Err(too_few(format!("{total} different examples"), &shares));
    }
    Ok(sizes)
}

/// How many of each class go to each part. Shares are rounded down, and each class's leftovers go
/// one each to the parts with most room, which by the Gale-Ryser theorem fills them all exactly.
fn quotas<const N: usize>(classes: &[usize], sizes: [usize; N]) -> Vec<[usize; N]> {
    let total = sizes.iter().sum::<usize>() as u128;
    let rounded =
        |&class: &usize| sizes.map(|size| (class as u128 * size as u128 / total) as usize);
    let mut quotas: Vec<_> = classes.iter().map(rounded).collect();
    let mut room: [usize; N] = std::array::from_fn(|part| {
        sizes[part] - quotas.iter().map(|quota| quota[part]).sum::<usize>()
    });
    for (quota, class) in quotas.iter_mut().zip(classes) {
        let mut order: [usize; N] = std::array::from_fn(|part| part);
        order.sort_by_key(|&part| Reverse(room[part]));
        for part in order.into_iter().take(class - quota.iter().sum::<usize>()) {
            quota[part] += 1;
            room[part] -= 1;
        }
    }
    quotas
}

/// SplitMix64. It is written out because a crate's generator may change between its versions.
struct SplitMix(u64);

impl SplitMix {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, (self.next() % (last as u64 + 1)) as usize);
        }
    }
}
