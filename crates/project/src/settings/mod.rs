//! `ansible.cfg` and the `ANSIBLE_*` variables.

mod file;
mod given;
mod reference;
mod sops;
mod table;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use aplomb_bridge::Kind;
use aplomb_template::{Error, Result};

pub use self::file::{ConfigFile, Dialect};
use self::given::Given;
pub use self::reference::reference;
pub use self::sops::{KEY_OPTIONS as SOPS_KEY_OPTIONS, SopsSettings};
use self::table::HONOURED;
pub use self::table::{ACCEPTED, UNSUPPORTED, Unsupported};
use crate::Environment;

const SYSTEM_INVENTORY: &str = "/etc/ansible/hosts";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Gathering {
    #[default]
    Implicit,
    Explicit,
    Smart,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Severity {
    Ignore,
    #[default]
    Warning,
    Error,
}

/// Declares the settings with their defaults, so that each is named once.
macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident: $kind:ty $(= $default:expr)?,)*) => {
        /// Paths are absolute. A setting is `None` where the user did not choose.
        #[derive(Clone)]
        pub struct Settings {
            $($(#[$doc])* pub $name: $kind,)*
        }

        impl Default for Settings {
            fn default() -> Settings {
                Settings { $($name: settings!(@default $($default)?),)* }
            }
        }
    };
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };
}

settings! {
    config_file: Option<PathBuf>,
    /// Ansible's own folder, `~/.ansible`.
    home: PathBuf,
    roles_path: Vec<PathBuf>,
    collections_path: Vec<PathBuf>,
    library: Vec<PathBuf>,
    action_plugins: Vec<PathBuf>,
    filter_plugins: Vec<PathBuf>,
    lookup_plugins: Vec<PathBuf>,
    test_plugins: Vec<PathBuf>,
    vars_plugins: Vec<PathBuf>,
    vars_plugins_enabled: Vec<String>,

    inventory: Vec<String>,
    inventory_ignore_extensions: Vec<String> =
        ".pyc .pyo .swp .bak ~ .rpm .md .txt .rst .orig .cfg .retry".split(' ').map(String::from).collect(),
    inventory_ignore_patterns: Vec<String>,
    host_pattern_mismatch: Severity,
    /// Whether characters that a variable's name cannot hold become `_` in the names of groups.
    force_valid_group_names: bool,

    forks: Option<usize>,
    timeout: u32 = 10,
    /// Seconds, or 0 for no limit.
    task_timeout: u32,
    /// On hosts, where tasks with `async` leave their results.
    async_dir: String = "~/.ansible_async".into(),
    remote_user: Option<String>,
    remote_port: Option<u16>,
    private_key_file: Option<String>,
    transport: String = "ssh".into(),
    host_key_checking: Option<bool>,
    ssh_executable: String = "ssh".into(),
    ssh_args: Option<String>,
    ssh_common_args: Option<String>,
    ssh_extra_args: Option<String>,
    ssh_retries: u32,
    ask_pass: bool,
    connection_password_file: Option<PathBuf>,

    become_enabled: bool,
    become_method: String = "sudo".into(),
    become_user: String = "root".into(),
    become_exe: Option<String>,
    become_flags: Option<String>,
    become_ask_pass: bool,
    become_password: Option<String>,
    become_password_file: Option<PathBuf>,

    vault_password_file: Option<PathBuf>,
    /// The label of a password that is given without one.
    vault_identity: String = "default".into(),
    vault_identity_list: Vec<String>,
    vault_id_match: bool,
    ask_vault_pass: bool,
    sops: SopsSettings,

    gathering: Gathering,
    /// Whether facts are kept from run to run, in the folder that `fact_caching_connection` names.
    caches_facts: bool,
    /// Only the command line sets it.
    flush_cache: bool,
    fact_caching_connection: Option<PathBuf>,
    /// Seconds, or 0 for no expiry.
    fact_caching_timeout: u32 = 86_400,
    fact_caching_prefix: Option<String>,
    inject_facts_as_vars: bool = true,

    merge_hashes: bool,
    duplicate_dict_key: Severity,
    ansible_managed: Option<String>,
    allow_broken_conditionals: bool,
    force_handlers: bool,
    any_errors_fatal: bool,
    error_on_missing_handler: bool = true,
    private_role_vars: bool,
    executable: String = "/bin/sh".into(),
    strategy: String = "linear".into(),
    tags_run: Vec<String>,
    tags_skip: Vec<String>,

    /// What runs when a single task names no module.
    module_name: String = "command".into(),
    module_args: Option<String>,
    /// Stands in for the playbook's folder where there is no playbook.
    playbook_dir: Option<PathBuf>,

    no_log: bool,
    diff_always: bool,
    display_skipped_hosts: bool = true,
    display_ok_hosts: bool = true,
    force_color: bool,
    no_color: bool,
    verbosity: u8,
    log_path: Option<PathBuf>,
}

