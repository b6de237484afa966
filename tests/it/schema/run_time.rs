//! Schemas that are given as JSON. With or without the validator, no invalid value is accepted.

use std::path::{Path, PathBuf};

use dspy::prelude::*;
use serde_json::{Value, json};

use super::{needs_validator, same};

/// Checks that a schema takes one value as it is and refuses another.
#[track_caller]
fn tells_apart(schema: &Value, valid: &Value, invalid: &Value) {
    let compiled = match Schema::from_json(schema.clone()) {
        Err(error) if needs_validator(&error) => return,
        compiled => compiled.unwrap(),
    };
    let decoded = compiled.decode(&valid.to_string());
    assert!(decoded.as_ref().is_ok_and(|value| same(value, valid)), "{schema}: {decoded:?}");
    let decoded = compiled.decode(&invalid.to_string());
    assert!(decoded.as_ref().is_err_and(|error| error.kind() == ErrorKind::Decode), "{schema}");
}

#[test]
fn every_keyword_is_checked_or_the_schema_is_refused() {
    let int = json!({"type": "integer"});
    let cases = json!([
        [{"not": {"const": 1}}, 2, 1],
        [{"type": "string", "pattern": "^(?!a)"}, "b", "a"],
        [{"type": "string", "pattern": "^\\d$"}, "3", "٣"],
        [{"contains": {"const": 1}, "type": "array"}, [2, 1], [2]],
        [{"prefixItems": [int], "items": {"type": "boolean"}}, [1, true], [1, 2]],
        [{"items": [int, int], "uniqueItems": true}, [1, 2], [1, 1]],
        [{"type": "integer", "minimum": 0, "exclusiveMinimum": true}, 1, 0],
        [{"allOf": [{"multipleOf": 2}, {"multipleOf": 3}]}, 6, 4],
        [{"oneOf": [{"minimum": 2}, int]}, 1, 3],
        [{"type": "string", "anyOf": [{"minLength": 1}, {"type": "null"}]}, "a", null],
        [{"properties": {"a": int}, "dependentRequired": {"a": ["b"]}}, {"a": 1, "b": 2}, {"a": 1}],
        [{"properties": {"a": int}, "dependencies": {"a": ["b"]}}, {"a": 1, "b": 2}, {"a": 1}],
        [{"properties": {"a": int}, "patternProperties": {"^x": int}}, {"x": 1}, {"x": true}],
        [{"properties": {"a": int, "bb": int}, "propertyNames": {"maxLength": 1}}, {"a": 1}, {"bb": 1}],
        [{"required": ["a"], "additionalProperties": int}, {"a": 1}, {"a": true}],
        [{"properties": {"_type": {"const": "A"}}, "required": ["_type"]}, {"_type": "A"}, {"_type": "B"}],
        [
            {"allOf": [{"properties": {"a": int}, "additionalProperties": false}, {"properties": {"b": int}}]},
            {"a": 1},
            {"a": 1, "b": 2},
        ],
        [
            {"properties": {"a": int}, "if": {"properties": {"a": {"const": 1}}}, "then": {"required": ["b"]}},
            {"a": 1, "b": 2},
            {"a": 1},
        ],
        [{"$ref": "#n", "$defs": {"n": {"$anchor": "n", "type": "boolean"}}}, true, 1],
    ]);
    for case in cases.as_array().unwrap() {
        tells_apart(&case[0], &case[1], &case[2]);
    }
}

#[test]
fn a_one_of_whose_members_cannot_overlap_needs_no_validator() {
    let member = |kind: &str| json!({"type": "object", "properties": {"kind": {"const": kind}}, "required": ["kind"]});
    for members in [
        json!([member("a"), member("b")]),
        json!([{"const": "a"}, {"const": "b"}, {"type": "integer"}, {"type": "null"}]),
    ] {
        let schema = Schema::from_json(json!({"oneOf": members})).unwrap();
        assert!(!schema.compact().contains("exactly one"), "{schema:?}");
    }
}

#[test]
fn another_document_is_never_read() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("schema.json");
    std::fs::write(&file, "true").unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/schema.json", listener.local_addr().unwrap());
    for target in [format!("file://{}", file.display()), url.clone()] {
        let error = Schema::from_json(json!({"$ref": target})).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Schema);
    }
    assert!(Schema::from_json(json!({"$schema": url, "type": "integer"})).is_ok());
    assert!(listener.accept().is_err());
}

