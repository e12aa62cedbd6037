//! Lengths of time, as people write them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use crate::counted;

/// Such as `200ms`, `30s`, `1h30m` or `8d`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let time = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let time = time.ok().and_then(|time| Duration::try_from(time).ok());
    time.ok_or_else(|| "write a time with its unit, such as 30s, 5m, 4h, 2d or 1w".to_owned())
}

/// Its two largest units, as `parse_duration` reads them: `8d`, `1h30m`.
pub fn show_duration(length: Duration) -> String {
    let mut left = length.as_millis();
    let counts =
        [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")].map(|(size, unit)| {
            let count = left / size;
            left %= size;
            (count, unit)
        });
    let largest = counts.iter().skip_while(|(count, _)| *count == 0).take(2);
    largest.filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect()
}

/// In the one unit that says most. A time ahead of the clock has no age.
fn rounded(seconds: i64) -> (i64, &'static str) {
    match seconds.max(0) {
        seconds @ ..60 => (seconds, "second"),
        seconds @ ..3600 => (seconds / 60, "minute"),
        seconds @ ..172_800 => (seconds / 3600, "hour"),
        seconds => (seconds / 86_400, "day"),
    }
}

/// For a sentence: `just now`, `5 minutes ago`.
pub fn age(seconds: i64) -> String {
    match rounded(seconds) {
        (_, "second") => "just now".to_owned(),
        (count, unit) => format!("{} ago", counted(count as usize, unit)),
    }
}

/// For a table: `40s`, `5m`, `3h`, `12d`.
pub fn short_age(seconds: i64) -> String {
    let (count, unit) = rounded(seconds);
    format!("{count}{}", &unit[..1])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_an_age_agree() {
        for (seconds, short, long) in [
            (-5, "0s", "just now"),
            (59, "59s", "just now"),
            (60, "1m", "1 minute ago"),
            (3600, "1h", "1 hour ago"),
            (172_799, "47h", "47 hours ago"),
            (172_800, "2d", "2 days ago"),
        ] {
            assert_eq!([short_age(seconds), age(seconds)], [short, long]);
        }
    }

    #[test]
    fn a_time_is_shown_as_it_is_written() {
        for text in ["200ms", "30s", "1h30m", "8d"] {
            assert_eq!(show_duration(parse_duration(text).unwrap()), text);
        }
    }
}
