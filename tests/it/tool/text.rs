use dspy::TextToolset;
use dspy::prelude::*;
use serde_json::{Value, json};

const FRUIT: &str = "Apple\nbanana\napple pie\ncherry\nbanana";

async fn run(tool: &str, text: &str, mut arguments: Value) -> String {
    arguments["text"] = text.into();
    let tools = tools![TextToolset];
    match super::call(tools.get(tool).unwrap(), &arguments.to_string()).await {
        Ok(result) => result.as_str().unwrap().to_owned(),
        Err(error) => format!("error: {error}"),
    }
}

#[tokio::test]
async fn each_tool_gives_its_documented_output() {
    let cases = [
        ("text_grep", json!({"pattern": "apple"}), "Apple\napple pie"),
        ("text_grep", json!({"pattern": "apple", "ignore_case": false}), "apple pie"),
        (
            "text_grep",
            json!({"pattern": "an", "count_only": true}),
            "Found 2 matches for pattern 'an'",
        ),
        ("text_grep", json!({"pattern": "'; ls"}), "No matches found for pattern ''; ls'"),
        ("text_wc", json!({}), "Lines: 5, Words: 6, Characters: 36"),
        ("text_wc", json!({"words_only": true, "chars_only": true}), "Words: 6"),
        ("text_rg", json!({"pattern": "A|ch"}), "Apple\ncherry"),
        (
            "text_rg",
            json!({"pattern": "pie|ch", "context": 1}),
            "banana\napple pie\ncherry\nbanana",
        ),
        ("text_rg", json!({"pattern": "pie", "context": u64::MAX}), FRUIT),
        ("text_rg", json!({"pattern": "PIE"}), "No matches found for pattern 'PIE'"),
        ("text_extract_lines", json!({"start_line": 2}), "banana"),
        ("text_extract_lines", json!({"start_line": -3, "end_line": 2}), "Apple\nbanana"),
        ("text_extract_lines", json!({"start_line": 4, "end_line": i64::MAX}), "cherry\nbanana"),
        ("text_extract_lines", json!({"start_line": 9}), ""),
        ("text_filter_lines", json!({"pattern": "^A"}), "Apple\napple pie"),
        ("text_filter_lines", json!({"pattern": "a", "invert": true}), "cherry"),
        ("text_unique_lines", json!({}), "Apple\nbanana\napple pie\ncherry\n"),
        (
            "text_unique_lines",
            json!({"preserve_order": false}),
            "Apple\napple pie\nbanana\ncherry\n",
        ),
        ("text_sort_lines", json!({"reverse": true}), "cherry\nbanana\nbanana\napple pie\nApple\n"),
    ];
    for (tool, arguments, expected) in cases {
        assert_eq!(run(tool, FRUIT, arguments.clone()).await, expected, "{tool} {arguments}");
    }
}

#[tokio::test]
async fn groups_of_context_are_kept_apart() {
    let found = run("text_rg", "x\n1\n2\n3\nx", json!({"pattern": "x", "context": 1})).await;
    assert_eq!(found, "x\n1\n--\n3\nx");
}

#[tokio::test]
async fn a_numeric_sort_counts_other_lines_as_zero() {
    let sorted =
        run("text_sort_lines", "10 kg\nNaN\n-1.5\n 2\n1e2", json!({"numeric": true})).await;
    assert_eq!(sorted, "-1.5\nNaN\n 2\n10 kg\n1e2\n");
}

#[tokio::test]
async fn a_summary_has_counts_averages_and_top_words() {
    let summary = run("text_summarize_text", "The café, the CAFÉ!\nthe ox ran", json!({})).await;
    let expected = "Text Summary:\n  Lines: 2\n  Words: 7\n  Characters: 30\n  Average line length: 15.00\n  \
        Average word length: 3.43\n  Most frequent words:\n    the: 3\n    café: 2\n    ran: 1";
    assert_eq!(summary, expected);
    assert!(run("text_summarize_text", "", json!({})).await.ends_with("word length: 0.00"));
}

#[tokio::test]
async fn a_broken_or_huge_pattern_is_refused() {
    for pattern in ["(", "(a{1000}){1000}"] {
        let said = run("text_grep", FRUIT, json!({"pattern": pattern})).await;
        assert!(said.starts_with("error: the pattern cannot be used"), "{said}");
    }
}
