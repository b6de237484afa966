//! The keywords of objects and maps.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    ANY, Compiler, Keywords, ONE_OF_KEYWORD, QUOTES_KEYWORD, ROOT, SchemaFault, scalar, strings,
    text,
};
use crate::schema::node::{Field, Id, Kind, Map, Object, Origin, Others, Unmodelled};

impl Compiler<'_> {
    pub(super) fn object(&mut self, id: Id, keywords: &Keywords) -> Result<Kind, SchemaFault> {
        let is_derived = self.origin == Origin::Derived;
        let len = scalar::length(keywords, "minProperties", "maxProperties")?;
        let required = strings(keywords.get("required"));
        let properties = match keywords.get("properties") {
            Some(Value::Object(properties)) => Some(properties),
            Some(other) => {
                return Err(SchemaFault(format!("`properties` takes an object, not {other}")));
            }
            None => None,
        };
        // An empty `properties` at the top is how a tool says that it has no arguments. Further
        // down, it is how many generators write an object with free keys.
        let properties = properties.filter(|fields| !fields.is_empty() || is_derived || id == ROOT);
        let has_fields = properties.is_some() || !required.is_empty();

        let mut others = keywords.get("additionalProperties");
        if is_derived {
            // schemars writes this keyword for a struct with a flattened enum.
            others = others.or(keywords.get("unevaluatedProperties"));
        } else if others.is_none() {
            self.leave_unmodelled(id, keywords, &["unevaluatedProperties"]);
        }
        let mut key_schema = json!({ "type": "string" });
        let patterns = keywords.get("patternProperties").and_then(Value::as_object);
        match (&patterns.into_iter().flatten().collect::<Vec<_>>()[..], others) {
            ([], _) => {}
            (&[(pattern, value)], None | Some(Value::Bool(false))) if !has_fields => {
                key_schema["pattern"] = pattern.as_str().into();
                others = Some(value);
            }
            _ => {
                self.leave_unmodelled(id, keywords, &["patternProperties", "additionalProperties"]);
                others = Some(&Value::Bool(true));
            }
        }
        let is_closed = others == Some(&Value::Bool(false));
        let other_values = others.filter(|_| !is_closed).map(|schema| self.node(schema));
        if !has_fields && !is_closed {
            key_schema["allOf"] = keywords.get("propertyNames").into_iter().cloned().collect();
            let key = self.node(&key_schema);
            return Ok(Kind::Map(Map { key, value: other_values.unwrap_or(ANY), len }));
        }

        self.leave_unmodelled(id, keywords, &["propertyNames"]);
        let no_properties = Keywords::new();
        let fields = self.fields(properties.unwrap_or(&no_properties), &required, others);
        // A constraint that is not modelled may be about a key that is not a field.
        let needs_every_key = self.has_unmodelled_schema(id);
        let others = match other_values {
            Some(values) => Others::Kept(values),
            None if is_closed => Others::Refused,
            None if needs_every_key => Others::Kept(ANY),
            None => Others::Dropped,
        };
        Ok(Kind::Object(Object { len, ..Object::new(fields, others) }))
    }

    fn has_unmodelled_schema(&self, id: Id) -> bool {
        let unmodelled = &self.nodes[id].unmodelled;
        unmodelled.iter().any(|constraint| matches!(constraint, Unmodelled::Schema(_)))
    }

    /// A name that is required but has no schema of its own is held to that of the `others`.
    fn fields(
        &mut self,
        properties: &Keywords,
        required: &[String],
        others: Option<&Value>,
    ) -> Vec<Field> {
        let is_required: HashSet<_> = required.iter().collect();
        let mut seen: HashSet<_> = properties.keys().collect();
        let undeclared = required.iter().filter(|name| seen.insert(name));
        let undeclared = undeclared.map(|name| (name, others.unwrap_or(&Value::Bool(true))));
        let fields = properties.iter().chain(undeclared).map(|(name, schema)| Field {
            name: name.clone(),
            label: format!("{}:", Value::from(name.as_str())),
            node: self.node(schema),
            required: is_required.contains(name),
            default: schema.get("default").cloned(),
            quotes: schema[QUOTES_KEYWORD].as_str().map(str::to_owned),
            one_of: schema[ONE_OF_KEYWORD].as_str().map(str::to_owned),
            description: schema.as_object().and_then(|keywords| text(keywords, "description")),
            aliases: strings(schema.get("x-aliases")),
        });
        fields.collect()
    }
}
