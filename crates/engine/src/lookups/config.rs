//! The `config` lookup.

use std::path::{Path, PathBuf};

use aplomb_project::{Gathering, Settings};
use aplomb_template::{Error, Result, Scope, Value};

use super::Lookup;

pub fn lookup(lookup: &Lookup) -> Result<Vec<Value>> {
    let on_missing = lookup.text("on_missing").unwrap_or_else(|| "error".into());
    if !["error", "warn", "skip"].contains(&on_missing.as_str()) {
        return Err(Error::invalid("`on_missing` must be error, warn or skip"));
    }
    let mut found = Vec::new();
    for name in lookup.terms {
        let missing =
            || Error::invalid(format!("the setting `{name}` is unknown, or has no value in Aplomb"));
        match setting(&lookup.vars.run.options.settings, &name.to_string()) {
            Some(value) => found.push(value),
            None if on_missing == "error" => return Err(missing()),
            None if on_missing == "warn" => lookup.vars.warn(&missing()),
            None => {}
        }
    }
    Ok(found)
}

fn path(path: &Path) -> Value {
    path.to_string_lossy().into_owned().into()
}

fn setting(settings: &Settings, name: &str) -> Option<Value> {
    let paths = |paths: &[PathBuf]| paths.iter().map(|each| path(each)).collect();
    let texts = |texts: &[String]| texts.iter().map(String::as_str).collect();
    Some(match name {
        "ANSIBLE_HOME" => path(&settings.home),
        "ANY_ERRORS_FATAL" => settings.any_errors_fatal.into(),
        "CACHE_PLUGIN_CONNECTION" => settings.fact_caching_connection.as_deref().map(path).into(),
        "CACHE_PLUGIN_TIMEOUT" => settings.fact_caching_timeout.into(),
        "COLLECTIONS_PATHS" => paths(&settings.collections_path),
        "CONFIG_FILE" => settings.config_file.as_deref().map(path).into(),
        "DEFAULT_BECOME" => settings.become_enabled.into(),
        "DEFAULT_BECOME_METHOD" => settings.become_method.as_str().into(),
        "DEFAULT_BECOME_USER" => settings.become_user.as_str().into(),
        "DEFAULT_EXECUTABLE" => settings.executable.as_str().into(),
        "DEFAULT_FORCE_HANDLERS" => settings.force_handlers.into(),
        "DEFAULT_FORKS" => settings.forks.unwrap_or(5).into(),
        "DEFAULT_GATHERING" => match settings.gathering {
            Gathering::Implicit => "implicit".into(),
            Gathering::Explicit => "explicit".into(),
            Gathering::Smart => "smart".into(),
        },
        "DEFAULT_HASH_BEHAVIOUR" => if settings.merge_hashes { "merge" } else { "replace" }.into(),
        "DEFAULT_HOST_LIST" => texts(&settings.inventory),
        "DEFAULT_LOG_PATH" => settings.log_path.as_deref().map(path).into(),
        "DEFAULT_MODULE_PATH" => paths(&settings.library),
        "DEFAULT_NO_LOG" => settings.no_log.into(),
        "DEFAULT_PRIVATE_KEY_FILE" => settings.private_key_file.clone().into(),
        "DEFAULT_REMOTE_PORT" => settings.remote_port.map(u32::from).into(),
        "DEFAULT_REMOTE_USER" => settings.remote_user.clone().into(),
        "DEFAULT_ROLES_PATH" => paths(&settings.roles_path),
        "DEFAULT_STRATEGY" => settings.strategy.as_str().into(),
        "DEFAULT_TIMEOUT" => settings.timeout.into(),
        "DEFAULT_TRANSPORT" => settings.transport.as_str().into(),
        "DEFAULT_VAULT_IDENTITY_LIST" => texts(&settings.vault_identity_list),
        "DEFAULT_VAULT_PASSWORD_FILE" => settings.vault_password_file.as_deref().map(path).into(),
        "HOST_KEY_CHECKING" => settings.host_key_checking.unwrap_or(true).into(),
        "INJECT_FACTS_AS_VARS" => settings.inject_facts_as_vars.into(),
        "TAGS_RUN" => texts(&settings.tags_run),
        "TAGS_SKIP" => texts(&settings.tags_skip),
        "TASK_TIMEOUT" => settings.task_timeout.into(),
        _ => return None,
    })
}
