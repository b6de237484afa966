//! Reads tensors from safetensors files, a piece at a time so that loading needs little memory.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use dspy_kernels::{FloatFormat, Matrix};
use serde::Deserialize;
use serde_json::Value;

use super::files::{self, io_error, malformed};
use crate::error::Result;

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

pub(super) struct Weights {
    folder: PathBuf,
    tensors: HashMap<String, StoredTensor>,
}

#[derive(Deserialize)]
struct StoredTensor {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
    #[serde(skip)]
    file: PathBuf,
    #[serde(skip)]
    data_start: u64,
}

/// The files that hold the weights: those in the folder's index, or else the single one.
pub(super) fn shard_names(folder: &Path) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: HashMap<String, String>,
    }

    let path = folder.join(files::WEIGHTS_INDEX);
    if !path.exists() {
        return Ok([files::WEIGHTS.to_owned()].into());
    }
    let names: BTreeSet<_> = files::read_json::<Index>(&path)?.weight_map.into_values().collect();
    // A downloaded index chooses the paths that are written to.
    match names.iter().find(|name| !crate::hub::is_plain_name(name)) {
        Some(name) => Err(malformed(&path, format!("`{name}` is not a plain file name"))),
        None => Ok(names),
    }
}

impl Weights {
    /// The weights of the model in this folder.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::open_files(folder, shard_names(folder)?)
    }

    /// Reads the headers, and checks that every file is as long as its header says.
    pub fn open_files(folder: &Path, names: impl IntoIterator<Item = String>) -> Result<Self> {
        let mut tensors = HashMap::new();
        for name in names {
            tensors.extend(read_header(&folder.join(name))?);
        }
        Ok(Self { folder: folder.into(), tensors })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    pub fn vector(&self, name: &str, length: usize) -> Result<Vec<f32>> {
        self.read(name, &[length], 0..length)
    }

    /// The named matrix, which must have this many rows and columns.
    pub fn matrix(&self, name: &str, shape: [usize; 2]) -> Result<Matrix> {
        Ok(Matrix::new(self.read(name, &shape, 0..shape[0])?, shape[1]))
    }

    /// Fails unless the named tensor holds floats in this shape.
    pub fn check(&self, name: &str, shape: &[usize]) -> Result<()> {
        self.find(name, shape).map(drop)
    }

    /// The values in some rows of a tensor.
    pub fn read(&self, name: &str, shape: &[usize], rows: Range<usize>) -> Result<Vec<f32>> {
        let (stored, format) = self.find(name, shape)?;
        let row_length = format.size() * shape[1..].iter().product::<usize>();
        let start = stored.data_start + stored.data_offsets.0 + (rows.start * row_length) as u64;
        let mut bytes = vec![0; rows.len() * row_length];
        File::open(&stored.file)
            .and_then(|mut file| {
                file.seek(SeekFrom::Start(start))?;
                file.read_exact(&mut bytes)
            })
            .map_err(io_error(&stored.file))?;
        Ok(format.decode(&bytes))
    }

    fn find(&self, name: &str, shape: &[usize]) -> Result<(&StoredTensor, FloatFormat)> {
        let Some(stored) = self.tensors.get(name) else {
            return Err(malformed(&self.folder, format!("the tensor `{name}` is missing")));
        };
        let misfit = |cause: String| malformed(&stored.file, format!("`{name}` {cause}"));
        let format = match stored.dtype.as_str() {
            "BF16" => FloatFormat::Bf16,
            "F16" => FloatFormat::F16,
            "F32" => FloatFormat::F32,
            other => return Err(misfit(format!("is {other}, not BF16, F16 or F32"))),
        };
        if stored.shape != shape {
            let found = &stored.shape;
            return Err(misfit(format!("has shape {found:?}, but the config implies {shape:?}")));
        }
        let (start, end) = stored.data_offsets;
        let length = shape.iter().fold(format.size(), |all, size| all.saturating_mul(*size));
        if length == 0 || end.checked_sub(start) != Some(length as u64) {
            return Err(misfit("is empty, or has a length that does not fit its shape".into()));
        }
        Ok((stored, format))
    }
}

fn read_header(path: &Path) -> Result<Vec<(String, StoredTensor)>> {
    let cut_short = || malformed(path, "it is cut short, or is not a safetensors file");
    let mut file = File::open(path).map_err(io_error(path))?;
    let file_length = file.metadata().map_err(io_error(path))?.len();
    let mut prefix = [0; 8];
    file.read_exact(&mut prefix).map_err(|_| cut_short())?;
    let header_length = u64::from_le_bytes(prefix);
    if header_length > MAX_HEADER_BYTES {
        return Err(cut_short());
    }
    let data_start = header_length + 8;
    let data_length = file_length.checked_sub(data_start).ok_or_else(cut_short)?;
    let mut header = vec![0; header_length as usize];
    file.read_exact(&mut header).map_err(io_error(path))?;
    let mut entries: HashMap<String, Value> =
        serde_json::from_slice(&header).map_err(|error| malformed(path, error))?;
    entries.remove("__metadata__");
    let locate = |(name, entry): (String, Value)| {
        let stored = StoredTensor::deserialize(entry).map_err(|error| malformed(path, error))?;
        if stored.data_offsets.1 > data_length {
            return Err(cut_short());
        }
        Ok((name, StoredTensor { file: path.into(), data_start, ..stored }))
    };
    entries.into_iter().map(locate).collect()
}
