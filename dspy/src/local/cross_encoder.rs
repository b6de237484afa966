//! A BERT model that reads a query and a passage together, and scores how well they match.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use dspy_kernels::Matrix;
use serde_json::Value;

use super::bert::{Bert, BertConfig, BertInput, DenseLayer, Pooling, unsupported};
use super::download::require;
use super::files;
use super::weights::Weights;
use super::word_pieces::{WordPieces, windows};
use super::worker::{Call, Model, Worker, catching_panics};
use super::{ModelSource, fault};
use crate::error::{Error, ErrorKind, Result};
use crate::hub::Repo;

/// One before the query, and one after each text.
const MARKERS: usize = 3;

/// It loads on first use, and scores one query's passages at a time.
#[derive(Clone)]
pub(crate) struct LocalCrossEncoder(Arc<Worker<CrossEncoder>>);

impl LocalCrossEncoder {
    /// A model from a folder or a hub id.
    pub fn new(name: &str) -> Result<Self> {
        let source = ModelSource::new(name)?;
        if let ModelSource::Folder(folder) = &source {
            read_config(folder)?;
        }
        let load = move || CrossEncoder::load(&source.folder(fetch_files)?);
        Ok(Self(Arc::new(Worker::start(load)?)))
    }

    /// The model's logit for each passage.
    pub async fn score(&self, query: &str, passages: Vec<String>) -> Result<Vec<f32>> {
        self.0.ask((query.into(), passages), drop).await
    }
}

async fn fetch_files(repo: &mut Repo<'_>) -> Result<PathBuf> {
    let folder = require(repo, files::CONFIG).await?;
    read_config(&folder)?;
    for name in [files::TOKENIZER, files::WEIGHTS] {
        require(repo, name).await?;
    }
    Ok(folder)
}

fn read_config(folder: &Path) -> Result<BertConfig> {
    let config = BertConfig::read(folder)?;
    let json: Value = files::read_json(&folder.join(files::CONFIG))?;
    if json["id2label"].as_object().is_none_or(|labels| labels.len() != 1) {
        return Err(unsupported("no head that gives one score for a pair of texts"));
    }
    Ok(config)
}

struct CrossEncoder {
    pieces: WordPieces,
    bert: Bert,
    pooler: DenseLayer,
    classifier: DenseLayer,
    /// The most tokens of a query and a passage together.
    window: usize,
}

impl Model for CrossEncoder {
    type Question = (String, Vec<String>);
    type Answer = Vec<f32>;

    fn serve(&mut self, Call { question, caller }: Call<Self>, _: &Receiver<Call<Self>>) {
        let (query, passages) = question;
        caller.answer(catching_panics(|| self.score(query, passages, || caller.has_gone())));
    }
}

impl CrossEncoder {
    fn load(folder: &Path) -> Result<Self> {
        let config = read_config(folder)?;
        let weights = Weights::open(folder)?;
        let width = config.hidden_size;
        Ok(Self {
            pieces: WordPieces::load(folder)?,
            bert: Bert::load(&config, &weights, "bert.")?,
            pooler: DenseLayer::load(&weights, &["bert.pooler.dense".into()], [width, width])?,
            classifier: DenseLayer::load(&weights, &["classifier".into()], [1, width])?,
            window: config.max_position_embeddings.saturating_sub(MARKERS),
        })
    }

    /// A passage that does not fit is read a window at a time, and gets its best window's score.
    fn score(
        &self,
        query: String,
        passages: Vec<String>,
        is_dropped: impl Fn() -> bool + Sync,
    ) -> Result<Vec<f32>> {
        let WordPieces { start, separator, .. } = self.pieces;
        let query = self.pieces.encode(vec![query])?.concat();
        let limit = self.window * 3 / 4;
        if query.len() >= limit {
            let message = format!(
                "the query has {} tokens, and the reranker needs it under {limit} to leave room \
                 for a passage; shorten it",
                query.len()
            );
            return Err(Error::new(ErrorKind::ContextOverflow, message));
        }
        let mut scores = vec![f32::NEG_INFINITY; passages.len()];
        let mut inputs = Vec::new();
        let mut owners = Vec::new();
        for (owner, tokens) in self.pieces.encode(passages)?.iter().enumerate() {
            for piece in windows(tokens, self.window - query.len()) {
                let tokens = [&[start], &query[..], &[separator], piece, &[separator]].concat();
                inputs.push(BertInput { tokens, second_start: Some(query.len() + 2) });
                owners.push(owner);
            }
        }
        let states = self.bert.encode(&inputs, Pooling::FirstToken, is_dropped)?;
        for (owner, state) in owners.into_iter().zip(states) {
            let width = state.len();
            let pooled = self.pooler.apply(&Matrix::new(state, width)).into_values();
            let pooled = Matrix::new(pooled.into_iter().map(f32::tanh).collect(), width);
            let score = self.classifier.apply(&pooled).row(0)[0];
            if !score.is_finite() {
                return Err(fault("a score is not a number, so its weights are damaged"));
            }
            scores[owner] = scores[owner].max(score);
        }
        Ok(scores)
    }
}
