//! Dates as tools write them: `2026/3/4`, `04.03.2026`, `March 4, 2026 1:30 PM`, `1772582400000`.

use crate::schema::node::{Kind, Text};
use crate::schema::read::excerpt;

const MONTHS: &str =
    "january february march april may june july august september october november december";

/// Which comes first in a date that ends with its year.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateOrder {
    /// `31/12/2026`
    DayFirst,
    /// `12/31/2026`
    MonthFirst,
}

pub(super) struct Date<'t> {
    text: &'t str,
    year: u32,
    /// The month and the day, or perhaps the day and the month if `is_ordered` is false.
    numbers: [u32; 2],
    is_ordered: bool,
    time: &'t str,
}

impl<'t> Date<'t> {
    /// Reads a date with a year of four digits. Two would leave the century open.
    pub fn parse(text: &'t str) -> Option<Self> {
        let (date, time) = match text.find(':') {
            Some(colon) => text.split_at(text[..colon].rfind([' ', 'T', 't'])?),
            None => (text, " "),
        };
        let parts: Vec<_> =
            date.split(['-', '/', '.', ',', ' ']).filter(|part| !part.is_empty()).collect();
        let (year, numbers, is_ordered) = match parts[..] {
            [year, month, day] if year.len() == 4 && number(year).is_some() => {
                (year, [number(month).or_else(|| named_month(month))?, number(day)?], true)
            }
            [first, second, year] => match (named_month(first), named_month(second)) {
                (Some(month), _) => (year, [month, number(second)?], true),
                (_, Some(month)) => (year, [month, number(first)?], true),
                _ => (year, [number(first)?, number(second)?], false),
            },
            _ => return None,
        };
        let year = number(year).filter(|_| year.len() == 4)?;
        Some(Self { text, year, numbers, is_ordered, time: &time[1..] })
    }

    pub fn evident_order(&self) -> Option<DateOrder> {
        match self.numbers {
            _ if self.is_ordered => None,
            [13..=31, 1..=12] => Some(DateOrder::DayFirst),
            [1..=12, 13..=31] => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    /// The ISO 8601 form, or `None` if the text has more or less than the type holds.
    pub fn to_iso(
        &self,
        order: Option<DateOrder>,
        has_time: bool,
    ) -> Result<Option<String>, String> {
        if self.evident_order().zip(order).is_some_and(|(evident, order)| evident != order) {
            return Err(format!(
                "{:?} is not in the `date_order` that was set; correct one of them",
                excerpt(self.text)
            ));
        }
        let [first, second] = self.numbers;
        let (month, day) = match self.evident_order().or(order) {
            _ if self.is_ordered || first == second => (first, second),
            Some(DateOrder::MonthFirst) => (first, second),
            Some(DateOrder::DayFirst) => (second, first),
            None if first > 12 || second > 12 => return Ok(None),
            None => {
                return Err(format!(
                    "{:?} may have its day or its month first; say which with \
                     `Loader::new().date_order(DateOrder::DayFirst)` or `DateOrder::MonthFirst`",
                    excerpt(self.text)
                ));
            }
        };
        let date = format!("{:04}-{month:02}-{day:02}", self.year);
        Ok(match (has_time, clock(self.time)) {
            (true, time) => time.map(|time| format!("{date}T{time}")),
            (false, Some(time)) => is_midnight(&time).then_some(date),
            (false, None) => self.time.is_empty().then_some(date),
        })
    }
}

/// For a date's type, whether it has a time of day too.
pub(super) fn has_time(kind: &Kind) -> Option<bool> {
    match format(kind)? {
        "date" => Some(false),
        "date-time" | "partial-date-time" => Some(true),
        _ => None,
    }
}

fn format(kind: &Kind) -> Option<&str> {
    let Kind::Text(Text { format, .. }) = kind else { return None };
    format.as_deref()
}

/// Whether a time is `00:00:00`, with any zone, and no fraction but zeros.
fn is_midnight(time: &str) -> bool {
    let Some(rest) = time.strip_prefix("00:00:00") else { return false };
    let zone =
        rest.strip_prefix('.').map_or(rest, |fraction| fraction.trim_start_matches('0')).trim();
    let is_offset = |offset: &str| offset.chars().all(|c| c.is_ascii_digit() || c == ':');
    matches!(zone, "" | "Z" | "z" | "UTC") || zone.strip_prefix(['+', '-']).is_some_and(is_offset)
}

/// The ISO 8601 form of milliseconds since 1970, which is how pandas writes a date to JSON.
pub(super) fn from_unix_millis(digits: &str, kind: &Kind) -> Result<String, String> {
    const DAY: i64 = 86_400_000;
    // A count outside this range gives a likelier date as seconds or as microseconds.
    const PLAUSIBLE: std::ops::Range<u64> = 10_000_000_000..10_000_000_000_000;
    let millis =
        digits.parse::<i64>().ok().filter(|count| PLAUSIBLE.contains(&count.unsigned_abs()));
    let Some(millis) = millis else {
        return Err(format!(
            "{} is a number, and does not say in which unit it counts time; write dates as text, \
             such as 2026-03-04 (`date_format=\"iso\"` in pandas)",
            excerpt(digits)
        ));
    };
    let (year, month, day) = civil_date(millis.div_euclid(DAY));
    let date = format!("{year:04}-{month:02}-{day:02}");
    let time = millis.rem_euclid(DAY);
    if time == 0 && has_time(kind) == Some(false) {
        return Ok(date);
    }
    let seconds = time / 1000;
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    let fraction = if time % 1000 == 0 { String::new() } else { format!(".{:03}", time % 1000) };
    let zone = if format(kind) == Some("date-time") { "Z" } else { "" };
    Ok(format!("{date}T{clock}{fraction}{zone}"))
}

/// The year, month and day of a count of days since 1970, by Howard Hinnant's `civil_from_days`.
/// It counts in eras of 400 years that start on 1 March, so that a leap day ends its year.
fn civil_date(days: i64) -> (i64, i64, i64) {
    let days = days + 719_468;
    let era = days.div_euclid(146_097);
    let day_of_era = days.rem_euclid(146_097);
    let year_of_era =
        (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / 146_096) / 365;
    let day_of_year = day_of_era - (365 * year_of_era + year_of_era / 4 - year_of_era / 100);
    let months_since_march = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * months_since_march + 2) / 5 + 1;
    let month = (months_since_march + 2) % 12 + 1;
    (era * 400 + year_of_era + i64::from(month <= 2), month, day)
}

fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

fn named_month(text: &str) -> Option<u32> {
    let text = Some(text).filter(|text| text.len() >= 3)?.to_ascii_lowercase();
    (1..).zip(MONTHS.split(' ')).find(|(_, name)| name.starts_with(&text)).map(|(month, _)| month)
}

/// `1:30 PM` as `13:30:00`. A fraction and a zone stay as they are.
fn clock(text: &str) -> Option<String> {
    let (digits, rest) =
        text.split_at(text.find(|c: char| c != ':' && !c.is_ascii_digit()).unwrap_or(text.len()));
    let (hour, minute, second) = match digits.split(':').map(number).collect::<Option<Vec<_>>>()?[..]
    {
        [hour, minute] if !rest.starts_with('.') => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let (hour, rest) = match (&rest.trim().to_ascii_lowercase()[..], hour) {
        ("am", 1..=12) => (hour % 12, ""),
        ("pm", 1..=12) => (hour % 12 + 12, ""),
        _ => (hour, rest),
    };
    Some(format!("{hour:02}:{minute:02}:{second:02}{rest}"))
}
