//! Tools for searching and counting text.

use std::collections::{HashMap, HashSet};

use regex::{Regex, RegexBuilder};

use crate::toolset;

/// Bounds the time that a model's pattern can take for each byte of text.
const LARGEST_REGEX: usize = 2 << 20;
const TOP_WORDS: usize = 5;
const SHORTEST_TOP_WORD: usize = 3;

/// Tools that search, count and sort a text: `text_grep`, `text_wc`, `text_rg`,
/// `text_extract_lines`, `text_filter_lines`, `text_unique_lines`, `text_sort_lines` and
/// `text_summarize_text`.
///
/// They use no shell and no files. Patterns have the syntax of the `regex` crate, and run in
/// linear time.
#[derive(Debug, Clone, Copy, Default)]
pub struct TextToolset;

#[toolset(name = "text")]
impl TextToolset {
    /// Find the lines that match a regular expression, or count them.
    #[tool]
    fn grep(
        &self,
        text: &str,
        pattern: &str,
        #[field(default = true)] ignore_case: bool,
        #[field(default)] count_only: bool,
    ) -> Result<String, String> {
        let regex = regex(pattern, ignore_case)?;
        let lines: Vec<_> = text.lines().filter(|line| regex.is_match(line)).collect();
        Ok(match lines.len() {
            count if count_only => format!("Found {count} matches for pattern '{pattern}'"),
            0 => no_matches(pattern),
            _ => lines.join("\n"),
        })
    }

    /// Count lines, words and characters.
    #[tool]
    fn wc(
        &self,
        text: &str,
        #[field(default)] lines_only: bool,
        #[field(default)] words_only: bool,
        #[field(default)] chars_only: bool,
    ) -> String {
        let counts = counts(text);
        let only = [lines_only, words_only, chars_only].iter().position(|only| *only);
        only.map_or_else(|| counts.join(", "), |at| counts[at].clone())
    }

    /// Find the lines that match a case-sensitive regular expression.
    #[tool]
    fn rg(
        &self,
        text: &str,
        pattern: &str,
        /// Lines to show before and after each match.
        #[field(default)]
        context: usize,
    ) -> Result<String, String> {
        let regex = regex(pattern, false)?;
        let lines: Vec<_> = text.lines().collect();
        let mut shown = Vec::new();
        let mut next = 0;
        for (at, _) in lines.iter().enumerate().filter(|(_, line)| regex.is_match(line)) {
            let start = at.saturating_sub(context).max(next);
            if context > 0 && start > next && !shown.is_empty() {
                shown.push("--");
            }
            next = at.saturating_add(context).min(lines.len() - 1) + 1;
            shown.extend(&lines[start..next]);
        }
        Ok(if shown.is_empty() { no_matches(pattern) } else { shown.join("\n") })
    }

    /// Give a range of lines. The first line is 1.
    #[tool]
    fn extract_lines(
        &self,
        text: &str,
        start_line: i64,
        /// Included. Without it, only `start_line` is given.
        #[field(default)]
        end_line: Option<i64>,
    ) -> String {
        let first = start_line.max(1);
        let range = first..=end_line.unwrap_or(first);
        let lines = text.lines().zip(1..).filter(|(_, number)| range.contains(number));
        lines.map(|(line, _)| line).collect::<Vec<_>>().join("\n")
    }

    /// Keep the lines that match a regular expression, ignoring case, or those that do not.
    #[tool]
    fn filter_lines(
        &self,
        text: &str,
        pattern: &str,
        #[field(default)] invert: bool,
    ) -> Result<String, String> {
        let regex = regex(pattern, true)?;
        let lines: Vec<_> = text.lines().filter(|line| regex.is_match(line) != invert).collect();
        Ok(lines.join("\n"))
    }

    /// Remove repeated lines.
    #[tool]
    fn unique_lines(
        &self,
        text: &str,
        /// If false, the lines are sorted.
        #[field(default = true)]
        preserve_order: bool,
    ) -> String {
        let mut seen = HashSet::new();
        let mut lines: Vec<_> = text.lines().filter(|line| seen.insert(*line)).collect();
        if !preserve_order {
            lines.sort_unstable();
        }
        terminated(&lines)
    }

    /// Sort the lines.
    #[tool]
    fn sort_lines(
        &self,
        text: &str,
        #[field(default)] reverse: bool,
        /// Sort by the number that each line starts with.
        #[field(default)]
        numeric: bool,
    ) -> String {
        let mut lines: Vec<_> = text.lines().collect();
        if numeric {
            let mut keyed: Vec<_> =
                lines.iter().map(|line| (leading_number(line), *line)).collect();
            keyed.sort_by(|a, b| a.0.total_cmp(&b.0));
            lines = keyed.into_iter().map(|(_, line)| line).collect();
        } else {
            lines.sort_unstable();
        }
        if reverse {
            lines.reverse();
        }
        terminated(&lines)
    }

    /// Give a text's counts, averages and most frequent words.
    #[tool]
    fn summarize_text(&self, text: &str) -> String {
        let word_letters = text.split_whitespace().map(|word| word.chars().count()).sum();
        let average = |sum: usize, count: usize| sum as f64 / count.max(1) as f64;
        let mut lines = Vec::from(counts(text));
        lines.extend([
            format!(
                "Average line length: {:.2}",
                average(text.chars().count(), text.lines().count())
            ),
            format!(
                "Average word length: {:.2}",
                average(word_letters, text.split_whitespace().count())
            ),
        ]);
        let top = top_words(text);
        if !top.is_empty() {
            lines.push("Most frequent words:".into());
            lines.extend(top.iter().map(|(word, count)| format!("  {word}: {count}")));
        }
        format!("Text Summary:\n  {}", lines.join("\n  "))
    }
}

fn regex(pattern: &str, ignore_case: bool) -> Result<Regex, String> {
    let regex =
        RegexBuilder::new(pattern).case_insensitive(ignore_case).size_limit(LARGEST_REGEX).build();
    regex.map_err(|error| format!("the pattern cannot be used: {error}"))
}

fn no_matches(pattern: &str) -> String {
    format!("No matches found for pattern '{pattern}'")
}

fn counts(text: &str) -> [String; 3] {
    [
        format!("Lines: {}", text.lines().count()),
        format!("Words: {}", text.split_whitespace().count()),
        format!("Characters: {}", text.chars().count()),
    ]
}

fn terminated(lines: &[&str]) -> String {
    lines.iter().flat_map(|line| [*line, "\n"]).collect()
}

/// Zero where the line starts with no number.
fn leading_number(line: &str) -> f64 {
    static NUMBER: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| {
        Regex::new(r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?").expect("a valid pattern")
    });
    NUMBER.find(line.trim_start()).and_then(|number| number.as_str().parse().ok()).unwrap_or(0.0)
}

/// Most frequent first, and among equals the one that came first.
fn top_words(text: &str) -> Vec<(String, usize)> {
    let mut counts: HashMap<String, (usize, usize)> = HashMap::new();
    for (at, word) in text.split_whitespace().enumerate() {
        let letters = word.chars().filter(|c| c.is_alphanumeric() || *c == '_');
        let word = String::from_iter(letters).to_lowercase();
        if word.chars().count() >= SHORTEST_TOP_WORD {
            counts.entry(word).or_insert((0, at)).0 += 1;
        }
    }
    let mut words: Vec<_> = counts.into_iter().collect();
    words.sort_unstable_by_key(|(_, (count, first))| (std::cmp::Reverse(*count), *first));
    words.into_iter().take(TOP_WORDS).map(|(word, (count, _))| (word, count)).collect()
}
