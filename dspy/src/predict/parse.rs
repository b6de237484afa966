//! Reads `"question, context: list[str] -> answer: int"` into two JSON Schemas.

use serde_json::{Map, Value, json};

use crate::schema::{HISTORY_KEYWORD, MEDIA_KEYWORD};

const MAX_NESTING: usize = 20;

type Result<T> = std::result::Result<T, String>;

pub(super) fn signature(text: &str) -> Result<(Value, Value)> {
    let mut parser = Parser { rest: text, depth: 0 };
    let inputs =
        if parser.rest.trim_start().starts_with("->") { Map::new() } else { parser.fields()? };
    parser.expect("->")?;
    let outputs = parser.fields()?;
    if !parser.rest.trim().is_empty() {
        return Err(parser.expected("a comma or the end"));
    }
    if let Some(name) = outputs.keys().find(|name| inputs.contains_key(*name)) {
        return Err(format!("`{name}` is both an input and an output"));
    }
    let object = |fields: Map<String, Value>| json!({ "type": "object", "required": fields.keys().collect::<Vec<_>>(), "properties": fields });
    Ok((object(inputs), object(outputs)))
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} at `{}`", &rest[..rest.floor_char_boundary(30)]),
        }
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest.trim_start();
        let (taken, rest) = rest.split_at(rest.find(|c| !keep(c)).unwrap_or(rest.len()));
        self.rest = rest;
        taken
    }

    fn word(&mut self, what: &str) -> Result<&'a str> {
        if !self.rest.trim_start().starts_with(|c: char| c.is_alphabetic() || c == '_') {
            return Err(self.expected(what));
        }
        Ok(self.take_while(|c| c.is_alphanumeric() || c == '_'))
    }

    fn separated<T>(
        &mut self,
        separator: &str,
        item: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn fields(&mut self) -> Result<Map<String, Value>> {
        let field = |this: &mut Self| {
            let name = this.word("a field's name")?;
            Ok((name, if this.eat(":") { this.union()? } else { json!({ "type": "string" }) }))
        };
        let mut fields = Map::new();
        for (name, schema) in self.separated(",", field)? {
            if name == "_type" {
                return Err("`_type` is kept for telling union members apart".into());
            }
            if fields.insert(name.into(), schema).is_some() {
                return Err(format!("there are two fields named `{name}`"));
            }
        }
        Ok(fields)
    }

    fn union(&mut self) -> Result<Value> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(format!("types nest more than {MAX_NESTING} levels deep"));
        }
        let mut members = self.separated("|", Self::single)?;
        self.depth -= 1;
        Ok(if members.len() == 1 { members.remove(0) } else { json!({ "anyOf": members }) })
    }

    fn single(&mut self) -> Result<Value> {
        if self.eat("...") {
            return Ok(Value::Null);
        }
        let name = self.word("a type")?;
        let mut arguments = Vec::new();
        if self.eat("[") {
            arguments =
                self.separated(",", if name == "Literal" { Self::literal } else { Self::union })?;
            self.expect("]")?;
        }
        Ok(match (name, &arguments[..]) {
            ("str", []) => json!({ "type": "string" }),
            ("int", []) => json!({ "type": "integer" }),
            ("float", []) => json!({ "type": "number" }),
            ("bool", []) => json!({ "type": "boolean" }),
            ("None", []) => json!({ "type": "null" }),
            ("Any", []) => json!({}),
            ("list" | "List", []) => json!({ "type": "array" }),
            ("dict" | "Dict", []) => json!({ "type": "object" }),
            ("list" | "List", [item]) | ("tuple" | "Tuple", [item, Value::Null]) => {
                json!({ "type": "array", "items": item })
            }
            ("set" | "Set", [item]) => {
                json!({ "type": "array", "items": item, "uniqueItems": true })
            }
            ("dict" | "Dict", [key, value])
                if key["type"] == "string" || key.get("enum").is_some() =>
            {
                json!({ "type": "object", "propertyNames": key, "additionalProperties": value })
            }
            ("dict" | "Dict", [key, value]) if key["type"] == "integer" => {
                json!({ "type": "object", "patternProperties": { "^-?[0-9]+$": value } })
            }
            ("tuple" | "Tuple", [_, ..]) => json!({ "type": "array", "prefixItems": arguments }),
            ("Optional", [inner]) => json!({ "anyOf": [inner, { "type": "null" }] }),
            ("Union", [_, ..]) => json!({ "anyOf": arguments }),
            ("Literal", [_, ..]) => json!({ "enum": arguments }),
            ("Image" | "Document" | "Audio", []) => json!({ MEDIA_KEYWORD: name }),
            ("History", []) => json!({ HISTORY_KEYWORD: true }),
            _ => {
                let known = "str, int, float, bool, list[T], dict[str, T], tuple[A, B], Optional[T] or Literal['a', 'b']";
                return Err(format!(
                    "`{name}` with {} arguments is not a type; use {known}",
                    arguments.len()
                ));
            }
        })
    }

    fn literal(&mut self) -> Result<Value> {
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) {
            let (text, rest) =
                self.rest.split_once(quote).ok_or_else(|| self.expected("a closing quote"))?;
            self.rest = rest;
            return Ok(text.into());
        }
        match self.take_while(|c| c.is_alphanumeric() || c == '-') {
            "True" => Ok(true.into()),
            "False" => Ok(false.into()),
            "None" => Ok(Value::Null),
            other => other
                .parse::<i64>()
                .map(Value::from)
                .map_err(|_| format!("a literal needs quotes, as in '{other}'")),
        }
    }
}
