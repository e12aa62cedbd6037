//! Output that nobody reads, and signals.

use std::fs::File;
use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};

use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process};

use super::{assert_has, project};
use crate::support::Run;

/// The second task waits until the test makes the file `go`.
const WAITING: &str = "- ping:
    - {name: wait, shell: 'until [ -e go ]; do sleep 0.05; done', timeout: 120}
    - file: {path: done, state: touch}";

pub fn tests() -> Vec<Trial> {
    tests![
        a_closed_pipe_stops_nothing,
        lost_output_is_no_success,
        signals_end_a_run_with_its_recap,
        nohup_keeps_a_run_alive
    ]
}

/// That it returns at all shows that buffered lines leave while the run waits.
fn start_until_waiting(command: &mut Command) -> (Child, Lines<BufReader<ChildStdout>>) {
    let mut child = command.arg("apply").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("TASK [wait]")));
    (child, lines)
}

fn a_closed_pipe_stops_nothing() {
    let project = project(1, WAITING);
    let (mut child, lines) = start_until_waiting(&mut project.aplomb_command());
    drop(lines);
    project.write("go", "");
    assert!(child.wait().unwrap().success() && project.path("done").exists());
}

fn lost_output_is_no_success() {
    let project = project(1, "- file: {path: done, state: touch}");
    for words in [&["apply"][..], &["inventory", "--list"]] {
        let full = File::options().write(true).open("/dev/full").unwrap();
        let run = Run::of(project.aplomb_command().args(words).stdout(full));
        assert_eq!(run.code, 1);
        assert_has(&run.stderr, "cannot write to standard output");
    }
    assert!(project.path("done").exists());
}

fn signals_end_a_run_with_its_recap() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let project = project(1, WAITING);
        let (mut child, lines) = start_until_waiting(&mut project.aplomb_command());
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_has(&lines.map(Result::unwrap).collect::<String>(), ": ok=1 ");
        assert_eq!(child.wait().unwrap().code(), Some(99));
    }
}

fn nohup_keeps_a_run_alive() {
    let project = project(
        1,
        "- {name: wait, shell: 'kill -HUP $(cat pid); sleep 0.3'}\n- file: {path: done, state: touch}",
    );
    let script = "echo $$ > pid; exec nohup \"$0\" apply";
    Run::of(project.command("sh").args(["-c", script, env!("CARGO_BIN_EXE_aplomb")])).success();
    assert!(project.path("done").exists());
}
