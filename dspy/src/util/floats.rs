//! Vectors as the little-endian bytes in which caches, journals and indexes store them.

pub(crate) fn to_bytes(vector: &[f32]) -> Vec<u8> {
    vector.iter().flat_map(|number| number.to_le_bytes()).collect()
}

/// It is `None` if the last number is incomplete.
pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Vec<f32>> {
    let (numbers, []) = bytes.as_chunks() else { return None };
    Some(numbers.iter().copied().map(f32::from_le_bytes).collect())
}
