//! Training an adapter for a tiny model.

use std::path::Path;
use std::time::Duration;

use dspy::lm::Lora;
use dspy::optimize::Verdict;
use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Dynamic, Reply};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use super::architectures::{
    TOLERANCE, largest_gap, letter_predictor, log_probabilities, reference,
};
use super::tiny::{Tiny, edit, open};

type Ex = Example<Value, Value>;

/// It has the parts that a Llama lacks, so that training has to get them right too.
fn model() -> TempDir {
    let config = r#"{"model_type": "qwen3", "head_dim": 16, "attention_bias": true}"#;
    Tiny { config: Some(config), gentle: true, ..Tiny::default() }.write()
}

/// The answer depends on the input, so learning the commonest letter gets only half of them.
fn examples(numbers: std::ops::Range<u32>) -> Vec<Ex> {
    let example = |number: u32| {
        let (word, letter) = if number.is_multiple_of(2) { ("xxxx", "c") } else { ("yyyy", "h") };
        Example::new(json!({"text": format!("{number}{word}")}), json!({"letter": letter}))
    };
    numbers.map(example).collect()
}

fn is_right(example: &Ex, out: &Value) -> bool {
    example.expected == *out
}

fn finetune(folder: &Path) -> Finetune<'static, Value, Value, Value> {
    Finetune::new(is_right).folder(folder).epochs(8).learning_rate(0.01).progress(false)
}

async fn tuned(cx: &Context, folder: &Path) -> Predict<Dynamic> {
    let mut program = letter_predictor();
    let run = finetune(folder)
        .compile(cx, &mut program, &examples(10..50), &examples(50..90))
        .await
        .unwrap();
    assert_eq!((run.confirmation.verdict, run.after.mean), (Verdict::Better, 1.0), "{run}");
    program
}

fn lora_of(program: &Predict<Dynamic>) -> Lora {
    program.state().get("self").unwrap().lora.clone().unwrap()
}

