//! Python's `datetime` and `timedelta`.

use std::fmt;
use std::hash::{Hash, Hasher};

use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp, civil};

use crate::{Error, Result};

const MICROSECONDS_PER_DAY: i128 = 86_400_000_000;

/// A date and a time of day. Python calls it naive when it has no offset.
#[derive(Clone, Copy, Debug)]
pub struct DateTime {
    pub civil: civil::DateTime,
    pub offset: Option<Offset>,
}

impl DateTime {
    pub fn naive(civil: civil::DateTime) -> DateTime {
        DateTime { civil, offset: None }
    }

    /// The time since 1970. A naive value is read as UTC.
    pub fn since_epoch(&self) -> SignedDuration {
        let offset = SignedDuration::from_secs(self.offset.map_or(0, Offset::seconds).into());
        self.civil.duration_since(civil::date(1970, 1, 1).at(0, 0, 0, 0)) - offset
    }

    pub fn microsecond(&self) -> i32 {
        self.civil.subsec_nanosecond() / 1000
    }

    /// Python's `isoformat`. `Display` is the same with a space as the separator.
    pub fn isoformat(&self, separator: char) -> String {
        let fraction = fraction(self.microsecond().into());
        let clock = self.civil.strftime("%H:%M:%S");
        format!("{}{separator}{clock}{fraction}{}", self.civil.date(), self.offset_text(":"))
    }

    /// `+01:00` with the given separator, or nothing for a naive value.
    pub(crate) fn offset_text(&self, separator: &str) -> String {
        let Some(seconds) = self.offset.map(Offset::seconds) else { return String::new() };
        let sign = if seconds < 0 { '-' } else { '+' };
        format!("{sign}{:02}{separator}{:02}", seconds.abs() / 3600, seconds.abs() / 60 % 60)
    }

    /// Python's `strftime` in the C locale.
    pub fn strftime(&self, format: &str) -> Result<String> {
        let mut time = BrokenDownTime::from(self.civil);
        time.set_offset(Some(self.offset.unwrap_or(Offset::UTC)));
        let config = Config::new().custom(PosixCustom::new()).lenient(true);
        time.to_string_with_config(&config, self.fill_python_fields(format))
            .map_err(|error| Error::invalid(format!("the time format is not valid: {error}")))
    }

    /// Replaces the fields that Python defines differently from the C library.
    fn fill_python_fields(&self, format: &str) -> String {
        let mut filled = String::with_capacity(format.len());
        let mut characters = format.chars();
        while let Some(character) = characters.next() {
            if character != '%' {
                filled.push(character);
                continue;
            }
            match characters.next() {
                Some('f') => filled += &format!("{:06}", self.microsecond()),
                Some('z') => filled += &self.offset_text(""),
                Some('Z') if self.offset.is_none() => {}
                Some('Z') if self.offset == Some(Offset::UTC) => filled += "UTC",
                Some('Z') => filled += &format!("UTC{}", self.offset_text(":")),
                field => filled.extend(['%', field.unwrap_or('%')]),
            }
        }
        filled
    }
}

impl PartialEq for DateTime {
    fn eq(&self, other: &DateTime) -> bool {
        self.offset.is_some() == other.offset.is_some() && self.since_epoch() == other.since_epoch()
    }
}

impl Eq for DateTime {}

impl Hash for DateTime {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.since_epoch().hash(state);
    }
}

impl fmt::Display for DateTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.isoformat(' '))
    }
}

fn fraction(microseconds: i128) -> String {
    if microseconds == 0 { String::new() } else { format!(".{microseconds:06}") }
}

/// Days, seconds and microseconds as Python keeps them: only the days can be negative.
pub(crate) fn delta_parts(delta: SignedDuration) -> (i128, i128, i128) {
    let total = delta.as_micros();
    let rest = total.rem_euclid(MICROSECONDS_PER_DAY);
    (total.div_euclid(MICROSECONDS_PER_DAY), rest / 1_000_000, rest % 1_000_000)
}

/// `1 day, 2:03:04`.
pub(crate) fn delta_text(delta: SignedDuration) -> String {
    let (days, seconds, microseconds) = delta_parts(delta);
    let days = match days {
        0 => String::new(),
        1 | -1 => format!("{days} day, "),
        _ => format!("{days} days, "),
    };
    format!("{days}{}:{:02}:{:02}{}", seconds / 3600, seconds / 60 % 60, seconds % 60, fraction(microseconds))
}

/// The instant so many seconds after 1970, to the microsecond.
pub(crate) fn instant(seconds: f64) -> Option<Timestamp> {
    Timestamp::from_microsecond((seconds * 1e6).round_ties_even() as i64).ok().filter(|_| seconds.is_finite())
}
