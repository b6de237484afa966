//! Finds the passages that bear on a query: in this process, in a vector store, or on the web.

mod exa;
mod index;
mod module;
mod retriever;
mod service;
mod split;
mod store;

pub use exa::{Exa, ExaBuilder};
pub use index::Index;
pub use module::Retrieve;
pub use retriever::Retriever;
pub use store::{VectorStore, VectorStoreBuilder};

crate::program::holds_none!([] Exa);
crate::program::holds_none!([] Index);
crate::program::holds_none!([] Retrieve);
crate::program::holds_none!([] VectorStore);
