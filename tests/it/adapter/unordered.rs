//! Equal maps and sets are written alike, and ordered ones keep their order.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use dspy::Demo;
use dspy::metrics::partial_match;
use dspy::prelude::*;
use dspy::serde::{Serialize, Serializer};
use dspy::testing::Scripted;
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use crate::common::answer;

fn letters<C: FromIterator<String>>() -> C {
    "hgfedcba".chars().map(String::from).collect()
}

fn numbered<C: FromIterator<(String, u8)>>() -> C {
    letters::<Vec<_>>().into_iter().zip(0..).collect()
}

const SORTED_LETTERS: &str = r#"["a","b","c","d","e","f","g","h"]"#;
const SORTED_ENTRIES: &str = r#""a":7,"b":6,"c":5,"d":4,"e":3,"f":2,"g":1,"h":0"#;

/// The value as a demo holds it.
fn written(value: impl Serialize) -> String {
    let side = BTreeMap::from([("value", value)]);
    Demo::new(&side, &side).unwrap().input["value"].to_string()
}

#[test]
fn hash_collections_are_sorted_wherever_they_are() {
    #[derive(Serialize)]
    #[serde(crate = "dspy::serde")]
    struct Flattened {
        z: u8,
        #[serde(flatten)]
        rest: HashMap<String, u8>,
        after: u8,
    }
    #[derive(Serialize)]
    #[serde(crate = "dspy::serde", tag = "type")]
    enum Tagged {
        Counts(HashMap<String, u8>),
    }
    struct ByIterator(HashSet<String>);
    impl Serialize for ByIterator {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(self.0.iter().map(|letter| letter.to_lowercase()))
        }
    }
    type OtherHasher = BuildHasherDefault<DefaultHasher>;

    assert_eq!(written(letters::<HashSet<_, OtherHasher>>()), SORTED_LETTERS);
    assert_eq!(written(ByIterator(letters())), SORTED_LETTERS);
    let nested = vec![Some(Arc::new(HashMap::from([(1, letters::<HashSet<_>>())])))];
    assert_eq!(written(nested), format!(r#"[{{"1":{SORTED_LETTERS}}}]"#));
    assert_eq!(written(HashSet::from([10, -1, 2, 33])), "[-1,2,10,33]");
    assert_eq!(
        written(Flattened { z: 1, rest: numbered(), after: 2 }),
        format!(r#"{{"z":1,{SORTED_ENTRIES},"after":2}}"#)
    );
    assert_eq!(
        written(Tagged::Counts(numbered())),
        format!(r#"{{"type":"Counts",{SORTED_ENTRIES}}}"#)
    );
}

#[test]
fn ordered_values_are_written_as_serde_json_writes_them() {
    #[derive(Serialize)]
    #[serde(crate = "dspy::serde")]
    enum Shape {
        Unit,
        Newtype(f32),
        Tuple(char, ()),
        Struct { z: i128, a: Option<u8> },
    }
    let value = (
        letters::<Vec<_>>(),
        letters::<IndexSet<_>>(),
        numbered::<IndexMap<_, _>>(),
        BTreeMap::from([(2, 0), (10, 0)]),
        vec![HashSet::from([2]), HashSet::from([1])],
        json!({"z": 1, "a": [2, 1]}),
        [Shape::Unit, Shape::Newtype(0.1), Shape::Tuple('é', ()), Shape::Struct { z: -1, a: None }],
    );
    assert_eq!(written(&value), serde_json::to_string(&value).unwrap());
}

#[tokio::test]
async fn equal_inputs_and_demos_share_a_cache_entry() {
    sig!(Pick: tags: HashSet<String>, counts: Vec<HashMap<String, u8>> -> answer);
    let input = || PickInput { tags: letters(), counts: vec![numbered()] };
    let model = Scripted::always(answer("a"));
    let cx = model.context().with_cache(Cache::memory());
    for _ in 0..5 {
        let pick = Predict::<Pick>::new().demo(input(), PickOutput { answer: "b".into() });
        pick.call(&cx, input()).await.unwrap();
    }
    assert_eq!(model.calls(), 1);
}

#[test]
fn partial_match_ignores_the_order_of_sets_but_not_of_lists() {
    let set = letters::<HashSet<_>>();
    assert!(partial_match(&set, &letters::<HashSet<_>>()).unwrap().passed());
    assert!(partial_match(&letters::<IndexSet<_>>(), &letters::<BTreeSet<_>>()).unwrap().passed());
    assert!(partial_match(&letters::<Value>(), &set).unwrap().passed());
    assert!(!partial_match(&[1, 2], &[2, 1]).unwrap().passed());

    let share = |label: &[u8], output: &[u8]| {
        let [label, output] = [label, output].map(HashSet::<&u8>::from_iter);
        partial_match(&label, &output).unwrap().value()
    };
    assert_eq!(share(&[1, 2, 3, 4], &[2, 3, 4]), 0.75);
    assert_eq!(share(&[2, 3, 4], &[1, 2, 3, 4]), 0.75);
    assert_eq!(share(&[1, 2, 3, 4], &[2, 3, 4, 5]), 0.75);

    let people = BTreeSet::from([
        BTreeMap::from([("age", 1), ("id", 9)]),
        BTreeMap::from([("age", 2), ("id", 8)]),
    ]);
    assert!(partial_match(&json!([{"id": 8}, {"id": 9}]), &people).unwrap().passed());
}

#[tokio::test]
async fn a_gate_knows_its_cases_in_a_baseline_written_in_hash_order() {
    sig!(Listed: tags: Vec<u8> -> answer);
    sig!(Hashed: tags: HashSet<u8> -> answer);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tags.json");
    let cx = Scripted::always(answer("a")).context();

    // A list is written as earlier releases wrote a set: in whichever order it has.
    let listed = |tags: [u8; 4]| ListedInput { tags: tags.into() };
    Gate::new("tags", |_: &Example<ListedInput, Vec<String>>, _: &ListedOutput| true)
        .case("named", listed([3, 1, 4, 2]), letters())
        .cases([Example::new(listed([8, 7, 5, 6]), letters())])
        .baseline(&path)
        .mode(dspy::eval::GateMode::Accept)
        .check(&cx, &Predict::<Listed>::new())
        .await
        .unwrap();

    let check = async |last: u8| {
        let hashed = |tags: [u8; 4]| HashedInput { tags: tags.into() };
        Gate::new("tags", |_: &Example<HashedInput, HashSet<String>>, _: &HashedOutput| true)
            .case("named", hashed([1, 2, 3, 4]), letters())
            .cases([Example::new(hashed([5, 6, 7, last]), letters())])
            .baseline(&path)
            .mode(dspy::eval::GateMode::Ci)
            .check(&cx, &Predict::<Hashed>::new())
            .await
    };
    assert!(check(8).await.unwrap().unguarded.is_empty());
    assert_eq!(check(9).await.unwrap_err().kind(), ErrorKind::Contract);
}
