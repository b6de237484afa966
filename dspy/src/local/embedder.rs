//! The embedded embedder: a sentence-transformers checkpoint on candle.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use serde::Deserialize;
use serde_json::{Map, Value};
use tokenizers::Tokenizer;

use super::bert::{Bert, BertConfig, unsupported};
use super::download::require;
use super::files::{self, malformed};
use super::weights::Weights;
use super::worker::{Call, Model, Worker, catching_panics};
use super::{ModelSource, fault};
use crate::error::Result;
use crate::hub::Repo;
use crate::record::Usage;

const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const MODULES: &str = "modules.json";
const SENTENCE_CONFIG: &str = "sentence_bert_config.json";
const POOLING_CONFIG: &str = "1_Pooling/config.json";

/// It loads on first use, and embeds one batch at a time.
#[derive(Clone)]
pub(crate) struct LocalEmbedder(Arc<Worker<Encoder>>);

impl LocalEmbedder {
    /// A model from a folder or a hub id. An empty name or `default` is the default model.
    pub fn new(name: &str, truncate: bool) -> Result<Self> {
        let source = ModelSource::new(name, DEFAULT_MODEL)?;
        if let ModelSource::Folder(folder) = &source {
            EncoderConfig::read(folder)?;
        }
        let load = move || Encoder::load(&source.folder(fetch_files)?, truncate);
        Ok(Self(Arc::new(Worker::start(load)?)))
    }

    /// The name with the default model spelt out, so that both spellings fit one saved index.
    pub fn full_name(name: &str) -> String {
        format!("local/{}", ModelSource::or_default(name, DEFAULT_MODEL))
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
    /// Whether the first token's vector stands for the text, rather than the mean of all.
    pools_first: bool,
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
        let pools_first = match modes[..] {
            ["mean_tokens"] => false,
            ["cls_token"] => true,
            _ => return Err(unsupported(format_args!("the pooling modes {modes:?}"))),
        };
        let path = folder.join(SENTENCE_CONFIG);
        let sentence: SentenceConfig = files::read_json(&path)?;
        match sentence.max_seq_length.min(config.max_position_embeddings).saturating_sub(2) {
            0 => Err(malformed(&path, "`max_seq_length` leaves no room for text")),
            window => Ok(Self { config, window, lowercases: sentence.do_lower_case, pools_first }),
        }
    }
}

struct Encoder {
    encoder_config: EncoderConfig,
    tokenizer: Tokenizer,
    /// The tokens before and after each window.
    markers: [u32; 2],
    bert: Bert,
    truncate: bool,
}

impl Model for Encoder {
    type Question = Vec<String>;
    type Answer = (Vec<Vec<f32>>, Usage);

    fn serve(&mut self, Call { question: texts, caller }: Call<Self>, _: &Receiver<Call<Self>>) {
        caller.answer(catching_panics(|| {
            let mut vectors = Vec::new();
            let mut usage = Usage::default();
            for text in &texts {
                let (vector, tokens) = self.embed(text, || caller.has_gone())?;
                vectors.push(vector);
                usage.input_tokens += tokens as u64;
            }
            Ok((vectors, usage))
        }));
    }
}

impl Encoder {
    fn load(folder: &Path, truncate: bool) -> Result<Self> {
        let encoder_config = EncoderConfig::read(folder)?;
        let path = folder.join(files::TOKENIZER);
        let unfit = |error| malformed(&path, error);
        let mut tokenizer = Tokenizer::from_file(&path).map_err(unfit)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(unfit)?;
        let markers = tokenizer.encode_fast("", true).map_err(unfit)?.get_ids().try_into();
        let markers =
            markers.map_err(|_| malformed(&path, "it does not put a text between two markers"))?;
        let bert = Bert::load(&encoder_config.config, &Weights::open(folder)?)?;
        Ok(Self { encoder_config, tokenizer, markers, bert, truncate })
    }

    /// The text's vector, not normalized, and its tokens. Each window weighs as much as its length.
    fn embed(&self, text: &str, is_dropped: impl Fn() -> bool) -> Result<(Vec<f32>, usize)> {
        let EncoderConfig { config, window, lowercases, pools_first } = &self.encoder_config;
        let text = if *lowercases { &text.trim().to_lowercase() } else { text.trim() };
        let encoding = self.tokenizer.encode_fast(text, false).map_err(fault)?;
        let tokens = encoding.get_ids();
        let count = if self.truncate { 1 } else { tokens.len().div_ceil(*window).max(1) };
        // Windows of equal length, since a last one of a few tokens would have no context.
        let length = tokens.len().div_ceil(count).min(*window);
        let mut sum = vec![0.0; config.hidden_size];
        let mut read = 0;
        for number in 0..count {
            if is_dropped() {
                return Err(fault("the call was dropped"));
            }
            let piece = tokens.iter().skip(number * length).take(length).copied();
            let piece: Vec<_> =
                [self.markers[0]].into_iter().chain(piece).chain([self.markers[1]]).collect();
            let states = self.bert.encode(&piece).map_err(fault)?;
            let pooled = if *pools_first { states.get(0) } else { states.mean(0) };
            let pooled: Vec<f32> = pooled.and_then(|tensor| tensor.to_vec1()).map_err(fault)?;
            sum.iter_mut()
                .zip(pooled)
                .for_each(|(sum, number)| *sum += number * piece.len() as f32);
            read += piece.len();
        }
        Ok((sum, read))
    }
}
