use dspy::prelude::*;
use serde_json::{Value, json};

use super::{context, embedder, harbour, ids, topics};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/index_v1.json");

async fn best(index: &Index, query: &str) -> Vec<Passage> {
    index.retrieve(&context(), query, usize::MAX).await.unwrap()
}

#[tokio::test]
async fn bm25_scores_by_the_formula_and_finds_only_matches() {
    let index = Index::bm25(harbour()).unwrap();
    // One passage in three has the word, once, among 5 words where the mean is 19/3.
    let expected = (1.0 + 2.5 / 1.5_f64).ln() * 2.2 / (1.0 + 1.2 * (0.25 + 0.75 * 15.0 / 19.0));
    let found = best(&index, "FERRIES?").await;
    assert!(ids(&found) == ["ferry"] && (found[0].score - expected).abs() < 1e-6, "{found:?}");
    assert_eq!(ids(&best(&index, "dawn").await), ["ferry", "café"]);
    assert_eq!(ids(&best(&index, "cafe").await), ["café"]);
    assert!(best(&index, "ship ?!").await.is_empty());
}

#[tokio::test]
async fn unspaced_scripts_are_found() {
    let texts = [
        ("zh", "图书馆星期一关门"),
        ("ko", "도서관은 월요일에 닫습니다"),
        ("th", "ห้องสมุดปิดวันจันทร์"),
    ];
    let index = Index::bm25(texts.map(|(id, text)| Passage::new(id, text))).unwrap();
    for (query, id) in [("图书馆", "zh"), ("도서관", "ko"), ("ห้องสมุด", "th")]
    {
        assert_eq!(ids(&best(&index, query).await), [id]);
    }
}

#[tokio::test]
async fn cosine_ranks_by_meaning_and_fusion_by_both() {
    let build = async { Index::cosine(&context(), &embedder(), harbour()).await };
    let cosine = tokio::spawn(build).await.unwrap().unwrap();
    let found = best(&cosine, "ship").await;
    assert_eq!(ids(&found), ["ferry", "café", "tide"]);
    assert!((found[1].score - 0.5_f64.sqrt()).abs() < 1e-6);
    let fused = Index::fused(&context(), &embedder(), harbour()).await.unwrap();
    assert_eq!(ids(&best(&fused, "ship").await), ["ferry", "café", "tide"]);
    assert_eq!(ids(&best(&fused, "ship cafe").await), ["café", "ferry", "tide"]);
}

#[tokio::test]
async fn the_best_few_are_the_start_of_the_whole_ranking() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut text = |words| (0..words).map(|_| format!("w{} ", random.u8(..12))).collect::<String>();
    let index = Index::bm25((0..200).map(|id| Passage::new(id.to_string(), text(4)))).unwrap();
    for k in 1..40 {
        let query = text(3);
        let all = best(&index, &query).await;
        assert!(all.is_sorted_by(|a, b| a.score >= b.score));
        assert_eq!(index.retrieve(&context(), &query, k).await.unwrap(), all[..k.min(all.len())]);
    }
}

#[tokio::test]
async fn odd_collections_are_refused_or_find_nothing() {
    for (passage, fix) in
        [(Passage::new("tide", "Again."), "id \"tide\""), (Passage::new("x", " "), "blank")]
    {
        let error = Index::bm25(harbour().into_iter().chain([passage])).unwrap_err();
        assert!(error.kind() == ErrorKind::Input && error.to_string().contains(fix), "{error}");
    }
    let empty = Index::fused(&context(), &embedder(), []).await.unwrap();
    assert!(best(&empty, "ship").await.is_empty());
    assert!(best(&Index::bm25([Passage::new("x", "?")]).unwrap(), "?").await.is_empty());
}

#[tokio::test]
async fn the_stored_format_is_frozen() {
    let built = Index::fused(&context(), &embedder(), harbour()).await.unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    built.save(file.path()).unwrap();
    assert_eq!(
        std::fs::read_to_string(file.path()).unwrap(),
        std::fs::read_to_string(FIXTURE).unwrap()
    );
    let loaded = Index::load_with(FIXTURE, &embedder()).unwrap();
    assert_eq!(best(&loaded, "ship cafe").await, best(&built, "ship cafe").await);

    let words = Index::bm25(harbour()).unwrap();
    words.save(file.path()).unwrap();
    assert_eq!(best(&Index::load(file.path()).unwrap(), "dawn").await, best(&words, "dawn").await);
    assert_eq!(Index::load_with(file.path(), &embedder()).unwrap_err().kind(), ErrorKind::Load);
}

