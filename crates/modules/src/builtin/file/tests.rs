use aplomb_protocol::{Request, Status};

use super::*;
use crate::files::testing::{Scratch, message};
use crate::host::testing::with_host;

#[test]
fn removal_refuses_the_root_and_the_empty_path() {
    // Only observed, so that a fault here removes nothing.
    for path in ["", "/", "//", "/.", "/tmp/..", "/tmp/../", "."] {
        let (observed, _) = with_host(&Request::default(), |host| observe_removal(Path::new(path), host));
        assert!(observed.is_err_and(|failure| failure.message.starts_with("refusing to remove")), "{path}");
    }
}

#[test]
fn nothing_is_lost_by_accident() {
    let everything = "dir dir/file=x dir/link link";
    let cases = [
        ("path=@/link/ state=absent", "it is a link to a directory", everything),
        ("path=@/dir/. state=absent", "name the directory itself", everything),
        ("path=@/link/file src=file state=link force=yes", "with a link to itself", everything),
        ("path=@/new state=directory owner=no-such-user", "failed to look up user", everything),
        ("path=@/link state=absent", "", "dir dir/file=x dir/link"),
        ("path=@/dir state=absent", "", "link"),
    ];
    for (args, refusal, left) in cases {
        let scratch = Scratch::after("mkdir dir; printf x > dir/file; ln -s dir link; ln -s .. dir/link");
        let outcome = scratch.run("file", args);
        assert_eq!(outcome.status == Status::Failed, !refusal.is_empty(), "{args}");
        assert!(message(&outcome).contains(refusal), "{args}: {}", message(&outcome));
        assert_eq!(scratch.listing(), left, "{args}");
    }
}

#[test]
fn each_property_is_one_difference() {
    let cases = [
        ("path=@/file mode=0640", ""),
        ("path=@/file mode=g-r", "file mode 0640>0600"),
        ("path=@/file state=absent", "file type file>absent"),
        ("path=@/file modification_time=now", "file modification_time 2001-09-09T01:46:40Z>now"),
        (
            "path=@/a/b state=directory mode=0700",
            "b type of a absent>directory, b mode of a >0700, b type absent>directory, b mode >0700",
        ),
        ("path=@/a/../dir state=directory", "dir type of a absent>directory"),
        ("path=@/link src=dir", "link target file>dir"),
        ("path=@/link mode=0600", "file mode 0640>0600"),
        ("path=@/link mode=0600 follow=no", ""),
        ("path=@/file src=dir state=link force=yes", "file type file>link, file target >dir"),
        ("path=@/dir recurse=yes mode=go= follow=no", "dir mode 0750>0700"),
        ("path=@/dir recurse=yes mode=go=", "dir mode 0750>0700, dir mode of file 0640>0600"),
    ];
    for (args, expected) in cases {
        let scratch = Scratch::after(
            "umask 027; mkdir dir; touch -d @1000000000 file; ln -s file link; ln -s . dir/loop; ln -s ../link dir/away",
        );
        let outcome = scratch.run("file", args);
        let shown = outcome.differences.iter().map(|difference| {
            let name = aplomb_pytext::path::basename(&difference.resource.name);
            let [old, wanted] =
                [&difference.old, &difference.wanted].map(|side| side.clone().unwrap_or_default());
            format!("{name} {} {old}>{wanted}", difference.property)
        });
        assert_eq!(
            shown.collect::<Vec<_>>().join(", ").replace(scratch.path("").to_str().unwrap(), ""),
            expected,
            "{args}"
        );
        assert_eq!(outcome.changed, !expected.is_empty(), "{args}");
        assert_eq!(scratch.run("file", args).changed, args.ends_with("=now"), "{args} again");
    }
}
