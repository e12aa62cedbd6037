//! Every setting of ansible-core, in one of three tables.
//!
//! A setting's names are keys of the file, as `section.key`, and environment variables. Later names win.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use aplomb_template::Result;

use super::given::Given;
use super::{Gathering, Settings, Severity};

type Apply = fn(&mut Settings, &Given) -> Result<()>;

/// A row with `if "sudo"` applies only where that is the `become_method`.
macro_rules! honoured {
    ($given:ident; $($names:literal => $field:ident $(if $method:literal)? = $value:expr;)*) => {
        pub(super) const HONOURED: &[(&str, Apply)] = &[
            $(($names, |settings, $given| {
                $(if settings.become_method.rsplit('.').next() != Some($method) {
                    return Ok(());
                })?
                settings.$field = $value;
                Ok(())
            }),)*
        ];
    };
}

honoured! { given;
    "defaults.home ANSIBLE_HOME" => home = given.path();
    "defaults.roles_path ANSIBLE_ROLES_PATH" => roles_path = given.paths(':');
    "defaults.collections_path ANSIBLE_COLLECTIONS_PATH" => collections_path = given.paths(':');
    "defaults.library ANSIBLE_LIBRARY" => library = given.paths(':');
    "defaults.action_plugins ANSIBLE_ACTION_PLUGINS" => action_plugins = given.paths(':');
    "defaults.filter_plugins ANSIBLE_FILTER_PLUGINS" => filter_plugins = given.paths(':');
    "defaults.lookup_plugins ANSIBLE_LOOKUP_PLUGINS" => lookup_plugins = given.paths(':');
    "defaults.test_plugins ANSIBLE_TEST_PLUGINS" => test_plugins = given.paths(':');
    "defaults.vars_plugins ANSIBLE_VARS_PLUGINS" => vars_plugins = given.paths(':');
    "defaults.vars_plugins_enabled ANSIBLE_VARS_ENABLED" => vars_plugins_enabled = vars_plugins(given)?;
    "defaults.inventory ANSIBLE_INVENTORY" => inventory = given.paths(',').into_iter().map(text).collect();
    "defaults.inventory_ignore_extensions inventory.ignore_extensions ANSIBLE_INVENTORY_IGNORE"
        => inventory_ignore_extensions = given.list();
    "defaults.inventory_ignore_patterns inventory.ignore_patterns ANSIBLE_INVENTORY_IGNORE_REGEX"
        => inventory_ignore_patterns = given.list();
    "inventory.host_pattern_mismatch ANSIBLE_HOST_PATTERN_MISMATCH"
        => host_pattern_mismatch = given.choice(SEVERITIES)?;
    "defaults.force_valid_group_names ANSIBLE_TRANSFORM_INVALID_GROUP_CHARS"
        => force_valid_group_names = given.choice(RENAMING)?;
    "defaults.forks ANSIBLE_FORKS" => forks = Some(given.number::<NonZeroUsize>()?.get());
    "defaults.timeout ssh_connection.timeout ANSIBLE_TIMEOUT ANSIBLE_SSH_TIMEOUT"
        => timeout = given.number()?;
    "defaults.task_timeout ANSIBLE_TASK_TIMEOUT" => task_timeout = given.number()?;
    "defaults.async_dir ANSIBLE_ASYNC_DIR" => async_dir = given.text();
    "defaults.remote_user ANSIBLE_REMOTE_USER" => remote_user = Some(given.text());
    "defaults.remote_port ANSIBLE_REMOTE_PORT" => remote_port = Some(given.number()?);
    "defaults.private_key_file ANSIBLE_PRIVATE_KEY_FILE" => private_key_file = Some(text(given.path()));
    "defaults.transport ANSIBLE_TRANSPORT" => transport = given.text();
    "defaults.host_key_checking ssh_connection.host_key_checking ANSIBLE_HOST_KEY_CHECKING ANSIBLE_SSH_HOST_KEY_CHECKING"
        => host_key_checking = Some(given.boolean()?);
    "ssh_connection.ssh_executable ANSIBLE_SSH_EXECUTABLE" => ssh_executable = given.text();
    "ssh_connection.ssh_args ANSIBLE_SSH_ARGS" => ssh_args = Some(given.text());
    "ssh_connection.ssh_common_args ANSIBLE_SSH_COMMON_ARGS" => ssh_common_args = Some(given.text());
    "ssh_connection.ssh_extra_args ANSIBLE_SSH_EXTRA_ARGS" => ssh_extra_args = Some(given.text());
    "connection.retries ssh_connection.retries ANSIBLE_SSH_RETRIES" => ssh_retries = given.number()?;
    "defaults.ask_pass ANSIBLE_ASK_PASS" => ask_pass = given.boolean()?;
    "defaults.connection_password_file ANSIBLE_CONNECTION_PASSWORD_FILE"
        => connection_password_file = Some(given.path());
    "privilege_escalation.become ANSIBLE_BECOME" => become_enabled = given.boolean()?;
    "privilege_escalation.become_method ANSIBLE_BECOME_METHOD" => become_method = given.text();
    "privilege_escalation.become_user ANSIBLE_BECOME_USER" => become_user = given.text();
    "privilege_escalation.become_exe ANSIBLE_BECOME_EXE" => become_exe = Some(given.text());
    "privilege_escalation.become_flags ANSIBLE_BECOME_FLAGS" => become_flags = Some(given.text());
    "privilege_escalation.become_ask_pass ANSIBLE_BECOME_ASK_PASS" => become_ask_pass = given.boolean()?;
    "ANSIBLE_BECOME_PASS" => become_password = Some(given.text());
    "defaults.become_password_file ANSIBLE_BECOME_PASSWORD_FILE" => become_password_file = Some(given.path());
    "sudo_become_plugin.user ANSIBLE_SUDO_USER" => become_user if "sudo" = given.text();
    "sudo_become_plugin.executable ANSIBLE_SUDO_EXE" => become_exe if "sudo" = Some(given.text());
    "sudo_become_plugin.flags ANSIBLE_SUDO_FLAGS" => become_flags if "sudo" = Some(given.text());
    "sudo_become_plugin.password ANSIBLE_SUDO_PASS" => become_password if "sudo" = Some(given.text());
    "su_become_plugin.user ANSIBLE_SU_USER" => become_user if "su" = given.text();
    "su_become_plugin.executable ANSIBLE_SU_EXE" => become_exe if "su" = Some(given.text());
    "su_become_plugin.flags ANSIBLE_SU_FLAGS" => become_flags if "su" = Some(given.text());
    "su_become_plugin.password ANSIBLE_SU_PASS" => become_password if "su" = Some(given.text());
    "defaults.vault_password_file ANSIBLE_VAULT_PASSWORD_FILE" => vault_password_file = Some(given.path());
    "defaults.vault_identity ANSIBLE_VAULT_IDENTITY" => vault_identity = given.text();
    "defaults.vault_identity_list ANSIBLE_VAULT_IDENTITY_LIST" => vault_identity_list = given.list();
    "defaults.vault_id_match ANSIBLE_VAULT_ID_MATCH" => vault_id_match = given.boolean()?;
    "defaults.ask_vault_pass ANSIBLE_ASK_VAULT_PASS" => ask_vault_pass = given.boolean()?;
    "defaults.gathering ANSIBLE_GATHERING" => gathering = given.choice(GATHERING)?;
    "defaults.fact_caching ANSIBLE_CACHE_PLUGIN" => caches_facts = given.choice(FACT_CACHES)?;
    "defaults.fact_caching_connection ANSIBLE_CACHE_PLUGIN_CONNECTION"
        => fact_caching_connection = Some(given.path());
    "defaults.fact_caching_timeout ANSIBLE_CACHE_PLUGIN_TIMEOUT" => fact_caching_timeout = given.number()?;
    "defaults.fact_caching_prefix ANSIBLE_CACHE_PLUGIN_PREFIX" => fact_caching_prefix = Some(given.text());
    "defaults.inject_facts_as_vars ANSIBLE_INJECT_FACT_VARS" => inject_facts_as_vars = given.boolean()?;
    "defaults.hash_behaviour ANSIBLE_HASH_BEHAVIOUR" => merge_hashes = given.choice(MERGING)?;
    "defaults.duplicate_dict_key ANSIBLE_DUPLICATE_YAML_DICT_KEY"
        => duplicate_dict_key = given.choice(SEVERITIES)?;
    "defaults.ansible_managed" => ansible_managed = Some(given.text());
    "defaults.allow_broken_conditionals ANSIBLE_ALLOW_BROKEN_CONDITIONALS"
        => allow_broken_conditionals = given.boolean()?;
    "defaults.force_handlers ANSIBLE_FORCE_HANDLERS" => force_handlers = given.boolean()?;
    "defaults.any_errors_fatal ANSIBLE_ANY_ERRORS_FATAL" => any_errors_fatal = given.boolean()?;
    "defaults.error_on_missing_handler ANSIBLE_ERROR_ON_MISSING_HANDLER"
        => error_on_missing_handler = given.boolean()?;
    "defaults.private_role_vars ANSIBLE_PRIVATE_ROLE_VARS" => private_role_vars = given.boolean()?;
    "defaults.executable ANSIBLE_EXECUTABLE" => executable = given.text();
    "defaults.strategy ANSIBLE_STRATEGY" => strategy = given.text();
    "tags.run ANSIBLE_RUN_TAGS" => tags_run = given.list();
    "tags.skip ANSIBLE_SKIP_TAGS" => tags_skip = given.list();
    "defaults.module_name" => module_name = given.text();
    "defaults.module_args ANSIBLE_MODULE_ARGS" => module_args = Some(given.text());
    "defaults.playbook_dir ANSIBLE_PLAYBOOK_DIR" => playbook_dir = Some(given.path());
    "defaults.no_log ANSIBLE_NO_LOG" => no_log = given.boolean()?;
    "diff.always ANSIBLE_DIFF_ALWAYS" => diff_always = given.boolean()?;
    "defaults.display_skipped_hosts ANSIBLE_DISPLAY_SKIPPED_HOSTS"
        => display_skipped_hosts = given.boolean()?;
    "defaults.display_ok_hosts ANSIBLE_DISPLAY_OK_HOSTS" => display_ok_hosts = given.boolean()?;
    "defaults.force_color ANSIBLE_FORCE_COLOR" => force_color = given.boolean()?;
    "defaults.nocolor ANSIBLE_NOCOLOR NO_COLOR" => no_color = given.boolean().unwrap_or(true);
    "defaults.verbosity ANSIBLE_VERBOSITY" => verbosity = given.number()?;
    "defaults.log_path ANSIBLE_LOG_PATH" => log_path = Some(given.path());
}

