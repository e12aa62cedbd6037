//! The moment of gathering.

use aplomb_protocol::{Data, Fields, fields};
use jiff::{SignedDuration, ZonedDateTime};

const LOCAL_FORMATS: &[(&str, &str)] = &[
    ("year", "%Y"),
    ("month", "%m"),
    ("weekday", "%A"),
    ("weekday_number", "%w"),
    ("weeknumber", "%W"),
    ("day", "%d"),
    ("hour", "%H"),
    ("minute", "%M"),
    ("second", "%S"),
    ("epoch", "%s"),
    ("epoch_int", "%s"),
    ("date", "%Y-%m-%d"),
    ("time", "%H:%M:%S"),
    ("iso8601_basic", "%Y%m%dT%H%M%S%6f"),
    ("iso8601_basic_short", "%Y%m%dT%H%M%S"),
    ("tz_offset", "%z"),
];

pub fn facts(now: &ZonedDateTime) -> Fields {
    let (zone, moment) = (now.time_zone(), now.timestamp());
    let local = LOCAL_FORMATS
        .iter()
        .map(|(name, format)| (name.to_string(), Data::Str(now.strftime(format).to_string())));
    let mut parts: Fields = local.collect();
    let current = zone.to_offset_info(moment);
    let seasons =
        (0..4).map(|quarter| zone.to_offset_info(moment + SignedDuration::from_hours(quarter * 91 * 24)));
    let summer = seasons.max_by_key(|season| season.offset());
    parts.extend(fields! {
        "iso8601_micro" => moment.strftime("%Y-%m-%dT%H:%M:%S.%6fZ").to_string(),
        "iso8601" => moment.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        "tz" => current.abbreviation(),
        "tz_dst" => summer.as_ref().unwrap_or(&current).abbreviation(),
    });
    fields! { "date_time" => parts }
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_winter_morning_in_berlin() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now = ZonedDateTime::new("2027-01-02T10:06:04.046664Z".parse().unwrap(), zone);
        let expected = json!({"date_time": {
            "year": "2027", "month": "01", "weekday": "Saturday", "weekday_number": "6", "weeknumber": "00",
            "day": "02", "hour": "11", "minute": "06", "second": "04", "epoch": "1798884364",
            "epoch_int": "1798884364", "date": "2027-01-02", "time": "11:06:04",
            "iso8601_micro": "2027-01-02T10:06:04.046664Z", "iso8601": "2027-01-02T10:06:04Z",
            "iso8601_basic": "20270102T110604046664", "iso8601_basic_short": "20270102T110604",
            "tz": "CET", "tz_dst": "CEST", "tz_offset": "+0100",
        }});
        assert_eq!(crate::facts::json(facts(&now)), expected);
    }
}
