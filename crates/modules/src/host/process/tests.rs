use std::path::Path;
use std::time::Duration;

use aplomb_protocol::{Request, fields};

use super::{Command, Output};
use crate::Result;
use crate::host::testing::with_host;

fn sh(script: &str) -> Command {
    Command::new(["sh", "-c", script])
}

fn run(command: &Command) -> Result<Output> {
    with_host(&Request::default(), |host| host.run(command)).0
}

fn is_alive(pid: &str) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    status.is_ok_and(|status| !status.contains(") Z "))
}

/// KILL is not delivered at once.
fn dies(pid: &str) -> bool {
    (0..1000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        !is_alive(pid)
    })
}

#[test]
fn gives_code_and_output() {
    let cases = [
        (sh("echo out; echo err >&2; exit 3"), 3, "out\n", "err\n"),
        (sh("kill -9 $$"), -9, "", ""),
        (sh("kill -PIPE $$"), -13, "", ""),
        (sh("readlink /proc/self/fd/0"), 0, "/dev/null\n", ""),
        (sh("[ $(cut -d' ' -f5 /proc/$$/stat) = $$ ]"), 0, "", ""),
        (sh(r"printf 'a\377b'"), 0, "a\u{fffd}b", ""),
        (sh("echo $0 $NAME").env("NAME", "a b"), 0, "sh a b\n", ""),
        (sh("exec >&- 2>&-; sleep 0.1; exit 4"), 4, "", ""),
        (sh("(sleep 0.05; echo late) & echo early"), 0, "early\nlate\n", ""),
        (Command { folder: Some("/usr".into()), ..Command::new(["bin/env", "pwd"]) }, 0, "/usr\n", ""),
        (Command { stdin: Some(Vec::new()), ..Command::new(["cat"]) }, 0, "", ""),
        (Command { stdin: Some(vec![0; 1 << 20]), ..Command::new(["true"]) }, 0, "", ""),
    ];
    for (command, rc, stdout, stderr) in cases {
        let expected = Output { rc, stdout: stdout.to_owned(), stderr: stderr.to_owned() };
        assert_eq!(run(&command), Ok(expected), "{:?}", command.argv);
    }
}

#[test]
fn says_why_a_program_cannot_start() {
    let cases = [
        (Command::new(["no-such-program"]), "Cannot run no-such-program: No such file"),
        (sh("true").env("PATH", "/nowhere"), "Cannot run sh: No such file"),
        (Command::new(["/etc/passwd"]), "Cannot run /etc/passwd: Permission denied"),
        (Command::new(["echo", "a\0b"]), "Cannot run echo: nul byte"),
        (Command::default(), "Cannot run : No such file"),
    ];
    for (command, start) in cases {
        let message = run(&command).unwrap_err().message;
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn finds_the_program_on_the_tasks_path() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/bin/sh", folder.path().join("own-shell")).unwrap();
    std::fs::write(folder.path().join("plain"), "").unwrap();
    let environment = vec![("PATH".to_owned(), folder.path().display().to_string())];
    with_host(&Request { environment, ..Request::default() }, |host| {
        assert_eq!(host.run(&Command::new(["own-shell", "-c", "echo $0"])).unwrap().stdout, "own-shell\n");
        assert_eq!(host.which("own-shell"), Some(folder.path().join("own-shell")));
        assert_eq!(host.which("plain"), None);
    });
}

#[test]
fn large_input_and_output_do_not_block_each_other() {
    let text = "0123456789abcde\n".repeat(1 << 18);
    let output = run(&Command { stdin: Some(text.clone().into()), ..sh("tee /dev/stderr") }).unwrap();
    assert!(output.stdout == text && output.stderr == text);
}

#[test]
fn endless_output_is_refused() {
    let failure = run(&Command::new(["cat", "/dev/zero"])).unwrap_err();
    assert!(failure.message.contains("more than 100 MiB"), "{}", failure.message);
}

#[test]
fn a_daemon_that_holds_the_pipes_is_left_running() {
    let pid = run(&sh("sleep 600 & echo $!")).unwrap().stdout;
    assert!(is_alive(&pid));
    assert_eq!(run(&sh(&format!("kill {pid}"))).unwrap().rc, 0);
}

#[test]
fn the_timeout_ends_the_whole_group() {
    let folder = tempfile::tempdir().unwrap();
    let script = "(trap '' TERM; exec sleep 600) & echo $! >pid; trap 'echo >asked' TERM; wait";
    let command = Command { folder: Some(folder.path().into()), ..sh(script) };
    let (result, _) =
        with_host(&Request { timeout: Some(2), ..Request::default() }, |host| host.run(&command));
    let failure = result.unwrap_err();
    assert_eq!(failure.message, "Task failed: Timed out after 2 second(s).");
    assert_eq!(*failure.fields, fields! { "timedout" => fields! { "period" => 2 } });
    assert!(Path::exists(&folder.path().join("asked")));
    assert!(dies(&std::fs::read_to_string(folder.path().join("pid")).unwrap()));
}

#[test]
fn a_limit_of_its_own_is_no_failure() {
    let (result, _) = with_host(&Request::default(), |host| {
        let running = host.start(&Command::new(["sleep", "600"])).unwrap();
        host.finish_within(running, Duration::from_millis(10))
    });
    assert_eq!(result, Ok(None));
}

#[test]
fn only_the_users_command_is_shown_live() {
    for (live_output, expected) in [(true, "user\n"), (false, "")] {
        let ((), listener) = with_host(&Request { live_output, ..Request::default() }, |host| {
            host.run(&sh("echo module")).unwrap();
            let running = host.start(&sh("echo user")).unwrap();
            host.finish_users(running).unwrap();
        });
        assert_eq!(listener.shown, expected.as_bytes());
    }
}

#[test]
fn a_silent_command_keeps_the_connection_alive() {
    let (_, listener) = with_host(&Request::default(), |host| host.run(&sh("sleep 1.2")));
    assert!(listener.signs_of_life > 0);
}