const GATHERING: &[(&str, Gathering)] =
    &[("implicit", Gathering::Implicit), ("explicit", Gathering::Explicit), ("smart", Gathering::Smart)];
const FACT_CACHES: &[(&str, bool)] = &[
    ("memory", false),
    ("jsonfile", true),
    ("ansible.builtin.memory", false),
    ("ansible.builtin.jsonfile", true),
];
const MERGING: &[(&str, bool)] = &[("replace", false), ("merge", true)];
const RENAMING: &[(&str, bool)] =
    &[("never", false), ("ignore", false), ("always", true), ("silently", true)];
const SEVERITIES: &[(&str, Severity)] = &[
    ("ignore", Severity::Ignore),
    ("warn", Severity::Warning),
    ("warning", Severity::Warning),
    ("error", Severity::Error),
];

fn text(path: PathBuf) -> String {
    path.to_string_lossy().into_owned()
}

/// `group_vars` and `host_vars` are always read, so the list must have the plugin that reads them.
fn vars_plugins(given: &Given) -> Result<Vec<String>> {
    if !given.list().iter().any(|name| name.rsplit('.').next() == Some("host_group_vars")) {
        return Err(given.refuse("is not supported").with_hint("add `host_group_vars`, which is always on"));
    }
    Ok(given.list())
}

