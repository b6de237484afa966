//! The vectors of a whole file.

use serde::Serialize;

use super::task::Question;
use crate::context::Context;
use crate::embed::Embedder;
use crate::error::{Error, ErrorKind, Result};
use crate::program::Shape;
use crate::schema::ChoiceField;
use crate::util::options::bad_option;

/// The rows that are read and embedded together. Only their texts are in memory at once.
const ROWS_A_CHUNK: usize = 1024;
/// The embedder may refuse this many texts, or a tenth of them. More means that a setting is wrong.
const TOLERATED_REFUSALS: usize = 20;

/// The rows that the student can read. The others are left to the teacher.
#[derive(Default)]
pub(super) struct Pool {
    /// Each row's place in the file.
    pub places: Vec<usize>,
    pub checksums: Vec<u32>,
    /// Each row's vector in turn.
    pub vectors: Vec<f32>,
    pub dimensions: usize,
    pub choices: Vec<ChoiceField>,
    refusals: usize,
}

impl Pool {
    pub async fn embed<I: Serialize + Sync>(
        cx: &Context,
        embedder: &Embedder,
        shape: &Shape,
        inputs: &[I],
        on_progress: impl Fn(usize),
    ) -> Result<Self> {
        let mut pool = Self::default();
        for (number, chunk) in inputs.chunks(ROWS_A_CHUNK).enumerate() {
            let mut rows = Vec::new();
            for (place, input) in (number * ROWS_A_CHUNK..).zip(chunk) {
                match Question::read(shape, input) {
                    Ok(question) => {
                        pool.check_choices(&question, place)?;
                        rows.push((place, question));
                    }
                    // The teacher refuses it as well, and that error is the row's output.
                    Err(error) if error.kind() == ErrorKind::Input => {}
                    Err(error) => return Err(error),
                }
            }
            pool.add(cx, embedder, &rows, inputs.len()).await?;
            on_progress(chunk.len());
        }
        Ok(pool)
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn vector(&self, row: usize) -> &[f32] {
        &self.vectors[row * self.dimensions..][..self.dimensions]
    }

    fn check_choices(&mut self, question: &Question, place: usize) -> Result<()> {
        if self.choices.is_empty() {
            self.choices.clone_from(&question.choices);
        } else if self.choices != question.choices {
            return Err(bad_option(format!(
                "inputs[{place}] lists other labels than the rows before it; distil the rows of \
                 each list in a job of their own"
            )));
        }
        Ok(())
    }

    /// Embeds the rows. Where some text is refused, as a long one is, halving finds which.
    async fn add(
        &mut self,
        cx: &Context,
        embedder: &Embedder,
        rows: &[(usize, Question)],
        total: usize,
    ) -> Result<()> {
        use ErrorKind::{BadRequest, ContextOverflow, Input, TooLarge};
        let mut pending = vec![rows];
        while let Some(rows) = pending.pop() {
            let texts: Vec<_> = rows.iter().map(|(_, question)| question.text.as_str()).collect();
            let error = match embedder.embed(cx, texts).await {
                Ok(vectors) => {
                    self.keep(rows, vectors, total)?;
                    continue;
                }
                Err(error) => error,
            };
            if !matches!(error.kind(), BadRequest | ContextOverflow | Input | TooLarge) {
                return Err(error);
            }
            if rows.len() > 1 {
                let (first, second) = rows.split_at(rows.len() / 2);
                pending.extend([second, first]);
                continue;
            }
            self.refusals += 1;
            if self.refusals > TOLERATED_REFUSALS.max(self.len() / 10) {
                return Err(
                    error.context(format_args!("the embedder refused {} rows", self.refusals))
                );
            }
        }
        Ok(())
    }

    fn keep(
        &mut self,
        rows: &[(usize, Question)],
        vectors: Vec<Vec<f32>>,
        total: usize,
    ) -> Result<()> {
        for ((place, question), vector) in rows.iter().zip(vectors) {
            if self.places.is_empty() {
                self.dimensions = vector.len();
                self.vectors.try_reserve_exact(total.saturating_mul(vector.len())).map_err(
                    |_| {
                        let message = format!(
                            "the vectors of {total} rows do not fit in memory; split the file"
                        );
                        Error::new(ErrorKind::TooLarge, message)
                    },
                )?;
            } else if vector.len() != self.dimensions {
                let message = "the embedder gave vectors of different dimensions";
                return Err(Error::new(ErrorKind::Protocol, message));
            }
            self.places.push(*place);
            self.checksums.push(question.checksum());
            self.vectors.extend_from_slice(&vector);
        }
        Ok(())
    }
}
