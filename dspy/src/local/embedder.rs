//! The embedded embedder: a sentence-transformers checkpoint.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::ModelSource;
use super::bert::{Bert, BertConfig, BertInput, Pooling, unsupported};
use super::download::require;
use super::files::{self, malformed};
use super::weights::Weights;
use super::word_pieces::{WordPieces, windows};
use super::worker::{Call, Model, Worker, catching_panics};
use crate::error::Result;
use crate::hub::Repo;
use crate::record::Usage;
use crate::util::numeric::add_scaled;

const MODULES: &str = "modules.json";
const SENTENCE_CONFIG: &str = "sentence_bert_config.json";
const POOLING_CONFIG: &str = "1_Pooling/config.json";

/// It loads on first use, and embeds one batch at a time.
#[derive(Clone)]
pub(crate) struct LocalEmbedder(Arc<Worker<Encoder>>);

impl LocalEmbedder {
    /// A model from a folder or a hub id.
    pub fn new(name: &str, truncate: bool) -> Result<Self> {
        let source = ModelSource::new(name)?;
        if let ModelSource::Folder(folder) = &source {
            EncoderConfig::read(folder)?;
        }
        let load = move || Encoder::load(&source.folder(fetch_files)?, truncate);
        Ok(Self(Arc::new(Worker::start(load)?)))
    }

    pub async fn embed(self, texts: Vec<String>) -> Result<(Vec<Vec<f32>>, Usage)> {
        self.0.ask(texts, drop).await
    }
}

/// Fetches what an embedder needs. The weights come last, so that a model that cannot run is
/// refused before they are fetched.
async fn fetch_files(repo: &mut Repo<'_>) -> Result<PathBuf> {
    let folder = require(repo, files::CONFIG).await?;
    BertConfig::read(&folder)?;
    for name in [MODULES, SENTENCE_CONFIG, POOLING_CONFIG] {
        require(repo, name).await?;
    }
    EncoderConfig::read(&folder)?;
    for name in [files::TOKENIZER, files::WEIGHTS] {
        require(repo, name).await?;
    }
    Ok(folder)
}

/// What a checkpoint says about getting from a text to one vector.
struct EncoderConfig {
    config: BertConfig,
    /// The most tokens that it reads at once, besides the two markers around them.
    window: usize,
    lowercases: bool,
    pooling: Pooling,
}

impl EncoderConfig {
    fn read(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct SentenceConfig {
            max_seq_length: usize,
            #[serde(default)]
            do_lower_case: bool,
        }

        let config = BertConfig::read(folder)?;
        for module in files::read_json::<Vec<Value>>(&folder.join(MODULES))? {
            let kind = module["type"].as_str().and_then(|path| path.rsplit('.').next());
            if !matches!(kind, Some("Transformer" | "Pooling" | "Normalize")) {
                return Err(unsupported(format_args!("the module {}", module["type"])));
            }
        }
        let pooling: Map<String, Value> = files::read_json(&folder.join(POOLING_CONFIG))?;
        let chosen = pooling.iter().filter(|(_, is_on)| **is_on == true);
        let modes: Vec<_> =
            chosen.filter_map(|(name, _)| name.strip_prefix("pooling_mode_")).collect();
        let pooling = match modes[..] {
            ["mean_tokens"] => Pooling::Mean,
            ["cls_token"] => Pooling::FirstToken,
            _ => return Err(unsupported(format_args!("the pooling modes {modes:?}"))),
        };
        let path = folder.join(SENTENCE_CONFIG);
        let sentence: SentenceConfig = files::read_json(&path)?;
        match sentence.max_seq_length.min(config.max_position_embeddings).saturating_sub(2) {
            0 => Err(malformed(&path, "`max_seq_length` leaves no room for text")),
            window => Ok(Self { config, window, lowercases: sentence.do_lower_case, pooling }),
        }
    }
}

struct Encoder {
    encoder_config: EncoderConfig,
    pieces: WordPieces,
    bert: Bert,
    truncate: bool,
}

impl Model for Encoder {
    type Question = Vec<String>;
    type Answer = (Vec<Vec<f32>>, Usage);

    fn serve(&mut self, Call { question: texts, caller }: Call<Self>, _: &Receiver<Call<Self>>) {
        caller.answer(catching_panics(|| self.embed(texts, || caller.has_gone())));
    }
}

impl Encoder {
    fn load(folder: &Path, truncate: bool) -> Result<Self> {
        let encoder_config = EncoderConfig::read(folder)?;
        let bert = Bert::load(&encoder_config.config, &Weights::open(folder)?, "")?;
        Ok(Self { encoder_config, pieces: WordPieces::load(folder)?, bert, truncate })
    }

    /// Each text's vector, not normalized. Each window of a text weighs as much as its length.
    fn embed(
        &self,
        mut texts: Vec<String>,
        is_dropped: impl Fn() -> bool + Sync,
    ) -> Result<(Vec<Vec<f32>>, Usage)> {
        let EncoderConfig { config, window, lowercases, pooling } = &self.encoder_config;
        if *lowercases {
            texts.iter_mut().for_each(|text| *text = text.to_lowercase());
        }
        let mut sums = vec![vec![0.0; config.hidden_size]; texts.len()];
        let mut inputs = Vec::new();
        let mut owners = Vec::new();
        for (owner, mut tokens) in self.pieces.encode(texts)?.into_iter().enumerate() {
            if self.truncate {
                tokens.truncate(*window);
            }
            for piece in windows(&tokens, *window) {
                let tokens = [&[self.pieces.start], piece, &[self.pieces.separator]].concat();
                inputs.push(BertInput { tokens, second_start: None });
                owners.push(owner);
            }
        }
        let vectors = self.bert.encode(&inputs, *pooling, is_dropped)?;
        let mut usage = Usage::default();
        for ((owner, input), vector) in owners.into_iter().zip(&inputs).zip(vectors) {
            add_scaled(&mut sums[owner], input.tokens.len() as f32, &vector);
            usage.input_tokens += input.tokens.len() as u64;
        }
        Ok((sums, usage))
    }
}
