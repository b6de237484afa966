//! Judges aligned values by a JSON Schema that was given at run time.

#[cfg(not(feature = "jsonschema"))]
mod disabled;
#[cfg(feature = "jsonschema")]
mod enabled;

#[cfg(not(feature = "jsonschema"))]
pub(super) use self::disabled::Validator;
#[cfg(feature = "jsonschema")]
pub(super) use self::enabled::Validator;
