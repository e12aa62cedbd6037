//! Remembers files' digests, so that the ledger and the modules hash each file once between them.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use aplomb_protocol::Digest;
use rustix::time::{ClockId, clock_gettime};

use super::files::{Kind, Stat, Time};

const MAX_ENTRIES: usize = 200_000;
/// In seconds: how far a file system may round a time down.
const TICK: f64 = 0.011;
/// For file systems whose times have no fractions.
const COARSE_TICK: f64 = 2.0;

type Version = (u64, Time, Time);
type Known = HashMap<(u64, u64), (Version, Digest)>;

fn known() -> MutexGuard<'static, Known> {
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn version(stat: &Stat) -> Version {
    (stat.size, stat.modified, stat.changed)
}

/// The time that the kernel would give a file now. It lags behind the true one.
pub(super) fn stamp() -> Time {
    let time = clock_gettime(ClockId::RealtimeCoarse);
    Time { seconds: time.tv_sec, nanoseconds: time.tv_nsec as _ }
}

pub(super) fn recall(stat: &Stat) -> Option<Digest> {
    known().get(&stat.identity()).filter(|(seen, _)| *seen == version(stat)).map(|(_, digest)| *digest)
}

/// `stat` was taken after `began`, and before the file was read.
pub(super) fn remember(stat: &Stat, began: Time, digest: Digest) {
    let mut known = known();
    if next_change_will_show(stat, began) && known.len() < MAX_ENTRIES {
        known.insert(stat.identity(), (version(stat), digest));
    }
}

/// A second change within one tick leaves the times as they are, and so does any in `/proc` or `/sys`, whose
/// files have no blocks.
fn next_change_will_show(stat: &Stat, now: Time) -> bool {
    let tick = if stat.changed.nanoseconds == 0 { COARSE_TICK } else { TICK };
    stat.kind == Kind::File && stat.blocks > 0 && stat.changed.as_f64() + tick < now.as_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_at_rest_are_remembered() {
        let now = Time { seconds: 100, nanoseconds: 500_000_000 };
        let cases = [
            (100, 400, 8, true),
            (100, 495, 8, false),
            (99, 0, 8, false),
            (98, 0, 8, true),
            (50, 1, 0, false),
        ];
        for (inode, (seconds, milliseconds, blocks, expected)) in (1..).zip(cases) {
            let changed = Time { seconds, nanoseconds: milliseconds * 1_000_000 };
            let stat = Stat { device: u64::MAX, inode, blocks, changed, ..Stat::default() };
            remember(&stat, now, Digest::of(b""));
            assert_eq!(recall(&stat).is_some(), expected, "{stat:?}");
            assert_eq!(recall(&Stat { changed: Time { seconds: 101, ..changed }, ..stat }), None);
        }
    }
}
