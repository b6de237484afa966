//! What stands between a call and its tool: approval, and the run's journal.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Tool, ToolOutput, Tools};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::journal::{Decision, Effect, ToolUse};
use crate::schema::deserialize;

/// Whether a call needs approval. It gets the arguments as the tool does, and with their defaults.
type Rule = dyn Fn(&Context, &str, &Value) -> bool + Send + Sync;

/// When a tool may run.
#[derive(Clone, Default)]
pub(super) struct Safety {
    /// A call needs approval if any of these says so.
    rules: Vec<Arc<Rule>>,
    is_safe_to_repeat: bool,
}

impl Tool {
    /// Makes each call wait for a person's approval, as `#[tool(needs_approval)]` does.
    ///
    /// Under [`start`](crate::Module::start) the run pauses. Anywhere else the call fails with
    /// [`ErrorKind::Approval`], unless the context has an [approver](Context::with_approver).
    #[must_use]
    pub fn needs_approval(self) -> Self {
        self.needs_approval_if(|_, _| true)
    }

    /// Makes a call wait for approval if `rule` is true of its arguments, defaults included. A rule
    /// that panics counts as true. It adds to the tool's other rules, and cannot lift them.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// /// Run a query.
    /// #[tool]
    /// fn query(table: String) {}
    ///
    /// let query = query::tool().needs_approval_if(|_, arguments| arguments["table"] != "products");
    /// ```
    #[must_use]
    pub fn needs_approval_if(
        mut self,
        rule: impl Fn(&Context, &Value) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.safety.rules.push(Arc::new(move |cx, _, arguments| rule(cx, arguments)));
        self
    }

    /// Lets a call run again if a crash has left it unfinished in a [`Journal`](crate::Journal), as
    /// `#[tool(safe_to_repeat)]` does. It suits a tool that only reads, or that passes
    /// [`Context::call_id`] on as an idempotency key.
    #[must_use]
    pub fn safe_to_repeat(mut self) -> Self {
        self.safety.is_safe_to_repeat = true;
        self
    }

    /// Whether the same call twice in a row does no harm. A module's own tools may have effects.
    pub(crate) fn can_be_polled(&self) -> bool {
        self.safety.is_safe_to_repeat && self.inner.is_none()
    }

    /// Calls `run` if `check` and a person allow it, and unless the journal has its result.
    pub(super) async fn run_if_allowed<'a, F>(
        &'a self,
        cx: &Context,
        json: &'a str,
        check: impl Future<Output = Result<()>> + Send + 'a,
        run: impl FnOnce(Context) -> F + Send + 'a,
    ) -> Result<ToolOutput>
    where
        F: Future<Output = Result<ToolOutput>> + Send + 'a,
    {
        if self.safety.rules.is_empty() && !cx.has_journal() {
            check.await?;
            return run(cx.clone()).await;
        }
        let arguments = self.with_defaults(json)?;
        let applies = |rule: &Arc<Rule>| {
            catch_unwind(AssertUnwindSafe(|| rule(cx, json, &arguments))).unwrap_or(true)
        };
        let needs_approval = self.safety.rules.iter().any(applies);
        let effect = Effect {
            subject: json!(["tool", self.name(), json]),
            is_safe_to_repeat: self.safety.is_safe_to_repeat,
            is_occasional: false,
            tool: Some(ToolUse { name: self.name(), arguments, needs_approval }),
        };
        let carry_out = |cx, decision| async move {
            match decision {
                Decision::Approve => run(cx).await,
                Decision::Refuse(reason) => Err(refused(&reason)),
                Decision::Answer(result) => ToolOutput::of(&result),
            }
        };
        // Boxed, so that a call with no journal carries none of this.
        cx.run_effect(effect, check.boxed(), carry_out).boxed().await
    }
}

pub(super) fn refused(reason: &str) -> Error {
    Error::other(format!("the call was refused: {reason}"))
}

/// The tool with the rule of `#[tool(needs_approval = ..)]`, which takes the typed arguments.
pub fn with_approval_rule<A: DeserializeOwned>(
    mut tool: Tool,
    rule: impl Fn(Context, A) -> bool + Send + Sync + 'static,
) -> Tool {
    tool.safety.rules.push(Arc::new(move |cx, json, _| {
        deserialize(json).map_or(true, |arguments| rule(cx.clone(), arguments))
    }));
    tool
}

impl Tools {
    /// Makes the tools with these names [need approval](Tool::needs_approval). It is for tools that
    /// you did not write, such as an MCP server's.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// let tools = tools![dspy::TextToolset].needing_approval(["text_wc"])?;
    /// # Ok::<(), dspy::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`ErrorKind::Config`] for a name that no tool has, which would otherwise guard nothing.
    pub fn needing_approval(self, names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let names: Vec<_> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
        if let Some(unknown) = names.iter().find(|name| self.get(name).is_none()) {
            return Err(super::runner::unknown(&self, unknown).with_kind(ErrorKind::Config));
        }
        let mark = |tool: Tool| {
            if names.iter().any(|name| name == tool.name()) { tool.needs_approval() } else { tool }
        };
        Ok(self.into_iter().map(mark).collect())
    }
}
