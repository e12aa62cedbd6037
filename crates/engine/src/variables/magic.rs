//! The variables that the run itself defines.

use std::path::Path;

use aplomb_project::HostId;
use aplomb_project::playbook::Keyword;
use aplomb_template::{Result, Value, View, dict};
use indexmap::IndexSet;

use super::{Vars, not_yet_known};
use crate::route::Delegate;
use crate::stage::Stage;

/// The release of ansible-core whose behaviour `ansible_version` promises.
pub const ANSIBLE_VERSION: [u32; 3] = [2, 19, 15];

pub const HOSTVARS: &str = "hostvars";
pub const ONE_HOST: &str = "host";
pub const VARS: &str = "vars";

/// Those that `vars`, `hostvars` and `varnames` list, where they have a value.
pub const NAMES: &[&str] = &[
    "ansible_check_mode",
    "ansible_collection_name",
    "ansible_config_file",
    "ansible_dependent_role_names",
    "ansible_diff_mode",
    "ansible_forks",
    "ansible_inventory_sources",
    "ansible_limit",
    "ansible_parent_role_names",
    "ansible_parent_role_paths",
    "ansible_play_batch",
    "ansible_play_hosts",
    "ansible_play_hosts_all",
    "ansible_play_name",
    "ansible_play_role_names",
    "ansible_playbook_python",
    "ansible_role_name",
    "ansible_role_names",
    "ansible_run_tags",
    "ansible_search_path",
    "ansible_skip_tags",
    "ansible_verbosity",
    "ansible_version",
    "group_names",
    "groups",
    "inventory_hostname",
    "inventory_hostname_short",
    "play_hosts",
    "playbook_dir",
    "role_name",
    "role_names",
    "role_path",
];

const REACHING: &[&str] = &[
    "ansible_connection",
    "ansible_host",
    "ansible_port",
    "ansible_ssh_host",
    "ansible_ssh_port",
    "ansible_ssh_user",
    "ansible_user",
];

fn path(path: &Path) -> Value {
    path.to_string_lossy().into_owned().into()
}

fn distinct(values: impl Iterator<Item = Value>) -> Value {
    values.collect::<IndexSet<_>>().into_iter().collect()
}

fn strings(items: &[String]) -> Value {
    items.iter().map(String::as_str).collect()
}

