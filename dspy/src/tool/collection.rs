use std::collections::HashSet;
use std::sync::Arc;

use super::Tool;
use crate::error::{Error, ErrorKind, Result};
use crate::program::{Parameters, Predictor};

/// The tools of an agent, in the order that a model sees them. [`tools!`](crate::tools) makes one.
///
/// ```
/// use dspy::prelude::*;
///
/// #[signature]
/// struct Nothing {}
///
/// let ping = Tool::new("ping", "See if the line is up.", |_, _: Nothing| async { Ok("pong") });
/// let tools = Tools::new().with(ping.clone());
/// assert!(tools.get("ping").is_some());
/// assert!(tools.with(ping).check().is_err());
/// ```
#[derive(Debug, Clone, Default)]
pub struct Tools(Vec<Tool>);

impl Tools {
    /// No tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool, a toolset or a list of tools.
    #[must_use]
    pub fn with(mut self, tools: impl IntoTools) -> Self {
        self.0.extend(tools.into_tools());
        self
    }

    /// The tool with this name.
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.iter().find(|tool| tool.name() == name)
    }

    /// Each tool, in order.
    pub fn iter(&self) -> std::slice::Iter<'_, Tool> {
        self.0.iter()
    }

    /// How many tools there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Checks that a model can be given these tools. An agent does so when it is made.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] if two have one name, if providers would reject a name, or if a tool's
    /// arguments are not an object.
    pub fn check(&self) -> Result<()> {
        let mut names = HashSet::new();
        for tool in self {
            tool.check()?;
            if !names.insert(tool.name()) {
                let message = format!("two tools are named `{}`; rename one", tool.name());
                return Err(Error::new(ErrorKind::Config, message));
            }
        }
        Ok(())
    }
}

impl FromIterator<Tool> for Tools {
    fn from_iter<I: IntoIterator<Item = Tool>>(tools: I) -> Self {
        Self(tools.into_iter().collect())
    }
}

impl IntoIterator for Tools {
    type Item = Tool;
    type IntoIter = std::vec::IntoIter<Tool>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Tools {
    type Item = &'a Tool;
    type IntoIter = std::slice::Iter<'a, Tool>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl Parameters for Tools {
    fn visit<'a>(&'a self, path: &str, visit: &mut dyn FnMut(&str, &'a Predictor)) {
        for tool in self.iter().filter(|tool| tool.inner.is_some()) {
            tool.visit(&tool_path(path, tool), visit);
        }
    }

    fn visit_mut(&mut self, path: &str, visit: &mut dyn FnMut(&str, &mut Predictor)) {
        for tool in self.0.iter_mut().filter(|tool| tool.inner.is_some()) {
            tool.visit_mut(&tool_path(path, tool), visit);
        }
    }
}

fn tool_path(path: &str, tool: &Tool) -> String {
    format!("{path}['{}']", tool.name())
}

/// A value whose methods are tools that share it. [`#[toolset]`](macro@crate::toolset)
/// implements this.
pub trait Toolset: Send + Sync + 'static {
    /// The names of its tools, for `tools![]` to compare while compiling.
    #[doc(hidden)]
    const NAMES: &'static [&'static str] = &[];

    /// Its tools.
    fn tools(self: Arc<Self>) -> Tools;
}

/// What can be added to [`Tools`]: a [`Tool`], a [`Toolset`] or an `Arc` of one, or a list of these.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tool or a toolset",
    label = "cannot be given to a model",
    note = "mark a function with `#[tool]` and list it in `tools![..]`, or mark an `impl` block with `#[toolset]`",
    note = "to use a closure or a module, wrap it with `Tool::new` or `Tool::from_module`"
)]
pub trait IntoTools {
    /// Those of the names that are known while compiling.
    #[doc(hidden)]
    const NAMES: &'static [&'static str] = &[];

    /// The tools.
    fn into_tools(self) -> Tools;
}

#[diagnostic::do_not_recommend]
impl IntoTools for Tools {
    fn into_tools(self) -> Tools {
        self
    }
}

#[diagnostic::do_not_recommend]
impl IntoTools for Tool {
    fn into_tools(self) -> Tools {
        Tools(vec![self])
    }
}

#[diagnostic::do_not_recommend]
impl<T: Toolset> IntoTools for T {
    const NAMES: &'static [&'static str] = <T as Toolset>::NAMES;

    fn into_tools(self) -> Tools {
        Arc::new(self).tools()
    }
}

#[diagnostic::do_not_recommend]
impl<T: Toolset> IntoTools for Arc<T> {
    const NAMES: &'static [&'static str] = <T as Toolset>::NAMES;

    fn into_tools(self) -> Tools {
        self.tools()
    }
}

#[diagnostic::do_not_recommend]
impl<T: IntoTools> IntoTools for Vec<T> {
    fn into_tools(self) -> Tools {
        self.into_iter().fold(Tools::new(), Tools::with)
    }
}

#[diagnostic::do_not_recommend]
impl<T: IntoTools, const N: usize> IntoTools for [T; N] {
    fn into_tools(self) -> Tools {
        Vec::from(self).into_tools()
    }
}

#[diagnostic::do_not_recommend]
impl<T: IntoTools> IntoTools for Option<T> {
    fn into_tools(self) -> Tools {
        self.map(T::into_tools).unwrap_or_default()
    }
}
