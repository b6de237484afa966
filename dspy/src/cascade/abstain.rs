use std::fmt;
use std::marker::PhantomData;

use serde::Serialize;

use super::Cascade;
use super::escalation::Escalation;
use crate::context::Context;
use crate::error::Result;
use crate::program::{Module, holds_none};

/// The last stage of [`Cascade::abstaining`]. It gives no answer.
pub struct Abstain<I, O>(PhantomData<fn(I) -> O>);

impl<A: Module<Input: Clone, Output: Serialize>> Cascade<A, Abstain<A::Input, A::Output>> {
    /// A cascade that declines to answer when `cheap` is not confident, so that a person can
    /// decide. Such a call fails with [`ErrorKind::Abstained`](crate::ErrorKind::Abstained), and
    /// the error's [`trace`](crate::Error::trace) has the probabilities.
    ///
    /// Calibrate it on labelled examples for a [`Guarantee::accuracy`](crate::Guarantee::accuracy),
    /// which then bounds the wrong answers as a share of all inputs. It has no audit.
    pub fn abstaining(cheap: A) -> Self {
        Self { abstains: true, ..Self::new(cheap, Abstain(PhantomData)) }
    }
}

holds_none!([I, O] Abstain<I, O>);

impl<I: Send + 'static, O: Send + 'static> Module for Abstain<I, O> {
    type Input = I;
    type Output = O;

    async fn forward(&self, _: &Context, _: I) -> Result<O> {
        Err(Escalation::Unsure.abstention())
    }

    fn module_name(&self) -> &'static str {
        "Abstain"
    }
}

impl<I, O> Clone for Abstain<I, O> {
    fn clone(&self) -> Self {
        Self(PhantomData)
    }
}

impl<I, O> fmt::Debug for Abstain<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Abstain")
    }
}
