//! `aplomb react`.

mod actions;
mod durability;
mod examples;
mod listeners;
mod recorded;
mod server;
mod sources;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Child;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::{Project, Run};

const PATIENCE: Duration = Duration::from_secs(180);
const WEBHOOK: &str = "eda.builtin.webhook: {port: 0}";

pub fn tests() -> Vec<libtest_mimic::Trial> {
    [
        actions::tests,
        durability::tests,
        examples::tests,
        listeners::tests,
        recorded::tests,
        server::tests,
        sources::tests,
    ]
    .iter()
    .flat_map(|suite| suite())
    .collect()
}

/// Local hosts `a` and `b` in the group `web`, `c` outside it, and a ruleset for `web`. Each rule is a line of YAML.
fn project(source: &str, rules: &[&str]) -> Project {
    let project = Project::new();
    project.write("inventory", "c\n[web]\na\nb\n[all:vars]\nansible_connection=local\n");
    project.write("ansible.cfg", "[defaults]\ninventory = inventory\n");
    write_rules(&project, "", source, rules);
    project
}

fn write_rules(project: &Project, keywords: &str, source: &str, rules: &[&str]) {
    let rules: String =
        rules.iter().enumerate().map(|(at, rule)| format!("  - {{name: r{at}, {rule}}}\n")).collect();
    project.write(
        "rules.yml",
        format!("- name: set\n  hosts: web\n  {keywords}\n  sources:\n  - {source}\n  rules:\n{rules}"),
    );
}

fn write_play(project: &Project, tasks: &[&str]) {
    project.write(
        "play.yml",
        format!("- hosts: all\n  gather_facts: false\n  tasks:\n  - {}\n", tasks.join("\n  - ")),
    );
}

/// The whole lines of JSON that are of this kind.
fn lines_of(output: &str, kind: &str) -> Vec<Value> {
    let lines = output.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines
        .map(|line| serde_json::from_str::<Value>(line).expect(line))
        .filter(|line| line["event"] == kind)
        .collect()
}

fn printed(output: &str) -> Vec<Value> {
    lines_of(output, "printed").into_iter().map(|mut line| line["value"].take()).collect()
}

fn outcomes(project: &Project) -> Vec<Value> {
    lines_of(
        &project.aplomb(&["react", "rules.yml", "--outcomes", "--format=json"]).success().stdout,
        "outcome",
    )
}

fn statuses(project: &Project) -> Vec<String> {
    outcomes(project).iter().map(|outcome| outcome["status"].as_str().unwrap().to_owned()).collect()
}

/// A rulebook that is running.
struct Reacting<'p> {
    project: &'p Project,
    child: Child,
}

impl<'p> Reacting<'p> {
    fn start(project: &'p Project, flags: &[&str]) -> Self {
        Self::start_with(project, &[&["rules.yml"], flags].concat(), &[])
    }

    fn start_with(project: &'p Project, arguments: &[&str], environment: &[(&str, &str)]) -> Self {
        let log = |name| File::create(project.scratch().join(name)).unwrap();
        let mut command = project.command("sh");
        command.args([
            "-c",
            "echo $$ >../pid; exec \"$@\"",
            "sh",
            env!("CARGO_BIN_EXE_aplomb"),
            "react",
            "--format=json",
        ]);
        command.args(arguments).envs(environment.iter().copied()).stdout(log("stdout")).stderr(log("stderr"));
        let mut reacting = Self { project, child: command.spawn().unwrap() };
        reacting.wait_for("ready", 1);
        reacting
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.project.scratch().join(name)).unwrap()
    }

    #[track_caller]
    fn wait_until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        let start = Instant::now();
        loop {
            let is_over = self.child.try_wait().unwrap().is_some() || start.elapsed() > PATIENCE;
            if holds(self) {
                return;
            }
            assert!(!is_over, "no {what}:\n{}{}", self.read("stdout"), self.read("stderr"));
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    #[track_caller]
    fn wait_for(&mut self, kind: &str, count: usize) -> Vec<Value> {
        self.wait_until(&format!("{count} of `{kind}`"), |it| {
            lines_of(&it.read("stdout"), kind).len() >= count
        });
        lines_of(&self.read("stdout"), kind)
    }

    #[track_caller]
    fn printed(&mut self, count: usize) -> Vec<Value> {
        self.wait_for("printed", count);
        printed(&self.read("stdout"))
    }

    fn url(&self) -> String {
        lines_of(&self.read("stdout"), "ready")[0]["listening"][0].as_str().unwrap().to_owned()
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.url().split_once("://").unwrap().1).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// The status of the answer.
    fn send(&self, request: &str) -> u16 {
        let (mut stream, mut start) = (self.connect(), [0; 12]);
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_exact(&mut start).unwrap();
        String::from_utf8_lossy(&start[9..]).parse().unwrap()
    }

    fn post_with(&self, headers: &[&str], body: &str) -> u16 {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        self.send(&format!(
            "POST /hook?q=1 HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n{body}",
            body.len()
        ))
    }

    fn post(&self, body: &str) -> u16 {
        self.post_with(&[], body)
    }

    fn signal(&mut self, name: &str) {
        if self.child.try_wait().unwrap().is_none() {
            Run::of(self.project.command("sh").args(["-c", &format!("kill -{name} $(cat ../pid)")]));
        }
    }

    fn end(mut self) -> Run {
        let code = self.child.wait().unwrap().code().unwrap_or(-1);
        Run { code, stdout: self.read("stdout"), stderr: self.read("stderr") }
    }

    fn stop(mut self) -> Run {
        self.signal("TERM");
        self.end().success()
    }
}

/// As in a crash.
impl Drop for Reacting<'_> {
    fn drop(&mut self) {
        self.signal("KILL");
        self.child.wait().unwrap();
    }
}
