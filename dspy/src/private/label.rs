//! Reads an enum of plain labels as serde's derive would, with code that is compiled only once.

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, Unexpected, VariantAccess, Visitor,
};
use std::fmt;

/// The one of `variants` whose label or position comes from `source`.
pub fn label<'de, D: Deserializer<'de>, T, const N: usize>(
    source: D,
    name: &'static str,
    labels: &'static [&'static str; N],
    variants: [T; N],
) -> Result<T, D::Error> {
    let at = source.deserialize_enum(name, labels, Position(labels))?;
    let variant = usize::try_from(at).ok().and_then(|at| variants.into_iter().nth(at));
    variant.ok_or_else(|| Error::invalid_value(Unexpected::Unsigned(at), &Position(labels)))
}

/// Finds a variant's position among these labels.
struct Position(&'static [&'static str]);

impl<'de> Visitor<'de> for Position {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "one of {:?}", self.0)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, data: A) -> Result<u64, A::Error> {
        let (at, variant) = data.variant_seed(self)?;
        variant.unit_variant().map(|()| at)
    }

    fn visit_u64<E: Error>(self, at: u64) -> Result<u64, E> {
        Ok(at)
    }

    fn visit_str<E: Error>(self, label: &str) -> Result<u64, E> {
        let at = self.0.iter().position(|known| *known == label);
        at.map(|at| at as u64).ok_or_else(|| E::unknown_variant(label, self.0))
    }

    fn visit_bytes<E: Error>(self, label: &[u8]) -> Result<u64, E> {
        self.visit_str(&String::from_utf8_lossy(label))
    }
}

impl<'de> DeserializeSeed<'de> for Position {
    type Value = u64;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<u64, D::Error> {
        source.deserialize_identifier(self)
    }
}