impl Settings {
    /// Reads the first configuration file that Ansible would, then the variables that override it.
    /// Also returns warnings.
    pub fn load(environment: &Environment) -> Result<(Settings, Vec<Error>)> {
        Settings::load_despite(environment, Err)
    }

    /// Leaves a refused setting at its default if `refuse` lets the fault pass.
    pub fn load_despite(
        environment: &Environment,
        mut refuse: impl FnMut(Error) -> Result<()>,
    ) -> Result<(Settings, Vec<Error>)> {
        let mut warnings = Vec::new();
        let config_file = file::find(environment, &mut warnings);
        let config = config_file.as_deref().map(ConfigFile::read).transpose()?.unwrap_or_default();
        let given = |names| Given::find(names, &config, environment);
        for setting in UNSUPPORTED {
            if let Some(given) = given(setting.names).filter(|given| !given.is_one_of(setting.harmless)) {
                refuse(given.refuse("is not supported").with_hint(setting.hint))?;
            }
        }
        let mut settings =
            Settings { config_file, home: environment.home().join(".ansible"), ..Settings::default() };
        for (names, apply) in HONOURED {
            if let Some(given) = given(names) {
                apply(&mut settings, &given).or_else(&mut refuse)?;
            }
        }
        settings.sops = SopsSettings::read(given)?;
        if settings.caches_facts && settings.fact_caching_connection.is_none() {
            return Err(Error::invalid(
                "the `jsonfile` fact cache needs a folder in `fact_caching_connection`",
            ));
        }
        settings.fill_search_paths();
        warnings.extend(config.entries().filter_map(|(name, entry)| Some(unknown(name)?.at(&entry.origin))));
        Ok((settings, warnings))
    }

    /// The names of the settings that take effect: `section.key` in the file, and variables.
    pub fn honoured() -> impl Iterator<Item = &'static str> {
        HONOURED.iter().map(|(names, _)| *names).chain(sops::names()).flat_map(str::split_whitespace)
    }

    pub(crate) fn plugin_folders(&self) -> Vec<(Kind, PathBuf)> {
        let by_kind = [
            (Kind::Module, &self.library),
            (Kind::Action, &self.action_plugins),
            (Kind::Filter, &self.filter_plugins),
            (Kind::Lookup, &self.lookup_plugins),
            (Kind::Test, &self.test_plugins),
            (Kind::Vars, &self.vars_plugins),
        ];
        by_kind
            .into_iter()
            .flat_map(|(kind, paths)| paths.iter().map(move |path| (kind, path.clone())))
            .collect()
    }

    fn fill_search_paths(&mut self) {
        for (paths, name, system) in [
            (&mut self.roles_path, "roles", Some("/etc/ansible/roles")),
            (&mut self.collections_path, "collections", None),
            (&mut self.library, "plugins/modules", None),
            (&mut self.action_plugins, "plugins/action", None),
            (&mut self.filter_plugins, "plugins/filter", None),
            (&mut self.lookup_plugins, "plugins/lookup", None),
            (&mut self.test_plugins, "plugins/test", None),
            (&mut self.vars_plugins, "plugins/vars", None),
        ] {
            if paths.is_empty() {
                paths.extend([self.home.join(name), Path::new("/usr/share/ansible").join(name)]);
                paths.extend(system.map(PathBuf::from));
            }
        }
        if self.inventory.is_empty() && Path::new(SYSTEM_INVENTORY).exists() {
            self.inventory.push(SYSTEM_INVENTORY.into());
        }
    }
}

/// The warning for a key that is in none of the three tables.
fn unknown(name: &str) -> Option<Error> {
    let unsupported = UNSUPPORTED.iter().flat_map(|setting| setting.names.split_whitespace());
    let known: Vec<&str> = Settings::honoured().chain(unsupported).chain(ACCEPTED.iter().copied()).collect();
    if name.starts_with("DEFAULT.")
        || known.iter().any(|pattern| aplomb_pytext::wildcard::matches(pattern, name))
    {
        return None;
    }
    let (section, key) = name.rsplit_once('.')?;
    let warning =
        Error::invalid(format!("`{key}` in [{section}] has no effect: ansible-core has no such setting"));
    Some(match known.iter().find_map(|known| known.strip_suffix(key)?.strip_suffix('.')) {
        Some(right_section) => warning.with_hint(format!("it belongs in [{right_section}]")),
        None => warning
            .suggesting(key, known.iter().filter_map(|known| known.strip_prefix(section)?.strip_prefix('.'))),
    })
}
