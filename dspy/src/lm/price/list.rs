//! Lists of prices: the user's own, and those in this build.

use std::fmt;
use std::sync::{Arc, LazyLock};

use genai_prices::Calculator;

use crate::error::{Error, ErrorKind, Result};

/// The models that are newer than the list in the `genai-prices` crate, at the rates in version
/// 0.4.2 of that project's Python package.
static RECENT: LazyLock<Option<Calculator>> =
    LazyLock::new(|| Calculator::from_json(include_str!("recent.json")).ok());

/// Prices that are newer than this build's, or that you have negotiated.
///
/// The format is that of the [genai-prices](https://github.com/pydantic/genai-prices) project,
/// which publishes its current list as one file. Clones are cheap.
///
/// ```
/// use dspy::lm::{Lm, PriceList};
///
/// let list = PriceList::from_json(r#"[{
///     "id": "openai", "name": "OpenAI", "api_pattern": "https://api.openai.com",
///     "models": [{
///         "id": "gpt-7", "match": {"equals": "gpt-7"},
///         "prices": {"input_mtok": 2, "output_mtok": 8}
///     }]
/// }]"#)?;
/// let lm = Lm::builder("openai/gpt-7").api_key("sk-example").price_list(list).build()?;
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Clone)]
pub struct PriceList(pub(super) Arc<Calculator>);

impl PriceList {
    /// Reads a list from the contents of its file.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] if it is not in the format.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self> {
        let list = Calculator::from_json(json).map_err(|error| {
            let message = format!("the price list is not in the format of genai-prices: {error}");
            Error::new(ErrorKind::Config, message)
        })?;
        Ok(Self(Arc::new(list)))
    }
}

impl fmt::Debug for PriceList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PriceList").finish_non_exhaustive()
    }
}

/// This build's lists, in the order in which they are searched.
pub(super) fn built_in() -> impl Iterator<Item = &'static Calculator> {
    std::iter::once(Calculator::bundled()).chain(RECENT.as_ref())
}
