use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use crate::rig::{LOG_IN, Rig, WORKER, check_answers, failure};

#[tokio::test]
async fn the_worker_is_sent_once() {
    let rig = Rig::new();
    check_answers(&mut rig.session(LOG_IN)).await;
    let [worker] = &rig.cached()[..] else { panic!("{:?}", rig.cached()) };
    let first = worker.metadata().unwrap();
    assert_eq!(
        (first.mode() & 0o777, worker.parent().unwrap().metadata().unwrap().mode() & 0o777),
        (0o700, 0o700)
    );
    check_answers(&mut rig.session(LOG_IN)).await;
    assert_eq!((worker.metadata().unwrap().ino(), rig.connections()), (first.ino(), 2));
}

#[tokio::test]
async fn first_contacts_may_overlap() {
    let rig = Rig::new();
    let [mut a, mut b, mut c] = [(); 3].map(|()| rig.session(LOG_IN));
    tokio::join!(check_answers(&mut a), check_answers(&mut b), check_answers(&mut c));
    assert_eq!((rig.cached().len(), rig.connections()), (1, 3));
}

#[tokio::test]
async fn a_damaged_worker_is_replaced() {
    let rig = Rig::new();
    check_answers(&mut rig.session(LOG_IN)).await;
    let worker = rig.cached().remove(0);
    for length in [0, 100_000] {
        fs::remove_file(&worker).unwrap();
        fs::copy(env!("CARGO_BIN_EXE_aplomb-worker"), &worker).unwrap();
        fs::File::options().write(true).open(&worker).unwrap().set_len(length).unwrap();
        check_answers(&mut rig.session(LOG_IN)).await;
        assert_eq!(worker.metadata().unwrap().len(), WORKER.len() as u64);
    }
}

#[tokio::test]
async fn a_cut_upload_is_not_kept() {
    let rig = Rig::new();
    let error = failure(&mut rig.session(r#"dd bs=1 count=5000 2>/dev/null | sh -c "$command""#)).await;
    assert!(error.message.contains("the worker did not arrive whole"), "{error}");
    assert_eq!(rig.cached().len(), 0);
}

#[tokio::test]
async fn a_host_without_a_matching_worker_is_told_how_to_get_one() {
    let mut rig = Rig::new();
    rig.architecture = "vax";
    let error = failure(&mut rig.session(LOG_IN)).await;
    assert_eq!(
        error.message,
        format!("This build of Aplomb has no worker for Linux on {}", std::env::consts::ARCH)
    );
    assert!(error.hint.unwrap().contains("APLOMB_WORKERS"));
}

#[tokio::test]
async fn noise_before_the_worker_is_skipped() {
    let noisy = format!(r#"echo "$command"; seq 20000 >&2; printf 'Welcome\n\377 no newline'; {LOG_IN}"#);
    check_answers(&mut Rig::new().session(&noisy)).await;
}

#[tokio::test]
async fn failures_say_what_happened() {
    let ready = format!("echo aplomb-bootstrap:ready {}", env!("CARGO_PKG_VERSION"));
    let cases = [
        ("echo 'ssh: no route' >&2; exit 255", "Failed to connect to the host via ssh: ssh: no route"),
        ("echo No such account.; exit 1", "Cannot start the worker (exit status: 1): No such account."),
        ("exec yes", "The host sent more than 256 KiB of other text before the worker started"),
        ("while echo wait; do sleep 0.2; done", "The connection did not complete within 2 s: wait"),
        ("echo aplomb-bootstrap:ready 0.0.0", "The worker is not of this program's version"),
        (&format!("{ready}; exec yes"), "The host sent a message of more than 128 MiB"),
        (&format!(r"{ready}; printf '\1\0\0\0\5'"), "The host sent fewer outcomes than requests"),
        (&format!("{ready}; exec sleep 99"), "The host sent nothing for 2 s, and was given up"),
        (&format!("{ready}; exit 9"), "The connection to the worker was lost (exit status: 9)"),
    ];
    let mut rig = Rig::new();
    rig.silence_limit = Duration::from_secs(2);
    for (ssh, expected) in cases {
        let error = failure(&mut rig.session(ssh)).await;
        assert!(error.message.starts_with(expected), "{ssh}: {error}");
    }
}

#[tokio::test]
async fn a_connection_is_retried_only_before_anything_ran() {
    let cases = [
        ("echo 'Connection refused' >&2", 0, 1),
        ("echo 'Connection refused' >&2", 2, 3),
        ("head -c 1 >/dev/null; echo 'Connection to h closed by remote host.' >&2", 2, 1),
    ];
    for (ssh, retries, connections) in cases {
        let mut rig = Rig::new();
        rig.retries = retries;
        failure(&mut rig.session(&format!("{ssh}; exit 255"))).await;
        assert_eq!(rig.connections(), connections, "{ssh}");
    }
}

#[tokio::test]
async fn a_busy_server_is_tried_again() {
    let rig = Rig::new();
    let busy = "echo 'kex_exchange_identification: read: Connection reset by peer' >&2; exit 255";
    check_answers(&mut rig.session(&format!("[ $(wc -l <connections) -gt 2 ] || {{ {busy}; }}; {LOG_IN}")))
        .await;
    assert_eq!(rig.connections(), 3);
}
