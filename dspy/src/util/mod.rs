//! Small helpers that every layer may use.

pub(crate) mod canonical;
pub(crate) mod files;
pub(crate) mod floats;
pub(crate) mod numeric;
pub(crate) mod options;
pub(crate) mod split;
pub(crate) mod stored;
pub(crate) mod sync;
pub(crate) mod text;
pub(crate) mod top_k;
pub(crate) mod unique;
pub(crate) mod words;
