//! A loopback server, on its own thread, that answers every request at once with one completion.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub struct Mock {
    pub base_url: String,
    last_body: Arc<Mutex<Vec<u8>>>,
}

impl Mock {
    pub fn start(content: &str) -> Self {
        let body = json!({
            "id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "model",
            "choices": [{"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20},
        })
        .to_string();
        Self::with_body(&body)
    }

    /// Answers with this body, in any API's format.
    pub fn with_body(body: &str) -> Self {
        let response: Arc<str> = format!(
            "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .into();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let mock = Self {
            base_url: format!("http://{}/v1", listener.local_addr().unwrap()),
            last_body: Arc::default(),
        };
        let last_body = Arc::clone(&mock.last_body);
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(
                async {
                    let listener = TcpListener::from_std(listener).unwrap();
                    while let Ok((stream, _)) = listener.accept().await {
                        tokio::spawn(serve(stream, Arc::clone(&response), Arc::clone(&last_body)));
                    }
                },
            )
        });
        mock
    }

    pub fn last_request(&self) -> Value {
        serde_json::from_slice(&self.last_body.lock().unwrap()).unwrap()
    }
}

async fn serve(
    stream: TcpStream,
    response: Arc<str>,
    last_body: Arc<Mutex<Vec<u8>>>,
) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    let mut line = String::new();
    let mut length = 0;
    while stream.read_line(&mut line).await? > 0 {
        if let Some(value) = line.to_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse().unwrap();
        } else if line == "\r\n" {
            let mut body = vec![0; length];
            stream.read_exact(&mut body).await?;
            *last_body.lock().unwrap() = body;
            stream.write_all(response.as_bytes()).await?;
        }
        line.clear();
    }
    Ok(())
}
