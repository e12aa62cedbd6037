//! `aplomb drift`, and what the ledger makes `apply` do.

mod command;
mod defaults;
mod false_greens;
mod false_reds;
mod fetching;
mod leftovers;
mod logins;
mod random;
mod rules;
mod sequences;
mod slow_hosts;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::{Fleet, Run};

pub fn tests() -> Vec<Trial> {
    let suites = [
        command::tests,
        defaults::tests,
        false_greens::tests,
        false_reds::tests,
        fetching::tests,
        leftovers::tests,
        logins::tests,
        random::tests,
        rules::tests,
        sequences::tests,
        slow_hosts::tests,
    ];
    suites.iter().flat_map(|suite| suite()).collect()
}

/// A named project whose playbook is `play.yml`.
fn lab(hosts: usize, tasks: &[&str]) -> Fleet {
    let lab = Fleet::up(hosts, &[]);
    lab.rules("");
    lab.write_play(tasks);
    lab
}

/// A task that writes `/srv/NAME`.
fn copy(name: &str, content: &str) -> String {
    format!("{{name: Write {name}, copy: {{dest: /srv/{name}, content: \"{content}\", mode: '0644'}}}}")
}

impl Fleet {
    /// `entries` are those of `drift`, on one line.
    fn rules(&self, entries: &str) {
        self.project.write("aplomb.yml", format!("name: lab\nplaybook: play.yml\ndrift: {{{entries}}}\n"));
    }

    /// Runs a script in the project's folder, where `aplomb` is the program under test.
    fn sh(&self, script: &str) -> Run {
        let script = format!("aplomb() {{ \"$APLOMB\" \"$@\"; }}\n{script}");
        let mut command = self.project.command("sh");
        Run::of(command.args(["-ec", &script]).env("APLOMB", env!("CARGO_BIN_EXE_aplomb")))
    }

    #[track_caller]
    fn ok(&self, script: &str) -> Run {
        self.sh(script).success()
    }

    #[track_caller]
    fn agrees(&self) {
        self.finds(&[]);
    }

    #[track_caller]
    fn finds(&self, expected: &[&str]) -> Value {
        self.finds_with("", expected)
    }

    /// Each finding is its kind, its host, and its resource or else its task or else its reason.
    #[track_caller]
    fn finds_with(&self, flags: &str, expected: &[&str]) -> Value {
        let run = self.sh(&format!("aplomb drift --format json {flags}"));
        let mut report: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run}"));
        let findings = report["findings"].as_array().unwrap_or_else(|| panic!("{run}"));
        let (mut found, mut expected): (Vec<String>, _) =
            (findings.iter().map(label).collect(), expected.to_vec());
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{run}");
        let code = |finding: &Value| match finding["kind"].as_str().unwrap() {
            "held" | "accepted" | "action" | "update-available" => (0, 0, "agrees"),
            "unknown" => (1, 3, "unknown"),
            _ => (2, 2, "drift"),
        };
        let (_, code, verdict) = findings.iter().map(code).max().unwrap_or((0, 0, "agrees"));
        assert_eq!((run.code, report["verdict"].as_str()), (code, Some(verdict)), "{run}");
        report["findings"].take()
    }

    /// Runs the command that the text view suggests for this purpose.
    #[track_caller]
    fn follow(&self, flags: &str, purpose: &str, more: &str) -> Run {
        let shown = self.sh(&format!("aplomb drift {flags}")).says(purpose).stdout;
        let (_, after) = shown.split_once(&format!("  {purpose}:")).unwrap();
        self.ok(&format!("{} {more}", after.trim_start().lines().next().unwrap()))
    }
}

/// A line is named without its tag.
fn label(finding: &Value) -> String {
    let subject = ["resource", "task", "reason"].iter().find_map(|key| finding[key].as_str()).unwrap();
    let (kind, host) = (finding["kind"].as_str().unwrap(), finding["host"].as_str().unwrap_or("-"));
    format!("{kind} {host} {}", subject.split('#').next().unwrap())
}
