//! Values as Python and NumPy print them, which is how pandas writes a list to a CSV file:
//! `['red' 'blue']`, `[1. 2.5]`, or `{'tags': array(['red'], dtype=object)}`.

use crate::schema::MAX_DEPTH;

/// The same value as JSON, or `None` if the text is not one that Python or NumPy prints. That
/// includes a long array that NumPy cut short with `...`.
pub(super) fn to_json(text: &str) -> Option<String> {
    // Text that is JSON already keeps JSON's escapes, which differ from Python's.
    if serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() {
        return Some(text.into());
    }
    let mut parser = Parser { rest: text, json: String::with_capacity(text.len()) };
    parser.value(0)?;
    parser.rest.trim().is_empty().then_some(parser.json)
}

/// Reads what follows a backslash, if it is an escape that Python's `repr` writes.
fn unescape(characters: &mut std::str::Chars) -> Option<char> {
    let width = match characters.next()? {
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        escaped @ ('\\' | '\'' | '"') => return Some(escaped),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        _ => return None,
    };
    let code = (0..width).try_fold(0, |code, _| Some(code * 16 + characters.next()?.to_digit(16)?));
    char::from_u32(code?)
}

struct Parser<'t> {
    rest: &'t str,
    json: String,
}

impl<'t> Parser<'t> {
    fn eat(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.trim_start().strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    fn expect(&mut self, token: &str) -> Option<()> {
        self.eat(token).then_some(())
    }

    fn take(&mut self, len: usize) -> &'t str {
        let (taken, rest) = self.rest.split_at(len);
        self.rest = rest;
        taken
    }

    fn value(&mut self, depth: usize) -> Option<()> {
        self.rest = self.rest.trim_start();
        match self.rest.chars().next()? {
            _ if depth > MAX_DEPTH => None,
            '[' => self.list(depth),
            '{' => self.dict(depth),
            quote @ ('\'' | '"') => self.string(quote),
            _ => self.word(depth),
        }
    }

    fn list(&mut self, depth: usize) -> Option<()> {
        self.expect("[")?;
        self.json.push('[');
        let mut uses_commas = None;
        while !self.eat("]") {
            if !self.json.ends_with('[') {
                let has_space = self.rest.starts_with(char::is_whitespace);
                let has_comma = self.eat(",");
                // A list that has commas between only some items was typed, and has a mistake.
                if *uses_commas.get_or_insert(has_comma) != has_comma || !(has_comma || has_space) {
                    return None;
                }
                self.json.push(',');
            }
            self.value(depth + 1)?;
        }
        self.json.push(']');
        Some(())
    }

    fn dict(&mut self, depth: usize) -> Option<()> {
        self.expect("{")?;
        self.json.push('{');
        while !self.eat("}") {
            if !self.json.ends_with('{') {
                self.expect(",")?;
                self.json.push(',');
            }
            self.value(depth + 1)?;
            self.expect(":")?;
            self.json.push(':');
            self.value(depth + 1)?;
        }
        self.json.push('}');
        Some(())
    }

    fn string(&mut self, quote: char) -> Option<()> {
        let mut characters = self.rest.chars();
        characters.next();
        let mut text = String::new();
        loop {
            match characters.next()? {
                '\\' => text.push(unescape(&mut characters)?),
                character if character == quote => break,
                character => text.push(character),
            }
        }
        self.rest = characters.as_str();
        self.json.push_str(&serde_json::to_string(&text).ok()?);
        Some(())
    }

    /// A number, a constant, or a call such as `np.float64(0.5)` or `array([1], dtype=int32)`.
    fn word(&mut self, depth: usize) -> Option<()> {
        let ends_word = |c: char| !c.is_ascii_alphanumeric() && !"._+-".contains(c);
        let word = self.take(self.rest.find(ends_word)?);
        if word == "array" || word.starts_with("np.") && self.rest.starts_with('(') {
            self.expect("(")?;
            self.value(depth + 1)?;
            if self.eat(",") {
                self.expect("dtype=")?;
                self.take(self.rest.find(')')?);
            }
            return self.expect(")");
        }
        match word {
            "True" | "np.True_" => self.json.push_str("true"),
            "False" | "np.False_" => self.json.push_str("false"),
            "None" | "nan" => self.json.push_str("null"),
            _ => {
                word.parse::<f64>().ok().filter(|number| number.is_finite())?;
                self.json.push_str(&word.trim_end_matches('.').replace(".e", "e"));
            }
        }
        Some(())
    }
}
