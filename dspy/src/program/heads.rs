//! A classifier's weights, as they are saved.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// One linear classifier for each output field, on the vectors of one embedder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Heads {
    /// The embedder's name, and any options that change its vectors.
    pub embedder: String,
    pub is_calibrated: bool,
    /// A checksum of each training text, sorted.
    pub trained_on: Packed<u32>,
    pub heads: Vec<Head>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Head {
    pub field: String,
    pub labels: Vec<Value>,
    /// For each label in turn, a weight for each dimension and then a bias.
    pub weights: Packed<f32>,
}

/// Numbers that are stored as the base64 of their little-endian bytes. That is exact, and a
/// quarter of the size of a JSON list.
#[derive(Clone, PartialEq)]
pub(crate) struct Packed<T>(pub Vec<T>);

pub(crate) trait FourBytes: Copy {
    fn to_bytes(self) -> [u8; 4];
    fn from_bytes(bytes: [u8; 4]) -> Option<Self>;
}

impl FourBytes for u32 {
    fn to_bytes(self) -> [u8; 4] {
        self.to_le_bytes()
    }

    fn from_bytes(bytes: [u8; 4]) -> Option<Self> {
        Some(Self::from_le_bytes(bytes))
    }
}

impl FourBytes for f32 {
    fn to_bytes(self) -> [u8; 4] {
        self.to_le_bytes()
    }

    fn from_bytes(bytes: [u8; 4]) -> Option<Self> {
        Some(Self::from_le_bytes(bytes)).filter(|number| number.is_finite())
    }
}

impl<T: FourBytes> Serialize for Packed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes: Vec<_> = self.0.iter().flat_map(|number| number.to_bytes()).collect();
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }
}

impl<'de, T: FourBytes> Deserialize<'de> for Packed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes =
            BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(Error::custom)?;
        let (words, rest) = bytes.as_chunks();
        let numbers: Option<_> = words.iter().copied().map(T::from_bytes).collect();
        let numbers = numbers.filter(|_| rest.is_empty());
        numbers.map(Self).ok_or_else(|| Error::custom("expected finite numbers of four bytes each"))
    }
}

impl<T> std::fmt::Debug for Packed<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "[{} numbers]", self.0.len())
    }
}
