//! What a place to run a model's code has to provide.

use std::any::Any;

use futures_util::future::BoxFuture;

use super::Host;
use crate::error::Result;

/// Runs the code that a model writes. [`JavaScript`](crate::JavaScript) is the default. Implement
/// this for another language, or to run the code in a container.
///
/// ```
/// use dspy::{Execution, Host, Result, Sandbox};
///
/// /// A language in which the only program is a sum.
/// struct Sums;
///
/// impl Sandbox for Sums {
///     type Session = ();
///
///     fn guide(&self, _names: &[&str]) -> String {
///         "The code is a sum such as 1+2, whose value is submitted for you.".into()
///     }
///
///     async fn run(&self, _: &mut Option<()>, code: &str, host: &Host) -> Result<Execution> {
///         let terms = code.split('+').map(|term| term.parse::<i32>().map(i64::from));
///         let error = match terms.sum::<Result<i64, _>>() {
///             Ok(sum) => host.call("submit", &format!("[{sum}]")).await.err(),
///             Err(error) => Some(error.to_string()),
///         };
///         Ok(Execution::new("", error))
///     }
/// }
/// ```
pub trait Sandbox: Send + Sync + 'static {
    /// What one piece of code leaves for the next, such as its variables.
    type Session: Send + 'static;

    /// Tells a model which language to write and what it lacks. `names` are the variables and
    /// functions that the code will be given, in case the language cannot spell one.
    fn guide(&self, names: &[&str]) -> String;

    /// Runs one piece of code, and stops it if the future is dropped.
    ///
    /// Where `session` is `None`, start one with the host's variables and functions. Return an
    /// error only if the sandbox itself fails, which ends the module's call. A fault of the code
    /// belongs in [`Execution::error`].
    fn run(
        &self,
        session: &mut Option<Self::Session>,
        code: &str,
        host: &Host,
    ) -> impl Future<Output = Result<Execution>> + Send;
}

/// What came of running a piece of code. The model is shown both parts.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Execution {
    /// What it printed.
    pub output: String,
    /// Why it did not reach its end.
    pub error: Option<String>,
}

impl Execution {
    /// What the code printed, and why it did not reach its end if it did not.
    pub fn new(output: impl Into<String>, error: Option<String>) -> Self {
        Self { output: output.into(), error }
    }
}

pub(super) type AnySession = Option<Box<dyn Any + Send>>;

/// A [`Sandbox`] without its type, so that the modules need no parameter for it.
pub(super) trait AnySandbox: Send + Sync {
    fn guide(&self, names: &[&str]) -> String;

    fn run<'a>(
        &'a self,
        session: &'a mut AnySession,
        code: &'a str,
        host: &'a Host,
    ) -> BoxFuture<'a, Result<Execution>>;
}

impl<B: Sandbox> AnySandbox for B {
    fn guide(&self, names: &[&str]) -> String {
        Sandbox::guide(self, names)
    }

    fn run<'a>(
        &'a self,
        session: &'a mut AnySession,
        code: &'a str,
        host: &'a Host,
    ) -> BoxFuture<'a, Result<Execution>> {
        Box::pin(async move {
            let mut own = session.take().and_then(|any| any.downcast().ok()).map(|boxed| *boxed);
            let execution = Sandbox::run(self, &mut own, code, host).await;
            *session = own.map(|own| Box::new(own) as _);
            execution
        })
    }
}
