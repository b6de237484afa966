//! Charts as inline SVG.

use super::escape;

const WIDTH: f64 = 520.0;
const HEIGHT: f64 = 190.0;
/// The edges of the plot, inside the room left for labels.
const LEFT: f64 = 34.0;
const RIGHT: f64 = WIDTH - 14.0;
const TOP: f64 = 18.0;
const BOTTOM: f64 = HEIGHT - 22.0;

fn figure(caption: &str, shapes: &str) -> String {
    let caption = escape(caption);
    format!(
        "<figure><figcaption>{caption}</figcaption>\
         <svg viewBox=\"0 0 {WIDTH} {HEIGHT}\" role=\"img\" aria-label=\"{caption}\">{shapes}</svg>\
         </figure>\n"
    )
}

fn label(x: f64, y: f64, text: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}">{}</text>"#, escape(text))
}

fn height_of(share: f64) -> f64 {
    BOTTOM - share * (BOTTOM - TOP)
}

fn rule(y: f64) -> String {
    format!(r#"<path class="rule" d="M{LEFT} {y:.1}H{RIGHT}"/>"#)
}

/// A bar for each name and count.
pub(crate) fn bar_chart(caption: &str, bars: &[(String, usize)]) -> String {
    let tallest = bars.iter().map(|(_, count)| *count).max().unwrap_or(0).max(1) as f64;
    let step = (RIGHT - LEFT) / bars.len().max(1) as f64;
    let mut shapes = rule(BOTTOM);
    for (index, (name, count)) in bars.iter().enumerate() {
        let middle = LEFT + step * (index as f64 + 0.5);
        let top = height_of(*count as f64 / tallest);
        let x = middle - step * 0.4;
        let width = step * 0.8;
        let height = BOTTOM - top;
        shapes +=
            &format!(r#"<rect x="{x:.1}" y="{top:.1}" width="{width:.1}" height="{height:.1}"/>"#);
        shapes += &label(middle, HEIGHT - 6.0, name);
        if *count > 0 {
            shapes += &label(middle, top - 4.0, &count.to_string());
        }
    }
    figure(caption, &shapes)
}

/// An axis of scores from 0 to 1, against one of whole numbers.
struct Axes {
    first: usize,
    last: usize,
}

impl Axes {
    fn around<'p>(points: impl Iterator<Item = &'p (usize, f64)> + Clone) -> Self {
        let steps = points.map(|(step, _)| *step);
        Self { first: steps.clone().min().unwrap_or(0), last: steps.max().unwrap_or(0) }
    }

    fn x_of(&self, step: usize) -> f64 {
        LEFT + (RIGHT - LEFT) * (step - self.first) as f64 / (self.last - self.first).max(1) as f64
    }

    fn shapes(&self) -> String {
        let mut shapes = String::new();
        for score in [0.0, 0.25, 0.5, 0.75, 1.0] {
            shapes += &rule(height_of(score));
            shapes += &label(LEFT / 2.0, height_of(score) + 4.0, &score.to_string());
        }
        for step in [self.first, self.first.midpoint(self.last), self.last] {
            shapes += &label(self.x_of(step).min(RIGHT - 8.0), HEIGHT - 6.0, &step.to_string());
        }
        shapes
    }

    fn line(&self, class: &str, line: &[(usize, f64)]) -> String {
        // The first point goes in twice, so that a line of one point shows as a dot.
        let points = line.first().into_iter().chain(line);
        let points =
            points.map(|&(step, score)| format!("{:.1},{:.1} ", self.x_of(step), height_of(score)));
        format!(r#"<polyline class="{class}" points="{}"/>"#, points.collect::<String>())
    }
}

/// Lines through points of a step and a score from 0 to 1. The first line is the bold one.
pub(crate) fn line_chart(caption: &str, lines: &[Vec<(usize, f64)>]) -> String {
    let axes = Axes::around(lines.iter().flatten());
    let mut shapes = axes.shapes();
    for (index, line) in lines.iter().enumerate() {
        shapes += &axes.line(if index == 0 { "bold" } else { "faint" }, line);
    }
    figure(caption, &shapes)
}

/// A dot for each point, a ring around one of them, and a line through some of them.
#[cfg(feature = "optimize")]
pub(crate) fn scatter_chart(
    caption: &str,
    points: &[(usize, f64)],
    ringed: usize,
    line: &[(usize, f64)],
) -> String {
    let axes = Axes::around(points.iter());
    let mut shapes = axes.shapes() + &axes.line("faint", line);
    for (index, &(step, score)) in points.iter().enumerate() {
        let centre = format!(r#"cx="{:.1}" cy="{:.1}""#, axes.x_of(step), height_of(score));
        shapes += &format!(r#"<circle {centre} r="2.5"/>"#);
        if index == ringed {
            shapes += &format!(r#"<circle class="ring" {centre} r="6"/>"#);
        }
    }
    figure(caption, &shapes)
}
