use std::fs;

use aplomb_protocol::{Request, Status, fields};

use crate::rig::{LOG_IN, Recorder, Rig, check_answers, eventually, is_over, ping, request, run, shell};

fn copy(recorder: &mut Recorder, dest: &str, content: impl Into<Vec<u8>>) -> Request {
    Request { payload: recorder.offer(content.into()), ..request("copy", fields! { "dest" => dest }) }
}

/// No two chunks are alike, so one that is lost or out of order shows.
fn large(mebibytes: u32) -> Vec<u8> {
    (0..mebibytes << 10).flat_map(|index| index.to_le_bytes().repeat(256)).collect()
}

#[tokio::test]
async fn a_failure_stops_observing_but_not_running() {
    let (rig, mut recorder) = (Rig::new(), Recorder::default());
    let run = [ping("a"), ping("crash"), request("nothing", fields! {}), ping("b")];
    let ahead = [ping("c"), ping("d"), ping("crash"), ping("e")];
    let observed = rig.session(LOG_IN).exchange(&run, &ahead, &mut recorder).await.unwrap();
    let statuses: Vec<_> = recorder.outcomes.iter().map(|outcome| outcome.status).collect();
    assert_eq!(statuses, [Status::Ok, Status::Failed, Status::Failed, Status::Ok]);
    assert_eq!(Recorder { outcomes: observed, ..recorder }.values("ping"), ["c", "d"]);
}

#[tokio::test]
async fn observing_ahead_changes_nothing_and_takes_no_content() {
    let (rig, mut recorder) = (Rig::new(), Recorder::default());
    fs::write(rig.path("same"), "same").unwrap();
    let mut session = rig.session(LOG_IN);
    let fetch = request("fetch", fields! { "src" => "same", "dest" => "fetched" });
    for stop in [copy(&mut recorder, "./new", "new"), shell("touch new"), fetch] {
        let ahead = [copy(&mut recorder, "./same", "same"), stop, ping("pong")];
        assert_eq!(session.exchange(&[], &ahead, &mut recorder).await.unwrap().len(), 1);
    }
    assert_eq!((rig.path("new").exists(), recorder.served.len(), recorder.fetched.len()), (false, 0, 0));
}

#[tokio::test]
async fn a_loop_gets_all_that_differs_in_one_round_trip() {
    let (rig, mut recorder) = (Rig::new(), Recorder::default());
    fs::write(rig.path("7"), "content 7").unwrap();
    let copies: Vec<_> =
        (0..80).map(|n| copy(&mut recorder, &format!("./{n}"), format!("content {n}"))).collect();
    rig.session(LOG_IN).exchange(&copies, &[], &mut recorder).await.unwrap();
    assert_eq!(recorder.served, [0; 79]);
    (0..80).for_each(|n| assert_eq!(rig.read(&n.to_string()), format!("content {n}")));
}

#[tokio::test]
async fn large_content_moves_both_ways() {
    let (rig, mut recorder, content) = (Rig::new(), Recorder::default(), large(33));
    let requests = [
        copy(&mut recorder, "./large", content.clone()),
        request("fetch", fields! { "src" => "large", "dest" => "fetched" }),
    ];
    rig.session(LOG_IN).exchange(&requests, &[], &mut recorder).await.unwrap();
    assert!(recorder.fetched == content, "{:?}", recorder.values("msg"));
}

#[tokio::test]
async fn a_transfer_that_fails_leaves_the_session_usable() {
    let (rig, mut recorder) = (Rig::new(), Recorder { disk_is_full: true, ..Recorder::default() });
    let requests = [
        copy(&mut recorder, "./too-large", large(5)),
        copy(&mut recorder, "./small", "small"),
        request("fetch", fields! { "src" => "small", "dest" => "fetched" }),
        ping("pong"),
    ];
    // The worker is there before files are limited to 1 MiB.
    check_answers(&mut rig.session(LOG_IN)).await;
    let mut session = rig.session(&format!("trap '' XFSZ; ulimit -f 2048; {LOG_IN}"));
    session.exchange(&requests, &[], &mut recorder).await.unwrap();
    let messages = recorder.values("msg");
    assert!(messages[0].contains("File too large") && !rig.path("too-large").exists(), "{messages:?}");
    assert_eq!(messages[1..], ["", "Cannot save the fetched file: the disk is full", ""]);
    assert_eq!(rig.read("small"), "small");
}

#[tokio::test]
async fn a_command_inherits_the_login_and_nothing_of_the_protocol() {
    let rig = Rig::new();
    let line = "umask; pwd; cat; ls /proc/self/fd";
    let mut session = rig.session(&format!("umask 027; ls /proc/self/fd >descriptors; {LOG_IN}"));
    let recorder = run(&mut session, &[Request { live_output: true, ..shell(line) }]).await.unwrap();
    let home = rig.path("").canonicalize().unwrap();
    let expected = format!("0027\n{}\n{}", home.display(), rig.read("descriptors").trim_end());
    assert_eq!(recorder.values("stdout"), [&expected]);
    assert_eq!(String::from_utf8(recorder.output).unwrap().trim_end(), expected);
}

#[tokio::test]
async fn a_lost_worker_is_replaced_at_the_next_exchange() {
    let rig = Rig::new();
    let mut session = rig.session(LOG_IN);
    let error = run(&mut session, &[shell("kill -KILL $PPID")]).await.err().unwrap();
    assert!(error.message.starts_with("The connection to the worker was lost"), "{error}");
    check_answers(&mut session).await;
    assert_eq!(rig.connections(), 2);
}

#[tokio::test]
async fn the_worker_ends_with_its_session() {
    let rig = Rig::new();
    let recorder = run(&mut rig.session(LOG_IN), &[shell("echo $PPID")]).await.unwrap();
    eventually(|| is_over(recorder.values("stdout")[0])).await;
}

#[tokio::test]
async fn an_interrupted_run_ends_its_command_and_starts_no_other() {
    let rig = Rig::new();
    let mut session = rig.session(LOG_IN);
    let requests = [shell("echo $PPID >worker; sleep 999 & echo $! >sleep; wait"), shell("touch next")];
    tokio::select! {
        _ = run(&mut session, &requests) => unreachable!(),
        () = eventually(|| rig.read("sleep").ends_with('\n')) => {}
    }
    eventually(|| is_over(&rig.read("worker")) && is_over(&rig.read("sleep"))).await;
    assert!(!rig.path("next").exists());
}

#[tokio::test]
async fn what_is_pretended_lasts_for_the_session() {
    let (rig, mut recorder) = (Rig::new(), Recorder::default());
    let pretending = |request| Request { check: true, pretend: true, ..request };
    let copies = ["a", "b"].map(|name| pretending(copy(&mut recorder, &format!("./{name}"), name)));
    let read = [pretending(request("slurp", fields! { "src" => "b", "armor" => false }))];
    let mut session = rig.session(LOG_IN);
    assert_eq!(session.exchange(&[], &copies, &mut recorder).await.unwrap(), []);
    session.exchange(&copies, &[], &mut recorder).await.unwrap();
    assert_eq!((recorder.served, rig.path("b").exists()), (vec![0, 0], false));
    assert_eq!(run(&mut session, &read).await.unwrap().values("content"), ["b"]);
    assert_eq!(run(&mut rig.session(LOG_IN), &read).await.unwrap().outcomes[0].status, Status::Failed);
}
