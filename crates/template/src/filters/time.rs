//! Writing and reading times.

use aplomb_pytext::{Flags, Match};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, civil};

use super::Family;
use super::input::{Optional, string};
use super::numbers::to_float;
use super::regex::compile;
use crate::time::instant;
use crate::{Args, DateTime, Error, Result, Templar, Value};

pub const FILTERS: Family = &[("strftime", strftime), ("to_datetime", to_datetime)];

fn strftime(templar: &Templar, format: Value, args: Args) -> Result<Value> {
    let [seconds, utc] = args.bind(["second", "utc"])?;
    let instant = match seconds.given() {
        None => templar.scope().note_volatile().map(|()| Timestamp::now())?,
        Some(seconds) => to_float(&seconds)
            .and_then(instant)
            .ok_or_else(|| Error::invalid(format!("{} is not a time in seconds", seconds.describe())))?,
    };
    let zone = if utc.flag_or(false)? { TimeZone::UTC } else { TimeZone::system() };
    let rule = zone.to_offset_info(instant);
    // An offset alone does not know its zone's name.
    let parts: Vec<_> =
        string(&format)?.split("%%").map(|part| part.replace("%Z", rule.abbreviation())).collect();
    let moment = DateTime { civil: zone.to_datetime(instant), offset: Some(rule.offset()) };
    moment.strftime(&parts.join("%%")).map(Value::from)
}

fn to_datetime(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [format] = args.bind(["format"])?;
    let format = format.given().unwrap_or_else(|| "%Y-%m-%d %H:%M:%S".into());
    let regex = compile(&pattern(string(&format)?)?, Flags::IGNORE_CASE | Flags::ASCII)?;
    let moment = regex.fullmatch(string(&value)?)?.and_then(|found| read_fields(&found));
    moment.map(Value::from).ok_or_else(|| {
        Error::invalid(format!("{} is not a time in the format {}", value.describe(), format.describe()))
    })
}

const MONTHS: &str = "january|february|march|april|may|june|july|august|september|october|november|december";

/// A regular expression with one group for each field of a `strptime` format, named by its letter.
fn pattern(format: &str) -> Result<String> {
    let mut pattern = String::new();
    let mut characters = format.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '%' => pattern += &field_pattern(characters.next().unwrap_or(' '))?,
            _ if !character.is_whitespace() => pattern += &aplomb_pytext::escape(&character.to_string()),
            _ if characters.peek().is_some_and(|next| next.is_whitespace()) => {}
            _ => pattern += r"\s+",
        }
    }
    Ok(pattern)
}

fn field_pattern(letter: char) -> Result<String> {
    let field = match letter {
        '%' => return Ok("%".to_owned()),
        'c' => return pattern("%a %b %d %H:%M:%S %Y"),
        'x' => return pattern("%m/%d/%y"),
        'X' | 'T' => return pattern("%H:%M:%S"),
        'F' => return pattern("%Y-%m-%d"),
        'Y' => r"\d{4}",
        'y' => r"\d\d",
        'm' | 'I' => "1[0-2]|0?[1-9]",
        'd' => r"3[01]|[12]\d|[0 ]?[1-9]",
        'j' => r"\d{1,3}",
        'H' => r"2[0-3]|[01]?\d",
        'M' | 'S' => r"[0-5]?\d",
        'f' => r"\d{1,6}",
        'p' => "am|pm",
        'b' => "[a-z]{3}",
        'B' => MONTHS,
        'a' => "mon|tue|wed|thu|fri|sat|sun",
        'A' => "(?:mon|tues|wednes|thurs|fri|satur|sun)day",
        'w' | 'u' => "[0-7]",
        'z' => r"Z|[-+]\d\d:?[0-5]\d",
        'Z' => "[a-z]{3,5}",
        _ => {
            return Err(Error::invalid(format!(
                "the field `%{letter}` is not supported in a time to be read"
            )));
        }
    };
    Ok(format!("(?P<{letter}>{field})"))
}

fn read_fields(found: &Match) -> Option<DateTime> {
    let number = |letter| found.named(letter).and_then(|digits| digits.trim().parse::<i16>().ok());
    let small = |letter, default| number(letter).map_or(default, |number| number as i8);
    let year =
        number("Y").or(number("y").map(|year| year + if year < 69 { 2000 } else { 1900 })).unwrap_or(1900);
    let month = match found.named("b").or(found.named("B")).map(str::to_lowercase) {
        Some(name) => MONTHS.split('|').position(|month| month.starts_with(&name))? as i8 + 1,
        None => small("m", 1),
    };
    let mut date = civil::Date::new(year, month, small("d", 1)).ok().filter(|_| year > 0)?;
    if let Some(day) = number("j") {
        date = date.with().day_of_year(day).build().ok()?;
    }
    let afternoon = found.named("p").is_some_and(|half| half.eq_ignore_ascii_case("pm"));
    let hour = number("I").map_or(small("H", 0), |hour| hour as i8 % 12 + if afternoon { 12 } else { 0 });
    let nanoseconds = format!("{:0<9}", found.named("f").unwrap_or_default()).parse().ok()?;
    let offset = found.named("z").map(read_offset).map(Offset::try_from).transpose().ok()?;
    Some(DateTime { civil: date.at(hour, small("M", 0), small("S", 0), nanoseconds), offset })
}

/// `Z`, `+0130` or `-01:30`.
fn read_offset(text: &str) -> SignedDuration {
    let digits = text.replace(':', "").parse::<i64>().unwrap_or(0);
    SignedDuration::from_mins(digits / 100 * 60 + digits % 100)
}
