//! Sealed files against the real `sops`, `age` and `ansible-vault`, and the commands that keep them.

mod commands;
mod leaks;
mod line_names;
mod playbooks;
mod sops;
mod status;
mod vault;

use std::fs::{self, File};
use std::ops::Deref;
use std::process::Command;

use aplomb_pytext::shell;
use libtest_mimic::Trial;

use crate::support::{Project, Run, python_tool, tool};

pub fn tests() -> Vec<Trial> {
    [
        commands::tests,
        leaks::tests,
        line_names::tests,
        playbooks::tests,
        sops::tests,
        status::tests,
        vault::tests,
    ]
    .iter()
    .flat_map(|suite| suite())
    .collect()
}

/// A project with an age key in the usual place, a rule for `*.sops.*`, and a vault password in `../password`.
struct Keyed {
    project: Project,
    recipient: String,
}

impl Deref for Keyed {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Keyed {
    fn new() -> Keyed {
        Keyed::of(Project::new())
    }

    fn of(project: Project) -> Keyed {
        let mut keyed = Keyed { project, recipient: String::new() };
        keyed.recipient = keyed.new_key("../home/.config/sops/age/keys.txt");
        keyed.rule(&format!("age: {}", keyed.recipient));
        keyed.write("../password", "open sesame\n");
        keyed
    }

    /// Gives its recipient.
    fn new_key(&self, file: &str) -> String {
        let key = Run::of(&mut Command::new(tool("age-keygen"))).success().stdout;
        self.write(file, &key);
        key.lines().find_map(|line| line.strip_prefix("# public key: ")).unwrap().to_owned()
    }

    fn rule(&self, settings: &str) {
        self.write(".sops.yaml", format!("creation_rules:\n- {{path_regex: '\\.sops\\.', {settings}}}\n"));
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    /// Starts with variables, as in a shell. `aplomb` cannot find `sops` unless they say where it is.
    fn prepare(&self, line: &str) -> Command {
        let words = shell::split(line).unwrap();
        let variables: Vec<_> = words.iter().map_while(|word| word.split_once('=')).collect();
        let mut command = match words[variables.len()].as_str() {
            "aplomb" => self.aplomb_command(),
            name @ ("sops" | "age") => self.command(tool(name)),
            name if name.starts_with("ansible") => self.command(python_tool(name)),
            name => self.command(name),
        };
        command.args(&words[variables.len() + 1..]).env("ANSIBLE_SOPS_BINARY", "/no/sops");
        command.env("ANSIBLE_VAULT_PASSWORD_FILE", self.path("../password")).envs(variables);
        command
    }

    fn run(&self, line: &str) -> Run {
        Run::of(&mut self.prepare(line))
    }

    #[track_caller]
    fn output(&self, line: &str) -> String {
        self.run(line).success().stdout
    }

    fn pipe(&self, input: impl AsRef<[u8]>, line: &str) -> Run {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, input).unwrap();
        Run::of(self.prepare(line).stdin(File::open(&file).unwrap()))
    }

    #[track_caller]
    fn sealed_by_sops(&self, file: &str, clear: impl AsRef<[u8]>) {
        self.write(file, clear);
        self.output(&format!("sops encrypt -i {file}"));
    }

    /// What the editor is shown.
    #[track_caller]
    fn clear(&self, file: &str) -> String {
        let shown = self.output(&format!("EDITOR=cat aplomb secret edit {file}"));
        shown.strip_suffix(&format!("{file}: unchanged\n")).unwrap().to_owned()
    }

    /// The command fails with this message, and leaves the file as it was.
    #[track_caller]
    fn refuses(&self, input: &str, line: &str, file: &str, message: &str) -> Run {
        let before = fs::read(self.path(file)).ok();
        let run = self.pipe(input, line).ends_with(1).says(message);
        assert!(fs::read(self.path(file)).ok() == before, "{line} changed {file}");
        run
    }
}
