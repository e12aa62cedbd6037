//! A slow host does not hold up the others' verdicts.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::{Project, Run};

pub fn tests() -> Vec<Trial> {
    tests![the_others_are_told_first_and_the_slow_host_is_still_compared_unless_the_wait_ends]
}

fn the_others_are_told_first_and_the_slow_host_is_still_compared_unless_the_wait_ends() {
    let project = Project::new();
    let host =
        |name| format!("{name} ansible_connection=local aplomb_state_dir={}", project.path(name).display());
    project.write("hosts", ["a", "b", "slow"].map(host).join("\n"));
    project.write("aplomb.yml", "inventory: [hosts]\ndrift: {probes: [Wait]}\n");
    project.write(
        "site.yml",
        "- hosts: all
  gather_facts: false
  tasks:
    - name: Wait
      command: timeout 200 sh -c 'until test {{ inventory_hostname }} != slow -o -e go; do sleep 0.1; done'
      changed_when: false
    - copy: {dest: '{{ playbook_dir }}/{{ inventory_hostname }}.txt', content: x}
",
    );
    project.write("a.txt", "x");
    let drift = |flags: &[&str]| {
        let mut command = project.command(env!("CARGO_BIN_EXE_aplomb"));
        command.args(["drift", "--format", "json"]).args(flags);
        command
    };
    let findings = |json: &[u8]| {
        let report: Value = serde_json::from_slice(json).unwrap();
        let label =
            |it: &Value| format!("{} {}", it["host"].as_str().unwrap(), it["reason"].as_str().unwrap());
        report["findings"].as_array().unwrap().iter().map(label).collect::<Vec<_>>()
    };

    let mut patient = drift(&[]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let hasty = Run::of(&mut drift(&["--wait-for-slow", "0s"]));
    assert_eq!(findings(hasty.stdout.as_bytes()), ["b never-applied", "slow slow"], "{hasty}");

    let mut told = BufReader::new(patient.stderr.take().unwrap()).lines().map_while(Result::ok);
    assert!(told.any(|line| line.contains("b.txt  on b")));
    project.write("go", "");
    assert_eq!(
        findings(&patient.wait_with_output().unwrap().stdout),
        ["b never-applied", "slow never-applied"]
    );
}
