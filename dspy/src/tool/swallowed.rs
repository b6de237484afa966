//! Finds an argument that ended up inside another one's text.
//!
//! Some models write their calls as XML, which their server turns into JSON. If the model closes
//! one argument with the wrong tag, the server takes the arguments after it for more of its text.
//! The call then fits its schema, but would store the markup and leave those arguments out.

use serde_json::{Map, Value};

use crate::record::Failure;
use crate::schema::Schema;

/// The fault in `arguments`, which are JSON that fits `parameters`, if they have this one.
pub(super) fn swallowed_argument(parameters: &Schema, arguments: &str) -> Option<Failure> {
    if !arguments.contains('<') {
        return None;
    }
    let given: Map<String, Value> = serde_json::from_str(arguments).ok()?;
    let names = parameters.graph().fields().iter().map(|field| &field.name);
    let mut omitted = names.filter(|name| given.get(*name).is_none_or(Value::is_null));
    omitted.find_map(|omitted| {
        let (holder, _) = given.iter().find(|(name, value)| {
            value.as_str().is_some_and(|text| begins_argument(text, name, omitted))
        })?;
        let found =
            format!("markup for the argument `{omitted}`, which has to be given on its own");
        Some(Failure { path: holder.clone(), ..Failure::new("only its own text", found) })
    })
}

/// Whether the text of the argument `holder` goes on to begin the argument `next`.
fn begins_argument(text: &str, holder: &str, next: &str) -> bool {
    let tags = [format!(r#"<parameter name="{next}">"#), format!("<parameter={next}>")];
    if tags.iter().any(|tag| text.contains(tag)) {
        return true;
    }
    // A plain tag could be part of a document, unless it follows an end tag that nothing opened.
    text.split_once(&format!("</{holder}>")).is_some_and(|(before, after)| {
        !before.contains(&format!("<{holder}"))
            && after.trim_start().starts_with(&format!("<{next}>"))
    })
}