#[tokio::test]
async fn a_tuned_program_is_saved_with_its_adapter_and_needs_that_very_one() {
    let (model, folder) = (model(), tempdir().unwrap());
    let program = tuned(&open(&model).unwrap(), folder.path()).await;
    let path = folder.path().join("program.json");
    program.save(&path).unwrap();
    let mut served = letter_predictor();
    served.load(&path).unwrap();

    // One model and one cache answer both programs, each in its own way.
    let cx = open(&model).unwrap().with_cache(Cache::memory());
    let test = examples(90..100);
    let untuned = letter_predictor().schema_format(SchemaFormat::Hidden);
    assert!(Evaluate::new(is_right).run(&cx, &untuned, &test).await.unwrap().score() <= 0.5);
    assert_eq!(Evaluate::new(is_right).run(&cx, &served, &test).await.unwrap().score(), 1.0);

    let input = || test[0].input.clone();
    let other_model = Tiny::default().write();
    let error = served.call(&open(&other_model).unwrap(), input()).await.unwrap_err();
    assert!(error.to_string().contains("was fine-tuned on"), "{error}");
    let stand_in = Scripted::always(r#"{"letter": "a"}"#).context();
    assert_eq!(served.call(&stand_in, input()).await.unwrap()["letter"], "a");

    let config = lora_of(&served).folder().join("adapter_config.json");
    std::fs::write(&config, std::fs::read_to_string(&config).unwrap().replace("16", "32")).unwrap();
    let error = served.call(&open(&model).unwrap(), input()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Load, "{error}");
}

#[tokio::test]
async fn the_adapter_is_kept_when_an_embedder_chooses_the_demos() {
    let folder = tempdir().unwrap();
    for file in ["adapter_config.json", "adapter_model.safetensors"] {
        std::fs::write(folder.path().join(file), "").unwrap();
    }
    let embed = |texts: Vec<String>| std::future::ready(Ok(vec![vec![1.0]; texts.len()]));
    let embedder = Embedder::custom("constant", embed).build().unwrap();
    let demo = json!({"input": {"text": "a"}, "output": {"letter": "a"}});
    let mut program = letter_predictor();
    let mut state = program.state();
    let tuning = state.get_mut("self").unwrap();
    tuning.demos = vec![serde_json::from_value(demo).unwrap()];
    tuning.nearest = Some(dspy::Nearest::new(1).embedder(&embedder));
    tuning.lora = Some(Lora::open(&Lm::new("local").unwrap(), folder.path()).unwrap());
    program.set_state(&state).unwrap();

    let other_model = model();
    let error = program.call(&open(&other_model).unwrap(), json!({"text": "b"})).await.unwrap_err();
    assert!(error.to_string().contains("was fine-tuned on"), "{error}");
}

#[tokio::test]
async fn rows_that_are_too_long_or_lack_a_label_are_left_out() {
    let (model, folder) = (model(), tempdir().unwrap());
    let mut train = vec![
        Example::new(json!({"text": "unlabelled"}), json!({})),
        Example::new(json!({"text": "a".repeat(3000)}), json!({"letter": "a"})),
    ];
    train.extend(examples(10..50));
    let (cx, mut program) = (open(&model).unwrap(), letter_predictor());
    let run = finetune(folder.path()).compile(&cx, &mut program, &train, &examples(50..90)).await;
    assert!(run.unwrap().after.mean > 0.9);
}

#[tokio::test]
async fn a_stopped_training_goes_on_to_the_same_adapter() {
    let (model, folder, other_folder) = (model(), tempdir().unwrap(), tempdir().unwrap());
    let cx = open(&model).unwrap();
    let file = |name| Some(folder.path().read_dir().ok()?.next()?.ok()?.path().join(name));
    let wait_for = async |name| {
        while !file(name).is_some_and(|path| path.exists()) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        _ = tuned(&cx, folder.path()) => panic!("it was not stopped"),
        () = wait_for("") => {}
    }
    tokio::time::timeout(Duration::from_secs(60), wait_for("checkpoint.safetensors"))
        .await
        .unwrap();

    let resumed = lora_of(&tuned(&cx, folder.path()).await);
    let whole = lora_of(&tuned(&cx, other_folder.path()).await);
    let weights =
        |lora: &Lora| std::fs::read(lora.folder().join("adapter_model.safetensors")).unwrap();
    assert!(weights(&resumed) == weights(&whole));
    assert!(!resumed.folder().join("checkpoint.safetensors").exists());
}

#[tokio::test]
async fn only_a_teachers_passing_answers_are_learned() {
    let (model, folder) = (model(), tempdir().unwrap());
    let teacher = Scripted::new().otherwise(|request| {
        let text = request.messages.last().unwrap().text();
        let letter = match (text.contains("xxxx"), text.contains(['1', '2', '3'])) {
            (_, true) => "a",
            (true, false) => "c",
            (false, false) => "h",
        };
        Ok(Reply::new(json!({ "letter": letter }).to_string()))
    });
    let mut program = letter_predictor();
    let optimizer = finetune(folder.path()).teacher_lm(teacher.lm());
    let cx = open(&model).unwrap();
    let run = optimizer.compile(&cx, &mut program, &examples(10..100), &examples(100..140)).await;
    assert_eq!(teacher.calls(), 90);
    assert!(run.unwrap().after.mean > 0.8);
}

#[tokio::test]
async fn what_cannot_be_trained_is_refused_before_any_call() {
    let folder = tempdir().unwrap();
    let script = Scripted::always(r#"{"letter": "a"}"#);
    let (train, val) = (examples(0..4), examples(4..8));
    for (optimizer, named) in [
        (finetune(folder.path()), "`local`"),
        (finetune(folder.path()).rank(0), "rank"),
        (finetune(folder.path()).learning_rate(f64::NAN), "learning_rate"),
    ] {
        let error =
            optimizer.compile(&script.context(), &mut letter_predictor(), &train, &val).await;
        assert!(error.unwrap_err().to_string().contains(named));
    }
    assert_eq!(script.calls(), 0);

    let model = model();
    let (cx, program) = (open(&model).unwrap(), letter_predictor());
    assert!(
        finetune(folder.path()).training_time(&cx, &program, &train).await.unwrap()
            > Duration::ZERO
    );
    let long = [Example::new(json!({"text": "a".repeat(3000)}), json!({"letter": "a"}))];
    let error = finetune(folder.path()).training_time(&cx, &program, &long).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ContextOverflow);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn an_adapter_that_would_be_merged_wrongly_is_refused() {
    let (model, folder) = (model(), tempdir().unwrap());
    std::fs::write(folder.path().join("adapter_model.safetensors"), b"\x02\0\0\0\0\0\0\0{}")
        .unwrap();
    for (key, value) in [("use_dora", json!(true)), ("init_lora_weights", json!("pissa"))] {
        let config = json!({"peft_type": "LORA", "r": 1, "lora_alpha": 1});
        std::fs::write(folder.path().join("adapter_config.json"), config.to_string()).unwrap();
        edit(&folder, "adapter_config.json", |config| config[key] = value);
        let cx = open(&model).unwrap();
        let mut program = letter_predictor();
        let mut state = program.state();
        state.get_mut("self").unwrap().lora = Some(Lora::open(cx.lm(), folder.path()).unwrap());
        program.set_state(&state).unwrap();
        let error = program.call(&cx, json!({"text": "a"})).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.to_string().contains(key),
            "{error}"
        );
    }
}

#[test]
fn a_stored_program_with_an_adapter_opens() {
    let mut program = letter_predictor();
    program.load(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/program_v1_lora.json")).unwrap();
    let lora = lora_of(&program);
    assert_eq!(lora.model(), "HuggingFaceTB/SmolLM2-360M-Instruct");
    assert_eq!(lora.folder(), Path::new("adapters/self-0123456789ab"));
}

#[tokio::test]
#[ignore = "needs a Python with torch, transformers and peft at DSPY_TEST_TORCH"]
async fn peft_on_torch_loads_the_adapter_to_the_same_logits() {
    let (model, folder) = (model(), tempdir().unwrap());
    let cx = open(&model).unwrap();
    let program = tuned(&cx, folder.path()).await;
    for example in examples(90..92) {
        let ours = log_probabilities(&cx, &program, &example.input).await;
        let theirs = reference(model.path(), &cx, &program, &example.input);
        assert!(largest_gap(&ours, &theirs) < 2.0 * TOLERANCE, "{ours:?} {theirs:?}");
    }
}
