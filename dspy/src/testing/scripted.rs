use std::any::TypeId;
use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex};

use serde_json::{Map, Value};

use super::stream_words;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::lm::{Caller, Lm, LmBuilder, Provider, Reply, Request, Sink};
use crate::program::Signature;
use crate::record::Usage;
use crate::util::sync::lock;

type Respond = Arc<dyn Fn(&Request) -> Result<Reply> + Send + Sync>;
/// Gives nothing for a call that is not its own, or once it has run out.
type Route = Arc<dyn Fn(&Caller) -> Option<Result<Reply>> + Send + Sync>;

/// A model that gives the replies it was told to, and keeps the requests it got. Clones share both.
///
/// Its replies go through the same decoding and rules as a real model's. A request gets the first
/// stub or reply by signature that applies, or else the next reply in order, or else the result of
/// [`otherwise`](Self::otherwise).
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
    routes: Arc<Vec<Route>>,
    requests: VecDeque<Request>,
    most_kept: Option<usize>,
    calls: usize,
    gives_probabilities: bool,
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

    /// Gives these texts, in order, to the calls of the signature `S`.
    #[must_use]
    pub fn replies_for<S: Signature>(
        self,
        texts: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.queue_for(is_for::<S>, texts)
    }

    /// Gives these texts, in order, to the predictor or the signature with this name, such as
    /// `respond.predict` or `question -> answer`.
    #[must_use]
    pub fn replies_to(
        self,
        name: impl Into<String>,
        texts: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let name = name.into();
        self.queue_for(
            move |caller| caller.predictor == name || caller.signature_name == name,
            texts,
        )
    }

    /// Answers every call of the signature `S` with this output.
    #[must_use]
    pub fn stub<S: Signature>(self, output: S::Output) -> Self {
        self.stub_with::<S>(move |_| output.clone())
    }

    /// Answers every call of the signature `S` with an output computed from its input.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// # use dspy::testing::Scripted;
    /// sig!(Count: text -> letters: usize);
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
    /// let model = Scripted::new().stub_with::<Count>(|input| CountOutput { letters: input.text.len() });
    /// let out = ChainOfThought::<Count>::new().call(&model.context(), CountInput::new("four")).await?;
    /// assert_eq!(out.letters, 4);
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn stub_with<S: Signature>(
        self,
        answer: impl Fn(S::Input) -> S::Output + Send + Sync + 'static,
    ) -> Self {
        self.route(move |caller| {
            let reply = is_for::<S>(caller).then(|| stubbed::<S>(caller, &answer))?;
            let name = &caller.signature_name;
            Some(
                reply
                    .map_err(|error| Error::other(format!("the stub of `{name}` failed: {error}"))),
            )
        })
    }

    fn queue_for(
        self,
        applies: impl Fn(&Caller) -> bool + Send + Sync + 'static,
        texts: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let queue = Mutex::new(texts.into_iter().map(Reply::new).collect::<VecDeque<_>>());
        self.route(move |caller| applies(caller).then(|| lock(&queue).pop_front())?.map(Ok))
    }

    fn route(
        self,
        route: impl Fn(&Caller) -> Option<Result<Reply>> + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut lock(&self.0).routes).push(Arc::new(route));
        self
    }

    /// Takes requests for probabilities, which it otherwise refuses. Give each reply its own with
    /// [`Reply::with_probabilities`].
    #[must_use]
    pub fn with_probabilities(self) -> Self {
        lock(&self.0).gives_probabilities = true;
        self
    }

    /// Keeps only the latest requests, or none for 0, so that a long run does not grow.
    #[must_use]
    pub fn keep_requests(self, latest: usize) -> Self {
        lock(&self.0).most_kept = Some(latest);
        self
    }

    /// The requests so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.0).requests.iter().cloned().collect()
    }

    /// How many requests it has had, kept or not.
    pub fn calls(&self) -> usize {
        lock(&self.0).calls
    }

    /// Returns a builder for an [`Lm`] with this script and name, to give it a price or settings.
    pub fn builder(&self, name: impl Into<String>) -> LmBuilder {
        Lm::custom(name, self.clone())
    }

    /// This script as a model named `scripted`.
    #[expect(clippy::missing_panics_doc, reason = "the default options always build")]
    pub fn lm(&self) -> Lm {
        self.builder("scripted").build().expect("a custom model with default options is valid")
    }

    /// A context with this model.
    pub fn context(&self) -> Context {
        Context::new(self.lm())
    }
}

fn is_for<S: Signature>(caller: &Caller) -> bool {
    caller.signature == Some(TypeId::of::<S>())
}

fn stubbed<S: Signature>(
    caller: &Caller,
    answer: impl Fn(S::Input) -> S::Output,
) -> serde_json::Result<Reply> {
    let text = crate::util::canonical::to_string(&answer(serde_json::from_str(&caller.input)?))?;
    // A chain of thought asks for a field that the output type lacks.
    if caller.output.graph().fields().first().is_some_and(|field| field.name == "reasoning")
        && !serde_json::from_str::<Map<String, Value>>(&text)?.contains_key("reasoning")
        && let Some(fields) = text.strip_prefix('{')
    {
        return Ok(Reply::new(format!(r#"{{"reasoning":"A stub gave this answer.",{fields}"#)));
    }
    Ok(Reply::new(text))
}

impl Script {
    fn count(&mut self, request: &Request) -> usize {
        let most_kept = self.most_kept.unwrap_or(usize::MAX);
        self.requests.extend((most_kept > 0).then(|| request.clone()));
        self.requests.drain(..self.requests.len().saturating_sub(most_kept));
        self.calls += 1;
        self.calls
    }
}

impl Provider for Scripted {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        // The user's closures run outside the lock, as they may be slow or use this script.
        let (count, routes, otherwise) = {
            let mut script = lock(&self.0);
            (script.count(request), Arc::clone(&script.routes), script.otherwise.clone())
        };
        let caller = request.caller();
        let exhausted = || {
            let from =
                caller.map(|caller| format!(", from `{}`", caller.predictor)).unwrap_or_default();
            Err(Error::other(format!("the script has no reply for request {count}{from}")))
        };
        let mut reply = caller
            .and_then(|caller| routes.iter().find_map(|route| route(caller)))
            .or_else(|| lock(&self.0).queue.pop_front())
            .or_else(|| otherwise.map(|respond| respond(request)))
            .unwrap_or_else(exhausted)?;
        if reply.usage == Usage::default() {
            reply.usage =
                Usage::new(request.estimate_tokens(), reply.text.len().div_ceil(4) as u64);
        }
        Ok(reply)
    }

    fn supports_probabilities(&self) -> bool {
        lock(&self.0).gives_probabilities
    }

    /// Streams a word at a time.
    async fn stream(&self, request: &Request, sink: Sink<'_>) -> Result<Reply> {
        self.complete(request).await.inspect(|reply| stream_words(reply, sink))
    }
}

impl fmt::Debug for Scripted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scripted")
            .field("replies_left", &lock(&self.0).queue.len())
            .finish_non_exhaustive()
    }
}
