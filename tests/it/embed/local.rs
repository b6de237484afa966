use dspy::prelude::*;

use super::context;

#[tokio::test]
#[ignore = "needs all-MiniLM-L6-v2, a download of 91 MB"]
async fn the_embedded_model_gives_the_reference_vectors() {
    let reference: Vec<(String, Vec<f32>)> =
        serde_json::from_str(include_str!("../../fixtures/minilm_vectors.json")).unwrap();
    let cx = context();
    let texts = reference.iter().map(|(text, _)| text);
    let cutting = Embedder::builder("local").truncate(true).build().unwrap();
    assert_eq!(cutting.model(), "local/sentence-transformers/all-MiniLM-L6-v2");
    let cut = cutting.embed(&cx, texts.clone()).await.unwrap();
    for (vector, (text, expected)) in cut.iter().zip(&reference) {
        assert_eq!(vector.len(), 384);
        let gaps = vector.iter().step_by(8).zip(expected).map(|(a, b)| (a - b).abs());
        assert!(gaps.fold(0.0, f32::max) < 2e-6, "{text}");
    }

    // By default the end of the last, long text is read too.
    let whole = Embedder::new("local").unwrap().embed(&cx, texts).await.unwrap();
    assert_eq!(whole[..3], cut[..3]);
    let cosine: f32 = whole[3].iter().zip(&cut[3]).map(|(a, b)| a * b).sum();
    assert!((0.8..0.9999).contains(&cosine), "{cosine}");
}

#[test]
fn a_folder_that_would_be_run_wrongly_is_refused() {
    let config = r#"{"model_type": "bert", "vocab_size": 8, "hidden_size": 8, "type_vocab_size": 2,
        "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2,
        "max_position_embeddings": 8, "layer_norm_eps": 1e-12}"#;
    let sound = [
        ("config.json", config),
        ("modules.json", r#"[{"type": "sentence_transformers.models.Pooling"}]"#),
        ("sentence_bert_config.json", r#"{"max_seq_length": 8}"#),
        ("1_Pooling/config.json", r#"{"pooling_mode_mean_tokens": true}"#),
    ];
    for (change, kind) in [
        (sound[0], None),
        (("config.json", r#"{"model_type": "mpnet"}"#), Some(ErrorKind::Unsupported)),
        (("modules.json", r#"[{"type": "models.Dense"}]"#), Some(ErrorKind::Unsupported)),
        (
            ("1_Pooling/config.json", r#"{"pooling_mode_max_tokens": true}"#),
            Some(ErrorKind::Unsupported),
        ),
        (("sentence_bert_config.json", r#"{"max_seq_length": 2}"#), Some(ErrorKind::Load)),
    ] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("1_Pooling")).unwrap();
        for (name, text) in sound.into_iter().chain([change]) {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let built = Embedder::new(format!("local/{}", folder.path().display()));
        assert_eq!(built.err().map(|error| error.kind()), kind, "{change:?}");
    }
}
