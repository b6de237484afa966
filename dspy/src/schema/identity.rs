//! One spelling for all the strings that parse to the same UUID, time, address or URL.
//!
//! A map or a set of such values would keep only one of two spellings, and lose the other silently.

use std::net::Ipv6Addr;

use reqwest::Url;

/// The text that every spelling of this value shares, or `None` if it is just text.
pub(super) fn identity(text: &str) -> Option<String> {
    uuid(text)
        .or_else(|| date_or_time(text))
        .or_else(|| Some(text.parse::<Ipv6Addr>().ok()?.to_string()))
        .or_else(|| Some(Url::parse(text.contains("://").then_some(text)?).ok()?.into()))
}

fn uuid(text: &str) -> Option<String> {
    let text = text.strip_prefix("urn:uuid:").unwrap_or(text).trim_matches(['{', '}']);
    if !matches!(text.len(), 32 | 36) {
        return None;
    }
    let digits = text.replace('-', "").to_ascii_lowercase();
    (digits.len() == 32 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(digits)
}

fn date_or_time(text: &str) -> Option<String> {
    // A time zone's name, as in `[Europe/Paris]`, does not change the instant.
    let text = text.split_once('[').map_or(text, |(instant, _)| instant);
    if let Some((date, time)) = text.split_once(['T', 't', ' ']) {
        let days = day_number(date)?;
        let (seconds, rest) = time_of_day(time)?;
        return Some(format!("instant {}{rest}", days * 86_400 + seconds));
    }
    match day_number(text) {
        Some(days) => Some(format!("day {days}")),
        None => time_of_day(text).map(|(seconds, rest)| format!("time {seconds}{rest}")),
    }
}

/// The days since 1 March of the year 0. A year that starts in March has its leap day last.
fn day_number(date: &str) -> Option<i64> {
    let [year, month @ 1..=12, day @ 1..=31] = numbers(date, '-')?[..] else { return None };
    let march_year = if month < 3 { year - 1 } else { year };
    let months_since_march = (month + 9) % 12;
    let days_in_month_and_earlier = (153 * months_since_march + 2) / 5 + day;
    let leap_days = march_year / 4 - march_year / 100 + march_year / 400;
    let days = march_year * 365 + leap_days + days_in_month_and_earlier;
    // A year of two digits is more likely part of a code such as `10-1-2`.
    (year >= 100).then_some(days)
}

/// The whole seconds since midnight in UTC, and a text for the fraction and for having an offset.
fn time_of_day(time: &str) -> Option<(i64, String)> {
    let (clock, zone) = time.split_at(time.find(['Z', 'z', '+', '-']).unwrap_or(time.len()));
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, ""));
    let offset = match zone.split_at_checked(1) {
        None | Some(("Z" | "z", "")) => 0,
        Some(("+", offset)) => offset_seconds(offset)?,
        Some(("-", offset)) => -offset_seconds(offset)?,
        Some(_) => return None,
    };
    let seconds = match numbers(clock.trim_end(), ':')?[..] {
        [hour @ ..24, minute @ ..60] => hour * 3600 + minute * 60,
        [hour @ ..24, minute @ ..60, second @ ..=60] => hour * 3600 + minute * 60 + second,
        _ => return None,
    };
    let utc = if zone.is_empty() { "" } else { "Z" };
    Some((seconds - offset, format!(".{}{utc}", fraction.trim_end_matches('0'))))
}

fn offset_seconds(offset: &str) -> Option<i64> {
    match numbers(offset, ':')?[..] {
        [hours, minutes] => Some(hours * 3600 + minutes * 60),
        [hours] if offset.len() == 2 => Some(hours * 3600),
        [digits] => Some(digits / 100 * 3600 + digits % 100 * 60),
        _ => None,
    }
}

fn numbers(text: &str, separator: char) -> Option<Vec<i64>> {
    text.split(separator).map(|part| part.parse::<u16>().ok().map(i64::from)).collect()
}
