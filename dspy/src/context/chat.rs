//! Untyped calls.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{Context, Updates};
use crate::error::Result;
use crate::lm::{Delta, Reply, Request, Sink};

/// An update of [`Context::chat_stream`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "updates are matched as they come, not stored")]
pub enum ChatUpdate {
    /// More of the answer.
    Text(String),
    /// More of the model's thinking.
    Reasoning(String),
    /// The whole reply, with its tool calls and usage.
    Done(Reply),
}

impl Context {
    /// Sends messages, or a whole [`Request`], and gives the model's untyped reply.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
    /// # let cx = dspy::testing::Scripted::replies(["Hi"]).context();
    /// let reply = cx.chat([Message::user("Hello")]).await?;
    /// assert_eq!(reply.text(), "Hi");
    /// # Ok(()) }
    /// ```
    pub fn chat<R: Into<Request>>(
        &self,
        request: R,
    ) -> impl Future<Output = Result<Reply>> + Send + use<'_, R> {
        self.chat_with_failover(request.into(), None)
    }

    /// Like [`chat`](Self::chat), but streams the reply as the model writes it. A
    /// [backup](crate::Lm::or) model can take over only before the first update has been sent.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
    /// # let cx = dspy::testing::Scripted::replies(["Hi"]).context();
    /// let mut updates = cx.chat_stream([Message::user("Hello")]);
    /// while let Some(update) = updates.next().await {
    ///     if let dspy::ChatUpdate::Text(text) = update? {
    ///         print!("{text}");
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub fn chat_stream(&self, request: impl Into<Request>) -> Updates<'static, ChatUpdate> {
        let cx = self.pausable();
        let request = request.into();
        Updates::new(|send| async move {
            let sink = |delta| match delta {
                Delta::Text(text) => send(ChatUpdate::Text(text)),
                Delta::Reasoning(text) => send(ChatUpdate::Reasoning(text)),
                Delta::Arguments { .. } => {}
            };
            cx.chat_with_failover(request, Some(&sink)).await.map(ChatUpdate::Done)
        })
    }

    async fn chat_with_failover(&self, request: Request, sink: Option<Sink<'_>>) -> Result<Reply> {
        let has_streamed = AtomicBool::new(false);
        let watched = sink.map(|sink| {
            let has_streamed = &has_streamed;
            move |delta| {
                has_streamed.store(true, Ordering::Relaxed);
                sink(delta);
            }
        });
        let sink = watched.as_ref().map(|sink| sink as Sink);
        let mut lm = self.lm().first_available();
        loop {
            let mut completed = request.clone();
            self.complete_request(&lm, &mut completed);
            let error = match self.call_model(&lm, completed.into(), sink).await {
                Ok(reply) => {
                    lm.note_answer(&reply);
                    return Ok(reply);
                }
                Err(error) => error,
            };
            // A reader who has seen part of one reply would take a second for the rest of it.
            let backup = lm.fail_over(&error).filter(|_| !has_streamed.load(Ordering::Relaxed));
            lm = backup.ok_or(error)?;
        }
    }
}
