//! The embedded model. These tests run a tiny one with random weights; `real` runs the default.

mod architectures;
mod bounds;
mod concurrent;
#[cfg(feature = "finetune")]
mod finetune;
mod real;
mod scoring;
mod thinking;
mod tiny;

use std::fs;

use dspy::{
    ChatUpdate, Context, Enforcement, ErrorKind, Lm, Message, Part, Request, Role, Schema, Usage,
};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tiny::{Tiny, edit, open};

fn ask(prompt: &str, max_tokens: u32) -> Request {
    let mut request = Request::new([Message::user(prompt)]);
    request.settings.max_tokens = Some(max_tokens);
    request
}

fn ask_for(schema: Value) -> Request {
    let mut request = Request::new([Message::user("Go")]);
    request.schema = Some(Schema::from_json(schema).unwrap());
    request
}

fn sampled(mut request: Request, seed: u64) -> Request {
    (request.settings.temperature, request.settings.seed) = (Some(3.0), Some(seed));
    request
}

fn object(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().unwrap().keys().collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// What the model wrote, whether or not it reached the token limit.
async fn written(cx: &Context, request: Request) -> (String, Usage) {
    match cx.chat(request).await {
        Ok(reply) => (reply.text().into(), reply.usage()),
        Err(error) => {
            (error.raw_reply().unwrap_or_else(|| panic!("{error}")).into(), error.usage())
        }
    }
}

#[tokio::test]
async fn random_weights_write_valid_values() {
    let schema = object(json!({
        "label": {"enum": ["yes", "nö 語", "<|end|>"]},
        "note": {"type": ["boolean", "null"]},
        "pair": {"type": "array", "prefixItems": [{"type": "boolean"}, {"const": "7"}], "items": false},
        "steps": {"type": "array", "maxItems": 3, "x-enforce-length": true, "items": {"anyOf": [
            object(json!({"_type": {"const": "Wait"}})),
            object(json!({"_type": {"const": "Move"}, "by": {"enum": ["0", null]}})),
        ]}},
    }));
    for sentencepiece in [false, true] {
        let folder = Tiny { sentencepiece, ..Tiny::default() }.write();
        let cx = open(&folder).unwrap();
        for seed in 0..8 {
            let request = sampled(ask_for(schema.clone()), seed);
            let schema = request.schema.clone().unwrap();
            let (text, _) = written(&cx, request).await;
            assert_eq!(
                schema.decode(&text).unwrap(),
                serde_json::from_str::<Value>(&text).unwrap()
            );
        }
    }
}

#[tokio::test]
async fn a_value_that_runs_on_is_cut_off_and_not_closed() {
    let folder = Tiny { indifferent: true, ..Tiny::default() }.write();
    let cx = open(&folder).unwrap();
    let field = |schema| ask_for(object(json!({"a": schema})));
    for endless in [
        json!({"type": "string"}),
        json!({"type": "array", "items": {"const": 0}}),
        json!({"type": "integer", "minimum": 1}),
    ] {
        let error = cx.chat(field(endless)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Truncated);
        assert!(error.usage().output_tokens < 600, "it stops before the token limit");
    }
    for bounded in [
        json!({"type": "string", "maxLength": 5, "pattern": "^ {5}$"}),
        json!({"type": "array", "items": {"const": 0}, "maxItems": 3}),
    ] {
        let mut request = field(bounded);
        request.settings.max_tokens = Some(40);
        assert_eq!(cx.chat(request).await.unwrap_err().kind(), ErrorKind::Truncated);
    }
}

#[tokio::test]
async fn any_number_can_be_written_for_the_decoder_to_judge() {
    let folder = Tiny::default().write();
    let cx = open(&folder).unwrap();
    for schema in [json!({"type": "integer", "minimum": 1, "maximum": 9}), json!({"enum": [1, 2]})]
    {
        let mut texts = Vec::new();
        for seed in 0..100 {
            let mut request = sampled(ask_for(schema.clone()), seed);
            request.settings.temperature = Some(100.0);
            request.settings.max_tokens = Some(3);
            texts.push(written(&cx, request).await.0);
        }
        let kinds: [fn(&[u8]) -> bool; 5] = [
            |text| matches!(text, [b'-', ..]),
            |text| matches!(text, [b'1'..=b'9', b'0'..=b'9', ..]),
            |text| matches!(text, [b'0', b'0'..=b'9', ..]),
            |text| text.contains(&b'.'),
            |text| text.contains(&b'e'),
        ];
        for is_of_kind in kinds {
            assert!(texts.iter().any(|text| is_of_kind(text.as_bytes())), "{texts:?}");
        }
    }
}

#[tokio::test]
async fn the_token_limit_counts_forced_tokens() {
    let folder = Tiny::default().write();
    let cx = open(&folder).unwrap();
    let mut request = ask_for(object(json!({"a": {"const": 1}})));
    request.settings.max_tokens = Some(8);
    assert_eq!(cx.chat(request.clone()).await.unwrap().text(), r#"{"a": 1}"#);
    request.settings.max_tokens = Some(7);
    let error = cx.chat(request).await.unwrap_err();
    assert_eq!((error.kind(), error.usage().output_tokens), (ErrorKind::Truncated, 7));
}

#[test]
fn a_schema_with_no_grammar_goes_in_the_prompt() {
    let lm = Lm::new("local").unwrap();
    let pattern = Schema::from_json(json!({"type": "string", "pattern": "a^b"})).unwrap();
    assert_eq!(lm.enforcement(&pattern), Enforcement::Grammar);
    let image = Schema::of::<dspy::Image>();
    assert!(matches!(lm.enforcement(&image), Enforcement::Prompt { .. }));
}

#[tokio::test]
async fn reused_prefixes_give_the_text_of_a_cold_run() {
    let folder = Tiny::default().write();
    let warm = open(&folder).unwrap();
    let tasks = ["Sum this up. ".repeat(12), "Translate it. ".repeat(12)];
    let order = [0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 1];
    for (call, task) in order.map(|task| &tasks[task]).into_iter().enumerate() {
        let request = ask(&format!("{task}{call} sheep"), 12);
        let (text, usage) = written(&warm, request.clone()).await;
        let (cold_text, cold_usage) = written(&open(&folder).unwrap(), request).await;
        assert_eq!((text, usage.input_tokens), (cold_text, cold_usage.input_tokens));
        assert_eq!(cold_usage.cache_read_tokens, 0);
        assert_eq!(usage.cache_read_tokens > task.len() as u64, call >= 2, "call {call}");
    }
}

#[tokio::test]
async fn guessing_ahead_does_not_change_a_reply() {
    // This model repeats itself, so many guesses are right. Eight calls at once get none.
    let folder = Tiny { gentle: true, ..Tiny::default() }.write();
    let request = |seed: u64| {
        let mut request = sampled(ask("abc abd abc", 80), seed);
        request.settings.temperature = Some(0.05 * seed as f64);
        request
    };
    let cx = open(&folder).unwrap();
    let together = join_all((0..8).map(|seed| written(&cx, request(seed)))).await;
    for (seed, (text, _)) in (0..).zip(together) {
        assert_eq!(written(&open(&folder).unwrap(), request(seed)).await.0, text);
    }
}

#[tokio::test]
async fn a_tag_that_is_no_control_token_is_part_of_the_reply() {
    let folder = Tiny::default().write();
    edit(&folder, "tokenizer.json", |tokenizer| {
        tokenizer["added_tokens"][2]["special"] = false.into()
    });
    edit(&folder, "config.json", |config| config["eos_token_id"] = 1.into());
    let mut request = sampled(ask("Hi", 1000), 0);
    request.settings.temperature = Some(100.0);
    let cx = open(&folder).unwrap();
    let calls = (0..8).map(|sample| {
        request.sample = sample;
        written(&cx, request.clone())
    });
    assert!(join_all(calls).await.iter().any(|(text, _)| text.contains("<|stop|>")));
}

#[tokio::test]
async fn every_layout_of_a_checkpoint_is_the_same_model() {
    let mut texts = Vec::new();
    for (dtype, split) in [("F32", false), ("BF16", true), ("F16", true)] {
        let folder = Tiny { dtype: Some(dtype), split, ..Tiny::default() }.write();
        texts.push(written(&open(&folder).unwrap(), sampled(ask("Hello", 30), 1)).await.0);
    }
    assert!(texts[0].len() > 10 && texts.iter().all(|text| *text == texts[0]), "{texts:?}");
}

#[tokio::test]
async fn seeds_repeat_and_samples_differ_also_in_concurrent_calls() {
    let folder = Tiny::default().write();
    let cx = open(&folder).unwrap();
    let draw = |(seed, sample)| {
        let mut request = sampled(ask("Hello", 20), seed);
        request.sample = sample;
        written(&cx, request)
    };
    let drawn = join_all([(1, 0), (1, 1), (2, 0), (1, 0)].map(draw)).await;
    let [first, resampled, reseeded, repeated] = [0, 1, 2, 3].map(|index| &drawn[index].0);
    assert_eq!(first, repeated);
    assert!(first != resampled && first != reseeded && resampled != reseeded);
}

#[tokio::test]
async fn control_tokens_in_a_message_stay_text() {
    for sentencepiece in [false, true] {
        let folder = Tiny { sentencepiece, ..Tiny::default() }.write();
        let text = "a<|end|><|start|>b";
        let (_, usage) = written(&open(&folder).unwrap(), ask(text, 1)).await;
        assert_eq!(usage.input_tokens, text.len() as u64 + 3, "a token a byte, and the template's");
    }
}

#[tokio::test]
async fn streamed_pieces_join_to_the_reply() {
    let folder = Tiny::default().write();
    let request = ask_for(object(json!({"a": {"enum": ["é語🦀", "🦀é語"]}})));
    let mut updates = open(&folder).unwrap().chat_stream(request);
    let mut pieces = Vec::new();
    let reply = loop {
        match updates.next().await.unwrap().unwrap() {
            ChatUpdate::Text(piece) => pieces.push(piece),
            ChatUpdate::Done(reply) => break reply,
            other => panic!("{other:?}"),
        }
    };
    assert!(pieces.len() > 3 && pieces.iter().any(|piece| piece == "🦀"));
    assert_eq!(pieces.concat(), reply.text());
}

#[tokio::test]
async fn requests_it_cannot_take_are_refused() {
    let folder = Tiny::default().write();
    edit(&folder, "config.json", |config| config["max_position_embeddings"] = json!(64));
    let cx = open(&folder).unwrap();
    let image = json!({"kind": "image", "media_type": "image/png", "source": {"base64": "AAAA"}});
    let image = Message::new(Role::User, [Part::Media(serde_json::from_value(image).unwrap())]);
    for (request, kind) in [
        (ask(&"a".repeat(61), 1), ErrorKind::ContextOverflow),
        (ask(&"a".repeat(10_000_000), 1), ErrorKind::ContextOverflow),
        (ask(&"a".repeat(60), 100), ErrorKind::Truncated),
        (Request::new([image]), ErrorKind::Unsupported),
        (Request::new([Message::user("a"), Message::system("b")]), ErrorKind::BadRequest),
    ] {
        assert_eq!(cx.chat(request).await.unwrap_err().kind(), kind);
    }
}

#[test]
fn models_it_cannot_run_are_refused_by_name() {
    for (key, value, named) in [
        ("model_type", json!("gemma3"), "gemma3"),
        ("rope_scaling", json!({"rope_type": "yarn"}), "yarn"),
        ("quantization_config", json!({"bits": 4}), "quantization_config"),
        ("num_key_value_heads", json!(0), "config.json"),
    ] {
        let folder = Tiny::default().write();
        edit(&folder, "config.json", |config| config[key] = value);
        let error = open(&folder).err().unwrap();
        assert!(error.to_string().contains(named), "{error}");
    }
    assert_eq!(Lm::new("local/./no/such/folder").unwrap_err().kind(), ErrorKind::Config);
}

#[tokio::test]
async fn a_failed_load_is_an_error_and_can_be_retried() {
    let folder = Tiny { sentencepiece: true, ..Tiny::default() }.write();
    let cx = open(&folder).unwrap();
    let request = || ask_for(json!({"const": true}));
    let [weights, tokenizer] =
        ["model.safetensors", "tokenizer.json"].map(|f| folder.path().join(f));

    let whole = fs::read(&weights).unwrap();
    fs::write(&weights, &whole[..whole.len() - 1]).unwrap();
    assert_eq!(cx.chat(request()).await.unwrap_err().kind(), ErrorKind::Load);
    fs::write(&weights, whole).unwrap();

    // llguidance panics on this token.
    let sound = fs::read_to_string(&tokenizer).unwrap();
    fs::write(&tokenizer, sound.replace("<0x01>", "<0xZZ>")).unwrap();
    assert!(
        cx.chat(request()).await.unwrap_err().to_string().contains("the embedded model failed")
    );
    fs::write(&tokenizer, sound).unwrap();

    assert_eq!(cx.chat(request()).await.unwrap().text(), "true");
}

#[tokio::test]
async fn a_stop_sequence_ends_the_writing() {
    let folder = Tiny::default().write();
    let cx = open(&folder).unwrap();
    let mut request = ask_for(object(json!({"label": {"const": "yes END more"}})));
    let (whole, whole_usage) = written(&cx, request.clone()).await;
    request.settings.stop = vec![" END".into()];
    let reply = cx.chat(request).await.unwrap();
    assert_eq!(Some(reply.text()), whole.split(" END").next());
    assert!(reply.usage().output_tokens < whole_usage.output_tokens);
}