#[cfg(feature = "jsonschema")]
#[test]
fn the_validator_judges_the_repaired_value_and_the_model_is_told_its_rules() {
    let schema = Schema::from_json(json!({
        "properties": {
            "card": {"type": "integer", "not": {"$ref": "#/$defs/Blocked"}},
            "gift": {"type": "boolean", "default": false},
            "note": {"type": "string"},
        },
        "dependentRequired": {"gift": ["note"]},
        "$defs": {"Blocked": {"const": 13}},
    }))
    .unwrap();
    // The default of `gift` is filled in only where the value stays valid.
    assert_eq!(schema.decode("Sure: {card: '7'}").unwrap(), json!({"card": 7}));
    assert_eq!(schema.decode("{note: 'a'}").unwrap(), json!({"gift": false, "note": "a"}));
    assert_eq!(schema.decode("{card: '13'}").unwrap_err().failures()[0].path, "card");

    let sent = serde_json::to_value(&schema).unwrap();
    for shown in [&schema.compact(), sent["description"].as_str().unwrap()] {
        assert!(shown.contains(r#"{"dependentRequired":{"gift":["note"]}}"#), "{shown}");
        assert!(shown.contains(r#"card: must also fit the JSON Schema {"not""#), "{shown}");
        assert!(shown.contains(r#"#/$defs/Blocked is {"const":13}"#), "{shown}");
    }
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn json_files(folder: PathBuf) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        paths.filter(|path| path.extension() == Some("json".as_ref())).collect();
    files.sort();
    files
}

/// Whether `decoded` is `written` with no change but fields that were filled in.
fn is_unrepaired(written: &Value, decoded: &Value) -> bool {
    match (written, decoded) {
        (Value::Object(written), Value::Object(decoded)) => written
            .iter()
            .all(|(key, value)| decoded.get(key).is_some_and(|other| is_unrepaired(value, other))),
        (Value::Array(written), Value::Array(decoded)) => {
            written.len() == decoded.len()
                && written.iter().zip(decoded).all(|(a, b)| is_unrepaired(a, b))
        }
        _ => same(written, decoded),
    }
}

#[test]
#[ignore = "needs the JSON Schema Test Suite in DSPY_TEST_DATA"]
fn no_invalid_instance_of_the_official_suite_is_accepted() {
    let folder = PathBuf::from(std::env::var("DSPY_TEST_DATA").unwrap()).join("json-schema");
    let mut counts = std::collections::BTreeMap::<&str, usize>::new();
    let mut count = |outcome| *counts.entry(outcome).or_default() += 1;
    let mut wrong = Vec::new();
    for file in json_files(folder) {
        for group in read_json(&file).as_array().unwrap() {
            let schema = match Schema::from_json(group["schema"].clone()) {
                Ok(schema) => schema,
                Err(error) => {
                    println!("refused: {}: {error}", group["description"]);
                    count("schemas refused");
                    continue;
                }
            };
            count("schemas usable");
            for test in group["tests"].as_array().unwrap() {
                let written = &test["data"];
                match (test["valid"] == true, schema.decode(&written.to_string())) {
                    (true, Ok(_)) => count("valid, accepted"),
                    (true, Err(_)) => {
                        println!("valid but refused: {written} for {}", group["schema"]);
                        count("valid, refused");
                    }
                    (false, Err(_)) => count("invalid, refused"),
                    (false, Ok(decoded)) if is_unrepaired(written, &decoded) => {
                        wrong.push(format!("{written} for {}", group["schema"]));
                    }
                    (false, Ok(decoded)) => {
                        println!("repaired: {written} to {decoded} for {}", group["schema"]);
                        count("invalid, repaired");
                    }
                }
            }
        }
    }
    println!("{counts:#?}");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(counts["invalid, refused"] > 200);
}

#[cfg(feature = "jsonschema")]
#[test]
#[ignore = "needs OpenAI's API description in DSPY_TEST_DATA"]
fn the_schemas_of_a_real_api_are_usable() {
    let folder = PathBuf::from(std::env::var("DSPY_TEST_DATA").unwrap());
    let api = read_json(&folder.join("specs/openai-openapi.json"));
    let all = api["components"]["schemas"].as_object().unwrap();
    let mut refused = Vec::new();
    for name in all.keys() {
        let mut used = serde_json::Map::new();
        let mut pending = vec![name.clone()];
        while let Some(name) = pending.pop() {
            if let Some(schema) = all.get(&name).filter(|_| !used.contains_key(&name)) {
                let text = schema.to_string();
                let references = text.split("\"#/components/schemas/").skip(1);
                pending
                    .extend(references.map(|rest| rest.split(['"', '/']).next().unwrap().into()));
                used.insert(name, schema.clone());
            }
        }
        let reference = format!("#/components/schemas/{name}");
        let schema = json!({"$ref": reference, "components": {"schemas": used}});
        refused.extend(Schema::from_json(schema).err().map(|error| format!("{name}: {error}")));
    }
    println!("{} of {} refused\n{}", refused.len(), all.len(), refused.join("\n"));
    assert!(refused.len() * 100 <= all.len());
}
