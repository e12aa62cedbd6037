//! Kinds on this machine, with servers on loopback.

use std::fs::{self, File};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::SystemTime;

use aplomb_protocol::guard::{Dns, Files, Http};

use super::*;
use crate::host::testing::Listener;

const PATIENT: Duration = Duration::from_secs(120);

fn seen(check: Check, timeout: Duration, folder: &Path) -> String {
    let probe = Probe { check, timeout, folder: folder.to_str().map(String::from) };
    let shown = |Observation { target, seen }: Observation| match seen {
        Seen::Content { key, .. } => format!("{target} as {key}"),
        seen => format!("{target} {seen:?}"),
    };
    let all: Vec<String> =
        observe(&[probe], &mut Listener::default()).concat().into_iter().map(shown).collect();
    all.join("; ").replace(&format!("{}/", folder.display()), "").replace('"', "")
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

fn tree(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

#[test]
fn patterns_find_files_or_say_why_not() {
    let folder = tree(&[("a.sh", b""), (".b.sh", b""), ("d/c.sh", b""), ("d/.e/é f", b"")]);
    symlink("nowhere", folder.path().join("dead.sh")).unwrap();
    symlink("..", folder.path().join("d/up")).unwrap();
    symlink("loop", folder.path().join("loop")).unwrap();
    for (patterns, expected) in [
        ("*.sh", "a.sh Holds"),
        ("**/*.sh", "a.sh Holds; d/c.sh Holds"),
        ("d/**/**", "d/.e/é f Holds; d/c.sh Holds"),
        ("a.sh dead.sh", "a.sh Holds; dead.sh Gone(does not exist)"),
        ("x/*.sh", "x/*.sh Gone(matches no file)"),
        ("[d]", "[d] Gone(matches no file)"),
        ("d", "d Unreadable(cannot be read: it is not a regular file)"),
        ("loop/*", "loop Unreadable(cannot be read: Too many levels of symbolic links)"),
    ] {
        let files = Files { patterns: words(patterns), never: words("x"), ..Files::default() };
        assert_eq!(seen(Check::Files(files), PATIENT, folder.path()), expected, "{patterns}");
    }
    let files = Files { patterns: words("a.sh d/*"), identical: true, ..Files::default() };
    let expected = "a.sh Holds; a.sh as 0/; d/c.sh Holds; d/c.sh as 1/c.sh";
    assert_eq!(seen(Check::Files(files), PATIENT, folder.path()), expected);
}

#[test]
fn lines_are_matched_however_the_file_was_saved() {
    let long = vec![b'a'; (16 << 20) + 1];
    let cases: [(&[u8], _, _, _); 7] = [
        (b"\xef\xbb\xbfone\r\ntwo", "", "^one$ ^two$", "Holds"),
        (b"one\r\n\xff\0\nkey=two\r\n", "x two$", "", "Violates(matches `never` on line 3)"),
        (b"one\ntwo\n", "two", "one", "Violates(matches `never` on line 2)"),
        (b"one\n", "", "one two", "Violates(has no line that matches `two`)"),
        (b"", "", ".*", "Violates(has no line that matches `.*`)"),
        (b"", ".*", "", "Holds"),
        (&long, "x", "", "Unreadable(cannot be read: line 1 is longer than 16 MiB)"),
    ];
    for (content, never, contains, expected) in cases {
        let files = Files {
            patterns: words("f"),
            never: words(never),
            contains: words(contains),
            ..Files::default()
        };
        assert_eq!(
            seen(Check::Files(files), PATIENT, tree(&[("f", content)]).path()),
            format!("f {expected}")
        );
    }
}

#[test]
fn the_newest_file_of_each_pattern_must_be_fresh() {
    let folder = tree(&[("new", b""), ("old", b""), ("older", b""), ("ahead", b"")]);
    let (now, day) = (SystemTime::now(), Duration::from_secs(86_400));
    for (name, time) in
        [("old", now - day * 9), ("older", now - day * 20), ("ahead", now + day * 5 / 2 + day / 48)]
    {
        File::open(folder.path().join(name)).unwrap().set_modified(time).unwrap();
    }
    for (patterns, expected) in [
        ("[no]*", None),
        ("new old", Some("old Violates(last changed 9d ago, and the limit is 8d)")),
        ("old*", Some("old Violates(is the newest, and last changed 9d ago, and the limit is 8d)")),
        ("ahead", Some("ahead Unreadable(last changed 2d12h in the future)")),
    ] {
        let files = Files { patterns: words(patterns), fresh: Some(day * 8), ..Files::default() };
        let seen = seen(Check::Files(files), PATIENT, folder.path());
        assert_eq!(seen.split("; ").find(|seen| !seen.ends_with("Holds")), expected, "{patterns}");
    }
}

#[test]
fn what_never_answers_times_out() {
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/", tcp.local_addr().unwrap());
    let folder = tree(&[("huge", b"")]);
    File::options().write(true).open(folder.path().join("huge")).unwrap().set_len(1 << 40).unwrap();
    for check in [
        Check::Http(Http { url, status: Vec::new(), body: None, validate_certs: true }),
        Check::Dns(Dns {
            name: "a.test".into(),
            server: Some(udp.local_addr().unwrap().to_string()),
            answer: Vec::new(),
        }),
        Check::Shell("sleep 60".into()),
        Check::Files(Files { patterns: words("huge"), identical: true, ..Files::default() }),
    ] {
        let seen = seen(check, Duration::from_millis(100), folder.path());
        assert!(
            seen.ends_with(" TimedOut(took longer than the timeout of 100ms)") && !seen.contains(';'),
            "{seen}"
        );
    }
}

#[test]
fn probes_run_side_by_side() {
    let folder = tree(&[]);
    let probe = |own: &str, other: &str| Probe {
        check: Check::Shell(format!("touch {own}; until test -e {other}; do sleep 0.05; done")),
        timeout: PATIENT,
        folder: folder.path().to_str().map(String::from),
    };
    let seen = observe(&[probe("a", "b"), probe("b", "a")], &mut Listener::default());
    assert_eq!(seen.concat(), [Seen::Holds.at("The command"), Seen::Holds.at("The command")]);
}
