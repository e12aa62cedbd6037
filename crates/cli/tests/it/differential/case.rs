//! A case's folder and settings, and one run of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use fancy_regex::escape;
use serde::Deserialize;
use serde_json::json;

use super::normalise::{Exceptions, Normaliser};
use super::outcome::Outcome;
use super::{read, snapshot};
use crate::support::{Bed, Project, Run, is_root, python_tool};

const PLAYBOOK: &str = include_str!("dump.yml");
const DUMP_TASK: &str = "Dump variables for the differential harness";
const DEFAULT_INVENTORY: &str =
    "node1 ansible_connection=local ansible_python_interpreter='{{ ansible_playbook_python }}'\n";
/// Gathered facts, and what the tools and the harness define themselves.
const NOT_DUMPED: &str = "ansible_.*|inventory_(dir|file|hostname|hostname_short)|groups|group_names|playbook_dir|omit\
    |discovered_interpreter_python|gather_subset|module_setup|out|harness_.*";

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Ansible,
    Aplomb,
    AplombInStep,
    AplombUnprivileged,
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ansible => "ansible-core",
            Self::Aplomb => "aplomb",
            Self::AplombInStep => "aplomb with APLOMB_OBSERVE_AHEAD=0",
            Self::AplombUnprivileged => "aplomb as an ordinary user",
        })
    }
}

/// `case.json`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    flags: Vec<String>,
    env: BTreeMap<String, String>,
    /// It needs the Python bridge.
    bridge: bool,
    /// What to snapshot on each host; a case that has this runs on hosts.
    paths: Option<Vec<String>>,
    hosts: Option<usize>,
    /// Key patterns, each with its reason.
    ignore: BTreeMap<String, String>,
    /// Regular expressions, each with its reason.
    mask: BTreeMap<String, String>,
}

pub struct Case {
    folder: PathBuf,
    settings: Settings,
    exceptions: Exceptions,
}

impl Case {
    pub fn load(folder: &Path) -> Result<Self, String> {
        read(&folder.join("play.yml"))?;
        let file = folder.join("case.json");
        let located = |error: &dyn fmt::Display| format!("{}: {error}", file.display());
        let text = if file.exists() { read(&file)? } else { "{}".to_owned() };
        let settings: Settings = serde_json::from_str(&text).map_err(|error| located(&error))?;
        if let Some((key, _)) =
            settings.ignore.iter().chain(&settings.mask).find(|(_, why)| why.trim().is_empty())
        {
            return Err(located(&format_args!("`{key}` needs a reason")));
        }
        if settings.hosts.is_some() && settings.paths.is_none() {
            return Err(located(&"`hosts` needs `paths`"));
        }
        let exceptions =
            Exceptions::new(settings.ignore.keys(), settings.mask.keys()).map_err(|error| located(&error))?;
        Ok(Self { folder: folder.to_owned(), settings, exceptions })
    }

    pub fn runs_on_hosts(&self) -> bool {
        self.settings.paths.is_some()
    }

    pub fn expected_file(&self) -> PathBuf {
        self.folder.join("expected.json")
    }

    pub fn expected(&self) -> Result<Outcome, String> {
        let file = self.expected_file();
        let text = read(&file).map_err(|error| format!("{error}\nRecord it with `scripts/case record`."))?;
        serde_json::from_str(&text).map_err(|error| format!("{}: {error}", file.display()))
    }

    pub fn differences(&self, expected: &Outcome, actual: &Outcome) -> Option<String> {
        let mut expected = expected.clone();
        self.exceptions.apply(&mut expected);
        expected.differences(actual)
    }

    pub fn aplomb_variants(&self) -> impl Iterator<Item = Tool> {
        // The Python environment may be closed to other users.
        let unprivileged =
            (is_root() && !self.runs_on_hosts() && !self.settings.bridge).then_some(Tool::AplombUnprivileged);
        [Tool::Aplomb, Tool::AplombInStep].into_iter().chain(unprivileged)
    }

    /// Runs the case from a fresh copy, on fresh hosts if it needs any.
    pub fn run(&self, tool: Tool) -> Result<(Outcome, Run), String> {
        let project = self.lay_out(tool);
        let (out, dump) = (project.scratch().join("out"), project.scratch().join("dump"));
        let variables = json!({"out": out, "harness_dump": dump, "harness_omits": self.omitted_variables()});
        let run = Run::of(self.command(&project, tool).args(["-e", &variables.to_string(), "harness.yml"]));

        let dump = fs::read_to_string(dump).ok();
        if dump.is_none() && run.stdout.contains(DUMP_TASK) {
            return Err(format!(
                "{run}--- {tool} could not dump the variables; `ignore` any that has no JSON form"
            ));
        }
        let mut files = snapshot::below(&out, "<out>");
        if let Some(bed) = project.bed() {
            files.extend(self.host_files(bed));
        }
        let mut outcome = Outcome::new(&run, dump.as_deref(), files)?;
        Normaliser::new(project.scratch(), !self.runs_on_hosts()).apply(&mut outcome);
        self.exceptions.apply(&mut outcome);
        Ok((outcome, run))
    }

    fn host_count(&self) -> usize {
        self.settings.hosts.unwrap_or(1)
    }

    fn lay_out(&self, tool: Tool) -> Project {
        let mut project =
            if self.runs_on_hosts() { Project::on(Bed::up(self.host_count(), &[])) } else { Project::new() };
        project.copy_from(&self.folder);
        project.write("harness.yml", PLAYBOOK);
        // A case that lists its own folder must see the same before and after it is recorded.
        project.write("expected.json", "");
        if !self.runs_on_hosts() && !project.path("inventory").exists() {
            project.write("inventory", DEFAULT_INVENTORY);
        }
        fs::create_dir(project.scratch().join("out")).unwrap();
        if tool == Tool::AplombUnprivileged {
            project.drop_privileges();
        }
        project
    }

    fn command(&self, project: &Project, tool: Tool) -> Command {
        let mut command;
        if tool == Tool::Ansible {
            command = project.command(python_tool("ansible-playbook"));
            command.env("ANSIBLE_PIPELINING", "1");
        } else {
            command = project.aplomb_command();
            command.arg("apply");
        }
        if self.settings.bridge {
            command.env("APLOMB_PYTHON", python_tool("python"));
        }
        if tool == Tool::AplombInStep {
            command.env("APLOMB_OBSERVE_AHEAD", "0");
        }
        if let Some(bed) = project.bed() {
            command.arg("-i").arg(bed.inventory());
        }
        if project.path("inventory").exists() {
            command.args(["-i", "inventory"]);
        }
        command.args(&self.settings.flags).envs(&self.settings.env);
        command
    }

    /// A variable that is ignored whole is not even evaluated.
    fn omitted_variables(&self) -> String {
        let ignored = self.settings.ignore.keys().map(|name| escape(name));
        format!("({})$", [NOT_DUMPED.into()].into_iter().chain(ignored).collect::<Vec<_>>().join("|"))
    }

    fn host_files(&self, bed: &Bed) -> snapshot::Files {
        let mut files = snapshot::Files::new();
        for host in (1..=self.host_count()).map(|n| format!("h{n}")) {
            let root = bed.root(&host);
            for path in self.settings.paths.iter().flatten() {
                files.extend(snapshot::of(
                    &root.join(path.trim_start_matches('/')),
                    &format!("{host}:{path}"),
                ));
            }
        }
        files
    }
}
