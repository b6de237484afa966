//! The thread that owns a model, and the calls that wait for it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::Builder;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::fault;
use crate::error::Result;
use crate::lm::Delta;
use crate::util::sync::panic_message;

/// Something slow to load that answers calls.
pub(super) trait Model: Sized + 'static {
    type Question: Send;
    type Answer: Send;

    /// Answers `first`, and as many of those in `queue` as it likes.
    fn serve(&mut self, first: Call<Self>, queue: &Receiver<Call<Self>>);
}

pub(super) struct Call<M: Model> {
    pub question: M::Question,
    pub caller: ReplySender<M::Answer>,
}

/// The worker's line to a call.
pub(super) struct ReplySender<A>(UnboundedSender<WorkerMessage<A>>);

enum WorkerMessage<A> {
    Piece(Delta),
    Done(Result<A>),
}

/// A thread that loads its model for the first call, and ends once this is dropped.
///
/// It is not of the runtime's blocking pool: a load goes on after its call has timed out, so that
/// the next call gains from it, and must not hold up a shutdown.
pub(super) struct Worker<M: Model>(Sender<Call<M>>);

impl<M: Model> Worker<M> {
    pub fn start(load: impl Fn() -> Result<M> + Send + 'static) -> Result<Self> {
        let (sender, queue) = channel();
        thread().spawn(move || work(load, &queue)).map_err(fault)?;
        Ok(Self(sender))
    }

    pub async fn ask(&self, question: M::Question, on_piece: impl Fn(Delta)) -> Result<M::Answer> {
        let (sender, mut receiver) = unbounded_channel();
        // A call that cannot be sent is dropped, which closes `receiver`.
        let _ = self.0.send(Call { question, caller: ReplySender(sender) });
        loop {
            match receiver.recv().await {
                Some(WorkerMessage::Piece(piece)) => on_piece(piece),
                Some(WorkerMessage::Done(answer)) => return answer,
                None => return Err(fault("its thread ended without an answer")),
            }
        }
    }
}

fn work<M: Model>(load: impl Fn() -> Result<M>, queue: &Receiver<Call<M>>) {
    let mut loaded = None;
    for call in queue.iter().filter(|call| !call.caller.has_gone()) {
        match loaded.take().map_or_else(|| catching_panics(&load), Ok) {
            Ok(mut model) => {
                // After a panic the model is discarded, and the next call loads it again.
                let served = catch_unwind(AssertUnwindSafe(|| model.serve(call, queue)));
                loaded = served.is_ok().then_some(model);
            }
            // Those that waited for this load share its failure, and a later call tries again.
            Err(error) => {
                let waiting: Vec<_> = queue.try_iter().chain([call]).collect();
                waiting.iter().for_each(|call| call.caller.answer(Err(error.clone())));
            }
        }
    }
}

// A send fails only once the caller has gone, and then nobody wants it.
impl<A> ReplySender<A> {
    pub fn stream(&self, piece: Delta) {
        if !piece.is_empty() {
            let _ = self.0.send(WorkerMessage::Piece(piece));
        }
    }

    pub fn answer(&self, answer: Result<A>) {
        let _ = self.0.send(WorkerMessage::Done(answer));
    }

    pub fn has_gone(&self) -> bool {
        self.0.is_closed()
    }
}

pub(super) fn catching_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(fault(panic_message(&*panic))))
}

/// Does two things at once, the second on a thread of its own.
pub(super) fn side_by_side<A, B: Send>(
    first: impl FnOnce() -> Result<A>,
    second: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    std::thread::scope(|scope| {
        let second = thread().spawn_scoped(scope, second).map_err(fault)?;
        let first = first();
        let second = second.join().unwrap_or_else(|panic| resume_unwind(panic));
        Ok((first?, second?))
    })
}

fn thread() -> Builder {
    Builder::new().name("dspy-local".into())
}