/// A setting that would change what a run does, and that is an error unless it has a harmless value.
pub struct Unsupported {
    /// Separated by blanks.
    pub names: &'static str,
    pub harmless: &'static [&'static str],
    pub hint: &'static str,
}

pub const UNSUPPORTED: &[Unsupported] = &[
    Unsupported {
        names: "defaults.allow_embedded_templates ANSIBLE_ALLOW_EMBEDDED_TEMPLATES",
        harmless: &["true"],
        hint: "templates inside conditionals and lookups are always rendered",
    },
    Unsupported {
        names: "defaults.enable_task_debugger ANSIBLE_ENABLE_TASK_DEBUGGER",
        harmless: &["false"],
        hint: "there is no task debugger",
    },
    Unsupported {
        names: "defaults.facts_modules ANSIBLE_FACTS_MODULES",
        harmless: &["smart", "setup", "ansible.builtin.setup", "ansible.legacy.setup"],
        hint: "only `setup` gathers facts: call other modules in a task",
    },
    Unsupported {
        names: "defaults.null_representation ANSIBLE_NULL_REPRESENTATION",
        harmless: &[],
        hint: "use the `default` filter where a null should show as text",
    },
    Unsupported {
        names: "defaults.playbook_vars_root ANSIBLE_PLAYBOOK_VARS_ROOT",
        harmless: &["top"],
        hint: "`group_vars` and `host_vars` are read beside the playbook and the inventory only",
    },
    Unsupported { names: "defaults.plugin_filters_cfg", harmless: &[], hint: "modules cannot be turned off" },
    Unsupported {
        names: "defaults.precedence ANSIBLE_PRECEDENCE",
        harmless: &["all_inventory,groups_inventory,all_plugins_inventory,all_plugins_play,\
            groups_plugins_inventory,groups_plugins_play"],
        hint: "the variables of groups always have Ansible's default order",
    },
    Unsupported {
        names: "defaults.su ANSIBLE_SU",
        harmless: &["false"],
        hint: "use `become` and `become_method`",
    },
    Unsupported {
        names: "defaults.yaml_valid_extensions inventory_plugin_yaml.yaml_valid_extensions \
            ANSIBLE_YAML_FILENAME_EXT ANSIBLE_INVENTORY_PLUGIN_EXTS",
        harmless: &[".yml,.yaml,.json", ".yaml,.yml,.json"],
        hint: "name data files `.yml`, `.yaml` or `.json`",
    },
    Unsupported {
        names: "connection.ssh_agent ANSIBLE_SSH_AGENT",
        harmless: &["none"],
        hint: "start an agent and set SSH_AUTH_SOCK",
    },
    Unsupported {
        names: "ANSIBLE_PRIVATE_KEY ANSIBLE_PRIVATE_KEY_PASSPHRASE",
        harmless: &[],
        hint: "use `private_key_file`, or add the key to an agent",
    },
    Unsupported {
        names: "ssh_connection.pkcs11_provider ANSIBLE_PKCS11_PROVIDER",
        harmless: &[],
        hint: "set PKCS11Provider in your SSH configuration",
    },
    Unsupported {
        names: "inventory.export ANSIBLE_INVENTORY_EXPORT",
        harmless: &["false"],
        hint: "the inventory is listed with each host's variables resolved",
    },
    Unsupported {
        names: "privilege_escalation.become_allow_same_user ANSIBLE_BECOME_ALLOW_SAME_USER",
        harmless: &["false"],
        hint: "a task that becomes the login user runs without sudo",
    },
    Unsupported {
        names: "sudo_become_plugin.chdir ANSIBLE_SUDO_CHDIR",
        harmless: &[],
        hint: "give `chdir` to the tasks that need it",
    },
    Unsupported {
        names: "su_become_plugin.localized_prompts ANSIBLE_SU_PROMPT_L10N",
        harmless: &[],
        hint: "other password prompts cannot be added",
    },
    Unsupported {
        names: "url_lookup.agent url_lookup.ca_path url_lookup.ciphers url_lookup.follow_redirects \
            url_lookup.force url_lookup.force_basic_auth url_lookup.timeout url_lookup.unix_socket \
            url_lookup.unredirected_headers url_lookup.use_gssapi url_lookup.use_netrc",
        harmless: &[],
        hint: "give the option to the lookup itself",
    },
];

