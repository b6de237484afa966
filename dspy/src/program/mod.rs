//! What programs are made of: signatures, modules and their results.

mod signature;

pub use signature::{ContractStruct, Signature};
