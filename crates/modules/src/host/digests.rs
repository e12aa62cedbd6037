//! Remembers files' digests, so that the ledger and the modules hash each file once between them.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aplomb_protocol::Digest;

use super::files::{Kind, Stat, Time};

const MAX_ENTRIES: usize = 200_000;
/// The kernel stamps files from a clock that ticks at least this often.
const TICK: Duration = Duration::from_millis(20);
/// For file systems whose times have no fractions.
const COARSE_TICK: Duration = Duration::from_millis(2020);

type Version = (u64, Time, Time);
type Known = HashMap<(u64, u64), (Version, Digest)>;

fn known() -> MutexGuard<'static, Known> {
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn version(stat: &Stat) -> Version {
    (stat.size, stat.modified, stat.changed)
}

pub(super) fn recall(stat: &Stat) -> Option<Digest> {
    known().get(&stat.identity()).filter(|(seen, _)| *seen == version(stat)).map(|(_, digest)| *digest)
}

/// `stat` was taken after `began`, and before the file was read.
pub(super) fn remember(stat: &Stat, began: SystemTime, digest: Digest) {
    let mut known = known();
    if next_change_will_show(stat, began) && known.len() < MAX_ENTRIES {
        known.insert(stat.identity(), (version(stat), digest));
    }
}

/// A second change within one tick leaves the times as they are, and so does any in `/proc` or `/sys`, whose
/// files have no blocks.
fn next_change_will_show(stat: &Stat, now: SystemTime) -> bool {
    let tick = if stat.changed.nanoseconds == 0 { COARSE_TICK } else { TICK };
    let now = now.duration_since(UNIX_EPOCH).unwrap_or_default();
    stat.kind == Kind::File
        && stat.blocks > 0
        && stat.changed.as_f64() + tick.as_secs_f64() < now.as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_at_rest_are_remembered() {
        let now = UNIX_EPOCH + Duration::from_millis(100_500);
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
