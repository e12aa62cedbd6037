use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;

use aplomb_protocol::{Blob, DiffSide, Digest, Request, Status};
use rustix::fs::{XattrFlags, getxattr, setxattr};

use super::*;
use crate::Controller;
use crate::files::testing::{Scratch, execute, message};
use crate::host::testing::Listener;

fn mode_of(path: &Path) -> u32 {
    path.metadata().unwrap().mode() & 0o7777
}

/// Gives half a file, notes what others could see of it, and fails.
struct Cut {
    folder: PathBuf,
    modes: Vec<u32>,
}

impl Controller for Cut {
    fn receive(&mut self, _: &Blob, sink: &mut dyn Write) -> io::Result<()> {
        sink.write_all(b"ha")?;
        self.modes = fs::read_dir(&self.folder)?.map(|entry| mode_of(&entry.unwrap().path())).collect();
        self.modes.sort();
        Err(io::ErrorKind::StorageFull.into())
    }

    fn send(&mut self, _: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn show_output(&mut self, _: &[u8]) {}

    fn keep_alive(&mut self) {}
}

#[test]
fn a_half_written_file_is_private_and_then_gone() {
    let scratch = Scratch::after("printf old > file; chmod 644 file");
    let mut controller = Cut { folder: scratch.path(""), modes: Vec::new() };
    let outcome = execute(&scratch.copy_request("half", "dest=@/file mode=0666 backup=yes"), &mut controller);
    assert_eq!((outcome.status, controller.modes), (Status::Failed, vec![0o600, 0o644]));
    assert_eq!(scratch.listing(), "file=old");
}

#[test]
fn a_refused_write_leaves_everything_as_it_was() {
    let cases = [
        ("dest=@/file validate=false·%s backup=yes", "failed to validate"),
        ("dest=@/file validate=/no/such/program·%s", "/no/such/program"),
        ("dest=@/file owner=no-such-user", "failed to look up user"),
        ("dest=@/pipe", "a pipe is in the way"),
        ("dest=@/no/file", "does not exist"),
    ];
    for (args, expected) in cases {
        let scratch = Scratch::after("printf old > file; mkfifo pipe");
        let outcome = scratch.copy("new", args);
        assert_eq!(outcome.status, Status::Failed, "{args}");
        assert!(format!("{:?}", outcome.fields).contains(expected), "{args}: {}", message(&outcome));
        assert_eq!(scratch.listing(), "file=old pipe", "{args}");
    }
}

#[test]
fn content_decides_and_not_size_or_time() {
    let scratch = Scratch::after("printf aaa > source; printf bbb > dest; touch -r source dest");
    let copy = || scratch.run("copy", "remote_src=yes src=@/source dest=@/dest").changed;
    assert_eq!((copy(), copy()), (true, false));
    assert_eq!(scratch.listing(), "dest=aaa source=aaa");
}

#[test]
fn two_backups_in_one_second_are_both_kept() {
    let scratch = Scratch::after("printf one > file");
    let backups = ["two", "three"].map(|content| scratch.copy(content, "dest=@/file backup=yes"));
    let read =
        |outcome: Outcome| fs::read_to_string(outcome.fields["backup_file"].as_str().unwrap()).unwrap();
    assert_eq!(backups.map(read), ["one", "two"]);
}

/// The rights of the owner, user 1, the group, the mask and others.
fn acl(rights: [u8; 5]) -> Vec<u8> {
    let entry = |(tag, rights)| {
        let id = if tag == 2 { 1 } else { u32::MAX };
        [[tag, 0, rights, 0], id.to_le_bytes()].concat()
    };
    [2, 0, 0, 0].into_iter().chain([1, 2, 4, 0x10, 0x20].into_iter().zip(rights).flat_map(entry)).collect()
}

#[test]
fn a_file_keeps_its_acl_and_a_new_one_inherits_its_folders() {
    const ACCESS: &str = "system.posix_acl_access";
    let scratch = Scratch::after("touch own plain; chmod 640 plain");
    setxattr(scratch.path("own"), ACCESS, &acl([6, 4, 0, 4, 4]), XattrFlags::empty()).unwrap();
    setxattr(scratch.path(""), "system.posix_acl_default", &acl([7, 7, 5, 7, 0]), XattrFlags::empty())
        .unwrap();
    let cases = [
        ("own", 0o644, Some(acl([6, 4, 0, 4, 4]))),
        ("plain", 0o640, None),
        ("new", 0o660, Some(acl([6, 7, 5, 6, 0]))),
    ];
    for (name, mode, expected) in cases {
        assert!(scratch.copy("new", &format!("dest=@/{name}")).changed);
        let mut buffer = [0; 64];
        let found =
            getxattr(scratch.path(name), ACCESS, &mut buffer).ok().map(|length| buffer[..length].to_vec());
        assert_eq!((mode_of(&scratch.path(name)), found), (mode, expected), "{name}");
    }
}

#[test]
fn a_diff_shows_text_but_no_secret() {
    let new = DiffSide::Payload(Digest::of(b"new"));
    let cases = [
        ("text", false, DiffSide::Text("old".into()), new.clone()),
        ("none", false, DiffSide::Text(String::new()), new.clone()),
        ("binary", false, DiffSide::Binary, new.clone()),
        ("large", false, DiffSide::TooLarge, new),
        ("text", true, DiffSide::Secret, DiffSide::Secret),
    ];
    let scratch = Scratch::after(r"printf old > text; printf '\0' > binary; seq 30000 > large");
    for (name, secret, before, after) in cases {
        let request = Request {
            check: true,
            diff: true,
            secret,
            ..scratch.copy_request("new", &format!("dest=@/{name}"))
        };
        let diff = execute(&request, &mut Listener::default()).diffs.remove(0);
        assert_eq!((diff.before, diff.after), (before, after), "{name}");
    }
}

#[test]
fn a_folder_on_the_host_is_copied_once() {
    let scratch = Scratch::after(
        "mkdir -p from/closed; printf x > from/closed/file; ln -s .. from/closed/up; chmod 555 from/closed",
    );
    let looping = scratch.run("copy", "remote_src=yes src=@/from dest=@/to local_follow=yes");
    assert!(message(&looping).ends_with("it leads back to a directory that holds it"));
    let copy = || scratch.run("copy", "remote_src=yes src=@/from dest=@/to mode=0700").changed;
    assert_eq!((copy(), copy()), (true, false));
    assert!(scratch.listing().ends_with("to to/from to/from/closed to/from/closed/file=x to/from/closed/up"));
    assert_eq!(mode_of(&scratch.path("to/from/closed")), 0o555);
    // So that an ordinary user can clean up.
    assert!(scratch.run("file", "path=@ recurse=yes mode=u+w").changed);
}
