//! A retriever as an agent's tool.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::program::Module;
use crate::retrieve::Retrieve;
use crate::tool::Tool;

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// What to look for.
    query: String,
}

impl Retrieve {
    /// A tool that takes a `query`, and shows the model each passage's id, text, score and source.
    pub fn into_tool(self, name: impl Into<String>, description: impl Into<String>) -> Tool {
        Tool::new(name, description, move |cx, Search { query }| {
            let step = self.clone();
            async move { step.forward(&cx, query).await }
        })
    }
}
