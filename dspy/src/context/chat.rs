//! Untyped calls.

use super::{Context, Updates};
use crate::error::Result;
use crate::lm::{Delta, Reply, Request};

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
        let mut request = request.into();
        self.complete_request(self.lm(), &mut request);
        self.call_model(self.lm(), request.into(), None)
    }

    /// Like [`chat`](Self::chat), but gives the reply as it is written.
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
        let (cx, mut request) = (self.clone(), request.into());
        cx.complete_request(cx.lm(), &mut request);
        Updates::new(|send| async move {
            let sink = |delta| match delta {
                Delta::Text(text) => send(ChatUpdate::Text(text)),
                Delta::Reasoning(text) => send(ChatUpdate::Reasoning(text)),
            };
            cx.call_model(cx.lm(), request.into(), Some(&sink)).await.map(ChatUpdate::Done)
        })
    }
}
