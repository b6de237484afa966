//! Runs a module over the pieces of a long text.

mod lists;
mod merge;

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bumpalo::Bump;
use futures_util::StreamExt;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::merge::Merger;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::estimate::text_tokens;
use crate::program::{DEFAULT_CONCURRENCY, InOrder, Module, delegate_parameters};
use crate::record::Quote;
use crate::schema::read::read_whole;
use crate::schema::{Mode, Schema, deserialize};
use crate::util::canonical::{self, Tree};
use crate::util::options::check_nonzero;
use crate::util::split::{MAX_OVERLAP, split};

const DEFAULT_PIECE_TOKENS: u64 = 2000;
const DEFAULT_OVERLAP: f64 = 0.1;
/// A piece of fewer tokens is not cut again. What is too long then is the rest of the prompt.
const SMALLEST_PIECE_TO_CUT: u64 = 128;
/// Tokens are counted for this many bytes at a time.
const BLOCK_BYTES: usize = 32;

/// Takes one field's values from the pieces' outputs, and leaves the first in their place. It
/// gives the function that writes the merged value into the final output.
type FieldMerge<O> = Arc<dyn Fn(&mut [O]) -> Result<SetField<O>> + Send + Sync>;
type SetField<O> = Box<dyn FnOnce(&mut O)>;

/// Runs a module over overlapping pieces of one long input, and merges their outputs.
///
/// The pieces run several at a time, under the context's budget. If one fails, so does the call,
/// with an error that says which. A piece that overflows the model's context, or whose reply is cut
/// off, is cut into smaller ones.
///
/// ```
/// use dspy::prelude::*;
///
/// sig!(Review: contract -> is_signed: bool);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// let model = dspy::testing::Scripted::new().stub_with::<Review>(|input| {
///     ReviewOutput { is_signed: input.contract.contains("Signed") }
/// });
/// let cx = model.context();
/// let review = Chunked::new(Predict::<Review>::new(), |input| &mut input.contract)
///     .merge(|out| &mut out.is_signed, |signed| Ok(signed.contains(&true)));
///
/// let contract = "The tenant pays rent monthly. ".repeat(1000) + "Signed by both parties.";
/// let out = review.call(&cx, ReviewInput::new(contract)).await?;
/// assert!(out.is_signed);
/// assert!(model.calls() > 1); // one call for each piece
/// # Ok(()) }
/// ```
///
/// # How outputs are merged
///
/// | Value | Result |
/// |---|---|
/// | A [`Quote`] of the long input | Its range is in the whole text. |
/// | A list | The items of all the pieces, without the doubles from their overlaps. |
/// | A set, or a `unique` list | Each distinct item once. |
/// | A struct or a map | Its fields, merged by these rules. |
/// | `None` | It yields to a piece that has a value. |
/// | Anything else | The value that all the pieces agree on, or else [`ErrorKind::Contract`]. |
///
/// An item is a double if a neighbouring piece gave one with the same fields, whose quotes cover its
/// own. An item without quotes is a double if the piece before gave an equal one, unless its text
/// shows that it comes from outside their overlap. Items with quotes end up in reading order.
///
/// The merged output is checked against its type's constraints. The module's own rules have run on
/// each piece; use [`checked`](Module::checked) for rules on the whole. Outputs are merged as JSON,
/// so a field that serde skips gets its default. The pieces' replies are not streamed.
pub struct Chunked<M: Module> {
    module: M,
    text_of: fn(&mut M::Input) -> &mut String,
    merges: Vec<FieldMerge<M::Output>>,
    schema: Schema,
    max_piece_tokens: u64,
    overlap: f64,
    concurrency: usize,
}

impl<M: Module<Output: JsonSchema>> Chunked<M> {
    /// `text_of` chooses the input that is cut. Each piece gets the other inputs as they are.
    pub fn new(module: M, text_of: fn(&mut M::Input) -> &mut String) -> Self {
        Self {
            module,
            text_of,
            merges: Vec::new(),
            schema: Schema::of::<M::Output>(),
            max_piece_tokens: DEFAULT_PIECE_TOKENS,
            overlap: DEFAULT_OVERLAP,
            concurrency: DEFAULT_CONCURRENCY,
        }
    }

