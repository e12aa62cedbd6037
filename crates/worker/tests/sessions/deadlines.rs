use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::Duration;

use aplomb_protocol::{Request, fields};

use crate::rig::{LOG_IN, Recorder, Rig, check_answers, eventually, is_over, ping, request, run, shell};

async fn impatient_rig() -> Rig {
    let mut rig = Rig::new();
    check_answers(&mut rig.session(LOG_IN)).await;
    rig.silence_limit = Duration::from_secs(4);
    rig
}

/// While the file is held, the request hangs in a system call as on a dead mount: opening it waits for our lease.
fn stuck_request(rig: &Rig) -> (Request, File) {
    const F_SETSIG: i32 = 10;
    let file = File::create(rig.path("leased")).unwrap();
    // SAFETY: the descriptor is open, and both commands take a number. SIGURG is ignored, where SIGIO would kill.
    let results = unsafe {
        [(F_SETSIG, libc::SIGURG), (libc::F_SETLEASE, libc::F_WRLCK)]
            .map(|(command, value)| libc::fcntl(file.as_raw_fd(), command, value))
    };
    assert_eq!(results, [0, 0]);
    (request("slurp", fields! { "src" => "leased" }), file)
}

#[tokio::test]
async fn a_quiet_command_is_waited_for() {
    let rig = impatient_rig().await;
    let recorder = run(&mut rig.session(LOG_IN), &[shell("sleep 6; echo done")]).await.unwrap();
    assert_eq!(recorder.values("stdout"), ["done"]);
}

#[tokio::test]
async fn a_stuck_module_is_given_up_after_the_outcomes_before_it() {
    let (rig, mut recorder) = (impatient_rig().await, Recorder::default());
    let (stuck, _lease) = stuck_request(&rig);
    let requests = [shell("echo $PPID"), ping("before"), stuck];
    let error = rig.session(LOG_IN).exchange(&requests, &[], &mut recorder).await.unwrap_err();
    assert_eq!(error.message, "The host sent nothing for 4 s, and was given up");
    assert_eq!(recorder.values("ping"), ["", "before"]);
    eventually(|| is_over(recorder.values("stdout")[0])).await;
}

#[tokio::test]
async fn a_timeout_fails_a_stuck_module_and_the_rest_goes_on() {
    let rig = impatient_rig().await;
    let (stuck, lease) = stuck_request(&rig);
    let mut session = rig.session(LOG_IN);
    let recorder = run(&mut session, &[Request { timeout: Some(2), ..stuck }, ping("after")]).await.unwrap();
    assert_eq!(recorder.values("msg"), ["Task failed: Timed out after 2 second(s).", ""]);
    assert_eq!(recorder.values("ping"), ["", "after"]);
    // The thread that wakes now must not answer for a later request.
    drop(lease);
    assert_eq!(run(&mut session, &[shell("sleep 0.3; echo own")]).await.unwrap().values("stdout"), ["own"]);
}

#[tokio::test]
async fn a_stuck_observation_is_dropped_in_silence() {
    let (rig, mut recorder) = (impatient_rig().await, Recorder::default());
    let (stuck, _lease) = stuck_request(&rig);
    let ahead = [ping("seen"), stuck, ping("unseen")];
    let observed = rig.session(LOG_IN).exchange(&[], &ahead, &mut recorder).await.unwrap();
    assert_eq!(Recorder { outcomes: observed, ..recorder }.values("ping"), ["seen"]);
}
