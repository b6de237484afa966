//! Sorts a signature's fields into inputs and outputs.

use crate::errors::{Errors, nearest};
use proc_macro2::Ident;
use syn::{Attribute, Data, DeriveInput, Field, Fields, Meta};

#[derive(Default)]
pub struct Sides {
    pub inputs: Vec<Field>,
    pub outputs: Vec<Field>,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Input,
    Output,
}

/// The fields with their marks rewritten to `#[field]`, or `None` when no field is marked.
pub fn split(item: &mut DeriveInput, errors: &mut Errors) -> Option<Sides> {
    // Another derive's helper attribute may well look like one of ours.
    let may_correct = crate::attrs::entries(&item.attrs, "derive")
        .iter()
        .all(|meta| crate::contract::is_known_derive(meta.path()));
    if may_correct {
        for field in crate::attrs::fields_mut(&mut item.data) {
            field.attrs.iter_mut().for_each(|attr| correct(attr, errors));
        }
    }
    let Data::Struct(data) = &mut item.data else { return None };
    let Fields::Named(fields) = &mut data.fields else { return None };

    let before = errors.count();
    let marks: Vec<Option<Side>> = fields.named.iter_mut().map(|f| take_mark(f, errors)).collect();
    let mut side = marks.iter().flatten().next().copied()?;
    let mut sides = Sides::default();
    for (field, mark) in fields.named.iter().zip(&marks) {
        if let (None, Some(name)) = (mark, &field.ident) {
            errors.at(
                name,
                format!(
                    "`{name}` is neither an input nor an output; mark it `#[input]` or `#[output]`"
                ),
            );
        }
        // An unmarked field most likely belongs with the one above, or is the missing output.
        let is_missing_output = side == Side::Input && !marks.contains(&Some(Side::Output));
        side = mark.unwrap_or(if is_missing_output { Side::Output } else { side });
        match side {
            Side::Input => sides.inputs.push(field.clone()),
            Side::Output => sides.outputs.push(field.clone()),
        }
    }
    if sides.outputs.is_empty() && errors.count() == before {
        let name = &item.ident;
        errors.at(
            name,
            format!("`{name}` has no output; add a field such as `#[output] answer: String`"),
        );
    }
    Some(sides)
}

fn take_mark(field: &mut Field, errors: &mut Errors) -> Option<Side> {
    let mut mark = None;
    for attr in &mut field.attrs {
        let side = match attr.path() {
            path if path.is_ident("input") => Side::Input,
            path if path.is_ident("output") => Side::Output,
            _ => continue,
        };
        if *mark.get_or_insert(side) != side {
            errors.at(&attr, "a field is an input or an output, not both; remove one mark");
        }
        rename(attr, "field");
    }
    mark
}

/// Reports and repairs a misspelt `#[input]`, `#[output]` or `#[field]`.
fn correct(attr: &mut Attribute, errors: &mut Errors) {
    let Some(written) = attr.path().get_ident() else { return };
    if let Some(meant) = nearest(&written.to_string(), ["input", "output", "field"])
        && written != meant
    {
        errors.at(written, format!("unknown attribute `{written}`; did you mean `{meant}`?"));
        rename(attr, meant);
    }
}

fn rename(attr: &mut Attribute, name: &str) {
    let path = match &mut attr.meta {
        Meta::Path(path) => path,
        Meta::List(list) => &mut list.path,
        Meta::NameValue(pair) => &mut pair.path,
    };
    *path = Ident::new(name, crate::types::ends(&path).0).into();
}
