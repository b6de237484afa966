//! A Chat Completions server that misbehaves by a seed, and keeps count of what each call got.

use std::io;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Barrier;

/// A request with this number is held until `in_flight` of them are there at once.
pub const GATE: usize = 999_999_999;
const OUTPUT_TOKENS: u16 = 7;

/// What one call got: requests, those that got no whole reply, and tokens delivered.
pub type Served = [u16; 3];

struct Mock {
    seed: u64,
    served: Mutex<Vec<Served>>,
    gate: Barrier,
}

enum Then {
    Continue,
    Stall,
    HangUp,
}

pub fn listen() -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    socket.listen(u16::MAX.into())
}

pub async fn serve(listener: TcpListener, seed: u64, calls: usize, in_flight: usize) {
    let served = Mutex::new(vec![Served::default(); calls]);
    let mock = Arc::new(Mock { seed, served, gate: Barrier::new(in_flight) });
    loop {
        if let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(Arc::clone(&mock).converse(socket));
        }
    }
}

impl Mock {
    async fn converse(self: Arc<Self>, socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        // Closed connections would otherwise linger until the machine ran out of ports.
        socket.set_zero_linger()?;
        let mut socket = BufReader::with_capacity(2048, socket);
        loop {
            let body = read_request(&mut socket).await?;
            let (bytes, then) = match number_in(&body) {
                None => (
                    http(200, "", &json!(*self.served.lock().unwrap()).to_string()),
                    Then::Continue,
                ),
                Some(GATE) => {
                    self.gate.wait().await;
                    (completion(&right(GATE), "stop", 1, false), Then::Continue)
                }
                Some(number) => self.answer(number, body.contains(r#""stream":true"#)),
            };
            socket.write_all(bytes.as_bytes()).await?;
            match then {
                Then::Continue => {}
                Then::Stall => return socket.read_u8().await.map(drop),
                Then::HangUp => return Ok(()),
            }
        }
    }

    fn answer(&self, number: usize, stream: bool) -> (String, Then) {
        let [requests, broken, delivered] = &mut self.served.lock().unwrap()[number];
        *requests += 1;
        let mut rng =
            fastrand::Rng::with_seed(self.seed ^ (number as u64) << 8 ^ u64::from(*requests) << 56);
        let input_tokens = rng.u16(10..30);
        let reply = |text: &str, finish| completion(text, finish, input_tokens, stream);
        let error = |status, headers| http(status, headers, r#"{"error": {"message": "later"}}"#);
        let cut = |mut bytes: String| {
            bytes.truncate(bytes.find("usage").unwrap());
            bytes
        };
        let whole = reply(&right(number), "stop");
        let (bytes, then) = match rng.u32(..1000) {
            0..40 => return (error(429, "retry-after-ms: 5\r\n"), Then::Continue),
            40..55 => return (error(500, ""), Then::Continue),
            55..70 => return (error(503, "retry-after: 0\r\n"), Then::Continue),
            70..72 => (String::new(), Then::Stall),
            72..74 => (cut(whole), Then::Stall),
            74..84 => (String::new(), Then::HangUp),
            84..94 => (cut(whole), Then::HangUp),
            94..104 => (http(200, "", "<html>Welcome</html>"), Then::Continue),
            roll => {
                *delivered += input_tokens + OUTPUT_TOKENS;
                let bytes = match roll {
                    104..124 => reply(r#"{"double": "plenty"}"#, "stop"),
                    124..134 => reply(r#"{"dubble": 1}"#, "stop"),
                    134..144 => reply(r#"{"double": 1} or else {"double": 3}"#, "stop"),
                    144..154 => reply(r#"{"double": 1"#, "length"),
                    154..160 => reply("", "stop"),
                    _ => whole,
                };
                return (bytes, Then::Continue);
            }
        };
        *broken += 1;
        (bytes, then)
    }
}

async fn read_request(socket: &mut BufReader<TcpStream>) -> io::Result<String> {
    let mut line = String::new();
    let mut length = 0;
    while line != "\r\n" {
        line.clear();
        if socket.read_line(&mut line).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if let Some(value) = line.strip_prefix("content-length: ") {
            length = value.trim().parse().map_err(io::Error::other)?;
        }
    }
    let mut body = vec![0; length];
    socket.read_exact(&mut body).await?;
    String::from_utf8(body).map_err(io::Error::other)
}

fn number_in(body: &str) -> Option<usize> {
    body.split_once("No. ")?.1.split_once('!')?.0.parse().ok()
}

fn right(number: usize) -> String {
    json!({"double": number * 2}).to_string()
}

fn completion(text: &str, finish: &str, input_tokens: u16, stream: bool) -> String {
    let usage = json!({"prompt_tokens": input_tokens, "completion_tokens": OUTPUT_TOKENS});
    if !stream {
        let choice = json!({"message": {"content": text}, "finish_reason": finish});
        return http(200, "", &json!({"choices": [choice], "usage": usage}).to_string());
    }
    let events: [Value; 2] = [
        json!({"choices": [{"delta": {"content": text}}]}),
        json!({"choices": [{"delta": {}, "finish_reason": finish}], "usage": usage}),
    ];
    let body = format!("data: {}\n\ndata: {}\n\ndata: [DONE]\n\n", events[0], events[1]);
    http(200, "content-type: text/event-stream\r\n", &body)
}

fn http(status: u16, headers: &str, body: &str) -> String {
    format!("HTTP/1.1 {status} Mock\r\n{headers}content-length: {}\r\n\r\n{body}", body.len())
}
