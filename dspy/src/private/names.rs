//! The names of a type that may or may not be a contract.

use std::marker::PhantomData;

use super::Names;
use super::walk::Contract;

/// `NamesOf::<T>::NAMES` is an inherent constant for a contract, and [`Foreign`]'s for the rest.
#[derive(Debug)]
pub struct NamesOf<T>(PhantomData<T>);

impl<T: Contract> NamesOf<T> {
    /// The contract's names.
    pub const NAMES: Names = T::NAMES;
}

impl<T: Contract> NamesOf<Option<T>> {
    /// The contract's names.
    pub const NAMES: Names = T::NAMES;
}

/// The fallback of [`NamesOf`].
pub trait Foreign {
    /// None that can be seen.
    const NAMES: Names = Names::UNKNOWN;
}

impl<T> Foreign for NamesOf<T> {}
