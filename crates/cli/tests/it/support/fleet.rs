use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::{Bed, Project, Run};

/// Hosts and a project, for tests that write their tasks in place.
pub struct Fleet {
    pub project: Project,
}

impl Fleet {
    pub fn up(count: usize, options: &[&str]) -> Self {
        Self { project: Project::on(Bed::up(count, options)) }
    }

    pub fn bed(&self) -> &Bed {
        self.project.bed().unwrap()
    }

    /// Runs a script in a host as root, without ssh, and gives what it printed.
    #[track_caller]
    pub fn on(&self, host: &str, script: &str) -> String {
        self.bed().shell(host, script).success().stdout.trim_end().to_owned()
    }

    /// Counts the matching lines that a program has logged.
    pub fn logged(&self, host: &str, program: &str, pattern: &str) -> String {
        self.on(host, &format!("journalctl --sync; journalctl -t {program} | grep -c '{pattern}' || true"))
    }

    /// Such as `key`, `known_hosts` or `ssh_config`.
    pub fn controller_file(&self, name: &str) -> PathBuf {
        self.bed().inventory().with_file_name(name)
    }

    /// Writes `play.yml`, with these tasks for every host. Each is one line of YAML.
    pub fn write_play(&self, tasks: &[&str]) {
        let play = format!("- hosts: fleet\n  gather_facts: false\n  tasks:\n  - {}\n", tasks.join("\n  - "));
        self.project.write("play.yml", play);
    }

    pub fn apply_command(&self, tasks: &[&str], flags: &[&str]) -> Command {
        self.write_play(tasks);
        let mut command = self.project.aplomb_command();
        command.args(["apply", "play.yml"]).args(flags);
        command
    }

    pub fn apply(&self, tasks: &[&str], flags: &[&str]) -> Run {
        Run::of(&mut self.apply_command(tasks, flags))
    }

    /// `aplomb apply play.yml` on a terminal, for [`converse`]. A shell reads `flags`.
    pub fn apply_on_terminal(&self, flags: &str) -> Command {
        let mut command = self.project.command("script");
        command.args(["-qec", &format!("\"$APLOMB\" apply play.yml {flags}"), "/dev/null"]);
        command.env("APLOMB", env!("CARGO_BIN_EXE_aplomb"));
        command
    }
}

/// Types each answer once its question has appeared.
pub fn converse(command: &mut Command, dialogue: &[(&str, &str)]) -> Run {
    converse_slowly(command, dialogue, Duration::ZERO)
}

pub fn converse_slowly(command: &mut Command, dialogue: &[(&str, &str)], hesitation: Duration) -> Run {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut keyboard, mut screen) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let mut shown = Vec::new();
    for (question, answer) in dialogue {
        while !shown.ends_with(question.as_bytes()) {
            let count = (&mut screen).take(1).read_to_end(&mut shown).unwrap();
            assert!(count > 0, "{question:?} was not asked:\n{}", String::from_utf8_lossy(&shown));
        }
        std::thread::sleep(hesitation);
        writeln!(keyboard, "{answer}").unwrap();
        shown.push(b'\n');
    }
    screen.read_to_end(&mut shown).unwrap();
    let stdout = String::from_utf8_lossy(&shown).into_owned();
    Run { code: child.wait().unwrap().code().unwrap(), stdout, stderr: String::new() }
}
