//! A slow host does not hold up the others' verdicts.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use libtest_mimic::Trial;

use super::{copy, lab};

pub fn tests() -> Vec<Trial> {
    host_tests![the_others_are_told_first_and_the_slow_host_is_still_compared_unless_the_wait_ends]
}

fn the_others_are_told_first_and_the_slow_host_is_still_compared_unless_the_wait_ends() {
    let wait = "{name: Wait, command: timeout 90 sh -c 'while test -e /slow; do sleep 0.1; done', changed_when: false}";
    let lab = lab(2, &[wait, &copy("motd", "hello")]);
    lab.rules("probes: [Wait]");
    // Sending the worker could pass for slowness.
    lab.finds(&["pending h1 file:/srv/motd", "pending h2 file:/srv/motd"]);
    lab.on("h2", "touch /slow");

    let mut command = lab.project.aplomb_command();
    let mut patient = command.arg("drift").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    lab.finds_with("--wait-for-slow 0s", &["pending h1 file:/srv/motd", "unknown h2 slow"]);
    let mut told = BufReader::new(patient.stderr.take().unwrap()).lines().map_while(Result::ok);
    assert!(told.any(|line| line.ends_with("/srv/motd  on h1")));

    lab.on("h2", "rm /slow");
    let whole = String::from_utf8(patient.wait_with_output().unwrap().stdout).unwrap();
    assert!(whole.starts_with("drift: 2 pending\n"), "{whole}");
}
