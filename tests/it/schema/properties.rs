use std::collections::BTreeMap;

use dspy::prelude::*;
use fastrand::Rng;

#[signature]
enum Colour {
    Red,
    DarkRed,
}

#[signature]
struct Point {
    x: f64,
    y: f32,
}

#[signature]
enum Action {
    Move(Point),
    Say { text: String },
    Shout { text: String },
    Sequence { steps: Vec<Action> },
    Wait,
}

#[signature]
struct Sample {
    text: String,
    maybe: Option<String>,
    unsigned: u64,
    signed: i64,
    colour: Option<Colour>,
    action: Action,
    pair: (bool, char),
    by_name: BTreeMap<String, Vec<String>>,
    by_number: BTreeMap<i32, Colour>,
    free: serde_json::Value,
}

/// Text made of everything that the reader gives a meaning to.
fn text(rng: &mut Rng, most: usize) -> String {
    const PIECES: &[&str] = &[
        "\"",
        "'",
        "“",
        "”",
        "‘",
        "\\",
        "\\u",
        "d83d",
        "{",
        "}",
        "[",
        "]",
        "(",
        ")",
        ",",
        ":",
        " ",
        // Doubled, because one of these between two words could be the backslash of a path.
        "\n\n",
        "\t\t",
        "//",
        "/*",
        "#",
        "```",
        "<think>",
        "</think>",
        "[[ ## text ## ]]",
        "[[ ##",
        "<text>",
        "</text>",
        "<action>",
        "null",
        "None",
        "true",
        "1",
        "-0.5e3",
        "text",
        "_type",
        "properties",
        "type",
        "string",
        "...",
        "é",
        "🚀",
        // Hex digits right after it would be refused, as a code point that slipped out of its escape.
        "\u{0};",
        "\u{feff}",
        "\u{a0}",
        "{\"text\":",
        "\"\"\"",
    ];
    (0..rng.usize(..=most)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect()
}

fn action(rng: &mut Rng) -> Action {
    let finite = |rng: &mut Rng| {
        std::iter::repeat_with(|| f64::from_bits(rng.u64(..))).find(|number| number.is_finite())
    };
    match rng.u8(..5) {
        0 => Action::Move(Point { x: finite(rng).unwrap(), y: rng.f32() }),
        1 => Action::Say { text: text(rng, 6) },
        2 => Action::Shout { text: text(rng, 6) },
        3 => Action::Sequence { steps: (0..rng.u8(..3)).map(|_| action(rng)).collect() },
        _ => Action::Wait,
    }
}

fn sample(rng: &mut Rng) -> Sample {
    Sample {
        text: text(rng, 8),
        maybe: rng.bool().then(|| text(rng, 1)),
        unsigned: rng.u64(..),
        signed: rng.i64(..),
        colour: [None, Some(Colour::Red), Some(Colour::DarkRed)][rng.usize(..3)],
        action: action(rng),
        pair: (rng.bool(), rng.char(..)),
        by_name: (0..rng.u8(..3))
            .map(|_| (text(rng, 2), vec![text(rng, 3); rng.usize(..3)]))
            .collect(),
        by_number: (0..rng.u8(..3)).map(|_| (rng.i32(..), Colour::Red)).collect(),
        free: serde_json::json!({ text(rng, 2): [text(rng, 2), rng.i64(..), null] }),
    }
}

fn json(rng: &mut Rng, value: &Sample) -> String {
    if rng.bool() { serde_json::to_string(value) } else { serde_json::to_string_pretty(value) }
        .unwrap()
}

#[test]
fn any_value_decodes_to_itself() {
    let schema = Schema::of::<Sample>();
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let value = sample(&mut rng);
        let reply = json(&mut rng, &value);
        assert_eq!(schema.decode_as::<Sample>(&reply).unwrap(), value, "{reply}");
    }
}

#[test]
fn no_prefix_of_a_reply_decodes() {
    let schemas = [Schema::of::<Sample>(), Schema::of::<Action>(), Schema::of::<Vec<Action>>()];
    let mut rng = Rng::with_seed(2);
    for _ in 0..60 {
        let value = sample(&mut rng);
        let actions = serde_json::to_string(&[action(&mut rng), action(&mut rng)]).unwrap();
        let replies =
            [json(&mut rng, &value), serde_json::to_string(&value.action).unwrap(), actions];
        for (schema, reply) in schemas.iter().zip(replies) {
            let preamble = ["", "Here it is:\n```json\n"][rng.usize(..2)];
            for (end, _) in reply.char_indices() {
                let cut = format!("{preamble}{}", &reply[..end]);
                assert!(schema.decode(&cut).is_err(), "{cut}");
            }
        }
    }
}

#[test]
fn any_text_gives_an_error_or_a_value_that_fits() {
    sig!(Short: question -> text, action: Option<Action>);
    let schemas = [
        Schema::of::<Sample>(),
        Schema::of::<ShortOutput>(),
        Schema::of::<Vec<String>>(),
        Schema::of::<serde_json::Value>(),
        Schema::of::<Colour>(),
    ];
    let mut rng = Rng::with_seed(3);
    let mut decoded = 0;
    for _ in 0..5000 {
        let value = sample(&mut rng);
        let mut reply = if rng.bool() { json(&mut rng, &value) } else { text(&mut rng, 25) };
        reply.insert_str(reply.floor_char_boundary(rng.usize(..=reply.len())), &text(&mut rng, 2));
        for schema in &schemas {
            if let Ok(value) = schema.decode(&reply) {
                assert_eq!(schema.decode(&value.to_string()).ok(), Some(value), "{reply}");
                decoded += 1;
            }
        }
    }
    assert!(decoded > 1000);
}
