//! The clouds' own ways to find credentials, and AWS's signatures, on the `reqsign` crates.

#[cfg(feature = "aws")]
pub(crate) mod aws;
mod chain;
mod crypto;
#[cfg(feature = "entra")]
mod entra;
#[cfg(feature = "gcp")]
pub(crate) mod gcp;
mod system;
