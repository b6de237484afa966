//! Notices a value that runs on, as a small model's can until the token limit.
//!
//! The limits are not in the grammar: there they would close the value, and a cut-off string or
//! list would pass for a whole one. The reply is stopped instead.

use serde_json::Value;

const STRING_CHARACTERS: usize = 2048;
const LIST_ITEMS: usize = 64;
const NUMBER_CHARACTERS: usize = 48;
/// After this many significant digits in a fraction, more of them cannot change an `f64` or turn
/// the number into an integer. Ending it there loses nothing.
const FRACTION_DIGITS: usize = 20;

/// Follows the JSON of a reply, which the grammar keeps well formed.
pub(super) struct RunawayGuard {
    max_characters: usize,
    max_items: usize,
    /// The items so far in each open list, and `None` for each open object.
    open: Vec<Option<usize>>,
    place: Place,
    exceeded: bool,
}

#[derive(Clone, Copy)]
enum Place {
    Between,
    String { characters: usize },
    Escape { characters: usize, bytes_left: u8 },
    Number { characters: usize, part: NumberPart },
}

#[derive(Clone, Copy)]
enum NumberPart {
    Whole,
    Fraction { significant_digits: usize },
    Exponent,
}

impl NumberPart {
    fn after(self, byte: u8) -> Self {
        match (self, byte) {
            (_, b'.') => Self::Fraction { significant_digits: 0 },
            (_, b'e' | b'E') => Self::Exponent,
            (Self::Fraction { significant_digits: 0 }, b'0') => self,
            (Self::Fraction { significant_digits }, _) => {
                Self::Fraction { significant_digits: significant_digits + 1 }
            }
            _ => self,
        }
    }
}

impl RunawayGuard {
    /// A length that the schema itself names is never out of bounds, and neither is any string or
    /// list when the caller has set a token limit.
    pub fn new(schema: &Value, has_token_limit: bool) -> Self {
        let bound = |default: usize, least, most| {
            if has_token_limit {
                return usize::MAX;
            }
            largest(schema, most).max(largest(schema, least).saturating_add(default))
        };
        Self {
            max_characters: bound(STRING_CHARACTERS, "minLength", "maxLength"),
            max_items: bound(LIST_ITEMS, "minItems", "maxItems"),
            open: Vec::new(),
            place: Place::Between,
            exceeded: false,
        }
    }

    pub fn exceeded(&self) -> bool {
        self.exceeded
    }

    pub fn fraction_is_full(&self) -> bool {
        let Place::Number { part, .. } = self.place else { return false };
        matches!(part, NumberPart::Fraction { significant_digits: FRACTION_DIGITS.. })
    }

    /// Whether a number is being written, and has no point or exponent so far.
    pub fn in_whole_number(&self) -> bool {
        matches!(self.place, Place::Number { part: NumberPart::Whole, .. })
    }

    pub fn read(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.place = self.after(byte);
            self.exceeded |= match self.place {
                Place::Between => {
                    matches!(self.open.last(), Some(&Some(items)) if items > self.max_items)
                }
                Place::String { characters } => characters > self.max_characters,
                Place::Escape { .. } => false,
                Place::Number { characters, .. } => characters > NUMBER_CHARACTERS,
            };
        }
    }

    fn after(&mut self, byte: u8) -> Place {
        match (self.place, byte) {
            (Place::String { .. }, b'"') => Place::Between,
            (Place::String { characters }, b'\\') => Place::Escape { characters, bytes_left: 1 },
            (Place::String { characters }, _) => {
                let starts_character = byte & 0xC0 != 0x80;
                Place::String { characters: characters + usize::from(starts_character) }
            }
            (Place::Escape { characters, .. }, b'u') => Place::Escape { characters, bytes_left: 4 },
            (Place::Escape { characters, bytes_left }, _) => match bytes_left - 1 {
                0 => Place::String { characters: characters + 1 },
                bytes_left => Place::Escape { characters, bytes_left },
            },
            (
                Place::Number { characters, part },
                b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-',
            ) => Place::Number { characters: characters + 1, part: part.after(byte) },
            (_, b'0'..=b'9') => Place::Number { characters: 1, part: NumberPart::Whole },
            (_, b'"') => Place::String { characters: 0 },
            _ => {
                match (byte, self.open.last_mut()) {
                    (b'[', _) => self.open.push(Some(1)),
                    (b'{', _) => self.open.push(None),
                    (b']' | b'}', _) => drop(self.open.pop()),
                    (b',', Some(Some(items))) => *items += 1,
                    _ => {}
                }
                Place::Between
            }
        }
    }
}

/// The largest value of `keyword` anywhere in the schema, or zero.
fn largest(schema: &Value, keyword: &str) -> usize {
    let own =
        schema[keyword].as_u64().map_or(0, |length| usize::try_from(length).unwrap_or(usize::MAX));
    let members = schema.as_object().into_iter().flat_map(|object| object.values());
    let children = members.chain(schema.as_array().into_iter().flatten());
    children.map(|child| largest(child, keyword)).fold(own, usize::max)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn after(schema: &Value, reply: &str) -> RunawayGuard {
        let mut guard = RunawayGuard::new(schema, false);
        guard.read(reply.as_bytes());
        guard
    }

    #[test]
    fn values_are_in_bounds_up_to_the_limit_and_no_further() {
        let mut random = fastrand::Rng::with_seed(1);
        let any = json!({});
        for extra in [0, 1].repeat(20) {
            let mut character = || random.choice(['a', ',', '"', '\\', '[', 'é', '\u{1}', '7']);
            let text: String = (1..STRING_CHARACTERS + extra).filter_map(|_| character()).collect();
            let reply = json!({"text": format!("a{text}")}).to_string();
            assert_eq!(after(&any, &reply).exceeded(), extra > 0);
            let list = vec![json!({"a": [1.5, "],"], "b": true}); LIST_ITEMS + extra];
            assert_eq!(after(&any, &json!([list]).to_string()).exceeded(), extra > 0);
            assert_eq!(after(&any, &"1".repeat(NUMBER_CHARACTERS + extra)).exceeded(), extra > 0);
        }
    }

    #[test]
    fn the_schemas_own_lengths_raise_the_bounds() {
        let schema = json!({"properties": {"list": {"maxItems": 100}}});
        assert!(!after(&schema, &json!(vec![0; 100]).to_string()).exceeded());
    }

    #[test]
    fn a_fraction_is_full_only_when_more_digits_cannot_change_its_value() {
        let is_full = |number: &str| after(&json!({}), number).fraction_is_full();
        let threes = "3".repeat(FRACTION_DIGITS);
        assert!(is_full(&format!("[0.{threes}")));
        assert!(!is_full(&format!("[0.{}", "0".repeat(40))));
        assert!(!is_full(&format!("[0.{}3", "0".repeat(30))));
        assert!(!is_full(&format!("[{threes}.0")));
        assert!(!is_full(&format!("[0.{threes}e1")));
        assert!(!is_full(&format!("[\"0.{threes}")));
    }
}
