use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::Status;

fn keys(spool: &Spool) -> Vec<String> {
    spool.live().into_iter().map(|(key, _)| key).collect()
}

fn statuses(folder: &Path) -> Vec<Status> {
    let mut found = Vec::new();
    outcomes(folder, &mut |outcome| found.push(outcome.status)).unwrap();
    found
}

#[test]
fn a_write_cut_off_at_any_byte_leaves_the_whole_lines() {
    let folder = tempfile::tempdir().unwrap();
    let (mut spool, _) = Spool::open(folder.path()).unwrap();
    spool.set("é", dict! { "serial" => 1 });
    spool.remove("é");
    spool.write().unwrap();
    drop(spool);
    let path = folder.path().join("00000001.jsonl");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let whole = fs::read(&path).unwrap();
    for length in line(dict! { "format" => FORMAT }).len()..=whole.len() {
        fs::write(&path, &whole[..length]).unwrap();
        let (mut spool, _) = Spool::open(folder.path()).unwrap();
        spool.set("later", dict! { "serial" => 2 });
        spool.write().unwrap();
        drop(spool);
        let (spool, damage) = Spool::open(folder.path()).unwrap();
        let lines = whole[..length].iter().filter(|byte| **byte == b'\n').count();
        assert_eq!(keys(&spool), if lines == 2 { vec!["é", "later"] } else { vec!["later"] });
        assert_eq!(damage, []);
    }
}

#[test]
fn what_is_live_moves_on_when_old_files_go() {
    let folder = tempfile::tempdir().unwrap();
    let (mut spool, _) = Spool::open(folder.path()).unwrap();
    spool.set("action 0", dict! { "action" => "none", "running" => true });
    for _ in 0..10 {
        spool.note(&Outcome::default());
        spool.room = 0;
        spool.write().unwrap();
    }
    assert_eq!(files(folder.path()).unwrap().len(), KEPT_FILES);
    assert_eq!(statuses(folder.path()), [Status::Ok, Status::Ok, Status::Ok, Status::Running]);
    assert!(Spool::open(folder.path()).err().unwrap().message().contains("already running"));
    drop(spool);
    assert_eq!(statuses(folder.path()).pop(), Some(Status::Interrupted));
    assert_eq!(keys(&Spool::open(folder.path()).unwrap().0), ["action 0"]);
}

#[test]
fn damage_is_named_and_a_later_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("00000001.jsonl");
    fs::write(&path, "{\"format\": 1}\n\0\0\n{\"key\": \"a\", \"set\": {}}\n").unwrap();
    let (spool, damage) = Spool::open(folder.path()).unwrap();
    assert_eq!(keys(&spool), ["a"]);
    assert!(damage[0].message().contains("00000001.jsonl:2 is damaged"));
    drop(spool);
    fs::write(&path, "{\"format\": 2}\n").unwrap();
    assert!(Spool::open(folder.path()).err().unwrap().message().contains("has format 2"));
}
