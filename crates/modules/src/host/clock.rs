//! The host's local time.

use jiff::Timestamp;
use jiff::ZonedDateTime;
use jiff::tz::TimeZone;

use crate::Host;

impl Host<'_> {
    /// The zone of `TZ`, which the task may set, or else the system's. Like the C library, it falls back on UTC.
    pub fn time_zone(&self) -> TimeZone {
        let name = self.variable("TZ").unwrap_or_else(|| "/etc/localtime".to_owned());
        let name = name.trim_start_matches(':');
        let file = std::fs::read(std::path::Path::new("/usr/share/zoneinfo").join(name));
        file.map_or_else(|_| TimeZone::posix(name), |rules| TimeZone::tzif(name, &rules))
            .unwrap_or(TimeZone::UTC)
    }

    pub fn now(&self) -> ZonedDateTime {
        ZonedDateTime::new(Timestamp::now(), self.time_zone())
    }
}
