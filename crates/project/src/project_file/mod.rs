//! `aplomb.yml`: all that Aplomb adds to an Ansible repository.

mod agent;
mod drift;
mod guards;
mod lint;
mod proxmox;
mod rollout;
mod schema;
mod secrets;
mod section;
mod server;
mod stacks;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use aplomb_secrets::Vault;
use aplomb_template::{Error, Origin, Result, Text};

use crate::{Environment, Loader, Settings};

pub use agent::AgentRules;
pub use drift::{Acceptance, DriftRules, Subject};
pub use guards::Guard;
pub use lint::Ignored;
pub use proxmox::ProxmoxEntry;
pub use rollout::{Limits, RolloutRules, WaveSize};
pub use schema::json_schema;
pub use secrets::{SecretFile, SecretRules};
pub use section::Section;
pub use server::ServerRules;
pub use stacks::{BackendSetting, Credentials, Need, Passing, SnapshotRules, StackEntry, Stacks};

const KEYS: &[&str] = &[
    "name",
    "playbook",
    "inventory",
    "drift",
    "guards",
    "rollout",
    "lint",
    "secrets",
    "agent",
    "server",
    "proxmox",
    "stacks",
    "snapshots",
];

#[derive(Clone, Debug, Default)]
pub struct ProjectFile {
    pub path: PathBuf,
    /// The owner recorded on hosts.
    pub name: Option<String>,
    /// Absolute, like the inventory's sources.
    pub playbooks: Vec<PathBuf>,
    pub inventory: Vec<String>,
    /// `lint.ignore`.
    pub lint_ignore: Vec<Ignored>,
    pub drift: DriftRules,
    pub agent: AgentRules,
    pub server: ServerRules,
    pub guards: Vec<Guard>,
    pub rollout: RolloutRules,
    pub secrets: SecretRules,
    pub stacks: Stacks,
    pub proxmox: Vec<ProxmoxEntry>,
}

impl ProjectFile {
    pub const NAME: &'static str = "aplomb.yml";

    /// The nearest one in `folder` or above it. One further up that anyone could have put there, as in `/tmp`,
    /// is passed over: it could name an inventory script.
    pub fn find(folder: &Path) -> Result<Option<ProjectFile>> {
        let is_safe =
            |above: &&Path| *above == folder || above.metadata().is_ok_and(|above| above.mode() & 0o002 == 0);
        let found = folder
            .ancestors()
            .filter(is_safe)
            .map(|folder| folder.join(ProjectFile::NAME))
            .find(|path| path.exists());
        found.map(ProjectFile::read).transpose()
    }

    /// Ansible's settings, with the project's inventory, and with its `ansible.cfg` in any folder of the project.
    pub fn settings(file: Option<&ProjectFile>, environment: &Environment) -> Result<(Settings, Vec<Error>)> {
        let Some(file) = file else { return Settings::load(environment) };
        let mut environment = environment.clone();
        let config = file.root().join("ansible.cfg");
        if config.is_file() && !environment.cwd.join("ansible.cfg").exists() {
            environment
                .vars
                .entry("ANSIBLE_CONFIG".to_owned())
                .or_insert_with(|| config.display().to_string());
        }
        let (mut settings, warnings) = Settings::load(&environment)?;
        if !file.inventory.is_empty() && !environment.vars.contains_key("ANSIBLE_INVENTORY") {
            settings.inventory.clone_from(&file.inventory);
        }
        Ok((settings, warnings))
    }

