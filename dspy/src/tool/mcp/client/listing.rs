//! Turns a server's list into tools. One odd entry never costs the others.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::connection::Connection;
use super::parameters;
use crate::tool::single::LONGEST_NAME;
use crate::tool::{Tool, Tools};

/// The agents give their answer through a tool of this name.
const RESERVED_NAME: &str = "submit";

/// An entry of an MCP server's list that is not among [`McpClient::tools`](crate::McpClient::tools).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SkippedTool {
    /// The server's name for it, which may be empty.
    pub name: String,
    /// What is wrong with it.
    pub reason: String,
}

#[derive(Clone)]
pub(super) struct Listing {
    pub tools: Tools,
    pub skipped: Vec<SkippedTool>,
}

impl Listing {
    pub fn of(connection: &Arc<Connection>, entries: Vec<Value>) -> Self {
        let name_of = |entry: &Value| entry["name"].as_str().unwrap_or_default().to_owned();
        // A name that needs no change keeps it, wherever it is in the list.
        let mut taken: HashSet<_> = entries.iter().map(name_of).collect();
        taken.insert(RESERVED_NAME.into());
        let mut seen = HashSet::new();
        let mut tools = Vec::new();
        let mut skipped = Vec::new();
        for entry in entries {
            let name = name_of(&entry);
            let tool = if name.is_empty() {
                Err("it has no name".into())
            } else if !seen.insert(name.clone()) {
                Err("the server lists this name twice".into())
            } else {
                remote_tool(connection, &name, &entry)
            };
            match tool {
                Ok(tool) => tools.push(tool.renamed(local_name(&name, &mut taken))),
                Err(reason) => {
                    tracing::warn!(target: "dspy", "the MCP tool {name:?} is left out: {reason}");
                    skipped.push(SkippedTool { name, reason });
                }
            }
        }
        Self { tools: tools.into_iter().collect(), skipped }
    }
}

fn remote_tool(connection: &Arc<Connection>, name: &str, entry: &Value) -> Result<Tool, String> {
    let (parameters, advice) = parameters::read(&entry["inputSchema"])?;
    let description = entry["description"].as_str().or(entry["title"].as_str());
    let description: Vec<_> = description.into_iter().chain(advice.as_deref()).collect();
    let connection = Arc::clone(connection);
    let remote_name = Arc::<str>::from(name);
    Ok(Tool::from_schema(name, description.join("\n"), parameters, move |_, arguments| {
        let connection = Arc::clone(&connection);
        let name = Arc::clone(&remote_name);
        async move { connection.call_tool(&name, arguments).await }
    }))
}

/// A name that providers take, and that no other tool has. The protocol allows `files.read`.
fn local_name(name: &str, taken: &mut HashSet<String>) -> String {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    let allowed = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    let portable: String =
        (!starts_well).then_some('_').into_iter().chain(allowed).take(LONGEST_NAME).collect();
    if portable == name && name != RESERVED_NAME {
        return portable;
    }
    let mut candidate = portable.clone();
    let mut number = 1;
    while !taken.insert(candidate.clone()) {
        number += 1;
        let suffix = format!("_{number}");
        let kept = portable.len().min(LONGEST_NAME - suffix.len());
        candidate = format!("{}{suffix}", &portable[..kept]);
    }
    candidate
}
