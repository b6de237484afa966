use serde_json::{Map, Value};

/// Fills `{field}` placeholders in one pass, so braces in an input stay text. The macro has
/// checked the template.
pub(super) fn fill(mut template: &str, fields: &Map<String, Value>) -> String {
    let mut text = String::new();
    while let Some(at) = template.find(['{', '}']) {
        let (plain, rest) = template.split_at(at);
        text.push_str(plain);
        let is_escape = rest.starts_with("{{") || rest.starts_with("}}");
        template =
            match rest.strip_prefix('{').filter(|_| !is_escape).and_then(|it| it.split_once('}')) {
                Some((name, after)) => {
                    match fields.get(name) {
                        Some(Value::String(value)) => text.push_str(value),
                        Some(value) => text.push_str(&value.to_string()),
                        None => {}
                    }
                    after
                }
                None => {
                    text.push_str(&rest[..1]);
                    &rest[1 + usize::from(is_escape)..]
                }
            };
    }
    text + template
}
