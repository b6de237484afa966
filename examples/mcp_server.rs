//! Serves a toolset over MCP, on standard input and output.
//!
//! `cargo run --release --features mcp --example mcp_server` is the command to give an MCP client.
//! With `-- try` it starts a copy of itself and calls that copy's tools.

use std::process::Command;

use dspy::prelude::*;
use dspy::{McpClient, McpServer};
use tokio::sync::Mutex;

#[derive(Default)]
struct Notes(Mutex<Vec<String>>);

#[toolset(name = "notes")]
impl Notes {
    /// Store a note, and return how many there are.
    #[tool]
    async fn add(&self, text: String) -> usize {
        let mut notes = self.0.lock().await;
        notes.push(text);
        notes.len()
    }

    /// Return the notes that contain a word.
    #[tool]
    async fn search(&self, word: String) -> Vec<String> {
        self.0.lock().await.iter().filter(|note| note.contains(&word)).cloned().collect()
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    if dspy_examples::argument_or("") != "try" {
        return McpServer::new("notes", tools![Notes::default()])?.serve_stdio().await;
    }
    let server = McpClient::spawn(&Command::new(std::env::current_exe()?)).await?;
    // These tools call no model.
    let cx = dspy::testing::Scripted::new().context();
    let arguments = [r#"{"text": "Buy milk."}"#, r#"{"word": "milk"}"#];
    for (tool, arguments) in server.tools().iter().zip(arguments) {
        println!("{}({arguments}) = {}", tool.name(), tool.call(&cx, arguments).await?);
    }
    Ok(())
}
