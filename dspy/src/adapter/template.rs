use serde_json::{Map, Value};

/// Fills `{field}` placeholders in one pass, so braces in an input stay text. The macro has
/// checked the template.
pub(super) fn fill(mut template: &str, fields: &Map<String, Value>) -> String {
    let mut text = String::new();
    while let Some(at) = template.find(['{', '}']) {
        let (plain, rest) = template.split_at(at);
        text.push_str(plain);
        let is_escape = rest.starts_with("{{") || rest.starts_with("}}");
        let placeholder = rest.strip_prefix('{').and_then(|inside| inside.split_once('}'));
        if let Some((name, after)) = placeholder.filter(|_| !is_escape) {
            match fields.get(name) {
                Some(Value::String(value)) => text.push_str(value),
                Some(value) => text.push_str(&value.to_string()),
                None => {}
            }
            template = after;
        } else {
            text.push_str(&rest[..1]);
            template = if is_escape { &rest[2..] } else { &rest[1..] };
        }
    }
    text + template
}