/// Keys that are accepted and have no effect. `*` stands for any text.
#[rustfmt::skip]
pub const ACCEPTED: &[&str] = &[
    // SOPS files are opened once, and their values are always secret.
    "community.sops.vars_cache", "community.sops.vars_stage", "community.sops.register_values_as_secrets",
    // How Ansible's output looks.
    "defaults.action_warnings", "defaults.bin_ansible_callbacks", "defaults.callback_*",
    "defaults.callbacks_enabled", "defaults.check_mode_markers", "defaults.cow_selection", "defaults.cowpath",
    "defaults.cowsay_enabled_stencils", "defaults.debug", "defaults.deprecation_warnings",
    "defaults.devel_warning", "defaults.display_args_to_stdout", "defaults.display_failed_stderr",
    "defaults.display_included_hosts", "defaults.display_traceback", "defaults.docsite_root_url",
    "defaults.editor", "defaults.inject_invocation", "defaults.localhost_warning", "defaults.log_filter",
    "defaults.log_verbosity", "defaults.max_diff_size", "defaults.nocows", "defaults.pager",
    "defaults.result_format", "defaults.show_custom_stats", "defaults.show_per_host_start",
    "defaults.show_task_path_on_failure", "defaults.stdout_callback", "defaults.system_warnings",
    "defaults.verbose_to_stderr", "callback_*.*", "colors.*", "diff.context",
    "inventory_plugin_script.always_show_stderr", "privilege_escalation.agnostic_become_prompt",
    // How Ansible gets Python code to a host and runs it there.
    "defaults.admin_users", "defaults.allow_world_readable_tmpfiles",
    "defaults.common_remote_group", "defaults.internal_poll_interval", "defaults.interpreter_python",
    "defaults.keep_remote_files", "defaults.local_tmp", "defaults.module_compression",
    "defaults.module_strict_utf8_response", "defaults.no_target_syslog", "defaults.pipelining",
    "defaults.poll_interval", "defaults.python_module_rlimit_nofile", "defaults.remote_tmp",
    "defaults.syslog_facility", "defaults.system_tmpdirs", "defaults.target_log_info",
    "defaults.use_persistent_connections", "defaults.worker_session_isolation", "connection.pipelining",
    "connection.ssh_agent_executable", "connection.ssh_agent_key_lifetime", "selinux.*",
    "ssh_connection.control_path*", "ssh_connection.password_mechanism", "ssh_connection.pipelining",
    "ssh_connection.scp_*", "ssh_connection.sftp_*", "ssh_connection.sshpass_prompt",
    "ssh_connection.transfer_method", "ssh_connection.usetty", "ssh_connection.verbosity",
    // How Ansible finds and loads plugins. The Python bridge reads these itself.
    "defaults.become_plugins", "defaults.cache_plugins",
    "defaults.cliconf_plugins", "defaults.connection_plugins", "defaults.doc_fragment_plugins",
    "defaults.httpapi_plugins", "defaults.inventory_plugins",
    "defaults.netconf_plugins", "defaults.strategy_plugins",
    "defaults.terminal_plugins", "defaults.collections_on_ansible_version_mismatch",
    "defaults.collections_scan_sys_path", "defaults.jinja2_extensions", "defaults.module_ignore_exts",
    "defaults.module_utils", "defaults.old_plugin_cache_clear", "defaults.run_vars_plugins",
    "defaults.validate_action_group_metadata", "inventory.enable_plugins", "inventory.cache*",
    "inventory_plugins.use_extra_vars", "inventory_plugin_generator.use_extra_vars",
    "jsonfile_cache.persist_metadata", "vars_host_group_vars.stage",
    // Whether a mistake is an error. Here it always is.
    "defaults.invalid_task_attribute_failed", "inventory.any_unparsed_is_failed",
    "inventory.inventory_unparsed_warning", "inventory.unparsed_is_failed",
    // Settings that Ansible itself no longer acts on.
    "defaults.allow_unsafe_lookups", "defaults.error_on_undefined_vars", "defaults.jinja2_native",
    "jinja2.dont_type_filters",
    // Other programs, files and kinds of connection.
    "defaults.network_group_modules", "defaults.retry_files_enabled", "defaults.retry_files_save_path",
    "defaults.task_debugger_ignore_errors", "defaults.vault_encrypt_identity", "defaults.vault_encrypt_salt",
    "defaults.win_async_startup_timeout", "galaxy.*", "galaxy_server.*", "netconf_connection.*",
    "paramiko_connection.*", "persistent_connection.*", "powershell.*", "runas_become_plugin.*", "winrm.*",
];
