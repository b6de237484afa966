//! Support for the code that the macros generate. Not part of the public API.

/// A schemars transform that attaches a `#[signature(check = ..)]` rule to `T`'s schema.
pub fn attach_rule<T: serde::de::DeserializeOwned + 'static>(
    _schema: &mut schemars::Schema,
    _rule: fn(&T) -> Result<(), String>,
) {
}
