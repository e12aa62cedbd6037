//! `pull`, `promote` and the agent, on a repository with real signatures.

mod agent;
mod hosts;
mod orders;
mod pull;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::{Project, Run};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    [pull::tests(), agent::tests(), hosts::tests(), orders::tests()].into_iter().flatten().collect()
}

/// The project's folder as a Git repository. `@` in its files stands for the folder that its tasks write in.
struct Origin {
    project: Project,
}

impl Origin {
    fn new() -> Origin {
        Origin::of(Project::new())
    }

    fn of(project: Project) -> Origin {
        let origin = Origin { project };
        origin.sh(r#"mkdir ../out
            for key in key stranger; do ssh-keygen -q -t ed25519 -N '' -f ../$key; done
            echo "dev@example.org $(cat ../key.pub)" >../signers
            git init -q -b main
            git config user.name Dev; git config user.email dev@example.org
            git config gpg.format ssh; git config user.signingkey "$PWD/../key""#);
        origin
    }

    fn at(&self, relative: &str) -> PathBuf {
        self.project.scratch().join(relative)
    }

    fn filled(&self, text: &str) -> String {
        text.replace("@/", &format!("{}/", self.at("out").display()))
    }

    /// In the repository.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        Run::of(self.project.command("sh").args(["-ec", &self.filled(script)]))
            .success()
            .stdout
            .trim_end()
            .to_owned()
    }

    fn write(&self, name: &str, text: &str) {
        self.project.write(name, self.filled(text));
    }

    /// Writes `site.yml`. Each task and handler is one line of YAML.
    fn play(&self, tasks: &[&str], handlers: &[&str]) {
        let list = |lines: &[&str]| lines.iter().map(|line| format!("\n  - {line}")).collect::<String>();
        let handlers =
            if handlers.is_empty() { String::new() } else { format!("\n  handlers:{}", list(handlers)) };
        self.write(
            "site.yml",
            &format!("- hosts: localhost\n  gather_facts: false\n  tasks:{}{handlers}\n", list(tasks)),
        );
    }

    /// Gives the commit's id.
    fn commit_with(&self, flags: &str) -> String {
        self.sh(&format!("git add -A; git commit -q --allow-empty -m change {flags}; git rev-parse HEAD"))
    }

    fn commit(&self) -> String {
        self.commit_with("-S")
    }

    /// A signed revision that writes `text` to `@/a`.
    fn release(&self, text: &str) -> String {
        self.play(&[&format!("copy: {{content: {text}, dest: @/a}}")], &[]);
        self.commit()
    }

    fn command(&self, name: &str, flags: &[&str]) -> Command {
        let mut command = self.project.aplomb_command();
        command.args([name, "-U", ".", "-d", "../checkout"]).args(flags);
        command
    }

    fn pull(&self, flags: &[&str]) -> Run {
        Run::of(self.command("pull", flags).args(["--allowed-signers", "../signers"]))
    }

    fn out(&self, name: &str) -> String {
        fs::read_to_string(self.at("out").join(name)).unwrap_or_else(|_| "<none>".to_owned())
    }

    fn status(&self) -> Value {
        serde_json::from_str(&self.project.aplomb(&["agent", "status", "--format", "json"]).stdout).unwrap()
    }
}

/// `context` says how things stand if it never holds.
#[track_caller]
fn eventually(context: impl Fn() -> String, holds: impl Fn() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(120), "it never came about:\n{}", context());
        std::thread::sleep(Duration::from_millis(25));
    }
}
