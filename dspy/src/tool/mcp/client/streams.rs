//! Messages over a pair of streams, one to a line.
//!
//! Every queue has a limit, so a server that stops reading, or floods us, cannot make memory grow.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::message::{self, Incoming, closed};
use crate::error::{Error, ErrorKind, Result};
use crate::tool::mcp::MAX_MESSAGE_BYTES;
use crate::util::sync::lock;

/// How many cancellations, and answers to the server's requests, may wait. More are dropped.
const MAX_WAITING_REMARKS: usize = 256;
/// An answer repeats its request's id, which could be of any length.
const MAX_REMARK_BYTES: usize = 4096;

pub(super) struct Streams {
    /// A caller keeps its message until there is room here, and takes it along if it gives up.
    requests: mpsc::Sender<Outgoing>,
    remarks: mpsc::Sender<String>,
    callers: Callers,
    /// Dropping them closes both streams.
    _tasks: JoinSet<()>,
}

struct Outgoing {
    /// `None` for a notification.
    id: Option<u64>,
    line: String,
}

type Waiting = HashMap<u64, oneshot::Sender<Result<Value>>>;

/// Those who wait for a response, by its id. It is `None` once the connection has closed.
#[derive(Clone)]
struct Callers(Arc<Mutex<Option<Waiting>>>);

/// Cancels a request on the server if it is dropped before the response comes.
struct Unanswered<'a> {
    streams: &'a Streams,
    id: u64,
}

impl Streams {
    pub fn new(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        let (requests, waiting_requests) = mpsc::channel(1);
        let (remarks, waiting_remarks) = mpsc::channel(MAX_WAITING_REMARKS);
        let callers = Callers(Arc::new(Mutex::new(Some(HashMap::new()))));
        let mut tasks = JoinSet::new();
        tasks.spawn(read_lines(BufReader::new(reader), callers.clone(), remarks.clone()));
        tasks.spawn(write_lines(writer, callers.clone(), waiting_requests, waiting_remarks));
        Self { requests, remarks, callers, _tasks: tasks }
    }

    pub async fn request(&self, id: u64, request: Value) -> Result<Value> {
        let (answer, answered) = oneshot::channel();
        lock(&self.callers.0).as_mut().ok_or_else(closed)?.insert(id, answer);
        let _unanswered = Unanswered { streams: self, id };
        self.send(Some(id), request).await?;
        answered.await.unwrap_or_else(|_| Err(closed()))
    }

    pub async fn notify(&self, notification: Value) -> Result<()> {
        self.send(None, notification).await
    }

    async fn send(&self, id: Option<u64>, message: Value) -> Result<()> {
        let room = self.requests.reserve().await.map_err(|_| closed())?;
        room.send(Outgoing { id, line: format!("{message}\n") });
        Ok(())
    }
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if self.streams.callers.remove(self.id).is_some() {
            remark(&self.streams.remarks, &message::cancellation(self.id));
        }
    }
}

impl Callers {
    fn remove(&self, id: u64) -> Option<oneshot::Sender<Result<Value>>> {
        lock(&self.0).as_mut()?.remove(&id)
    }

    fn is_waiting(&self, id: u64) -> bool {
        lock(&self.0).as_ref().is_some_and(|waiting| waiting.contains_key(&id))
    }

    fn fail_all(&self, error: &Error) {
        let error =
            error.clone().context("this call or another in flight failed, and may have run");
        for (_, caller) in lock(&self.0).iter_mut().flat_map(HashMap::drain) {
            caller.send(Err(error.clone())).ok();
        }
    }

    fn close(&self) {
        *lock(&self.0) = None;
    }
}

fn remark(remarks: &mpsc::Sender<String>, message: &Value) {
    if let Ok(room) = remarks.try_reserve() {
        let line = format!("{message}\n");
        if line.len() <= MAX_REMARK_BYTES {
            room.send(line);
        }
    }
}

async fn write_lines(
    mut writer: impl AsyncWrite + Unpin,
    callers: Callers,
    mut requests: mpsc::Receiver<Outgoing>,
    mut remarks: mpsc::Receiver<String>,
) {
    loop {
        let line = tokio::select! {
            Some(line) = remarks.recv() => line,
            Some(Outgoing { id, line }) = requests.recv() => {
                // A call whose caller has given up must not run later.
                if id.is_some_and(|id| !callers.is_waiting(id)) {
                    continue;
                }
                line
            }
            else => return,
        };
        if writer.write_all(line.as_bytes()).await.is_err() || writer.flush().await.is_err() {
            return callers.close();
        }
    }
}

async fn read_lines(
    mut reader: impl AsyncBufRead + Unpin,
    callers: Callers,
    remarks: mpsc::Sender<String>,
) {
    let mut is_in_long_line = false;
    loop {
        let mut line = Vec::new();
        let mut limited = (&mut reader).take(MAX_MESSAGE_BYTES as u64);
        if limited.read_until(b'\n', &mut line).await.unwrap_or(0) == 0 {
            return callers.close();
        }
        let is_cut = line.len() == MAX_MESSAGE_BYTES && !line.ends_with(b"\n");
        if std::mem::replace(&mut is_in_long_line, is_cut) {
            continue;
        }
        if is_cut {
            let message =
                format!("the MCP server sent more than {MAX_MESSAGE_BYTES} bytes at once");
            callers.fail_all(&Error::new(ErrorKind::TooLarge, message));
            continue;
        }
        for incoming in message::read(&String::from_utf8_lossy(&line)) {
            match incoming {
                Incoming::Response(id, result) => {
                    if let Some(caller) = callers.remove(id) {
                        caller.send(result).ok();
                    }
                }
                Incoming::Unaddressed(error) => callers.fail_all(&error),
                Incoming::Request(response) => remark(&remarks, &response),
            }
        }
    }
}
