//! The flags that commands share. They have Ansible's names, and outrank `ansible.cfg`.

use aplomb_project::{Environment, Settings, VaultPasswords};
use clap::{ArgAction, Args};

#[derive(Args, Default)]
#[command(next_help_heading = "Inventory and variables")]
pub struct ProjectFlags {
    /// Inventory file, folder, script or list such as "a,b,"
    #[arg(short, long, alias = "inventory-file", value_name = "SOURCE")]
    inventory: Vec<String>,
    /// Only the hosts that match this pattern
    #[arg(short, long, value_name = "PATTERN", overrides_with = "limit")]
    pub limit: Option<String>,
    /// Variables as key=value, YAML or JSON, or @FILE
    #[arg(short, long, value_name = "VARS")]
    pub extra_vars: Vec<String>,
    #[command(flatten)]
    vault: VaultFlags,
    /// Forget the cached facts of every host
    #[arg(long)]
    flush_cache: bool,
    /// Show results, and the output of commands as they run
    #[arg(short, long, action = ArgAction::Count, help_heading = "Output")]
    verbose: u8,
}

#[derive(Args, Clone, Default)]
pub struct VaultFlags {
    /// Vault password as LABEL@SOURCE: a file, a script or "prompt"
    #[arg(long, value_name = "ID")]
    vault_id: Vec<String>,
    /// File or script with the vault password
    #[arg(long, alias = "vault-pass-file", value_name = "FILE")]
    vault_password_file: Vec<String>,
    /// Ask for the vault password
    #[arg(short = 'J', long, alias = "ask-vault-pass")]
    ask_vault_password: bool,
}

/// For the commands that have no playbook.
#[derive(Args)]
pub struct PlaybookDirFlag {
    /// Where roles, files and group_vars are looked for
    #[arg(long, value_name = "FOLDER", help_heading = "Inventory and variables")]
    playbook_dir: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionFlags {
    /// Log in as this user
    #[arg(short, long, value_name = "USER")]
    user: Option<String>,
    /// ssh or local
    #[arg(short, long, value_name = "TYPE")]
    connection: Option<String>,
    /// Seconds to wait for a connection
    #[arg(short = 'T', long, value_name = "SECONDS")]
    timeout: Option<u32>,
    /// Log in with this key
    #[arg(long, alias = "key-file", value_name = "FILE")]
    private_key: Option<String>,
    /// More arguments for ssh
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    ssh_common_args: Option<String>,
    /// More arguments for ssh, after the common ones
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    ssh_extra_args: Option<String>,
    /// Accepted for Ansible's sake: files travel over the ssh session
    #[arg(long, alias = "scp-extra-args", allow_hyphen_values = true, hide = true)]
    sftp_extra_args: Vec<String>,
    /// Ask for the login password
    #[arg(short = 'k', long)]
    ask_pass: bool,
    /// File or script with the login password
    #[arg(long, alias = "conn-pass-file", value_name = "FILE", conflicts_with = "ask_pass")]
    connection_password_file: Option<String>,
    /// How many hosts work at once [default: 256]
    #[arg(short, long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    forks: Option<u32>,
    /// More folders with modules, separated by colons
    #[arg(short = 'M', long, value_name = "FOLDERS", value_delimiter = ':', hide = true)]
    module_path: Vec<String>,
    /// Run as another user
    #[arg(short, long = "become", help_heading = "Privileges")]
    become_enabled: bool,
    /// The user to become [default: root]
    #[arg(long, value_name = "USER", help_heading = "Privileges")]
    become_user: Option<String>,
    /// sudo, su or doas [default: sudo]
    #[arg(long, value_name = "METHOD", help_heading = "Privileges")]
    become_method: Option<String>,
    /// Ask for the password of --become
    #[arg(short = 'K', long, help_heading = "Privileges")]
    ask_become_pass: bool,
    /// File or script with the password of --become
    #[arg(
        long,
        alias = "become-pass-file",
        value_name = "FILE",
        conflicts_with = "ask_become_pass",
        help_heading = "Privileges"
    )]
    become_password_file: Option<String>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Dry runs")]
