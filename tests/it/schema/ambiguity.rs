//! Valid JSON that has a second reading, and near misses that have only one.

use std::collections::BTreeMap;

use dspy::prelude::*;
use serde_json::{Value, json};

#[signature]
struct Contact {
    name: String,
    #[field(default)]
    is_spam: bool,
}

fn decode_name(content: &str) -> Result<String> {
    let reply = format!(r#"{{"name": "{content}"}}"#);
    Schema::of::<Contact>().decode_as::<Contact>(&reply).map(|contact| contact.name)
}

#[test]
fn an_unknown_key_never_gives_way_to_a_default() {
    let schema = Schema::of::<Contact>();
    for entry in ["spam: true", "junk: 'yes'", "flags: ['spam']", "comment: 'true'", "spam: 1"] {
        let error = schema.decode(&format!("{{name: 'Ada', {entry}}}")).expect_err(entry);
        assert!(error.to_string().contains("only the keys name, is_spam"), "{error}");
    }
    for entry in ["confidence: 0.9", "spam: null", "is_spam: false, age: 3", "note: 'a real one'"] {
        assert!(schema.decode(&format!("{{name: 'Ada', {entry}}}")).is_ok(), "{entry}");
    }

    #[signature]
    struct Search {
        query: String,
        #[field(default = Some(0.5))]
        min_score: Option<f64>,
    }
    for reply in ["{query: 'a', confidence: 0.9}", "{query: 'a', threshold: null}"] {
        assert!(Schema::of::<Search>().decode(reply).is_err(), "{reply}");
    }
}

/// Pairs of spellings of one value, each with its format.
const SPELLINGS: [(&str, &str, &str); 6] = [
    ("uuid", "67e55044-10b1-426f-9247-bb680e5fe0c8", "67E55044-10B1-426F-9247-BB680E5FE0C8"),
    ("date-time", "2024-03-01T00:30:00+01:00", "2024-02-29T23:30:00.000Z"),
    ("date-time", "2024-01-01T00:00:00Z", "2023-12-31T19:00:00-05:00"),
    ("partial-date-time", "2024-01-01T10:00:00.50", "2024-01-01T10:00:00.5"),
    ("ipv6", "::1", "0:0:0:0:0:0:0:1"),
    ("uri", "https://example.com", "HTTPS://example.com:443/"),
];

#[test]
fn two_spellings_of_one_key_are_refused() {
    type Counts = BTreeMap<String, u8>;
    let decode = |a: &str, b: &str| {
        Schema::of::<Counts>().decode_as::<Counts>(&json!({ a: 1, b: 2 }).to_string())
    };
    for (_, first, second) in SPELLINGS {
        assert_eq!(decode(first, second).expect_err(first).kind(), ErrorKind::Decode);
    }
    assert!(decode(SPELLINGS[0].1, "67e5504410b1426f9247bb680e5fe0c8").is_err());
    assert_eq!(decode("2024-01-01T00:00:00Z", "2024-01-01T00:00:00+01:00").unwrap().len(), 2);
    assert_eq!(decode("2024-02-29", "2024-03-01").unwrap().len(), 2);
    assert_eq!(decode("Ada", "ada").unwrap().len(), 2);
}

#[test]
fn two_spellings_of_one_item_are_not_unique() {
    for (format, first, second) in SPELLINGS {
        let list_of = |id: Value| {
            Schema::from_json(json!({"items": {"properties": {"id": id}}, "uniqueItems": true}))
        };
        let reply = json!([{"id": first}, {"id": second}]).to_string();
        let formatted = list_of(json!({"type": "string", "format": format})).unwrap();
        assert!(formatted.decode(&reply).is_err(), "{reply}");
        assert_eq!(
            formatted.decode(&json!([{"id": second}]).to_string()).unwrap()[0]["id"],
            second
        );
        assert!(list_of(json!({"type": "string"})).unwrap().decode(&reply).is_ok(), "{reply}");
    }

    #[signature]
    struct Weights(#[field(unique)] Vec<f32>);
    assert!(Schema::of::<Weights>().decode("[0.1, 0.10000000001]").is_err());
}

#[test]
fn a_backslash_that_was_not_doubled_never_becomes_a_control_character() {
    for content in [
        r"C:\temp",
        r"d:\new",
        r"Saved in C:\temp today",
        r"Open D:\notes.txt first",
        r"C:\\Users\tom",
        r"\\nas\team",
        r".\test",
        r"src\table.rs",
        r"%APPDATA%\npm",
        r"\bword\b",
        r"$\rho + \tau$",
        r"a \neq b",
        r"$x \to y$",
        r"$\nu$",
        r"\textrm{kg}",
        r"\flat",
        r"caf\u0000e9",
        r"caf\u000e9",
    ] {
        assert!(decode_name(content).is_err(), "{content}");
        for reply in [format!(r#""{content}""#), format!(r#"["{content}"]"#)] {
            assert!(Schema::of::<Value>().decode(&reply).is_err(), "{reply}");
        }
        assert!(Schema::of::<String>().decode(&format!(r#""{content}""#)).is_err(), "{content}");
    }
    let section = r#"[[ ## paths ## ]] ["C:\temp"]"#;
    sig!(Find: query -> paths: Vec<String>);
    assert!(Schema::of::<FindOutput>().decode(section).is_err());
}

#[test]
fn real_tabs_and_line_breaks_are_kept() {
    for content in [
        r"Q:\nwhy\nA:\nbecause",
        r"Plan C:\nwait and see",
        r"a.txt\nb.txt",
        r"name\tage\r\nada\t36",
        r"if x:\n\treturn\n\tthen",
        r"costs $5\nnot more",
        r"C:\\temp\\new.txt",
        r"C:\\a.txt\nnext line",
        r"Regards\nada@example.com",
        r"C:\u0009emp",
    ] {
        let expected: String = serde_json::from_str(&format!(r#""{content}""#)).unwrap();
        assert_eq!(decode_name(content).expect(content), expected);
    }
}

#[test]
fn a_citation_is_not_a_list() {
    let numbers = Schema::of::<Vec<u32>>();
    for reply in [
        "Nobody knows [1, 2].",
        "Unknown.\n\n[1] Smith, 2020",
        "Unknown. Source: [4]",
        "It is [3](https://example.com).",
        "Use years[0] for that.",
        "I would give [] if I knew.",
        "[1999]\nOr rather, make it [1998].",
        r#"{"status": "failed", "ids": []}"#,
    ] {
        assert!(numbers.decode(reply).is_err(), "{reply}");
    }
    for reply in [
        "The answer is [3].",
        "Years: **[3]**",
        "Here:\n```json\n[3]\n```\n[Source: almanac]",
        r#"{"years": [3], "count": 1}"#,
        "<think>Hm.</think>[3]",
    ] {
        assert_eq!(numbers.decode(reply).expect(reply), json!([3]));
    }
    let cities = Schema::of::<Vec<String>>().decode(r#"["Oslo"], as the atlas [2] says"#);
    assert_eq!(cities.unwrap(), json!(["Oslo"]));
}

#[test]
fn reasoning_is_skipped_before_an_answer_of_any_type() {
    for reasoning in
        ["<|channel>thought\n[3]<channel|>", "analysisTry [3].assistantfinal", "[THINK][3][/THINK]"]
    {
        assert_eq!(Schema::of::<u8>().decode(&format!("{reasoning}4")).unwrap(), 4);
        assert_eq!(Schema::of::<Vec<u8>>().decode(&format!("{reasoning}[4]")).unwrap(), json!([4]));
    }
    let schema = Schema::of::<Contact>();
    for draft in ["Maybe {name: 'Bo'}[/THINK]", r#"Maybe {"name": ["Bo" </think>"#] {
        assert_eq!(schema.decode(&format!("{draft}{{name: 'Ada'}}")).unwrap()["name"], "Ada");
    }
    assert!(schema.decode("analysisMaybe {name: 'Bo'}").is_err());
    assert!(schema.decode(r#"So {"name": "a </think> {name: 'Bo'}"#).is_err());
}

#[tokio::test]
async fn a_tool_without_arguments_takes_none() {
    /// Tell the time.
    #[tool]
    fn now() -> u32 {
        12
    }
    let tool = now::tool();
    let context = dspy::testing::Scripted::new().context();
    assert_eq!(tool.parameters().json_schema()["properties"], json!({}));
    assert_eq!(
        serde_json::to_value(tool.parameters()).unwrap(),
        json!({"type": "object", "properties": {}, "required": [], "additionalProperties": false})
    );
    for arguments in ["", "{}"] {
        assert_eq!(tool.call(&context, arguments).await.unwrap(), 12);
    }
    for arguments in [r#"{"zone": "UTC"}"#, "[]"] {
        assert_eq!(tool.call(&context, arguments).await.unwrap_err().kind(), ErrorKind::Input);
    }
}
