//! Turns a page of the manual into a module's documentation, with links that work in rustdoc.

use std::io;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::LitStr;

/// `input` is the page's path in the calling crate. The module is named after the file.
pub fn page(input: TokenStream) -> syn::Result<TokenStream> {
    let path: LitStr = syn::parse2(input)?;
    let root = std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default();
    // A checkout without symbolic links lacks the pages, which must not fail a user's `cargo doc`.
    let text = read_page(&Path::new(&root).join(path.value()))
        .unwrap_or_else(|error| format!("`{}` could not be read: {error}", path.value()));
    let name = Ident::new(&module_name(&path.value()), path.span());
    Ok(quote! { #[doc = #text] pub mod #name {} })
}

fn read_page(path: &Path) -> io::Result<String> {
    let read_image = |name: &str| std::fs::read(path.with_file_name(name));
    with_rustdoc_links(&std::fs::read_to_string(path)?, read_image)
}

fn module_name(path: &str) -> String {
    let file = path.rsplit('/').next().unwrap_or(path);
    file.trim_end_matches(".md").replace('-', "_").to_lowercase()
}

/// Points links at the other pages' modules, and puts images into the page. A link to an example
/// keeps only its text, because rustdoc does not publish those files.
fn with_rustdoc_links(
    page: &str,
    read_image: impl Fn(&str) -> io::Result<Vec<u8>>,
) -> io::Result<String> {
    let mut written = String::new();
    let mut rest = page;
    while let Some((before, after)) = rest.split_once("](")
        && let Some((target, after)) = after.split_once(')')
    {
        let (file, anchor) = target.split_at(target.find('#').unwrap_or(target.len()));
        written += &if file.contains("://") {
            format!("{before}]({target})")
        } else if file.ends_with(".md") {
            format!("{before}](../{}/index.html{anchor})", module_name(file))
        } else if file.ends_with(".png") {
            let image = BASE64_STANDARD.encode(read_image(file)?);
            format!("{before}](data:image/png;base64,{image})")
        } else if file.ends_with(".rs")
            && let Some((start, label)) = before.rsplit_once('[')
        {
            format!("{start}{label}")
        } else {
            format!("{before}]({target})")
        };
        rest = after;
    }
    Ok(written + rest)
}

#[cfg(test)]
mod tests {
    use super::with_rustdoc_links;

    #[test]
    fn each_kind_of_link_is_rewritten_and_code_is_not() {
        for (page, wanted) in [
            ("See [it](durable-runs.md#pauses).", "See [it](../durable_runs/index.html#pauses)."),
            ("[Changes](../CHANGELOG.md)", "[Changes](../changelog/index.html)"),
            ("[a](#b) and [`c`](../examples/c.rs)", "[a](#b) and `c`"),
            ("![A chart](chart.png)", "![A chart](data:image/png;base64,UE5H)"),
            ("[a](https://example.com/a.md)", "[a](https://example.com/a.md)"),
            ("calls[0](input) and ](", "calls[0](input) and ]("),
        ] {
            assert_eq!(with_rustdoc_links(page, |_| Ok(b"PNG".into())).unwrap(), wanted);
        }
    }
}
