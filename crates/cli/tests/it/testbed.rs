//! What other tests take for granted of `tests/hosts/testbed`.

use std::fs;

use libtest_mimic::Trial;

use crate::support::{Bed, Run};

pub fn tests() -> Vec<Trial> {
    host_tests![beds_share_nothing_and_leave_nothing, a_host_cannot_change_this_machine]
}

fn beds_share_nothing_and_leave_nothing() {
    let beds = [Bed::up(1, &[]), Bed::up(1, &[])];
    beds[0].shell("h1", "touch /mark").success();
    let sees_mark = |bed: &Bed| Run::of(bed.controller().args(["ssh", "h1", "test -e /mark"])).code;
    assert_eq!(beds.each_ref().map(sees_mark), [0, 1]);

    let traces = [beds[0].inventory(), beds[0].root("h1")];
    assert!(traces.iter().all(|trace| trace.exists()));
    drop(beds);
    assert!(!traces.iter().any(|trace| trace.exists()));
}

/// Reads permissions and attempts nothing, so that a fault here does no harm.
fn a_host_cannot_change_this_machine() {
    const SYS_MODULE_RAWIO_TIME_AND_MKNOD: u64 = 1 << 16 | 1 << 17 | 1 << 25 | 1 << 27;
    let bed = Bed::up(1, &[]);
    let script = "test ! -w /proc/sys/vm/swappiness && test ! -w /sys/kernel && test -z \"$(find /dev -type b)\" && \
                  sed -n 's/^CapBnd:\\s*//p' /proc/self/status";
    for run in [bed.shell("h1", script), Run::of(bed.controller().args(["ssh", "h1", script]))] {
        let capabilities = u64::from_str_radix(run.success().stdout.trim(), 16).unwrap();
        assert_eq!(capabilities & SYS_MODULE_RAWIO_TIME_AND_MKNOD, 0);
    }
    let network = fs::read_link("/proc/self/ns/net").unwrap();
    let controller_network =
        Run::of(bed.controller().args(["readlink", "/proc/self/ns/net"])).success().stdout;
    assert_ne!(controller_network.trim(), network.to_str().unwrap());
}
