//! The parts of a self-contained page: escaping, the shell and charts.

mod chart;

#[cfg(feature = "optimize")]
pub(crate) use chart::scatter_chart;
pub(crate) use chart::{bar_chart, line_chart};

/// Makes text safe between tags and in a quoted attribute.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            '\'' => escaped.push_str("&#39;"),
            c => escaped.push(c),
        }
    }
    escaped
}

/// A whole page around `body`, which is HTML. It may load nothing and run no script.
pub(crate) fn page(title: &str, body: &str) -> String {
    let title = escape(title);
    let style = include_str!("style.css");
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<h1>{title}</h1>
{body}
</body>
</html>
"#
    )
}

/// A row of cards, each with a name and a figure.
pub(crate) fn cards<'a>(figures: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let cards = figures.into_iter().map(|(name, figure)| {
        format!("<div><dt>{}</dt><dd>{}</dd></div>", escape(name), escape(&figure))
    });
    format!("<dl class=\"cards\">{}</dl>\n", cards.collect::<String>())
}
