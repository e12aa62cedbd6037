//! Backups, with the real `restic` and `tofu`.

mod commands;
mod guard;
mod homelab;

use std::ops::Deref;
use std::path::Path;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::{Project, Run, in_repository, tool};

pub fn tests() -> Vec<Trial> {
    [commands::tests, guard::tests, homelab::tests].iter().flat_map(|suite| suite()).collect()
}

const BACKUP: &str = "{name: backup, restic: ../repository, password_file: ../password, fresh: 1d}";

pub const PASSWORD: &str = "quagga-Marmot-zebu";

/// An empty restic repository in `../repository`. `restic init` would make each later call spend half a second on its key.
pub fn add_repository(project: &Project) {
    let empty = in_repository("crates/cli/tests/it/recover/repository");
    Run::of(project.command("cp").arg("-R").arg(empty).arg("..")).success();
    shell(project, "cd ../repository && mkdir data index locks snapshots").success();
}

/// Runs a script with `aplomb` and the tools on the path.
fn shell(project: &Project, script: &str) -> Run {
    let folder = |program: &Path| program.parent().unwrap().display().to_string();
    let folders = [folder(env!("CARGO_BIN_EXE_aplomb").as_ref()), folder(&tool("tofu"))].join(":");
    let mut command = project.command("sh");
    command.args(["-ec", &format!("PATH=$TOOLS:$PATH\n{script}")]).env("TOOLS", folders);
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@example.org");
    }
    Run::of(&mut command)
}

/// A project beside a restic repository, which `r` in a script works on.
struct Lab(Project);

impl Deref for Lab {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

impl Lab {
    fn new() -> Lab {
        let lab = Lab(Project::new());
        lab.write("../password", PASSWORD);
        add_repository(&lab);
        lab
    }

    fn try_run(&self, script: &str) -> Run {
        let scratch = self.scratch().display();
        shell(
            self,
            &format!("r() {{ restic -q -r {scratch}/repository -p {scratch}/password \"$@\"; }}\n{script}"),
        )
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        self.try_run(script).success().stdout
    }

    /// `aplomb WORDS --format json`.
    #[track_caller]
    fn json(&self, code: i32, words: &str) -> Value {
        serde_json::from_str(&self.try_run(&format!("aplomb {words} --format json")).ends_with(code).stdout)
            .unwrap()
    }

    /// A checkout with an applied stack and a sealed file. Git ignores both the state and that file.
    fn with_state_and_secret(self) -> Lab {
        self.write("iac/main.tf", "resource \"terraform_data\" \"guest\" { input = 1 }\n");
        self.write(".gitignore", "*.tfstate*\n.terraform*\n/secrets\n");
        self.declare("");
        self.run(
            r#"mkdir -p secrets ~/.config/sops/age && age-keygen -o ~/.config/sops/age/keys.txt
            echo "creation_rules: [{age: $(age-keygen -y ~/.config/sops/age/keys.txt)}]" >.sops.yaml
            aplomb secret put secrets/app.sops.env TOKEN --generate
            aplomb stack apply
            git init -qb main && git add . && git commit -qm one"#,
        );
        self
    }

    fn declare(&self, guards: &str) {
        self.write(
            "aplomb.yml",
            format!("name: lab\nstacks: [{{name: guests, dir: iac}}]\nsnapshots: {{dir: ../kept}}\nguards: [{guards}]\n"),
        );
    }

    /// The values of `keys` in each of `items`, as sorted lines without the scratch folder.
    fn table(&self, items: &Value, keys: &[&str]) -> Vec<String> {
        let line = |item: &Value| {
            let words: Vec<&str> = keys.iter().filter_map(|key| item[key].as_str()).collect();
            words.join(" ").replace(&self.scratch().display().to_string(), "")
        };
        let mut lines: Vec<String> = items.as_array().unwrap().iter().map(line).collect();
        lines.sort();
        lines
    }
}
