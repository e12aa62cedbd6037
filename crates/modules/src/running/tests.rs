use std::path::Path;

use aplomb_protocol::{Blob, Data, Digest, Fields, Outcome, Payload, Request, SourceFile, Status, fields};
use jiff::SignedDuration;

use crate::Host;
use crate::host::testing::Listener;

const RAN: (Status, bool) = (Status::Ok, true);
const LEFT: (Status, bool) = (Status::Ok, false);
const SKIPPED: (Status, bool) = (Status::Skipped, false);
const RAN_AND_FAILED: (Status, bool) = (Status::Failed, true);
const REFUSED: (Status, bool) = (Status::Failed, false);

/// The arguments, the status with `changed`, and some of the return values.
type Case = (Fields, (Status, bool), Fields);

fn execute(module: &str, args: Fields, check: bool, script: &[u8]) -> Outcome {
    let blob = Blob { digest: Digest::of(script), sha1: [0; 20], size: script.len() as u64 };
    let payload = Payload::File(SourceFile { name: Some("my script".to_owned()), blob, mode: None });
    let environment = vec![("WORDS".to_owned(), "x y".to_owned()), ("HOME".to_owned(), "/usr".to_owned())];
    let request = Request { args, check, payload, environment, ..Request::default() };
    let mut listener = Listener { content: script.to_owned(), ..Listener::default() };
    crate::find(module).unwrap().execute(&request, &mut Host::new(&mut listener))
}

fn verify(module: &str, check: bool, script: &str, cases: impl IntoIterator<Item = Case>) {
    for (args, verdict, expected) in cases {
        let outcome = execute(module, args.clone(), check, script.as_bytes());
        assert_eq!((outcome.status, outcome.changed), verdict, "{args:?} gave {outcome:?}");
        for (name, value) in &expected {
            assert_eq!(outcome.fields.get(name), Some(value), "{name} of {args:?}");
        }
    }
}

fn stdout(text: &str) -> Fields {
    fields! { "stdout" => text }
}

fn msg(text: &str) -> Fields {
    fields! { "msg" => text }
}

#[test]
fn command() {
    let mixed = vec![Data::from("echo"), 1.into(), true.into(), Data::Null, "$WORDS".into()];
    let cases = [
        (
            fields! { "_raw_params" => "echo a  \"b  c\" ~ $WORDS $NO_SUCH > #d" },
            RAN,
            fields! {
                "cmd" => vec!["echo", "a", "b  c", "~", "$WORDS", "$NO_SUCH", ">", "#d"],
                "stdout" => "a b  c /usr x y $NO_SUCH > #d", "stderr" => "", "rc" => 0, "msg" => "",
            },
        ),
        (fields! { "cmd" => "echo $WORDS ~", "expand_argument_vars" => false }, RAN, stdout("$WORDS ~")),
        (fields! { "argv" => mixed }, RAN, stdout("1 True  x y")),
        (fields! { "cmd" => "pwd", "chdir" => "~" }, RAN, stdout("/usr")),
        (fields! { "cmd" => "true", "chdir" => "", "creates" => "", "removes" => "" }, RAN, stdout("")),
        (fields! { "cmd" => "wc -c", "stdin" => "a\n" }, RAN, stdout("3")),
        (fields! { "cmd" => "wc -c", "stdin" => "a", "stdin_add_newline" => false }, RAN, stdout("1")),
        (fields! { "cmd" => "wc -c", "stdin" => "" }, RAN, stdout("0")),
        (fields! { "cmd" => r"printf 'a \r\n\n'" }, RAN, stdout("a ")),
        (fields! { "cmd" => "echo a", "strip_empty_ends" => false }, RAN, stdout("a\n")),
        (
            fields! { "cmd" => "sh -c 'echo e >&2; exit 3'" },
            RAN_AND_FAILED,
            fields! { "rc" => 3, "stderr" => "e" },
        ),
        (
            fields! { "cmd" => "no-such-program" },
            REFUSED,
            fields! { "rc" => 2, "msg" => "Error executing command. no-such-program: No such file or directory (os error 2)" },
        ),
        (fields! { "cmd" => "/etc/passwd" }, REFUSED, fields! { "rc" => 13, "stdout" => "" }),
        (fields! { "cmd" => " " }, REFUSED, msg("no command given")),
        (fields! { "argv" => Data::List(Vec::new()) }, REFUSED, msg("no command given")),
        (
            fields! { "cmd" => "echo 'a" },
            REFUSED,
            msg("Cannot split the command into words: a quotation is not closed"),
        ),
        (
            fields! { "cmd" => "true", "argv" => vec!["true"] },
            REFUSED,
            msg("parameters are mutually exclusive: _raw_params|cmd|argv"),
        ),
        (
            fields! { "cmd" => "true", "chdir" => "/etc/passwd", "creates" => "/" },
            REFUSED,
            msg("Unable to change directory before execution. Cannot find the folder /etc/passwd."),
        ),
    ];
    verify("command", false, "", cases);
}