impl Vars<'_> {
    /// Those that outrank anything that the project defines.
    pub(super) fn magic(&self, name: &str) -> Option<Value> {
        let options = &self.run.options;
        let settings = &options.settings;
        let inventory = || self.run.inventory.borrow();
        let role = || self.context?.role.as_deref();
        let parents = || {
            let included = self.context?.roles().filter(|role| !role.is_dependency);
            let parents: Vec<_> = included.filter_map(|role| role.parent.as_ref()).collect();
            (!parents.is_empty()).then(|| parents.into_iter())
        };
        Some(match name {
            "inventory_hostname" => inventory().name(self.host?).clone().into(),
            "inventory_hostname_short" => short_host_name(inventory().name(self.host?)).into(),
            "group_names" => inventory().group_names(self.host?),
            "groups" => inventory().groups(),
            "hostvars" => Value::View(View { kind: HOSTVARS, name: None }),
            "vars" => Value::View(View { kind: VARS, name: None }),
            "playbook_dir" => match self.context {
                Some(context) => path(context.playbook_dir()),
                None => path(&self.run.playbook_dir.borrow()),
            },
            "role_name" => role()?.short_name().into(),
            "ansible_collection_name" => role()?.collection().into(),
            "ansible_role_name" => role()?.full_name().into(),
            "role_path" => path(&role()?.path),
            "ansible_parent_role_names" => parents()?.map(|role| role.name.as_str()).collect(),
            "ansible_parent_role_paths" => parents()?.map(|role| path(&role.path)).collect(),
            "ansible_search_path" => self.context?.search_path().into_iter().map(path).collect(),
            "ansible_check_mode" => options.check.into(),
            "ansible_diff_mode" => options.diff.into(),
            "ansible_forks" => options.forks().into(),
            "ansible_verbosity" => u64::from(settings.verbosity).into(),
            "ansible_limit" => options.limit.as_deref()?.into(),
            "ansible_inventory_sources" => strings(&settings.inventory),
            "ansible_run_tags" if settings.tags_run.is_empty() => Value::from_iter(["all"]),
            "ansible_run_tags" => strings(&settings.tags_run),
            "ansible_skip_tags" => strings(&settings.tags_skip),
            "ansible_config_file" => settings.config_file.as_deref().map(path).into(),
            "ansible_playbook_python" => self.controller_python(),
            "ansible_version" => version(),
            _ => return self.of_stage(self.stage?, name),
        })
    }

    fn of_stage(&self, stage: &Stage, name: &str) -> Option<Value> {
        let names = |hosts: &[HostId], all: bool| -> Value {
            let inventory = self.run.inventory.borrow();
            let present = hosts.iter().filter(|host| all || self.run.host(**host).is_in_play());
            present.map(|host| inventory.name(*host).clone()).collect()
        };
        let roles = stage.roles.borrow();
        let listed = || roles.iter().map(|role| Value::from(role.full_name()));
        let dependent =
            || roles.iter().flat_map(|role| &role.dependency_names).map(|name| name.as_str().into());
        Some(match name {
            "ansible_play_name" => stage.name.as_str().into(),
            "ansible_play_hosts_all" => names(&stage.matched, true),
            "ansible_play_hosts" => names(&stage.matched, false),
            "ansible_play_batch" | "play_hosts" => names(&stage.batch.borrow(), false),
            "ansible_play_role_names" | "role_names" => listed().collect(),
            "ansible_dependent_role_names" => distinct(dependent()),
            "ansible_role_names" => distinct(dependent().chain(listed())),
            _ => return None,
        })
    }

    /// Those that give way to anything that the project defines.
    pub(super) fn fallback(&self, name: &str) -> Result<Option<Value>> {
        let settings = &self.run.options.settings;
        if name == "environment" {
            return Ok(self.context.map(|context| context.environment.clone().into()));
        }
        let Some(host) = self.host.filter(|_| name.starts_with("ansible_")) else { return Ok(None) };
        if REACHING.contains(&name)
            && let Some(value) = self.of_delegate(name)?
        {
            return Ok(Some(value));
        }
        let or_keyword = |alias: &str, keyword: Keyword, setting: Option<Value>| -> Result<Option<Value>> {
            Ok(self.defined(alias)?.or(self.keyword(keyword)?).or(setting))
        };
        let other_spelling = || match name.strip_prefix("ansible_ssh_") {
            Some(rest) => name.replace(&format!("ssh_{rest}"), rest),
            None => name.replacen("ansible_", "ansible_ssh_", 1),
        };
        Ok(match name {
            "ansible_facts" if !self.learned.facts_pending => Some(Value::Dict(self.learned.facts.clone())),
            _ if self.context.is_none() => None,
            "ansible_host" | "ansible_ssh_host" => {
                self.defined(&other_spelling())?.or_else(|| Some(self.run.name(host).into()))
            }
            "ansible_user" | "ansible_ssh_user" => or_keyword(
                &other_spelling(),
                Keyword::RemoteUser,
                settings.remote_user.clone().map(Value::from),
            )?,
            "ansible_port" | "ansible_ssh_port" => or_keyword(
                &other_spelling(),
                Keyword::Port,
                settings.remote_port.map(|port| u32::from(port).into()),
            )?,
            "ansible_connection" => {
                or_keyword(name, Keyword::Connection, Some(settings.transport.as_str().into()))?
            }
            "ansible_timeout" | "ansible_ssh_timeout" => {
                self.defined(&other_spelling())?.or(Some(settings.timeout.into()))
            }
            "ansible_shell_executable" => Some(settings.executable.as_str().into()),
            "ansible_ssh_private_key_file" | "ansible_private_key_file" => {
                self.defined(&other_spelling())?.or(settings.private_key_file.clone().map(Value::from))
            }
            _ if self.learned.facts_pending => return Err(not_yet_known()),
            _ => None,
        })
    }

    /// A connection variable that the host lacks describes the machine that a delegated task runs on.
    fn of_delegate(&self, name: &str) -> Result<Option<Value>> {
        let delegates =
            self.context.is_some_and(|context| context.values(Keyword::DelegateTo).next().is_some());
        // `delegate_to` may itself be made of these variables, or of an item that is still to come.
        if !delegates || self.seeks_delegate.get() {
            return Ok(None);
        }
        let Ok(Some(delegate)) = Delegate::of(self) else { return Ok(None) };
        let own = delegate.host.map(|host| Vars::of_host(self.run, host)).transpose()?;
        let spellings = [name.replace("ssh_", ""), name.replace("ssh_", "").replacen('_', "_ssh_", 1)];
        for (own, spelling) in own.iter().flat_map(|own| spellings.iter().map(move |name| (own, name))) {
            if let Some(value) = own.defined(spelling)? {
                return own.resolve(&value).map(Some);
            }
        }
        Ok(name.ends_with("_host").then(|| delegate.name.into()))
    }

    fn controller_python(&self) -> Value {
        path(self.run.loader.bridge().python().unwrap_or(Path::new("/usr/bin/python3")))
    }
}

fn short_host_name(name: &str) -> &str {
    match name.parse::<std::net::IpAddr>() {
        Ok(_) => name,
        Err(_) => name.split('.').next().unwrap_or(name),
    }
}

fn version() -> Value {
    let [major, minor, revision] = ANSIBLE_VERSION;
    let full = format!("{major}.{minor}.{revision}");
    dict! { "string" => full.as_str(), "full" => full.as_str(), "major" => major, "minor" => minor, "revision" => revision }
        .into()
}