    pub fn root(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn read(path: PathBuf) -> Result<ProjectFile> {
        let document = Loader::new(Vault::new(Vec::new()), Default::default()).data(&path)?;
        if let Some(duplicate) = document.duplicates.first() {
            let message = format!("`{}` is already set on line {}", duplicate.key, duplicate.first.line);
            return Err(Error::invalid(message).at(&duplicate.again));
        }
        let start = Origin { file: path.as_path().into(), line: 1, column: 1 };
        let top = Section::new(&document.value, ProjectFile::NAME, Some(&start), KEYS)?;
        let mut file = ProjectFile {
            path,
            name: top.text("name")?.map(|name| name.to_string()),
            ..ProjectFile::default()
        };
        let absolute =
            |name: &Text| aplomb_pytext::path::normalize(&file.root().join(name.as_str()).to_string_lossy());
        let playbooks = top.texts("playbook")?.iter().map(|name| absolute(name).into()).collect();
        let source = |name: &Text| if name.contains(',') { name.to_string() } else { absolute(name) };
        file.inventory = top.texts("inventory")?.iter().map(source).collect();
        file.playbooks = playbooks;
        file.lint_ignore = lint::read(top.entry("lint"))?;
        file.drift = drift::read(top.entry("drift"))?;
        file.agent = agent::read(top.entry("agent"))?;
        file.server = server::read(top.entry("server"))?;
        file.guards = guards::read(&top, file.root())?;
        file.rollout = rollout::read(top.entry("rollout"), file.root())?;
        Guard::named(&file.guards, &file.rollout.gates)?;
        file.secrets = secrets::read(top.entry("secrets"), file.root())?;
        file.stacks = stacks::read(&top, file.root())?;
        file.proxmox = proxmox::read(&top, file.root(), &file.stacks)?;
        for rules in file.stacks.rollouts.values() {
            Guard::named(&file.guards, &rules.gates)?;
        }
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) fn read(text: &str) -> (tempfile::TempDir, Result<ProjectFile>) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(ProjectFile::NAME), text).unwrap();
        let file = ProjectFile::find(&folder.path().join("roles/web")).map(Option::unwrap);
        (folder, file)
    }

    #[test]
    fn it_is_found_upward_and_its_paths_start_at_it() {
        let text = "\u{feff}name: lab\r\nplaybook: ./a b.yml\r\ninventory: [hosts, 'x,y']\r\ndrift:\r\n  watch: /srv//a/\r\n  \
                    expect: {web: 2}\r\n  accept: {task: T, hosts: [a, b], reason: R}";
        let (folder, file) = read(text);
        let ProjectFile { name, playbooks, inventory, drift, .. } = file.unwrap();
        assert_eq!((name.unwrap().as_str(), playbooks), ("lab", vec![folder.path().join("a b.yml")]));
        assert_eq!(inventory, [folder.path().join("hosts").to_str().unwrap(), "x,y"]);
        assert_eq!((drift.watch[0].as_str(), drift.expect[0].1), ("/srv/a", 2));
        assert_eq!(drift.accept[0].hosts.as_deref(), Some("a,b"));
        assert_eq!(read("# Nothing yet.\n").1.unwrap().name, None);
    }

    #[test]
    fn a_mistake_has_its_line_and_cause() {
        for (text, line, message) in [
            ("- a", 1, "aplomb.yml must be a mapping, not list"),
            ("name: a\nplaybok: b", 2, "`playbok` is not a key of aplomb.yml"),
            ("name: a\n\nname: b", 3, "`name` is already set on line 1"),
            ("name: [a]", 1, "`name` takes one value, not a list"),
            ("name: 12", 1, "`name` takes text, not int"),
            ("\nplaybook: [a, ' ']", 2, "`playbook` has an empty entry"),
            ("\ndrift: [a]", 2, "`drift` must be a mapping, not list"),
            ("server:\n  url: a", 2, "`url` is not a key of `server`"),
            ("server:\n  expect: 0s", 2, "`expect` must be from 1s"),
            ("drift:\n  probe: []", 2, "`probe` is not a key of `drift`"),
            ("drift:\n  watch:\n  - bin", 3, "`watch` takes absolute paths, not `bin`"),
            ("drift:\n  shared: '*.yml'", 2, "`shared` takes absolute paths, not `*.yml`"),
            ("drift:\n  expect: [web]", 2, "`expect` must map groups to numbers of hosts"),
            ("drift:\n  expect:\n    web: 0", 3, "`expect` needs a number of hosts for `web`"),
            ("drift:\n  accept: [A task]", 2, "an entry of `accept` must be a mapping, not str"),
            ("drift:\n  accept:\n  - task: T", 3, "`reason` must say why this is accepted"),
            ("drift:\n  accept:\n  - {task: T, host: a}", 3, "`host` is not a key of an entry of `accept`"),
            ("drift:\n  accept:\n  - {task: T, resource: /a, reason: R}", 3, "`task` or `resource` must say"),
            ("drift:\n  accept:\n  - {task: T, hosts: [], reason: R}", 3, "`hosts` names no host"),
        ] {
            let error = read(text).1.unwrap_err();
            assert!(error.message().starts_with(message), "{text}: {}", error.message());
            assert_eq!(error.origin().map(|origin| origin.line), Some(line), "{text}");
        }
    }
}