#[tokio::test]
async fn another_embedder_is_refused_even_under_the_same_name() {
    let prefixed = Embedder::custom("topics", async |_| Ok(Vec::new())).prefixes("q: ", "");
    for (loaded, fix) in [
        (Index::load(FIXTURE), "load_with"),
        (Index::load_with(FIXTURE, &topics("other", [&[], &[]])), "made by topics, not other"),
        (Index::load_with(FIXTURE, &prefixed.build().unwrap()), "query_prefix"),
    ] {
        let error = loaded.unwrap_err();
        assert!(error.kind() == ErrorKind::Load && error.to_string().contains(fix), "{error}");
    }
    let swapped = Index::load_with(FIXTURE, &topics("topics", [&["tide"], &["ship"]])).unwrap();
    let cx = context().with_cache(Cache::memory());
    Index::fused(&cx, &embedder(), harbour()).await.unwrap();
    assert_eq!(swapped.retrieve(&cx, "ship", 1).await.unwrap_err().kind(), ErrorKind::Load);
}

#[test]
fn a_damaged_file_is_refused() {
    let sound: Value = serde_json::from_str(&std::fs::read_to_string(FIXTURE).unwrap()).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    for (pointer, value) in [
        ("/version", json!(2)),
        ("/method", json!("bm25")),
        ("/vectors", json!([])),
        ("/vectors/1", json!("AACAPw==")),
        ("/vectors/1", json!("AADAfwAAAAA=")),
        ("/vectors/1", json!("not base64")),
        ("/passages/1/id", json!("tide")),
    ] {
        let mut json = sound.clone();
        *json.pointer_mut(pointer).unwrap() = value;
        std::fs::write(file.path(), json.to_string()).unwrap();
        let error = Index::load_with(file.path(), &embedder()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Load, "{pointer}");
    }
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_DATA"]
async fn bm25_finds_the_passages_of_squad() {
    let rows = |name: &str| {
        let path =
            format!("{}/datasets/squad/{name}.jsonl", std::env::var("DSPY_TEST_DATA").unwrap());
        let text = std::fs::read_to_string(path).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>()
    };
    let passages = rows("passages").into_iter().map(|row| serde_json::from_value(row).unwrap());
    let index = Index::bm25(passages).unwrap();
    let cx = context();
    let mut found = 0;
    for row in rows("test") {
        let top = index.retrieve(&cx, row["question"].as_str().unwrap(), 5).await.unwrap();
        found += usize::from(top.iter().any(|passage| row["passage_id"] == passage.id));
    }
    assert!(found >= 294, "{found} of 300");
}

#[tokio::test]
async fn a_changed_index_scores_as_one_built_afresh() {
    const WORDS: [&str; 6] = ["ferry", "boats", "tide", "bread", "dawn", "noon"];
    let cx = context();
    let mut random = fastrand::Rng::with_seed(4);
    let build = async |method: usize, passages: Vec<Passage>| match method {
        0 => Index::bm25(passages).unwrap(),
        1 => Index::cosine(&cx, &embedder(), passages).await.unwrap(),
        _ => Index::fused(&cx, &embedder(), passages).await.unwrap(),
    };
    for method in 0..3 {
        let mut index = build(method, Vec::new()).await;
        let mut expected: Vec<Passage> = Vec::new();
        for _ in 0..60 {
            let (clone, before) = (index.clone(), expected.clone());
            let id = random.u8(..8).to_string();
            expected.retain(|passage| passage.id != id);
            if random.bool() {
                assert_eq!(index.remove([&id, &id]), before.len() - expected.len());
            } else {
                let words = (0..random.usize(1..6)).map(|_| WORDS[random.usize(..6)]);
                let passage = Passage::new(id, Vec::from_iter(words).join(" "));
                expected.push(passage.clone());
                index.add(&cx, [passage]).await.unwrap();
            }
            assert_eq!((index.passages(), clone.passages()), (&expected[..], &before[..]));
            let fresh = build(method, expected.clone()).await;
            assert_eq!(best(&index, "boat tide dawn").await, best(&fresh, "boat tide dawn").await);
        }
    }
}

#[tokio::test]
async fn passages_that_cannot_be_added_leave_the_index_as_it_was() {
    let cx = context();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("index.json");
    Index::cosine(&cx, &embedder(), harbour()).await.unwrap().save(&path).unwrap();
    let impostor = topics("topics", [&["tide"], &["ferry"]]);
    let mut index = Index::load_with(&path, &impostor).unwrap();
    for (text, kind) in [(" ", ErrorKind::Input), ("A new ferry.", ErrorKind::Load)] {
        assert_eq!(index.add(&cx, [Passage::new("tide", text)]).await.unwrap_err().kind(), kind);
        assert_eq!(index.passages(), harbour());
    }
}
