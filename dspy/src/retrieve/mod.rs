//! Finds the passages that bear on a query: in this process, in a vector store, or on the web.

#[cfg(feature = "stores")]
mod exa;
mod index;
mod module;
mod retriever;
#[cfg(feature = "stores")]
mod service;
mod split;
#[cfg(feature = "stores")]
mod store;

#[cfg(feature = "stores")]
pub use exa::{Exa, ExaBuilder};
pub use index::Index;
pub use module::Retrieve;
pub use retriever::Retriever;
#[cfg(feature = "stores")]
pub use store::{VectorStore, VectorStoreBuilder};

#[cfg(feature = "stores")]
crate::program::holds_none!([] Exa);
crate::program::holds_none!([] Retrieve);
#[cfg(feature = "stores")]
crate::program::holds_none!([] VectorStore);
