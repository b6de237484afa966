//! Picks the highest scores.

/// The `k` highest scores with their positions, best first. Of equal scores, the earlier wins.
pub(crate) fn top_k(scores: impl IntoIterator<Item = (usize, f64)>, k: usize) -> Vec<(usize, f64)> {
    let best_first = |a: &(usize, f64), b: &(usize, f64)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    let mut scores: Vec<_> = scores.into_iter().collect();
    if k < scores.len() {
        scores.select_nth_unstable_by(k, best_first);
        scores.truncate(k);
    }
    scores.sort_unstable_by(best_first);
    scores
}
