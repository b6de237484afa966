//! Writes a model small enough to need no download.

use std::fs;
use std::path::Path;

use dspy::{Context, Lm};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

const WIDTH: usize = 32;
const CONTROL_TOKENS: [&str; 3] = ["<|start|>", "<|end|>", "<|stop|>"];
/// After the control tokens, so that it is the first choice of a model with no preferences.
const SPACES: &str = "    ";
const TEMPLATE: &str = "{% for message in messages %}\
    {% if message.role == 'system' and not loop.first %}{{ raise_exception('system first') }}\
    {% endif %}<|start|>{{ message.content.strip() + eos_token }}{% endfor %}<|start|>";

#[derive(Clone, Copy, Default)]
pub struct Tiny {
    /// `F32` unless set.
    pub dtype: Option<&'static str>,
    /// Sharded, with an output matrix of its own and the template in a file of its own.
    pub split: bool,
    pub sentencepiece: bool,
    /// Scores every token the same, so that it always takes the lowest id it may.
    pub indifferent: bool,
    /// Keys that replace those of a Llama's `config.json`. The tensors follow them.
    pub config: Option<&'static str>,
    /// Keeps weights small and norms uneven, so that each part of the model shows in its logits.
    pub gentle: bool,
}

impl Tiny {
    pub fn write(self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        let save =
            |name, json: Value| fs::write(folder.path().join(name), json.to_string()).unwrap();
        let words = self.words();
        save("tokenizer.json", self.tokenizer(&words));
        let mut config = json!({
            "model_type": "llama", "vocab_size": words.len(), "hidden_size": WIDTH,
            "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4,
            "num_key_value_heads": 2, "max_position_embeddings": 100_000,
            "tie_word_embeddings": !self.split, "eos_token_id": [1, 2],
        });
        let changes: Map<String, Value> =
            serde_json::from_str(self.config.unwrap_or("{}")).unwrap();
        config.as_object_mut().unwrap().extend(changes);
        let tensors = self.tensors(&config);
        save("config.json", config);
        if !self.split {
            save(
                "tokenizer_config.json",
                json!({"eos_token": "<|end|>", "chat_template": TEMPLATE}),
            );
            self.save_tensors(&folder.path().join("model.safetensors"), &tensors);
            return folder;
        }
        save("tokenizer_config.json", json!({"eos_token": {"content": "<|end|>"}}));
        fs::write(folder.path().join("chat_template.jinja"), TEMPLATE).unwrap();
        let mut index = Map::new();
        for (number, shard) in tensors.chunks(8).enumerate() {
            let file = format!("model-{number}.safetensors");
            self.save_tensors(&folder.path().join(&file), shard);
            index.extend(shard.iter().map(|tensor| (tensor.name.clone(), json!(file))));
        }
        save("model.safetensors.index.json", json!({"weight_map": index}));
        folder
    }

    /// A token for each byte, spelt as the kind of tokenizer does.
    fn words(self) -> Vec<String> {
        let mut stand_ins = '\u{100}'..;
        let mut spell = |byte: u8| match byte {
            b' ' if self.sentencepiece => "▁".into(),
            b'!'..=b'~' => char::from(byte).to_string(),
            _ if self.sentencepiece => format!("<0x{byte:02X}>"),
            0xA1..=0xAC | 0xAE.. => char::from(byte).to_string(),
            _ => stand_ins.next().unwrap().to_string(),
        };
        let bytes: Vec<String> = (0..=255).map(&mut spell).collect();
        let spaces = SPACES.replace(' ', &bytes[usize::from(b' ')]);
        CONTROL_TOKENS.map(String::from).into_iter().chain([spaces]).chain(bytes).collect()
    }

