//! Lists as NumPy prints them, which is how pandas and Hugging Face write an array to a CSV file:
//! `['red' 'blue']`, `[1. 2.5]`, or `{'tags': array(['red'], dtype=object)}`.

use crate::schema::MAX_DEPTH;

/// The same value as a Python literal, or `None` if the text is not one that NumPy prints. That
/// includes a long array that it cut short with `...`.
pub(super) fn to_literal(text: &str) -> Option<String> {
    let mut parser = Parser { rest: text, literal: String::with_capacity(text.len()) };
    parser.value(0)?;
    parser.rest.trim().is_empty().then_some(parser.literal)
}

struct Parser<'t> {
    rest: &'t str,
    literal: String,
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
        self.literal.push('[');
        let mut uses_commas = None;
        while !self.eat("]") {
            if !self.literal.ends_with('[') {
                let has_space = self.rest.starts_with(char::is_whitespace);
                let has_comma = self.eat(",");
                // A list that has commas between only some items was typed, and has a mistake.
                if *uses_commas.get_or_insert(has_comma) != has_comma || !(has_comma || has_space) {
                    return None;
                }
                self.literal.push(',');
            }
            self.value(depth + 1)?;
        }
        self.literal.push(']');
        Some(())
    }

    fn dict(&mut self, depth: usize) -> Option<()> {
        self.expect("{")?;
        self.literal.push('{');
        while !self.eat("}") {
            if !self.literal.ends_with('{') {
                self.expect(",")?;
                self.literal.push(',');
            }
            self.value(depth + 1)?;
            self.expect(":")?;
            self.literal.push(':');
            self.value(depth + 1)?;
        }
        self.literal.push('}');
        Some(())
    }

    fn string(&mut self, quote: char) -> Option<()> {
        let mut characters = self.rest.char_indices().skip(1);
        loop {
            match characters.next()? {
                (_, '\\') => drop(characters.next()),
                (end, character) if character == quote => {
                    let string = self.take(end + 1);
                    self.literal.push_str(string);
                    return Some(());
                }
                _ => {}
            }
        }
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
            "True" | "np.True_" => self.literal.push_str("true"),
            "False" | "np.False_" => self.literal.push_str("false"),
            "None" | "nan" => self.literal.push_str("null"),
            _ => {
                word.parse::<f64>().ok().filter(|number| number.is_finite())?;
                self.literal.push_str(&word.trim_end_matches('.').replace(".e", "e"));
            }
        }
        Some(())
    }
}