    /// Sets the size of a piece, in tokens as estimated without a tokenizer. The default is 2,000.
    #[must_use]
    pub fn max_piece_tokens(self, max_piece_tokens: u64) -> Self {
        Self { max_piece_tokens, ..self }
    }

    /// Sets the fraction of each piece that the next piece repeats, from 0 to 0.25. A passage that
    /// is no longer than this overlap appears whole in at least one piece. The default is 0.1.
    #[must_use]
    pub fn overlap(self, overlap: f64) -> Self {
        Self { overlap, ..self }
    }

    /// Sets how many pieces run at once. The default is 8.
    #[must_use]
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// Merges one field with `combine`, which gets that field's value from each piece, in order.
    /// The ranges of any quotes in those values already refer to the whole text.
    #[must_use]
    pub fn merge<V: Clone + 'static>(
        mut self,
        field_of: fn(&mut M::Output) -> &mut V,
        combine: impl Fn(Vec<V>) -> Result<V> + Send + Sync + 'static,
    ) -> Self {
        self.merges.push(Arc::new(move |outputs| {
            let values: Vec<V> = outputs.iter_mut().map(|out| field_of(out).clone()).collect();
            let first = values[0].clone();
            outputs.iter_mut().for_each(|out| field_of(out).clone_from(&first));
            let merged = combine(values)?;
            Ok(Box::new(move |out| *field_of(out) = merged))
        }));
        self
    }
}

impl<M> Chunked<M>
where
    M: Module<Input: Clone + Sync + Serialize, Output: Serialize + DeserializeOwned>,
{
    fn check_options(&self) -> Result<()> {
        check_nonzero("max_piece_tokens", self.max_piece_tokens)?;
        check_nonzero("concurrency", self.concurrency)?;
        if !(0.0..=MAX_OVERLAP).contains(&self.overlap) {
            let message =
                format!("`overlap` is {}, and must be from 0 to {MAX_OVERLAP}", self.overlap);
            return Err(Error::unspent(ErrorKind::Config, message));
        }
        Ok(())
    }

    /// The pieces of one part of the text. A part that fits is one piece, exactly as it is.
    fn cut(&self, text: &str, part: Range<usize>, max_tokens: u64) -> Vec<Range<usize>> {
        let content = &text[part.clone()];
        if prefix_within(content, max_tokens) == content.len() {
            return vec![part];
        }
        let pieces = split(content, self.overlap, |rest| prefix_within(rest, max_tokens));
        if pieces.is_empty() {
            return vec![Range { start: part.start, end: part.start }];
        }
        pieces.iter().map(|piece| part.start + piece.start..part.start + piece.end).collect()
    }

    /// The output for one piece, or those for its parts if it is too long for the model.
    async fn run_piece(
        &self,
        cx: &Context,
        other_inputs: &M::Input,
        text: &str,
        piece: Range<usize>,
    ) -> Result<Vec<(Range<usize>, M::Output)>> {
        let mut outputs = Vec::new();
        let mut pending = vec![piece];
        while let Some(piece) = pending.pop() {
            let mut input = other_inputs.clone();
            *(self.text_of)(&mut input) = text[piece.clone()].to_owned();
            let error = match self.module.call(cx, input).await {
                Ok(prediction) => {
                    outputs.push((piece, prediction.into_inner()));
                    continue;
                }
                Err(error) => error,
            };
            let tokens = text_tokens(&text[piece.clone()]);
            let is_too_long =
                matches!(error.kind(), ErrorKind::ContextOverflow | ErrorKind::Truncated);
            if !is_too_long || tokens < SMALLEST_PIECE_TO_CUT {
                return Err(error.context(format_args!("the piece at bytes {piece:?}")));
            }
            // A little more than half leaves room for the overlap.
            pending.extend(self.cut(text, piece, tokens * 5 / 8).into_iter().rev());
        }
        Ok(outputs)
    }

    fn merge_outputs(
        &self,
        other_inputs: &M::Input,
        text: &str,
        results: Vec<(Range<usize>, M::Output)>,
    ) -> Result<M::Output> {
        let other_inputs: HashMap<String, Value> =
            serde_json::from_value(canonical::to_value(other_inputs)?).unwrap_or_default();
        let is_from_other_input = |quote: &Quote| {
            let source = quote.source().and_then(|name| other_inputs.get(name)?.as_str());
            source.is_some_and(|source| quote.is_in(source))
        };
        let mut pieces = Vec::new();
        let mut outputs = Vec::<M::Output>::new();
        for (piece, output) in results {
            let mut tree = Tree::of(&output)?;
            for quote in tree.quotes_mut() {
                if quote.is_in(&text[piece.clone()]) && !is_from_other_input(quote) {
                    quote.shift(piece.start);
                }
            }
            outputs.push(deserialize(&tree.into_json_with_ranges()?)?);
            pieces.push(piece);
        }

        let setters = self.merges.iter().map(|merge| merge(&mut outputs));
        let setters = setters.collect::<Result<Vec<_>>>()?;
        let trees = outputs.into_iter().map(|output| Tree::of(&output));
        let merger = Merger { graph: self.schema.graph(), text, pieces: &pieces };
        let merged = merger.merge_all(trees.collect::<Result<_, _>>()?)?;
        let mut output = deserialize(&merged.into_json_with_ranges()?)?;
        setters.into_iter().for_each(|set| set(&mut output));
        self.check_constraints(&output)?;
        Ok(output)
    }

    /// Lists that each kept to a `max_len`, for example, may pass it together.
    fn check_constraints(&self, output: &M::Output) -> Result<()> {
        let json = canonical::to_string(output)?;
        let arena = Bump::new();
        let Ok(raw) = read_whole(&json, &arena) else {
            return Err(Error::new(ErrorKind::TooLarge, "the merged output nests too deep"));
        };
        let mode = Mode { typed: true, partial: true, ..Mode::default() };
        self.schema.fit(&raw, json.len(), mode).map(drop).map_err(|failures| {
            let message = "the pieces' outputs break their contract once they are merged";
            Error::new(ErrorKind::Contract, message).with_failures(failures)
        })
    }
}