#[test]
fn guards_are_wildcards_from_the_commands_folder() {
    let top = tempfile::Builder::new().prefix("[a]").tempdir().unwrap();
    std::fs::create_dir(top.path().join("folder")).unwrap();
    std::fs::write(top.path().join("folder/file.txt"), "").unwrap();
    std::fs::write(top.path().join(".hidden"), "").unwrap();
    std::os::unix::fs::symlink("nowhere", top.path().join("broken")).unwrap();
    let patterns = [
        ("folder", true),
        ("folder/", true),
        ("f*/*.txt", true),
        ("f*/file.txt", true),
        ("f*/other.txt", false),
        ("folder/file.txt/", false),
        ("folder/file.txt/*", false),
        ("broken", true),
        ("*hidden", false),
        (".h*", true),
        ("/etc/passw[a-d]", true),
    ];
    for (pattern, exists) in patterns {
        let args = |option: &str| fields! { "cmd" => "true", "chdir" => top.path(), option => pattern };
        let (held_by, state, passed_by) =
            if exists { ("creates", "exists", "removes") } else { ("removes", "does not exist", "creates") };
        let held = |tense: &str| {
            let message = format!("{tense} not run command since '{pattern}' {state}");
            fields! { "msg" => message, "stdout" => format!("skipped, since {pattern} {state}"), "rc" => 0 }
        };
        verify("command", false, "", [(args(held_by), LEFT, held("Did")), (args(passed_by), RAN, msg(""))]);
        let would = msg("Command would have run if not in check mode");
        verify("shell", true, "", [(args(held_by), LEFT, held("Would")), (args(passed_by), RAN, would)]);
    }
}

#[test]
fn check_mode_skips_what_has_no_guard() {
    let args = || fields! { "_raw_params" => "false" };
    verify(
        "command",
        true,
        "",
        [(args(), SKIPPED, fields! { "rc" => 0, "stdout" => "", "start" => Data::Null })],
    );
    verify("raw", true, "", [(args(), SKIPPED, msg("Task `raw` did not execute due to check_mode"))]);
    let guarded = fields! { "cmd" => "s", "removes" => "/" };
    let unsupported = msg("Check mode is not supported for this task.");
    verify("script", true, "exit 1", [(args(), SKIPPED, unsupported), (guarded, RAN, Fields::new())]);
}

