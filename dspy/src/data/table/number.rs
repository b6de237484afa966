//! Numbers as spreadsheets show them: `1,234.5`, `1.234,5`, `1 234,5`.

/// What stands before a number's fraction. The other mark may then group thousands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

impl DecimalMark {
    pub(super) const BOTH: [Self; 2] = [Self::Point, Self::Comma];
}

/// The number with a point and no grouping, if the text is one under this mark.
pub(super) fn read(text: &str, mark: DecimalMark) -> Option<String> {
    let (point, grouping) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let sign = if text.starts_with(['-', '−']) { "-" } else { "" };
    let unsigned = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
    let (mantissa, exponent) =
        unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once(point).unwrap_or((mantissa, ""));
    let separator = whole.chars().find(|c| !c.is_ascii_digit());
    let whole = match separator {
        None => whole.into(),
        Some(separator)
            if exponent.is_empty()
                && (separator == grouping || " '’\u{A0}\u{202F}".contains(separator)) =>
        {
            ungrouped(whole, separator)?
        }
        Some(_) => return None,
    };
    let is_number = is_digits(fraction)
        && whole.len() + fraction.len() > 0
        && (exponent.is_empty() || exponent[1..].parse::<i32>().is_ok());
    let point = if fraction.is_empty() { "" } else { "." };
    is_number.then(|| [sign, &whole, point, fraction, exponent].concat())
}

/// The digits of `1,234,567`, or of India's `12,34,567`.
fn ungrouped(whole: &str, separator: char) -> Option<String> {
    let groups: Vec<_> = whole.split(separator).collect();
    let [first, middle @ .., last] = &groups[..] else { return None };
    let has_width = |width| {
        (1..=width).contains(&first.len()) && middle.iter().all(|group| group.len() == width)
    };
    let digits = groups.concat();
    (is_digits(&digits)
        && !first.starts_with('0')
        && last.len() == 3
        && (has_width(3) || has_width(2)))
    .then_some(digits)
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The mark, if the text is a number under only one of them.
pub(super) fn evident_mark(text: &str) -> Option<DecimalMark> {
    if !text.contains(['.', ',']) {
        return None;
    }
    match DecimalMark::BOTH.map(|mark| read(text, mark).is_some()) {
        [true, false] => Some(DecimalMark::Point),
        [false, true] => Some(DecimalMark::Comma),
        _ => None,
    }
}