/// The length of the longest start of `text` that has at most this many tokens, or of its first
/// character.
fn prefix_within(text: &str, max_tokens: u64) -> usize {
    let mut end = 0;
    let mut tokens = 0;
    while end < text.len() {
        // No token is shorter than a byte, so a block of this length cannot pass the limit by much.
        let room = usize::try_from(max_tokens - tokens).unwrap_or(usize::MAX);
        let next = text.ceil_char_boundary(end + room.clamp(1, BLOCK_BYTES));
        tokens += text_tokens(&text[end..next]).max(1);
        if tokens > max_tokens {
            break;
        }
        end = next;
    }
    end.max(text.ceil_char_boundary(1))
}

impl<M> Module for Chunked<M>
where
    M: Module<Input: Clone + Sync + Serialize, Output: Serialize + DeserializeOwned>,
{
    type Input = M::Input;
    type Output = M::Output;

    async fn forward(&self, cx: &Context, mut input: M::Input) -> Result<M::Output> {
        self.check_options()?;
        let text = std::mem::take((self.text_of)(&mut input));
        // The replies of pieces that run at once would be mixed up in a stream.
        let pieces_cx = cx.without_updates().aside();
        let pieces = self.cut(&text, 0..text.len(), self.max_piece_tokens);
        let calls =
            pieces.into_iter().map(|piece| self.run_piece(&pieces_cx, &input, &text, piece));
        let mut calls = InOrder::new(calls).concurrency(self.concurrency);
        let mut results = Vec::new();
        while let Some(outputs) = calls.next().await {
            results.extend(outputs?);
        }
        let mut trace = pieces_cx.take_tally().trace;
        if results.len() > 1 {
            // What was measured on the last piece says nothing about the merged output.
            trace.confidence = None;
            trace.vote_count = None;
        }
        cx.adopt(&trace);
        self.merge_outputs(&input, &text, results)
    }
}

delegate_parameters!([M: Module] Chunked<M>, module);

impl<M: Module + Clone> Clone for Chunked<M> {
    fn clone(&self) -> Self {
        Self {
            module: self.module.clone(),
            merges: self.merges.clone(),
            schema: self.schema.clone(),
            ..*self
        }
    }
}

impl<M: Module + fmt::Debug> fmt::Debug for Chunked<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chunked")
            .field("module", &self.module)
            .field("max_piece_tokens", &self.max_piece_tokens)
            .field("overlap", &self.overlap)
            .finish_non_exhaustive()
    }
}
