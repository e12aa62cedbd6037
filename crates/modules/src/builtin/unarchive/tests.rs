use aplomb_protocol::{Outcome, Status};

use crate::files::testing::{Scratch, execute, message};
use crate::host::testing::Listener;

/// The private folder is in `scratch` too, so that its listing shows whatever leaves that.
fn unpack(scratch: &Scratch, more: &str) -> Outcome {
    let mut request = scratch.request("unarchive", &format!("src=@/a dest=@/dest remote_src=true {more}"));
    request.environment.push(("TMPDIR".into(), scratch.path("").to_string_lossy().into()));
    execute(&request, &mut Listener::default())
}

/// Each archive is made from `in` and unpacked in `dest`. `out` must stay empty.
#[test]
fn nothing_is_written_outside_dest() {
    let cases = [
        ("tar -Pcf a --transform 's,^,../out/,' -C in file", "", "Member name contains '..'"),
        ("tar -cf a -C in file", "extra_opts=-C,@/out", "`-C` is not supported"),
        ("tar -cf a -C in file", "extra_opts=--abs", "`--abs` is not supported"),
        (
            "ln -s $PWD/out in/door; tar -cf a -C in door; tar -rf a --transform 's,^,door/,' -C in file",
            "",
            "failed to unpack",
        ),
        ("ln -s ../out dest/in; tar -cf a in/file", "", "leads to no folder in dest"),
        ("mkfifo in/pipe; tar -cf a -C in pipe", "", "it is a pipe"),
        ("echo text >a", "", "failed to unpack"),
    ];
    for (script, more, cause) in cases {
        let scratch = Scratch::after(&format!("mkdir in out dest; echo x >in/file; {script}"));
        let before = scratch.listing();
        let outcome = unpack(&scratch, more);
        assert!(
            outcome.status == Status::Failed && message(&outcome).contains(cause),
            "{script}: {outcome:?}"
        );
        assert_eq!(scratch.listing(), before, "{script}");
    }
}

#[test]
fn links_in_dest_are_replaced_or_followed_within_it() {
    let scratch = Scratch::after(
        "mkdir -p in/bin dest/usr; echo new >in/file; echo run >in/bin/run; tar -cf a -C in file bin/run; rm -r in
         echo old >other; ln -s ../other dest/file; ln -s usr dest/bin",
    );
    let run = || unpack(&scratch, "").changed;
    assert_eq!([run(), run()], [true, false]);
    let expected = r"dest dest/bin dest/file=new\n dest/usr dest/usr/run=run\n other=old\n";
    assert!(scratch.listing().ends_with(expected), "{}", scratch.listing());
}

/// Whether `tar` cuts such a name short or it is refused.
#[test]
fn a_renamed_member_stays_in_dest() {
    for start in ["../../out/", "@/out/", "x/../../../out/"] {
        let scratch = Scratch::after("mkdir in out dest; echo x >in/file; tar -cf a -C in file");
        let outcome = unpack(&scratch, &format!("extra_opts=--transform=s|^|{start}|"));
        assert!(outcome.changed || message(&outcome).contains("leads out of dest"), "{outcome:?}");
        assert!(!scratch.path("out/file").exists(), "{start}");
    }
}
