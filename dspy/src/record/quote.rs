use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};

use schemars::generate::Contract;
use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Text that was copied from an input, with its place there.
///
/// To the model it is a string. An output that holds one, at any depth, names its source with
/// `quotes = input`. The call then finds the text in that input, and asks again if it is not there.
///
/// ```
/// use dspy::prelude::*;
///
/// #[signature]
/// struct Answer {
///     #[input] passage: String,
///     #[input] question: String,
///     #[output(quotes = passage)] answer: Quote,
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::always(r#"{"answer": "at six"}"#).context();
/// let passage = "The tide rises at six.";
/// let out = Predict::<Answer>::new().call(&cx, AnswerInput::new(passage, "When?")).await?;
/// assert_eq!(&passage[out.answer.range()], out.answer.as_str());
/// # Ok(()) }
/// ```
///
/// # Finding the text
///
/// The model's text may differ from the source in white space, in the style of its quotation marks
/// and in Unicode form. The quote always has the source's own text. Whole words are preferred to
/// parts of words, and a quote never begins or ends between two digits.
///
/// Quotes of text that occurs several times take the occurrences in reading order: see
/// [`is_ambiguous`](Self::is_ambiguous). A type's own `check` runs before its quotes are located,
/// and the rules of a signature or a predictor after.
///
/// # Equality and JSON
///
/// Two quotes are equal if their texts are, so an output can be compared with a label. Prompts,
/// demos, metrics and reports have only the text. Serde writes a located quote as
/// `{"text": "at six", "source": "passage", "start": 15, "end": 21}`, and reads that or a string.
#[derive(Debug, Clone)]
pub struct Quote {
    text: String,
    place: Option<Place>,
}

#[derive(Debug, Clone)]
struct Place {
    source: String,
    start: usize,
    is_ambiguous: bool,
}

impl Quote {
    /// The keyword that marks a quote's schema.
    pub(crate) const KEYWORD: &str = "x-quote";
    /// The name by which this crate's serializer knows a located quote.
    pub(crate) const SERDE_NAME: &str = "DspyQuote";

    /// A quote that has not been located, as in a demo or a label.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), place: None }
    }

    /// The quote at `range` of `text`, which is the input named `source`.
    pub(crate) fn at(source: &str, text: &str, range: Range<usize>, is_ambiguous: bool) -> Self {
        let place = Place { source: source.into(), start: range.start, is_ambiguous };
        Self { text: text[range].into(), place: Some(place) }
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The bytes of the source that it covers. Every quote in a call's output has been located;
    /// one that has not has the empty range `0..0`.
    pub fn range(&self) -> Range<usize> {
        self.place.as_ref().map_or(0..0, |place| place.start..place.start + self.text.len())
    }

    /// The JSON name of the input that it was found in, or `None` if it has not been located.
    pub fn source(&self) -> Option<&str> {
        self.place.as_ref().map(|place| place.source.as_str())
    }

    /// Whether the model may have meant another occurrence of the same text.
    ///
    /// The range is then that of the first one after the quotes before it. Text that occurs once is
    /// not ambiguous, and nor is text that a list quotes as many times as it occurs.
    pub fn is_ambiguous(&self) -> bool {
        self.place.as_ref().is_some_and(|place| place.is_ambiguous)
    }

    /// Whether it is located, and `text` has it at its range.
    pub(crate) fn is_in(&self, text: &str) -> bool {
        self.place.is_some() && text.get(self.range()) == Some(self.as_str())
    }

    /// Moves its range, for a source that begins `bytes` into a longer text.
    pub(crate) fn shift(&mut self, bytes: usize) {
        if let Some(place) = &mut self.place {
            place.start += bytes;
        }
    }
}

impl Deref for Quote {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl AsRef<str> for Quote {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for Quote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl From<&str> for Quote {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Quote {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<Quote> for String {
    fn from(quote: Quote) -> Self {
        quote.text
    }
}

impl<T: AsRef<str> + ?Sized> PartialEq<T> for Quote {
    fn eq(&self, other: &T) -> bool {
        self.text == other.as_ref()
    }
}

impl Eq for Quote {}

impl PartialOrd for Quote {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quote {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl Hash for Quote {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

/// A located quote, as serde writes it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
struct Located<'a> {
    text: Cow<'a, str>,
    source: Cow<'a, str>,
    start: usize,
    end: usize,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ambiguous: bool,
}

impl Serialize for Quote {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Some(place) = &self.place else { return serializer.serialize_str(&self.text) };
        let located = Located {
            text: self.as_str().into(),
            source: place.source.as_str().into(),
            start: place.start,
            end: self.range().end,
            ambiguous: place.is_ambiguous,
        };
        serializer.serialize_newtype_struct(Self::SERDE_NAME, &located)
    }
}

impl<'de> Deserialize<'de> for Quote {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(QuoteVisitor)
    }
}

struct QuoteVisitor;

impl<'de> Visitor<'de> for QuoteVisitor {
    type Value = Quote;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, or an object with `text`, `source`, `start` and `end`")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quote, E> {
        Ok(Quote::new(text))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Quote, A::Error> {
        let Located { text, source, start, end, ambiguous } =
            Located::deserialize(MapAccessDeserializer::new(map))?;
        if end.checked_sub(start) != Some(text.len()) {
            return Err(de::Error::custom("`start` and `end` do not span the bytes of `text`"));
        }
        let place = Place { source: source.into(), start, is_ambiguous: ambiguous };
        Ok(Quote { text: text.into(), place: Some(place) })
    }
}

impl JsonSchema for Quote {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Quote".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> schemars::Schema {
        if *generator.contract() == Contract::Serialize {
            let located = generator.subschema_for::<Located>();
            return json_schema!({ "anyOf": [{ "type": "string" }, located] });
        }
        json_schema!({ "type": "string", Self::KEYWORD: true })
    }
}