pub struct DryRunFlags {
    /// Change nothing, and say what would change
    #[arg(short = 'C', long)]
    pub check: bool,
    /// Show how the content of files changes
    #[arg(short = 'D', long)]
    pub diff: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Tasks")]
pub struct TaskFlags {
    /// Only the tasks with these tags
    #[arg(short, long, value_delimiter = ',')]
    tags: Vec<String>,
    /// None of the tasks with these tags
    #[arg(long, value_name = "TAGS", value_delimiter = ',')]
    skip_tags: Vec<String>,
    /// Skip everything before the task of this name
    #[arg(long, value_name = "NAME")]
    pub start_at_task: Option<String>,
    /// Run handlers even on a host that has failed
    #[arg(long)]
    force_handlers: bool,
}

fn set<T: Clone>(setting: &mut T, flag: &Option<T>) {
    if let Some(value) = flag {
        setting.clone_from(value);
    }
}

fn set_option<T: Clone>(setting: &mut Option<T>, flag: &Option<T>) {
    *setting = flag.clone().or(setting.take());
}

impl ProjectFlags {
    pub fn with_vault(vault: &VaultFlags) -> ProjectFlags {
        ProjectFlags { vault: vault.clone(), ..ProjectFlags::default() }
    }

    pub fn adjust(&self, settings: &mut Settings) {
        if !self.inventory.is_empty() {
            settings.inventory.clone_from(&self.inventory);
        }
        settings.flush_cache = self.flush_cache;
        settings.verbosity = settings.verbosity.saturating_add(self.verbose);
    }

    pub fn names_inventory(&self) -> bool {
        !self.inventory.is_empty()
    }

    pub fn is_verbose(&self) -> bool {
        self.verbose > 0
    }

    pub fn vault_passwords(&self) -> VaultPasswords {
        self.vault.passwords()
    }
}

impl VaultFlags {
    pub fn are_given(&self) -> bool {
        self.ask_vault_password || !self.vault_id.is_empty() || !self.vault_password_file.is_empty()
    }

    pub fn passwords(&self) -> VaultPasswords {
        VaultPasswords {
            ids: self.vault_id.clone(),
            files: self.vault_password_file.clone(),
            ask: self.ask_vault_password,
        }
    }
}

impl PlaybookDirFlag {
    pub fn adjust(&self, settings: &mut Settings, environment: &Environment) {
        set_option(
            &mut settings.playbook_dir,
            &self.playbook_dir.as_ref().map(|folder| environment.absolute(folder)),
        );
    }
}

impl ConnectionFlags {
    pub fn adjust(&self, settings: &mut Settings, environment: &Environment) {
        let absolute = |path: &Option<String>| path.as_deref().map(|path| environment.absolute(path));
        set(&mut settings.transport, &self.connection);
        set(&mut settings.timeout, &self.timeout);
        set(&mut settings.become_user, &self.become_user);
        set(&mut settings.become_method, &self.become_method);
        set_option(&mut settings.remote_user, &self.user);
        set_option(&mut settings.private_key_file, &self.private_key);
        set_option(&mut settings.ssh_common_args, &self.ssh_common_args);
        set_option(&mut settings.ssh_extra_args, &self.ssh_extra_args);
        set_option(&mut settings.forks, &self.forks.map(|forks| forks as usize));
        set_option(&mut settings.connection_password_file, &absolute(&self.connection_password_file));
        set_option(&mut settings.become_password_file, &absolute(&self.become_password_file));
        settings.library.splice(..0, self.module_path.iter().map(|folder| environment.absolute(folder)));
        settings.become_enabled |= self.become_enabled;
        settings.ask_pass |= self.ask_pass;
        settings.become_ask_pass |= self.ask_become_pass;
    }
}

impl TaskFlags {
    pub fn adjust(&self, settings: &mut Settings) {
        settings.tags_run.extend(self.tags.iter().map(|tag| tag.trim().to_owned()));
        settings.tags_skip.extend(self.skip_tags.iter().map(|tag| tag.trim().to_owned()));
        settings.force_handlers |= self.force_handlers;
    }
}
