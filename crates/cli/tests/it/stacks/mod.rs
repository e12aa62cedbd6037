//! Stacks, against the real `tofu` and `packer`.

mod changes;
mod drift;
mod images;
mod instances;
mod policy;
mod secrecy;
mod snapshots;

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::{Project, Run, tool};

pub fn tests() -> Vec<Trial> {
    [
        changes::tests,
        drift::tests,
        images::tests,
        instances::tests,
        policy::tests,
        secrecy::tests,
        snapshots::tests,
    ]
    .iter()
    .flat_map(|suite| suite())
    .collect()
}

const ONE_STACK: &str = "stacks: [{name: a, dir: a}]";

/// A project with `tofu`, `packer` and `aplomb` on its PATH, and providers from a folder. Each call of `tofu` is
/// noted with its arguments in `../calls`, and with its environment in `../environments`.
pub struct Lab(Project);

impl Deref for Lab {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

/// A resource that needs no provider.
fn data(name: &str, input: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{\n  input = {input}\n}}\n")
}

/// A real object that a test can edit: the file `NAME.txt` beside the root.
fn file(name: &str, content: &str) -> String {
    format!(
        "resource \"local_file\" \"{name}\" {{\n  filename = \"../{name}.txt\"\n  content = {content}\n}}\n"
    )
}

fn output(name: &str, value: &str) -> String {
    format!("output \"{name}\" {{\n  value = {value}\n}}\n")
}

fn variable(name: &str) -> String {
    format!("variable \"{name}\" {{}}\n")
}

fn children(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

impl Lab {
    pub fn new(project_file: &str) -> Lab {
        Lab::of(Project::new(), project_file)
    }

    pub fn of(project: Project, project_file: &str) -> Lab {
        let (lab, tofu) = (Lab(project), tool("tofu"));
        let (home, mirror) = (lab.scratch().display(), lab.scratch().join("mirror"));
        let providers = tofu.ancestors().nth(2).unwrap().join("plugins/registry.terraform.io/hashicorp");
        for version in children(&providers).iter().flat_map(|provider| children(provider)) {
            let copy = mirror
                .join("registry.opentofu.org/hashicorp")
                .join(version.strip_prefix(&providers).unwrap());
            fs::create_dir_all(&copy).unwrap();
            children(&version).iter().for_each(|it| symlink(it, copy.join(it.file_name().unwrap())).unwrap());
        }
        let installation =
            format!("provider_installation {{\n filesystem_mirror {{\n path = {mirror:?}\n }}\n}}\n");
        lab.write("../home/tofurc", installation);
        let wrapper = format!(
            "#!/bin/sh\necho \"$*\" >>{home}/calls\nenv >>{home}/environments\nexec {tofu:?} \"$@\"\n"
        );
        lab.write("../bin/tofu", wrapper);
        fs::set_permissions(lab.path("../bin/tofu"), fs::Permissions::from_mode(0o755)).unwrap();
        symlink(tool("packer"), lab.path("../bin/packer")).unwrap();
        symlink(env!("CARGO_BIN_EXE_aplomb"), lab.path("../bin/aplomb")).unwrap();
        lab.write("aplomb.yml", project_file);
        lab
    }

    pub fn prepare(&self, line: &str) -> Command {
        let mut command = self.command("env");
        command.arg(format!("PATH={}/bin:/usr/bin:/bin", self.scratch().display())).args(["sh", "-c", line]);
        command.env("CHECKPOINT_DISABLE", "1").env("TF_CLI_CONFIG_FILE", self.path("../home/tofurc"));
        command
    }

    pub fn run(&self, line: &str) -> Run {
        Run::of(&mut self.prepare(line))
    }

    #[track_caller]
    pub fn json(&self, line: &str, code: i32) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --format json")).ends_with(code).stdout).unwrap()
    }

    #[track_caller]
    pub fn apply(&self) {
        self.run("aplomb stack apply").success();
    }

    /// `KIND REASON RESOURCE` for each finding of `drift`.
    #[track_caller]
    pub fn findings(&self, code: i32) -> Vec<String> {
        words(&self.json("aplomb drift", code)["findings"], &["kind", "reason", "resource"])
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    /// The lines of a file of notes since it was last taken.
    fn take(&self, file: &str) -> String {
        let noted = self.read(file);
        self.write(file, "");
        noted
    }

    /// A new age key in this file. Gives its recipient.
    fn new_key(&self, file: &str) -> String {
        let key = Run::of(&mut Command::new(tool("age-keygen"))).success().stdout;
        self.write(file, &key);
        key.lines().find_map(|line| line.strip_prefix("# public key: ")).unwrap().to_owned()
    }

    /// With a key in the usual place.
    pub fn seal(&self, file: &str, content: &str) {
        if !self.path(".sops.yaml").exists() {
            let recipient = self.new_key("../home/.config/sops/age/keys.txt");
            self.write(".sops.yaml", format!("creation_rules: [{{age: {recipient}}}]"));
        }
        self.write("../clear", content);
        self.run(&format!("aplomb secret seal {file} --from - <../clear && rm ../clear")).success();
    }

    fn commit(&self) {
        self.run("git init -q && git add -A && git -c user.name=t -c user.email=t@t commit -qm next")
            .success();
    }
}

/// For each object of a list, the values of these keys.
fn words(list: &Value, keys: &[&str]) -> Vec<String> {
    let line =
        |it: &Value| keys.iter().map(|key| it[key].as_str().unwrap_or("-")).collect::<Vec<_>>().join(" ");
    list.as_array().unwrap().iter().map(line).collect()
}
