use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex};

use crate::context::{Context, lock};
use crate::error::{Error, Result};
use crate::lm::{Delta, Lm, LmBuilder, Provider, Reply, Request, Sink};
use crate::record::Usage;

type Respond = Arc<dyn Fn(&Request) -> Result<Reply> + Send + Sync>;

/// A model that gives the replies it was told to, and keeps the requests it got. Clones share both.
///
/// Its replies go through the same decoding and rules as a real model's.
///
/// ```
/// use dspy::prelude::*;
/// use dspy::testing::Scripted;
///
/// sig!(Qa: question -> answer);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// let model = Scripted::replies([r#"{"answer": "Oslo"}"#]);
/// let out = Predict::<Qa>::new().call(&model.context(), QaInput::new("Capital of Norway?")).await?;
/// assert_eq!(out.answer, "Oslo");
/// assert!(model.requests()[0].messages[1].text().contains("Norway"));
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct Scripted(Arc<Mutex<Script>>);

#[derive(Default)]
struct Script {
    queue: VecDeque<Result<Reply>>,
    otherwise: Option<Respond>,
    requests: Vec<Request>,
}

impl Scripted {
    /// A model with no replies yet. A request past the end of the script is an error.
    pub fn new() -> Self {
        Self::default()
    }

    /// A model that gives these texts, in order.
    pub fn replies(texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        texts.into_iter().fold(Self::new(), |script, text| script.then(Ok(Reply::new(text))))
    }

    /// A model that gives this text every time.
    pub fn always(text: impl Into<String>) -> Self {
        let reply = Reply::new(text);
        Self::new().otherwise(move |_| Ok(reply.clone()))
    }

    /// Adds a reply or a failure to the end of the script.
    #[must_use]
    pub fn then(self, outcome: Result<Reply>) -> Self {
        lock(&self.0).queue.push_back(outcome);
        self
    }

    /// Computes the reply to each request past the end of the script.
    #[must_use]
    pub fn otherwise(
        self,
        respond: impl Fn(&Request) -> Result<Reply> + Send + Sync + 'static,
    ) -> Self {
        lock(&self.0).otherwise = Some(Arc::new(respond));
        self
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.0).requests.clone()
    }

    /// Starts on an [`Lm`] with this name, to give it a price or settings.
    pub fn builder(&self, name: impl Into<String>) -> LmBuilder {
        Lm::custom(name, self.clone())
    }

    /// This script as a model named `scripted`.
    pub fn lm(&self) -> Lm {
        self.builder("scripted").build().expect("a custom model with default options is valid")
    }

    /// A context with this model.
    pub fn context(&self) -> Context {
        Context::new(self.lm())
    }
}

impl Provider for Scripted {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        let (next, otherwise, count) = {
            let mut script = lock(&self.0);
            script.requests.push(request.clone());
            (script.queue.pop_front(), script.otherwise.clone(), script.requests.len())
        };
        let exhausted =
            || Err(Error::other(format!("the script has no reply for request {count}")));
        let mut reply =
            next.or_else(|| otherwise.map(|respond| respond(request))).unwrap_or_else(exhausted)?;
        if reply.usage == Usage::default() {
            reply.usage =
                Usage::new(request.estimate_tokens(), reply.text.len().div_ceil(4) as u64);
        }
        Ok(reply)
    }

    /// Streams a word at a time.
    async fn stream(&self, request: &Request, sink: Sink<'_>) -> Result<Reply> {
        let reply = self.complete(request).await?;
        reply.text.split_inclusive(' ').for_each(|word| sink(Delta::Text(word.into())));
        Ok(reply)
    }
}

impl fmt::Debug for Scripted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scripted")
            .field("replies_left", &lock(&self.0).queue.len())
            .finish_non_exhaustive()
    }
}
