//! An agent's request, kept from turn to turn so that nothing in it is written twice.

use std::sync::Arc;

use crate::lm::{Lm, Message, Request};

pub(super) struct Transcript<'a, P> {
    lm: &'a Lm,
    /// What the request was written with.
    pub prompt: Arc<P>,
    /// Copied only where a subscriber has kept the one before.
    pub request: Arc<Request>,
    /// How many turns it holds.
    turns: usize,
}

impl<'a, P> Transcript<'a, P> {
    pub fn new(lm: &'a Lm, prompt: Arc<P>, opening: Request) -> Self {
        Self { lm, prompt, request: Arc::new(opening), turns: 0 }
    }

    /// The next model of an escalation may need all of it written in another way.
    pub fn is_for(&self, lm: &Lm) -> bool {
        std::ptr::eq(self.lm, lm)
    }

    /// Writes those of `turns` that it does not hold yet.
    pub fn catch_up<T>(
        &mut self,
        turns: &[T],
        write: impl Fn(&T, &mut Vec<Message>),
    ) -> &mut Request {
        let request = Arc::make_mut(&mut self.request);
        turns.iter().skip(self.turns).for_each(|turn| write(turn, &mut request.messages));
        self.turns = turns.len();
        request
    }
}
