//! Seeded splits. Users compare scores across releases, so no change here may move an example.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::Hash;

use crate::error::{Error, ErrorKind, Result};

/// Shuffles examples and deals every one of them into parts, in proportion to `shares`.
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
/// [`ErrorKind::Config`] if a share is not a positive number, or a part would be empty.
pub fn split<T, const N: usize>(
    examples: impl IntoIterator<Item = T>,
    shares: [f64; N],
    seed: u64,
) -> Result<[Vec<T>; N]> {
    split_stratified(examples, shares, seed, |_| ())
}

/// Like [`split`], but each part gets its share of every class, to within one example.
///
/// ```
/// let [train, test] = dspy::data::split_stratified(0..100, [0.8, 0.2], 7, |n| *n < 10)?;
/// assert_eq!(test.iter().filter(|n| **n < 10).count(), 2);
/// # Ok::<(), dspy::Error>(())
/// ```
///
/// # Errors
/// As for [`split`].
pub fn split_stratified<T, Class: Eq + Hash, const N: usize>(
    examples: impl IntoIterator<Item = T>,
    shares: [f64; N],
    seed: u64,
    mut class_of: impl FnMut(&T) -> Class,
) -> Result<[Vec<T>; N]> {
    let mut random = SplitMix(seed);
    let mut examples: Vec<T> = examples.into_iter().collect();
    let sizes = sizes(examples.len(), shares)?;
    random.shuffle(&mut examples);

    // Classes are numbered as they appear, so that no hash decides anything.
    let mut numbers = HashMap::new();
    let mut classes: Vec<Vec<T>> = Vec::new();
    for example in examples {
        let number = *numbers.entry(class_of(&example)).or_insert(classes.len());
        classes.resize_with(numbers.len(), Vec::new);
        classes[number].push(example);
    }
    random.shuffle(&mut classes);

    let quotas = quotas(&classes.iter().map(Vec::len).collect::<Vec<_>>(), sizes);
    let mut parts = sizes.map(Vec::with_capacity);
    for (class, quota) in classes.into_iter().zip(quotas) {
        let mut class = class.into_iter();
        for (part, count) in parts.iter_mut().zip(quota) {
            part.extend(class.by_ref().take(count));
        }
    }
    parts.iter_mut().for_each(|part| random.shuffle(part));
    Ok(parts)
}

/// The parts' sizes, by largest remainder.
fn sizes<const N: usize>(total: usize, shares: [f64; N]) -> Result<[usize; N]> {
    let sum: f64 = shares.iter().sum();
    if N == 0 || !sum.is_finite() || shares.iter().any(|share| *share <= 0.0) {
        let message = format!("a split's shares must be positive numbers, not {shares:?}");
        return Err(Error::new(ErrorKind::Config, message));
    }
    let exact = shares.map(|share| share / sum * total as f64);
    let mut sizes = exact.map(|size| size as usize);
    let mut order: [usize; N] = std::array::from_fn(|part| part);
    order.sort_by(|&a, &b| exact[b].fract().total_cmp(&exact[a].fract()));
    let left = total.saturating_sub(sizes.iter().sum());
    order.into_iter().take(left).for_each(|part| sizes[part] += 1);
    if sizes.contains(&0) {
        let message =
            format!("{total} examples are too few to split by {shares:?}: a part would be empty");
        return Err(Error::new(ErrorKind::Config, message));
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
    let mut room: [usize; N] =
        std::array::from_fn(|part| sizes[part] - quotas.iter().map(|it| it[part]).sum::<usize>());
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
