//! An index on disk: its passages and their vectors. The words are indexed again on loading.

use std::borrow::Cow;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::vectors::{Vectors, dot};
use super::{Index, Method, check};
use crate::embed::{Embedder, Shaping};
use crate::error::Result;
use crate::program::{Parameters, Visit, VisitMut};
use crate::record::Passage;
use crate::util::floats;
use crate::util::stored::{Header, read_json, refusal};

const HEADER: Header = Header { format: "dspy-index", version: 1 };

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredIndex<'a> {
    method: Method,
    embedder: Option<StoredEmbedder>,
    passages: Cow<'a, [Passage]>,
    /// Each is little-endian `f32`s in base64.
    vectors: Vec<String>,
}

/// An embedder without its address, so that an index survives a move to another server.
#[derive(PartialEq, Serialize, Deserialize)]
struct StoredEmbedder {
    model: String,
    #[serde(flatten)]
    shaping: Shaping,
}

impl StoredEmbedder {
    fn of(embedder: &Embedder) -> Self {
        Self { model: embedder.model().into(), shaping: embedder.shaping().clone() }
    }
}

#[diagnostic::do_not_recommend]
impl Parameters for Index {
    fn visit<'a>(&'a self, _: &str, _: Visit<'_, 'a>) {}

    fn visit_mut(&mut self, _: &str, _: VisitMut<'_>) {}

    // On an `Arc<Index>`, method lookup finds this trait's `save` before the index's own.
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Index::save(self, path)
    }
}

impl Index {
    /// Writes the passages and their vectors as versioned JSON. The file is replaced atomically,
    /// and holds no address or key.
    ///
    /// # Errors
    /// [`ErrorKind::Io`](crate::ErrorKind::Io) if it cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let vectors = self.0.vectors.as_ref();
        let stored = StoredIndex {
            method: self.0.method,
            embedder: vectors.map(|vectors| StoredEmbedder::of(&vectors.embedder)),
            passages: Cow::Borrowed(&self.0.passages),
            vectors: vectors
                .iter()
                .flat_map(|vectors| &vectors.rows)
                .map(|row| encode(row))
                .collect(),
        };
        HEADER.write(path.as_ref(), &stored)
    }

    /// Reads a saved [`bm25`](Self::bm25) index.
    ///
    /// # Errors
    /// [`ErrorKind::Load`](crate::ErrorKind::Load) if the file is damaged or of another kind.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), None)
    }

    /// Reads a saved [`cosine`](Self::cosine) or [`fused`](Self::fused) index.
    ///
    /// # Errors
    /// [`ErrorKind::Load`](crate::ErrorKind::Load) if `embedder` differs in name or options from
    /// the one that made it. The first query embeds one passage again, and fails in the same way
    /// if another model now has that name.
    pub fn load_with(path: impl AsRef<Path>, embedder: &Embedder) -> Result<Self> {
        Self::read(path.as_ref(), Some(embedder))
    }

    fn read(path: &Path, embedder: Option<&Embedder>) -> Result<Self> {
        let stored: StoredIndex = HEADER.open(path, read_json(path)?)?;
        if let Some(cause) =
            mismatch(stored.embedder.as_ref(), embedder.map(StoredEmbedder::of).as_ref())
        {
            return Err(refusal(path, cause));
        }
        let passages = stored.passages.into_owned();
        check(&passages).map_err(|error| refusal(path, error))?;
        let rows: Option<Vec<_>> = stored.vectors.into_iter().map(decode).collect();
        let rows = rows.filter(|rows| {
            embedder.is_none() == (stored.method == Method::Bm25)
                && rows.len() == embedder.map_or(0, |_| passages.len())
                && rows.iter().all(|row| row.len() == rows[0].len())
        });
        let rows = rows.ok_or_else(|| refusal(path, "its vectors are damaged; build it again"))?;
        let vectors = embedder.map(|embedder| Vectors {
            embedder: embedder.clone(),
            rows,
            is_verified: false.into(),
        });
        Ok(Self::assemble(stored.method, passages, vectors))
    }
}

fn mismatch(saved: Option<&StoredEmbedder>, given: Option<&StoredEmbedder>) -> Option<String> {
    Some(match (saved, given) {
        _ if saved == given => return None,
        (None, _) => "it is a BM25 index and takes no embedder; use `Index::load`".into(),
        (Some(saved), None) => {
            format!("it needs the embedder {}; use `Index::load_with`", saved.model)
        }
        (Some(saved), Some(given)) if saved.model != given.model => {
            format!(
                "it was made by {}, not {}; use that, or build it again",
                saved.model, given.model
            )
        }
        (Some(saved), Some(given)) => {
            format!("its embedder's options were {}, not {}", saved.shaping, given.shaping)
        }
    })
}

fn encode(row: &[f32]) -> String {
    BASE64_STANDARD.encode(floats::to_bytes(row))
}

fn decode(text: String) -> Option<Vec<f32>> {
    let bytes = BASE64_STANDARD.decode(text).ok()?;
    let row = floats::from_bytes(&bytes).filter(|row| !row.is_empty())?;
    let square = dot(&row, &row);
    (square == 0.0 || (square - 1.0).abs() < 1e-3).then_some(row)
}