    fn tokenizer(self, words: &[String]) -> Value {
        let vocab: Map<_, _> = words.iter().cloned().zip((0..).map(|id: u32| json!(id))).collect();
        let control = |(id, content)| {
            json!({
                "id": id, "content": content, "special": true, "single_word": false,
                "lstrip": false, "rstrip": false, "normalized": false,
            })
        };
        let added: Vec<_> = CONTROL_TOKENS.into_iter().enumerate().map(control).collect();
        let (splitter, decoder) = if self.sentencepiece {
            let steps = json!([
                {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
                {"type": "ByteFallback"},
                {"type": "Strip", "content": " ", "start": 1, "stop": 0},
            ]);
            (
                json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"}),
                json!({"type": "Sequence", "decoders": steps}),
            )
        } else {
            let bytes =
                json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true});
            (bytes.clone(), bytes)
        };
        json!({
            "added_tokens": added, "pre_tokenizer": splitter, "decoder": decoder,
            "model": {"type": "BPE", "vocab": vocab, "merges": [], "byte_fallback": self.sentencepiece},
        })
    }

    fn tensors(self, config: &Value) -> Vec<Tensor> {
        let size = |key: &str| config[key].as_u64().map(|size| size as usize);
        let head = size("head_dim").unwrap_or(WIDTH / 4);
        let mut random = fastrand::Rng::with_seed(7);
        let mut tensor = |name: &str, shape: &[usize]| {
            // Each of these values is exact in every format.
            let value = |_| match shape {
                _ if self.indifferent => 0.0,
                [_] if self.gentle && name.ends_with("weight") => 0.5 + random.f32(),
                _ if self.gentle => 0.6 * (random.f32() - 0.5),
                [_] => 1.0,
                _ => f32::from(random.i8(-32..32) | 1) / 64.0,
            };
            let values = (0..shape.iter().product()).map(value).collect();
            Tensor { name: name.into(), shape: shape.into(), values }
        };
        let mut tensors = vec![
            tensor("model.embed_tokens.weight", &[size("vocab_size").unwrap(), WIDTH]),
            tensor("model.norm.weight", &[WIDTH]),
        ];
        let has_bias = config["attention_bias"] == true;
        let has_input_bias = has_bias || config["model_type"] == "qwen2";
        let has_mlp_bias = config["mlp_bias"] == true;
        let mut parts = vec![
            ("input_layernorm", vec![WIDTH], false),
            ("self_attn.q_proj", vec![4 * head, WIDTH], has_input_bias),
            ("self_attn.k_proj", vec![2 * head, WIDTH], has_input_bias),
            ("self_attn.v_proj", vec![2 * head, WIDTH], has_input_bias),
            ("self_attn.o_proj", vec![WIDTH, 4 * head], has_bias),
            ("post_attention_layernorm", vec![WIDTH], false),
            ("mlp.gate_proj", vec![48, WIDTH], has_mlp_bias),
            ("mlp.up_proj", vec![48, WIDTH], has_mlp_bias),
            ("mlp.down_proj", vec![WIDTH, 48], has_mlp_bias),
        ];
        if config["model_type"] == "qwen3" {
            parts.extend(
                ["self_attn.q_norm", "self_attn.k_norm"].map(|name| (name, vec![head], false)),
            );
        }
        for layer in 0..2 {
            for (name, shape, has_bias) in &parts {
                tensors.push(tensor(&format!("model.layers.{layer}.{name}.weight"), shape));
                if *has_bias {
                    tensors.push(tensor(&format!("model.layers.{layer}.{name}.bias"), &shape[..1]));
                }
            }
        }
        if self.split {
            tensors.push(Tensor { name: "lm_head.weight".into(), ..tensors[0].clone() });
        }
        tensors
    }

    fn save_tensors(self, path: &Path, tensors: &[Tensor]) {
        let dtype = self.dtype.unwrap_or("F32");
        let mut header = Map::new();
        let mut data = Vec::new();
        for Tensor { name, shape, values } in tensors {
            let start = data.len();
            for bits in values.iter().map(|value| value.to_bits()) {
                let half = || (bits >> 16 & 0x8000) | ((bits & 0x7FFF_FFFF) - (112 << 23)) >> 13;
                match dtype {
                    "BF16" => data.extend(&bits.to_le_bytes()[2..]),
                    "F16" => data.extend(&half().to_le_bytes()[..2]),
                    _ => data.extend(bits.to_le_bytes()),
                }
            }
            let entry =
                json!({"dtype": dtype, "shape": shape, "data_offsets": [start, data.len()]});
            header.insert(name.clone(), entry);
        }
        let header = serde_json::to_vec(&header).unwrap();
        fs::write(path, [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat())
            .unwrap();
    }
}

#[derive(Clone)]
struct Tensor {
    name: String,
    shape: Vec<usize>,
    values: Vec<f32>,
}

pub fn open(folder: &TempDir) -> dspy::Result<Context> {
    Lm::new(format!("local/{}", folder.path().display())).map(Context::new)
}

/// Changes a JSON file of the model.
pub fn edit(folder: &TempDir, file: &str, change: impl FnOnce(&mut Value)) {
    let path = folder.path().join(file);
    let mut json = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    change(&mut json);
    fs::write(path, json.to_string()).unwrap();
}