#[test]
fn shell_and_raw() {
    let cases = [
        (
            fields! { "cmd" => "echo $0 $WORDS | cat\n" },
            RAN,
            fields! { "cmd" => "echo $0 $WORDS | cat\n", "stdout" => "/bin/sh x y" },
        ),
        (fields! { "cmd" => "echo $0", "executable" => "bash" }, RAN, stdout("bash")),
        (fields! { "argv" => vec!["echo", "a  b", "$WORDS"] }, RAN, stdout("a  b $WORDS")),
        (fields! { "cmd" => "no-such-program" }, RAN_AND_FAILED, fields! { "rc" => 127 }),
        (fields! { "cmd" => "true", "executable" => "/no/such/shell" }, REFUSED, fields! { "rc" => 2 }),
    ];
    verify("shell", false, "", cases);
    let both = "echo a; echo b >&2";
    let cases = [
        (fields! { "_raw_params" => both }, RAN, fields! { "stdout" => "a\n", "stderr" => "b\n", "rc" => 0 }),
        (fields! { "_raw_params" => both, "_terminal" => true }, RAN, stdout("a\r\nb\r\n")),
        (fields! { "_raw_params" => "echo $0", "executable" => "bash" }, RAN, stdout("bash\n")),
        (
            fields! { "_raw_params" => "exit 2" },
            RAN_AND_FAILED,
            fields! { "rc" => 2, "msg" => "non-zero return code" },
        ),
    ];
    verify("raw", false, "", cases);
}

#[test]
fn script_arguments() {
    let cases = [
        (fields! { "_raw_params" => "s" }, RAN, stdout("[]")),
        (fields! { "cmd" => " 'a b'\\ \"c d\"  'e  f' $WORDS; echo g\n" }, RAN, stdout("[e  f][x][y]g\n")),
        (fields! { "cmd" => "s $PWD", "chdir" => "/usr" }, RAN, stdout("[/usr]")),
        (fields! { "cmd" => "s", "executable" => "head -c 6" }, RAN, stdout("printf")),
        (fields! { "cmd" => "s", "creates" => "/etc/passw*" }, RAN, stdout("[]")),
        (fields! { "cmd" => "s", "creates" => "/etc" }, SKIPPED, msg("/etc exists, matching creates option")),
        (
            fields! { "cmd" => "s", "removes" => "/no" },
            SKIPPED,
            msg("/no does not exist, matching removes option"),
        ),
        (fields! { "cmd" => "s", "chdir" => "/no" }, RAN_AND_FAILED, msg("non-zero return code")),
        (fields! { "cmd" => "s", "chdir" => "usr" }, REFUSED, Fields::new()),
    ];
    verify("script", false, "printf '[%s]' \"$@\"", cases);
}

#[test]
fn script_interpreters() {
    let cases = [
        ("#!/bin/sh -e\nfalse\necho on", RAN_AND_FAILED, stdout("")),
        ("#! /usr/bin/env bash \necho ${BASH_VERSION:+bash}", RAN, stdout("bash\n")),
        ("\u{feff}#!/bin/bash\necho ${BASH_VERSION:+bash}", RAN, stdout("bash\n")),
        ("#!/no/such/interpreter\n", RAN_AND_FAILED, fields! { "rc" => 127 }),
        (
            "#!/bin/sh\r\ntrue\r\n",
            REFUSED,
            msg("Cannot run my script: it has Windows line endings. Save it with LF."),
        ),
        ("", RAN, stdout("")),
    ];
    for (script, verdict, expected) in cases {
        verify("script", false, script, [(fields! { "cmd" => "s" }, verdict, expected)]);
    }
    let compiled =
        execute("script", fields! { "cmd" => "s -c 'echo a'" }, false, &std::fs::read("/bin/sh").unwrap());
    assert_eq!(compiled.fields["stdout"], "a\n".into());
}

#[test]
fn a_script_is_private_and_then_gone() {
    let outcome = execute("script", fields! { "cmd" => "s" }, false, b"stat -c '%a %n' \"${0%/*}\"; exit 1");
    let (mode, folder) = outcome.fields["stdout"].as_str().unwrap().trim().split_once(' ').unwrap();
    assert_eq!(mode, "700");
    assert!(!Path::new(folder).exists());
}

#[test]
fn durations() {
    let cases = [
        (1_529, "0:00:00.001529"),
        (3_723_000_004, "1:02:03.000004"),
        (90_000_000_001, "1 day, 1:00:00.000001"),
    ];
    for (microseconds, expected) in cases {
        assert_eq!(super::delta(SignedDuration::from_micros(microseconds)), expected);
    }
}
