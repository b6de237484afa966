//! Replies at the edge of what has one reading.

use dspy::prelude::*;
use serde_json::{Value, json};

use super::same;

#[signature]
struct Note {
    text: String,
    #[field(default)]
    count: Option<i64>,
    #[field(default)]
    tags: Vec<String>,
}

#[signature]
struct Tree {
    name: String,
    children: Vec<Tree>,
}

#[signature]
struct Answer<T> {
    answer: T,
}

#[track_caller]
fn reads<T: dspy::schemars::JsonSchema>(cases: &[(&str, Value)], pointer: &str) {
    let schema = Schema::of::<T>();
    for (reply, expected) in cases {
        let value = schema.decode(reply).unwrap_or_else(|error| panic!("{reply}: {error}"));
        assert!(same(value.pointer(pointer).unwrap(), expected), "{reply}: {value}");
    }
}

#[track_caller]
fn refuses<T: dspy::schemars::JsonSchema>(replies: &[&str]) {
    let schema = Schema::of::<T>();
    for reply in replies {
        let result = schema.decode(reply);
        assert!(
            result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Decode),
            "{reply}: {result:?}"
        );
    }
}

#[test]
fn strings_keep_their_quotes_and_backslashes() {
    reads::<Note>(
        &[
            (r#"{"text": "He said "yes", then left"}"#, json!(r#"He said "yes", then left"#)),
            (r#"{"text": "She wrote "stop""}"#, json!(r#"She wrote "stop""#)),
            (r#"{"text": "a 27" monitor", "count": 1}"#, json!(r#"a 27" monitor"#)),
            (r##"{"text": "<b color="#fff">x</b>"}"##, json!(r##"<b color="#fff">x</b>"##)),
            (r#"{"text": "print("hi")"}"#, json!(r#"print("hi")"#)),
            ("{'text': 'it's the dogs' bowl'}", json!("it's the dogs' bowl")),
            ("{“text”: “the “big” one”}", json!("the “big” one")),
            ("{‘text’: ‘don’t’}", json!("don’t")),
            ("{'text': '''two\nlines'''}", json!("two\nlines")),
            (r#"{"text": "C:\users\me"}"#, json!(r"C:\users\me")),
            (r#"{"text": "http://x/#a /* b */"} // done"#, json!("http://x/#a /* b */")),
            ("<text><text>x</text></text>", json!("<text>x</text>")),
        ],
        "/text",
    );
}

#[test]
fn a_string_with_two_readings_is_refused() {
    refuses::<Note>(&[
        r#"{"text": "a" "count": 2}"#,
        r#"{"text": "a" or "b"}"#,
        r#"{"text": "a " + "b"}"#,
        r#"{"text": "x = "}" y"}"#,
        r#"{"text": "a", "tags": ["b" "c"]}"#,
        r#"{"text": "C:\Users\new"}"#,
        r#"{"text": "half \ud83d"}"#,
        r#"{"text": undefined}"#,
        r#"{"text": string}"#,
        r#"{"text": "a", "tags": "red, green"}"#,
        r#"{"text": "a", "tags": "none"}"#,
        r#"{"text": "a", "tags": ["b", ...]}"#,
    ]);
}

#[test]
fn part_of_an_answer_is_never_lost() {
    refuses::<Note>(&[
        r#"{"text": "a"}, "count": 2}"#,
        r#"{"text": "a"} {"count": 2}"#,
        r#"{"text": "a", "cuont": 2}"#,
        r#"{"text": "a", "more": {"count": 2}}"#,
        r#"{"text": "a", "count": "many"}"#,
        r#"[{"text": "a"}, {"count": 2}]"#,
        r#"{"error": {"text": "rate limited"}}"#,
        "[[ ## text ## ]]\nhello\n[[ ## cou",
        "<text>hello</text>\n<count>1",
    ]);
}

#[test]
fn a_child_never_stands_in_for_its_parent() {
    refuses::<Tree>(&[
        r#"{"name": "a", "children": [{"name": "b", "children": []}, "#,
        r#"{"name": "a", "children": [{"name": "b", "children": []} oops]}"#,
        r#""name": "a", "children": [{"name": "b", "children": []}]}"#,
        r#"{"children": {"name": "b", "children": []}}"#,
        r#"{"name" "a", "children": [{"name": "b", "children": []}]}"#,
    ]);
}

#[test]
fn the_answer_is_found_among_other_things() {
    let seven = |reply| (reply, json!(7));
    reads::<Answer<i64>>(
        &[
            r#"{"answer": 3} was my draft.</think>{"answer": 7}"#,
            r#"[THINK]{"answer": 3}[/THINK]{"answer": 7}"#,
            r#"Format: {"answer": <int>}. So {"answer": 7}"#,
            r#"Format: {"answer": "integer"}. So {"answer": 7}"#,
            r#"Format: {"answer": 0, ...}. So {"answer": 7}"#,
            r#"{"answer": 7} and again {"answer": 7.0}"#,
            r#"A "{" opens it [it's fine]: {"answer": 7}"#,
            "{note: this never closes\n{\"answer\": 7}",
            r#"{"answer": {"answer": 7}}"#,
            r#"<answer>{"answer": 7}</answer>"#,
            r#"{"name": "submit", "arguments": "{\"answer\": 7}"}"#,
            r#"It is "{\"answer\": 7}"."#,
            r#"{"type": "object", "properties": {"answer": 7}}"#,
            "7",
        ]
        .map(seven),
        "/answer",
    );
}

#[test]
fn a_second_answer_counts_even_if_it_is_broken() {
    refuses::<Answer<i64>>(&[
        r#"{"answer": 7} {"answer": 7.5}"#,
        r#"{"answer": 7} {"answer": 8"#,
        r#"{"answer": 7} {"answer": 8,000}"#,
        "{\"answer\": 7}\n[[ ## answer ## ]]\n8",
        r#"[{"answer": 7}, {"answer": 8}]"#,
        r#"{"answer": 7}<think>or is it"#,
    ]);
    refuses::<Answer<String>>(&["I cannot help with that.", r#"<answer>{"answer": "x"}</answer>"#]);
}

#[test]
fn numbers_are_exact() {
    reads::<Answer<u64>>(
        &[
            ("{answer: 1.8446744073709551615e19}", json!(u64::MAX)),
            ("{answer: 1500e-2}", json!(15)),
        ],
        "/answer",
    );
    reads::<Answer<f64>>(&[("{answer: .9}", json!(0.9)), ("{answer: +5.}", json!(5))], "/answer");
    refuses::<Answer<u64>>(&[
        "{answer: 18446744073709551616}",
        "{answer: 1e999999999}",
        "{answer: -1}",
        "{answer: 010}",
    ]);
    refuses::<Answer<f64>>(&[
        "{answer: 1e400}",
        "{answer: 1e-400}",
        "{answer: '1/2'}",
        "{answer: 'inf'}",
    ]);
    refuses::<Answer<f32>>(&["{answer: 1e39}"]);
    refuses::<Answer<Vec<u32>>>(&["{answer: [1,000]}", "{answer: null}", "{answer: [1,,2]}"]);
    refuses::<Answer<Vec<Vec<u32>>>>(&["{answer: [1, 2]}"]);
    refuses::<Answer<bool>>(&["{answer: 1}"]);
}

#[test]
fn a_separator_with_a_meaning_is_kept() {
    let schema =
        Schema::from_json(json!({"properties": {"grade": {"enum": ["A", "B+", "12", "1"]}}}))
            .unwrap();
    assert_eq!(schema.decode("{grade: 'b+'}").unwrap()["grade"], "B+");
    for grade in ["A-", "B", "1-2", "-1"] {
        assert!(schema.decode(&format!("{{grade: '{grade}'}}")).is_err(), "{grade}");
    }
}

#[test]
fn nested_xml_is_read_by_type() {
    let reply =
        "<name>a</name><children><item><name>b</name><children>[]</children></item></children>";
    reads::<Tree>(&[(reply, json!([{"name": "b", "children": []}]))], "/children");
}

#[test]
fn an_untagged_variant_is_never_swapped_for_an_earlier_one() {
    #[signature]
    #[serde(untagged)]
    enum Shape {
        Square { width: u32 },
        Rectangle { width: u32, height: u32 },
    }
    let schema = Schema::of::<Answer<Shape>>();
    let decode = |reply| schema.decode_as::<Answer<Shape>>(reply).map(|output| output.answer);
    assert_eq!(decode("{answer: {width: 2}}").unwrap(), Shape::Square { width: 2 });
    assert!(decode("{answer: {width: 2, height: 3}}").is_err());
}

#[test]
fn failures_name_the_path_and_both_sides() {
    let reply = r#"{"name": 1e0, "children": [{"name": "b", "children": [{"children": true}]}]}"#;
    let error = Schema::of::<Tree>().decode(reply).unwrap_err();
    let failures: Vec<_> = error.failures().iter().map(ToString::to_string).collect();
    assert_eq!(
        failures,
        [
            "children[0].children[0].name: expected a string, found nothing",
            "children[0].children[0].children[0]: expected an object with name, children, found true",
        ]
    );
    assert_eq!(error.raw_reply(), Some(reply));
}

#[test]
fn markup_around_markers_is_no_part_of_a_field() {
    let hello = |reply| (reply, json!("hello"));
    reads::<Note>(
        &[
            "**[[ ## text ## ]]**\nhello\n\n**[[ ## completed ## ]]**",
            "### [[ ## text ## ]]\nhello\n\n### [[ ## count ## ]]\n2",
            "- `[[ ## text ## ]]`: hello\n- `[[ ## count ## ]]`: 2",
            "```text\n[[ ## text ## ]]\nhello\n```\nAnything else?",
        ]
        .map(hello),
        "/text",
    );
    reads::<Note>(&[("[[ ## text ## ]]\n**a**[[ ## completed ## ]]", json!("**a**"))], "/text");
    refuses::<Note>(&[
        "[[ ## text ## ]]\nhello\n\n[[ #",
        "[[ ## text ## ]]\nEnd with [[ ## completed ## ]] always.\n[[ ## completed ## ]]",
        "[[ ## text ## ]]\n{text}        # note: the value must be a string",
        "<text>{text}</text>",
    ]);
}

#[test]
fn a_comment_never_swallows_items() {
    refuses::<Note>(&[
        "{\"text\": \"a\", \"tags\": [\n#ff0000,\n#00ff00\n]}",
        "{\"text\": \"a\", \"tags\": [\"b\",\n// ... and 20 more\n]}",
        "{\"text\": \"a\", \"tags\": [\"b\", /* … */ \"z\"]}",
    ]);
    let schema = Schema::from_json(json!({"properties": {"in": {"enum": ["C", "C#"]}}})).unwrap();
    assert_eq!(schema.decode("{in: C#\n}").unwrap()["in"], "C#");
    assert_eq!(schema.decode("{in: C # plain\n}").unwrap()["in"], "C");
}

#[test]
fn text_that_only_looks_like_an_escape_or_a_closing_quote_is_refused() {
    refuses::<Note>(&[
        r"{'text': 'D:\xdata'}",
        r"{'text': '\Maps\xfer'}",
        r#"{"text": "caf\xe9"}"#,
        r#"{"text": "a “b”, "count": 1}"#,
    ]);
}

#[test]
fn a_tag_never_overrules_another_members_fields() {
    #[signature]
    enum Step {
        Wait {
            #[field(default)]
            seconds: u32,
        },
        Read {
            path: String,
        },
    }
    refuses::<Answer<Step>>(&[
        "{answer: {_type: 'Wait', path: 'a'}}",
        "{answer: {Wait: {_type: 'Read', path: 'a'}}}",
    ]);
    reads::<Answer<Step>>(
        &[("{answer: {_type: 'Wait', path: null}}", json!(0))],
        "/answer/seconds",
    );
}

#[test]
fn a_reply_encoded_whole_as_a_string_loses_its_escapes() {
    let two_lines = |reply| (reply, json!("a\nb"));
    reads::<Note>(
        &[
            r#""[[ ## text ## ]]\na\nb""#,
            r#""<text>a\nb</text>""#,
            r#""<think>{\"text\": \"c\"}</think>Here:\n{\n  \"text\": \"a\\nb\"\n}""#,
        ]
        .map(two_lines),
        "/text",
    );
    refuses::<Note>(&[r#""{\"text\": \"a\"} or {\"text\": \"b""#]);
}

#[test]
fn variables_in_code_are_no_second_answer() {
    let reply = "```js\nreturn {text: name};\n```\n{\"text\": \"a\"}";
    reads::<Note>(&[(reply, json!("a"))], "/text");
    refuses::<Note>(&[
        "```js\nreturn {text: name};\n```",
        "```js\nreturn {text: 'b'};\n```\n{\"text\": \"a\"}",
        "```js\n{text: b}\n```\n{\"text\": \"a\"}",
        "```js\nrun()\n```\n{\"text\": \"a\"} or {text: b}",
    ]);
    refuses::<Answer<Option<i64>>>(&["```js\nlet found = {};\n```"]);
}

#[test]
fn a_path_may_end_in_a_backslash() {
    reads::<Note>(
        &[
            (r#"{"text": "E:\Maps\"}"#, json!(r"E:\Maps\")),
            (r"{'text': 'E:\Maps\Old\', 'count': 1}", json!(r"E:\Maps\Old\")),
            (r#"{"text": "E:\\Maps\", b"}"#, json!(r#"E:\Maps", b"#)),
            (r#"{"text": "E:\Maps is \"a\", b"}"#, json!(r#"E:\Maps is "a", b"#)),
            (r#"{"text": "[^\s\"]"}"#, json!(r#"[^\s"]"#)),
        ],
        "/text",
    );
    refuses::<Note>(&[r#"{"text": "E:\Maps\new\"}"#]);
}

#[test]
fn a_label_in_brackets_is_no_encoded_list() {
    reads::<Answer<Vec<String>>>(&[("{answer: '{name} left'}", json!(["{name} left"]))], "/answer");
    refuses::<Answer<Vec<String>>>(&[
        "{answer: '[a]'}",
        "{answer: '[a] and [b]'}",
        "{answer: '[] since none fit'}",
        r#"{answer: '["a"] is all'}"#,
    ]);
}
