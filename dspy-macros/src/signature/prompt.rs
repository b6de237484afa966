//! Checks a prompt template against the inputs, and rewrites its placeholders to wire names.

use crate::contract::WireField;
use crate::errors::{Errors, list, nearest};
use syn::LitStr;
use syn::ext::IdentExt;

pub fn compile(
    template: &LitStr,
    inputs: &[WireField],
    outputs: &[WireField],
    errors: &mut Errors,
) -> String {
    let text = template.value();
    let pieces = match pieces(&text) {
        Ok(pieces) => pieces,
        Err(message) => {
            errors.at(template, message);
            return text;
        }
    };

    let names: Vec<String> = inputs.iter().map(|input| input.ident.unraw().to_string()).collect();
    let mut used = vec![false; inputs.len()];
    let mut compiled = String::new();
    let mut unknown = Vec::new();
    for piece in pieces {
        match piece {
            Piece::Text(text) => compiled.push_str(text),
            Piece::Placeholder(name) => match names.iter().position(|known| known == name) {
                Some(at) => {
                    used[at] = true;
                    compiled.extend(["{", inputs[at].name.as_deref().unwrap_or_default(), "}"]);
                }
                None if unknown.contains(&name) => {}
                None => unknown.push(name),
            },
        }
    }

    for name in unknown {
        let renamed = inputs.iter().position(|input| input.name.as_deref() == Some(name));
        let meant = renamed.map(|at| names[at].as_str());
        let advice = if outputs.iter().any(|output| output.ident.unraw() == name) {
            "it is an output, which the model has yet to write; remove it".to_owned()
        } else if let Some(meant) =
            meant.or_else(|| nearest(name, names.iter().map(String::as_str)))
        {
            // The input is unused only because of the misspelling.
            used.iter_mut().zip(&names).for_each(|(used, name)| *used |= name == meant);
            format!("did you mean `{{{meant}}}`?")
        } else if names.is_empty() {
            "add it as an `#[input]`, or write `{{` and `}}` for literal braces".to_owned()
        } else {
            // Any unused input may be the one that was meant.
            used.fill(true);
            format!("the inputs are {}; write `{{{{` and `}}}}` for literal braces", list(&names))
        };
        errors.at(template, format!("`{{{name}}}` is not an input; {advice}"));
    }
    for ((input, name), used) in inputs.iter().zip(&names).zip(used) {
        let message = match &input.name {
            None => "a prompt cannot name a flattened input; remove `#[serde(flatten)]`".to_owned(),
            Some(wire) if wire.contains(['{', '}']) => {
                "a prompt cannot name an input with braces in its JSON name; rename it".to_owned()
            }
            Some(_) if used => continue,
            Some(_) => format!(
                "the model would never see `{name}`; add `{{{name}}}` to the prompt, or remove the input"
            ),
        };
        errors.at(&input.ident, message);
    }
    compiled
}

enum Piece<'a> {
    /// Literal text, with its braces still doubled.
    Text(&'a str),
    Placeholder(&'a str),
}

fn pieces(mut rest: &str) -> Result<Vec<Piece<'_>>, &'static str> {
    let mut pieces = Vec::new();
    while let Some(at) = rest.find(['{', '}']) {
        let (text, tail) = rest.split_at(at);
        pieces.push(Piece::Text(text));
        if tail.starts_with("{{") || tail.starts_with("}}") {
            pieces.push(Piece::Text(&tail[..2]));
            rest = &tail[2..];
        } else if let Some(open) = tail.strip_prefix('{') {
            let (name, after) =
                open.split_once('}').filter(|(name, _)| !name.contains('{')).ok_or(
                    "the prompt has a `{` that is never closed; write `{{` for a literal brace",
                )?;
            pieces.push(Piece::Placeholder(name));
            rest = after;
        } else {
            return Err("the prompt has a `}` that closes nothing; write `}}` for a literal brace");
        }
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}
