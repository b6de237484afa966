use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::{Store, VectorStore, Vendor, chroma, colbert, marqo, pinecone, qdrant, weaviate};
use crate::embed::Embedder;
use crate::error::{Error, ErrorKind, Result};
use crate::retrieve::service::{Options, Service, service_options};

/// Configures a [`VectorStore`], which has an example. Mistakes are reported by
/// [`build`](Self::build), and an option that the vendor lacks is one.
#[derive(Clone)]
#[must_use]
pub struct VectorStoreBuilder {
    vendor: &'static Vendor,
    options: Options,
    settings: Settings,
}

#[derive(Clone, Default)]
pub(super) struct Settings {
    pub collection: String,
    pub embedder: Option<Embedder>,
    text_field: Option<String>,
    pub source_field: Option<String>,
    pub filter: Option<Value>,
    pub namespace: Option<String>,
    pub vector_name: Option<String>,
}

impl Settings {
    pub fn text_field(&self) -> &str {
        self.text_field.as_deref().unwrap_or("text")
    }

    pub fn source_field(&self) -> &str {
        self.source_field.as_deref().unwrap_or("source")
    }
}

impl VectorStore {
    /// A Chroma collection, by name. Its documents are the texts. A key comes from
    /// `CHROMA_API_KEY`.
    pub fn chroma(
        url: impl Into<String>,
        collection: impl Into<String>,
        embedder: &Embedder,
    ) -> VectorStoreBuilder {
        VectorStoreBuilder::new(&chroma::VENDOR, url.into(), collection.into()).embedder(embedder)
    }

    /// A Qdrant collection. A key comes from `QDRANT_API_KEY`.
    pub fn qdrant(
        url: impl Into<String>,
        collection: impl Into<String>,
        embedder: &Embedder,
    ) -> VectorStoreBuilder {
        VectorStoreBuilder::new(&qdrant::VENDOR, url.into(), collection.into()).embedder(embedder)
    }

    /// A Pinecone index, by the `https://` URL of its host. The key comes from `PINECONE_API_KEY`.
    /// A document index, which is one made with a schema, needs the name of its vector field in
    /// [`vector_name`](VectorStoreBuilder::vector_name).
    pub fn pinecone(url: impl Into<String>, embedder: &Embedder) -> VectorStoreBuilder {
        VectorStoreBuilder::new(&pinecone::VENDOR, url.into(), String::new()).embedder(embedder)
    }

    /// A Weaviate collection, under hybrid search. One with no vectorizer needs an
    /// [`embedder`](VectorStoreBuilder::embedder). A key comes from `WEAVIATE_API_KEY`. The server
    /// must be Weaviate 1.40 or later.
    pub fn weaviate(url: impl Into<String>, collection: impl Into<String>) -> VectorStoreBuilder {
        VectorStoreBuilder::new(&weaviate::VENDOR, url.into(), collection.into())
    }

    /// A Marqo index, which embeds queries itself. A key comes from `MARQO_API_KEY`. Marqo has
    /// deprecated its open-source server.
    pub fn marqo(url: impl Into<String>, index: impl Into<String>) -> VectorStoreBuilder {
        VectorStoreBuilder::new(&marqo::VENDOR, url.into(), index.into())
    }

    /// A ColBERTv2 server, by the whole URL of its search, such as `http://host:8893/api/search`.
    pub fn colbert(url: impl Into<String>) -> VectorStoreBuilder {
        VectorStoreBuilder::new(&colbert::VENDOR, url.into(), String::new())
    }
}

impl VectorStoreBuilder {
    fn new(vendor: &'static Vendor, url: String, collection: String) -> Self {
        let settings = Settings { collection, ..Settings::default() };
        Self { vendor, options: Options::at(url), settings }
    }

    service_options!();

    /// Sets the model that embeds each query. It must be the one that made the stored vectors.
    pub fn embedder(mut self, embedder: &Embedder) -> Self {
        self.settings.embedder = Some(embedder.clone());
        self
    }

    /// Names the field that holds a passage's text. The default is `text`.
    pub fn text_field(mut self, name: impl Into<String>) -> Self {
        self.settings.text_field = Some(name.into());
        self
    }

    /// Names the field that holds a passage's source. The default is `source`, but Weaviate is
    /// asked for none unless it is named.
    pub fn source_field(mut self, name: impl Into<String>) -> Self {
        self.settings.source_field = Some(name.into());
        self
    }

    /// Searches only what passes this filter, in the vendor's own JSON. Marqo's is a string.
    pub fn filter(mut self, filter: impl Into<Value>) -> Self {
        self.settings.filter = Some(filter.into());
        self
    }

    /// Sets Pinecone's namespace, Weaviate's tenant, or Chroma's `tenant/database`.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.settings.namespace = Some(namespace.into());
        self
    }

    /// Chooses one of the named vectors of a Qdrant or Weaviate collection, or the vector field
    /// of a Pinecone document index.
    pub fn vector_name(mut self, name: impl Into<String>) -> Self {
        self.settings.vector_name = Some(name.into());
        self
    }

    /// Checks the options and makes the client. Nothing is sent yet.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] for a missing key, a bad address or name, or an option that the vendor
    /// lacks.
    pub fn build(self) -> Result<VectorStore> {
        let Self { vendor, options, settings } = self;
        let chosen = [
            ("embedder", settings.embedder.is_some()),
            ("text_field", settings.text_field.is_some()),
            ("filter", settings.filter.is_some()),
            ("namespace", settings.namespace.is_some()),
            ("vector_name", settings.vector_name.is_some()),
        ];
        let unsupported =
            chosen.iter().find(|(name, is_set)| *is_set && !vendor.options.contains(name));
        let unsupported =
            unsupported.map(|(name, _)| format!("`{name}` does not apply to this store"));
        // It would be left out, and the search would then cover everything.
        let null = settings
            .filter
            .as_ref()
            .filter(|filter| filter.is_null())
            .map(|_| "`filter` is null".into());
        if let Some(fault) = unsupported.or(null).or_else(|| (vendor.objection)(&settings)) {
            return Err(Error::new(ErrorKind::Config, fault).attributed_to(vendor.name));
        }
        let service = Service::new(vendor.name, vendor.access, options)?;
        Ok(VectorStore(Arc::new(Store { vendor, service, settings, collection_id: None.into() })))
    }
}

impl fmt::Debug for VectorStoreBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VectorStoreBuilder")
            .field("vendor", &self.vendor.name)
            .finish_non_exhaustive()
    }
}
