//! Finds the passages that bear on a query: in this process, in a vector store, or on the web.

#[cfg(feature = "stores")]
mod exa;
mod index;
mod module;
#[cfg(feature = "local")]
mod reranker;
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
#[cfg(feature = "local")]
pub use reranker::Reranker;
pub use retriever::Retriever;
#[cfg(feature = "stores")]
pub use store::{VectorStore, VectorStoreBuilder};

#[cfg(feature = "stores")]
crate::program::holds_none!([] Exa);
#[cfg(feature = "local")]
crate::program::holds_none!([R] Reranker<R>);
crate::program::holds_none!([] Retrieve);
#[cfg(feature = "stores")]
crate::program::holds_none!([] VectorStore);
