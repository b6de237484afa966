//! The items that a signature becomes, in its long and short forms.

use dspy::prelude::*;
use dspy::serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;

use super::{
    Action, Classify, ClassifyInput, ClassifyOutput, Node, Sentiment, assert_wire, keys, schema,
};

#[test]
fn a_signature_has_a_name_an_instruction_and_two_structs() {
    assert_eq!(Classify::NAME, "Classify");
    assert_eq!(
        Classify::INSTRUCTION,
        "Classify the sentiment of a sentence.\n\n# Rules\n  - Be brief."
    );
    assert_eq!(Classify::PROMPT, None);
    let input = ClassifyInput::new("Fun!", 5);
    assert_wire(input.clone(), json!({"sentence": "Fun!", "language": "English", "limit": 5}));
    assert_eq!(input.with_language("French").language, "French");

    let output = schema::<ClassifyOutput>();
    assert_eq!(keys(&output["properties"]), ["sentiment", "confidence", "aside"]);
    assert_eq!(output["required"], json!(["sentiment", "confidence", "aside"]));
    assert_eq!(output["properties"]["aside"]["type"], json!(["string", "null"]));
    assert_eq!(output["properties"]["confidence"]["description"], "How sure the answer is.");
    assert_eq!(output.get("description"), None);
    assert_eq!(schema::<ClassifyInput>()["properties"]["language"]["default"], "English");
}

#[test]
fn doc_comments_of_every_form_are_text() {
    #[doc = concat!("From ", "a macro.")]
    /// And a line.
    #[signature]
    struct Joined {
        /**
         * # Not a title
         * Second line.
         */
        #[output]
        answer: String,
    }
    assert_eq!(Joined::INSTRUCTION, "From a macro.\nAnd a line.");
    let answer = &schema::<JoinedOutput>()["properties"]["answer"];
    assert_eq!(answer["description"], "# Not a title\nSecond line.");
}

#[test]
fn the_short_form_matches_the_long_one() {
    sig! {
        /// Answer briefly.
        pub(crate) Qa: question, context: Vec<String> -> answer,
        /// From one to five.
        #[field(min = 1, max = 5)] r#type: u8,
    }
    assert_eq!(Qa::INSTRUCTION, "Answer briefly.");
    assert_wire(QaInput::new("Why?", vec![]), json!({"question": "Why?", "context": []}));
    let rating = &schema::<QaOutput>()["properties"]["type"];
    assert_eq!(
        (&rating["maximum"], &rating["description"]),
        (&json!(5), &json!("From one to five."))
    );
}

#[test]
fn a_prompt_names_inputs_by_their_wire_names() {
    #[signature(prompt = "{{{full_text}}} in {r} words: {full_text}")]
    #[serde(rename_all = "camelCase")]
    struct Summarize {
        #[input]
        full_text: String,
        #[input]
        #[serde(rename = "words")]
        r: u8,
        #[output]
        summary: String,
    }
    assert_eq!(Summarize::PROMPT, Some("{{{fullText}}} in {words} words: {fullText}"));
}

#[test]
fn each_side_takes_the_generics_it_uses() {
    #[signature]
    struct Extract<T, const MOST: usize>
    where
        T: Clone,
    {
        #[input]
        text: String,
        #[output(max_len = MOST, default)]
        items: Vec<T>,
        #[output]
        mood: Sentiment,
    }
    #[signature(check = is_short)]
    struct Page<K: Ord, V> {
        entries: BTreeMap<K, V>,
    }
    #[signature]
    struct Book<T> {
        pages: Vec<Page<u8, T>>,
    }
    fn is_short<K: Ord, V>(page: &Page<K, V>) -> Result<(), String> {
        if page.entries.len() < 10 { Ok(()) } else { Err("too long".into()) }
    }
    #[signature]
    enum Outcome<T> {
        Found(T),
        Missing,
    }

    assert_eq!(ExtractInput::new("a").text, "a");
    let output = schema::<<Extract<Node, 3> as Signature>::Output>();
    assert_eq!(output["properties"]["items"]["maxItems"], 3);
    assert_eq!(output["properties"]["items"]["default"], json!([]));
    assert_eq!(schema::<Book<bool>>()["required"], json!(["pages"]));
    assert_wire(Page { entries: BTreeMap::from([(1, true)]) }, json!({"entries": {"1": true}}));
    assert_eq!(schema::<Page<u8, bool>>()["required"], json!(["entries"]));
    assert_wire(Outcome::<Node>::Missing, json!({"_type": "Missing"}));
}

#[test]
fn standard_traits_behave_as_derived() {
    #[signature]
    struct Pair(Sentiment, u8);
    let node = Node { value: "a".into(), children: vec![] };
    assert_eq!(format!("{node:?}"), r#"Node { value: "a", children: [] }"#);
    assert_eq!(
        format!("{:?} {:?}", Pair(Sentiment::Neutral, 1), Action::Ignore),
        "Pair(Neutral, 1) Ignore"
    );
    assert_ne!(Pair(Sentiment::Neutral, 1), Pair(Sentiment::Neutral, 2));
    assert_ne!(Action::Ignore, Action::Expand(Box::new(node)));
}

#[test]
fn derives_are_merged_or_left_out() {
    #[signature(no_derive(PartialEq))]
    #[derive(Debug, Default, Serialize)]
    struct Loose {
        value: u8,
    }
    impl PartialEq for Loose {
        fn eq(&self, _: &Self) -> bool {
            true
        }
    }
    assert_eq!(Loose::default(), Loose { value: 1 });
}

#[test]
fn fields_that_cfg_turns_off_are_gone() {
    #[signature]
    struct Gated {
        #[cfg(not(test))]
        #[input]
        never: Missing,
        #[cfg_attr(test, input(default = 2))]
        level: u8,
        #[output]
        answer: String,
    }
    assert_wire(<Gated as Signature>::Input::new(), json!({"level": 2}));
}

#[test]
fn other_macros_can_write_signatures() {
    macro_rules! rating {
        ($name:ident, $field:ident: $ty:ty, $most:expr, $text:literal) => {
            #[doc = $text]
            #[signature]
            struct $name {
                #[input(default = $text)]
                $field: String,
                #[output(max = $most)]
                stars: $ty,
            }
        };
    }
    rating!(Rate, review: Option<u8>, 5, "Rate it.");
    assert_eq!((Rate::INSTRUCTION, RateInput::new().review.as_str()), ("Rate it.", "Rate it."));
    assert_eq!(schema::<RateOutput>()["properties"]["stars"]["maximum"], 5);
}
