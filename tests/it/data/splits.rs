//! Seeded and stratified splits.

use std::collections::{HashMap, HashSet};

use dspy::Example;
use dspy::data::{split, split_by_key, split_stratified};

use super::assert_refused;

#[test]
fn a_seed_gives_the_same_parts_in_every_release() {
    assert_eq!(
        split(0..10, [0.6, 0.2, 0.2], 7).unwrap(),
        [vec![1, 5, 0, 8, 9, 4], vec![2, 3], vec![7, 6]]
    );
    assert_eq!(
        split_stratified(0..9, [2.0, 1.0], 7, |n| n % 3).unwrap(),
        [vec![0, 2, 1, 6, 7, 5], vec![4, 3, 8]]
    );
    assert_ne!(split(0..10, [0.5, 0.5], 7).unwrap(), split(0..10, [0.5, 0.5], 8).unwrap());
}

#[test]
fn parts_keep_every_example_once_and_every_class_share() {
    let mut random = fastrand::Rng::with_seed(3);
    for seed in 0..100 {
        let total = random.usize(40..200);
        let classes = random.usize(1..80);
        let examples: Vec<_> = (0..total).map(|id| (id, random.usize(..classes))).collect();
        let shares = [(); 4].map(|()| f64::from(random.u8(1..10)));
        let parts = split_stratified(examples.clone(), shares, seed, |example| example.1).unwrap();
        let mut all = parts.concat();
        all.sort_unstable();
        assert_eq!(all, examples);
        for (part, share) in parts.iter().zip(shares) {
            let size = share / shares.iter().sum::<f64>() * total as f64;
            assert!((part.len() as f64 - size).abs() < 1.0);
            for class in 0..classes {
                let count =
                    |of: &[(usize, usize)]| of.iter().filter(|example| example.1 == class).count();
                assert!((count(part) * total).abs_diff(count(&all) * part.len()) <= total);
            }
        }
    }
}

#[test]
fn equal_inputs_share_a_part_whatever_their_labels_and_hash_order() {
    let input = |id: u32| (0..8).map(|key| (key.to_string(), id)).collect::<HashMap<_, _>>();
    let examples = || (0..90).map(|row| Example::new(input(row % 30), row));
    for seed in 0..20 {
        let plain = split(examples(), [2.0, 1.0], seed).unwrap();
        let stratified =
            split_stratified(examples(), [2.0, 1.0], seed, |row| row.expected / 45).unwrap();
        for parts in [plain, stratified] {
            assert_eq!(parts.each_ref().map(Vec::len), [60, 30]);
            let [train, test] =
                parts.map(|part| part.iter().map(|row| row.input["0"]).collect::<HashSet<_>>());
            assert!(train.is_disjoint(&test));
        }
    }
    assert_refused(split([1, 1, 1, 1], [0.5, 0.5], 0), &["too few"]);
}

#[test]
fn a_key_keeps_its_part_as_the_data_grows_and_in_every_release() {
    let parts = |rows: Vec<u32>| split_by_key(rows, [0.6, 0.2, 0.2], 7, |row| row / 2).unwrap();
    let small = parts((0..200).collect());
    let large = parts((0..10_000).rev().collect());
    for ((small, large), share) in small.iter().zip(&large).zip([0.6, 0.2, 0.2]) {
        assert!(small.iter().all(|row| large.contains(row) && small.contains(&(row ^ 1))));
        assert!((large.len() as f64 / 10_000.0 - share).abs() < 0.02);
    }
    assert_eq!(
        split_by_key(0..10, [0.5, 0.5], 7, |row| *row).unwrap(),
        [vec![4, 7, 3, 8], vec![2, 9, 1, 5, 6, 0]]
    );
    assert_refused(split_by_key(0..10, [0.5, 0.5], 7, |_| "same"), &["too few"]);
}

#[test]
fn bad_shares_and_empty_parts_are_refused() {
    for share in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert_refused(split(0..10, [1.0, share], 0), &["positive"]);
    }
    assert_refused(split(0..2, [0.9, 0.1], 0), &["too few"]);
}
