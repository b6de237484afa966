use dspy::prelude::*;

use super::{context, harbour, ids};

async fn everything(_: Context, _: String, _: usize) -> Result<Vec<Passage>> {
    let long = "Gulls circle over the pier. ".repeat(200) + "Tickets for the ferry cost 4 euros.";
    Ok([harbour(), vec![Passage::new("fares", long)]].concat())
}

#[tokio::test]
#[ignore = "needs ms-marco-MiniLM-L6-v2, a download of 91 MB"]
async fn passages_get_the_logits_of_transformers() {
    let cx = context();
    let reranker = Reranker::new("local", everything).unwrap();
    let found =
        reranker.clone().candidates(1).retrieve(&cx, "When does the boat go?", 3).await.unwrap();
    assert_eq!(ids(&found), ["café", "ferry", "tide"]);
    for (passage, expected) in found.iter().zip([-4.8684, -5.873, -7.5721]) {
        assert!((passage.score - expected).abs() < 1e-3, "{passage:?}");
    }

    // The answer is past the model's first window.
    let found = reranker.retrieve(&cx, "How much do tickets cost?", 1).await.unwrap();
    assert_eq!(ids(&found), ["fares"]);
    let error = reranker.retrieve(&cx, &"why ".repeat(500), 1).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ContextOverflow);
}

#[test]
fn a_model_that_scores_no_pairs_is_refused() {
    assert_eq!(Reranker::new("cohere/rerank", everything).unwrap_err().kind(), ErrorKind::Config);
    let folder = tempfile::tempdir().unwrap();
    let config = r#"{"model_type": "bert", "vocab_size": 8, "hidden_size": 8, "type_vocab_size": 2,
        "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2,
        "max_position_embeddings": 8, "layer_norm_eps": 1e-12}"#;
    std::fs::write(folder.path().join("config.json"), config).unwrap();
    let error =
        Reranker::new(&format!("local/{}", folder.path().display()), everything).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}
