//! Lengths of time, as people write them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

/// Such as `200ms`, `30s`, `1h30m` or `8d`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let time = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let time = time.ok().and_then(|time| Duration::try_from(time).ok());
    time.ok_or_else(|| "write a time with its unit, such as 30s, 5m, 4h, 2d or 1w".to_owned())
}
