//! The methods and attributes of dates, times and durations.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, civil};

use super::{ScalarMethod, plain};
use crate::filters::input::{Optional, expected, number, string};
use crate::time::{delta_parts, instant};
use crate::{Args, DateTime, Error, Result, Value, ops};

/// In the order of `replace()`.
const FIELDS: [&str; 7] = ["year", "month", "day", "hour", "minute", "second", "microsecond"];
const DATE_FIELDS: usize = 3;

pub fn find(receiver: &Value, name: &str) -> Option<ScalarMethod> {
    Some(match (receiver, name) {
        (Value::TimeDelta(_), "total_seconds") => {
            |delta, args| plain(args, ops::divide(delta, &SignedDuration::from_secs(1).into())?)
        }
        (Value::TimeDelta(_), _) => return None,
        (_, "ctime") => |value, args| plain(args, moment(value)?.strftime("%c")?),
        (_, "isocalendar") => iso_calendar,
        (_, "isoweekday") => |value, args| plain(args, weekday(value)?),
        (_, "replace") => replace,
        (_, "strftime") => |value, args| {
            let [format] = args.exactly(["format"])?;
            moment(value)?.strftime(string(&format)?).map(Value::from)
        },
        (_, "toordinal") => |value, args| {
            plain(args, moment(value)?.civil.date().duration_since(civil::date(1, 1, 1)).as_hours() / 24 + 1)
        },
        (_, "weekday") => |value, args| plain(args, weekday(value)? - 1),
        (Value::Date(_), "isoformat") => |date, args| plain(args, date.to_string()),
        (Value::Date(_), _) => return None,
        (_, "date") => |value, args| plain(args, moment(value)?.civil.date()),
        (_, "fromtimestamp") => |_, args| from_timestamp(args, &TimeZone::system()),
        (_, "isoformat") => isoformat,
        (_, "time") => |value, args| plain(args, clock(&moment(value)?)),
        (_, "timestamp") => timestamp,
        (_, "utcfromtimestamp") => |_, args| from_timestamp(args, &TimeZone::UTC),
        (_, "utcoffset") => |value, args| {
            plain(
                args,
                moment(value)?.offset.map(|offset| SignedDuration::from_secs(offset.seconds().into())),
            )
        },
        _ => return None,
    })
}

pub fn property(receiver: &Value, name: &str) -> Option<Value> {
    let field = || FIELDS.iter().position(|field| *field == name);
    Some(match (receiver, name) {
        (Value::TimeDelta(delta), "days") => delta_parts(*delta).0.into(),
        (Value::TimeDelta(delta), "seconds") => delta_parts(*delta).1.into(),
        (Value::TimeDelta(delta), "microseconds") => delta_parts(*delta).2.into(),
        (Value::DateTime(moment), "tzinfo") => moment.offset.and_then(|_| moment.strftime("%Z").ok()).into(),
        (Value::DateTime(moment), _) => fields(moment)[field()?].into(),
        (Value::Date(date), _) => {
            (*fields(&DateTime::naive((*date).into()))[..DATE_FIELDS].get(field()?)?).into()
        }
        _ => return None,
    })
}

/// A date counts as its midnight.
fn moment(value: &Value) -> Result<DateTime> {
    match value {
        Value::DateTime(moment) => Ok(*moment),
        Value::Date(date) => Ok(DateTime::naive((*date).into())),
        _ => Err(expected("a date", value)),
    }
}

fn fields(moment: &DateTime) -> [i128; 7] {
    let at = moment.civil;
    let [month, day, hour, minute, second] =
        [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(i128::from);
    [at.year().into(), month, day, hour, minute, second, moment.microsecond().into()]
}

fn from_fields([year, month, day, hour, minute, second, microsecond]: [i128; 7]) -> Option<civil::DateTime> {
    let small = |field: i128| i8::try_from(field).ok();
    let date =
        civil::Date::new(year.try_into().ok().filter(|year| *year > 0)?, small(month)?, small(day)?).ok()?;
    let nanosecond = microsecond.checked_mul(1000)?.try_into().ok()?;
    Some(date.to_datetime(civil::Time::new(small(hour)?, small(minute)?, small(second)?, nanosecond).ok()?))
}

/// From 1 for Monday.
fn weekday(value: &Value) -> Result<i32> {
    Ok(moment(value)?.civil.weekday().to_monday_one_offset().into())
}

fn iso_calendar(value: &Value, args: Args) -> Result<Value> {
    let week = moment(value)?.civil.date().iso_week_date();
    plain(args, Value::tuple([week.year().into(), week.week().into(), weekday(value)?].map(Value::from)))
}

/// The time of day, as text.
fn clock(moment: &DateTime) -> String {
    DateTime::naive(moment.civil).isoformat('T').split_off("2000-01-01T".len())
}

fn isoformat(value: &Value, args: Args) -> Result<Value> {
    const CUTS: &[(&str, Option<usize>)] = &[
        ("auto", None),
        ("hours", Some(2)),
        ("minutes", Some(5)),
        ("seconds", Some(8)),
        ("milliseconds", Some(12)),
        ("microseconds", Some(15)),
    ];
    let ([separator, precision], moment) = (args.bind(["sep", "timespec"])?, moment(value)?);
    let time = match precision.one_of("`timespec`", CUTS)? {
        Some(length) => moment.strftime("%H:%M:%S.%f")?[..length].to_owned(),
        None => clock(&moment),
    };
    Ok(format!("{}{}{time}{}", moment.civil.date(), separator.string_or("T")?, moment.offset_text(":"))
        .into())
}

fn replace(value: &Value, mut args: Args) -> Result<Value> {
    let mut moment = moment(value)?;
    match args.take("tzinfo") {
        Some(Value::None) => moment.offset = None,
        Some(_) => return Err(Error::invalid("`tzinfo` can only be set to None")),
        None => {}
    }
    let mut changed = fields(&moment);
    for (field, given) in changed.iter_mut().zip(args.bind(FIELDS)?) {
        *field = given.integer_or(*field)?;
    }
    moment.civil = from_fields(changed).ok_or_else(out_of_range)?;
    Ok(if matches!(value, Value::Date(_)) { moment.civil.date().into() } else { moment.into() })
}

/// A time with no offset is local.
fn timestamp(value: &Value, args: Args) -> Result<Value> {
    let moment = moment(value)?;
    let zone = moment.offset.map_or_else(TimeZone::system, TimeZone::fixed);
    let instant = zone.to_timestamp(moment.civil).map_err(|_| out_of_range())?;
    plain(args, instant.as_microsecond() as f64 / 1e6)
}

fn from_timestamp(args: Args, zone: &TimeZone) -> Result<Value> {
    let [seconds] = args.exactly(["timestamp"])?;
    let instant = instant(number(&seconds)?).ok_or_else(out_of_range)?;
    Ok(DateTime::naive(zone.to_datetime(instant)).into())
}

fn out_of_range() -> Error {
    Error::invalid("there is no such date or time")
}
