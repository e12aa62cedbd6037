//! The variables that a host gains during a run.

use std::sync::Arc;

use aplomb_project::combine;
use aplomb_project::playbook::Task;
use aplomb_template::{Dict, Error, ErrorKind, Value};

/// Facts under these names would let a host choose how it, or another, is reached, or what the controller's lookups run and trust.
const CONNECTION_PREFIXES: &[&str] = &[
    "ansible_become",
    "ansible_connection",
    "ansible_doas_",
    "ansible_host_key",
    "ansible_lookup_",
    "ansible_paramiko_",
    "ansible_pass",
    "ansible_private_key",
    "ansible_shell_",
    "ansible_sops_",
    "ansible_ssh_",
    "ansible_su_",
    "ansible_sudo_",
    "aplomb_",
    "sops_",
];
/// After `ansible_` and any language or method of `become`.
const CONNECTION_SUFFIXES: &[&str] = &["_exe", "_flags", "_interpreter", "_pass", "_user"];
const CONNECTION_NAMES: &[&str] = &[
    "ansible_executable",
    "ansible_host",
    "ansible_port",
    "ansible_timeout",
    "ansible_user",
    "proxmox_become_method",
    "proxmox_vmid",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Learning {
    /// Returned by a module as `ansible_facts`.
    Gathered,
    /// By `include_vars`.
    Included,
    /// By `set_fact` or `register`.
    Set,
    /// By `set_fact` with `cacheable`.
    SetAndCached,
    /// By `set_fact`, from the clock or by chance.
    SetVolatile,
}

#[derive(Clone, Debug, Default)]
pub struct Learned {
    /// `ansible_facts`.
    pub facts: Arc<Dict>,
    /// The same, as variables of their own.
    pub injected: Arc<Dict>,
    pub included: Arc<Dict>,
    pub set: Arc<Dict>,
    /// For a scout: what was set before it started. `set` then holds only its guesses.
    pub set_earlier: Option<Arc<Dict>>,
    /// The names among `set` whose values were made from the clock or by chance.
    pub volatile: Arc<Dict>,
    /// While observing ahead: facts are being gathered and are not here yet.
    pub facts_pending: bool,
}

impl Learned {
    /// As the default, without its allocations: a walk of `hostvars` makes one for each value that it reads.
    pub fn of_nothing(nothing: &Arc<Dict>) -> Learned {
        let [facts, injected, included, set, volatile] = std::array::from_fn(|_| nothing.clone());
        Learned { facts, injected, included, set, set_earlier: None, volatile, facts_pending: false }
    }

    /// A copy that can learn more without copying all that is set.
    pub fn for_scout(&self) -> Learned {
        Learned { set_earlier: Some(self.set.clone()), set: Arc::default(), ..self.clone() }
    }

    /// By `include_vars`, `set_fact` and `register`, lowest precedence first.
    pub fn layers(&self) -> impl Iterator<Item = Arc<Dict>> + use<> {
        [Some(self.included.clone()), self.set_earlier.clone(), Some(self.set.clone())].into_iter().flatten()
    }

    pub fn learn(&mut self, how: Learning, variables: &Arc<Dict>, merge: bool) {
        match how {
            Learning::Included => combine(&mut self.included, variables, merge),
            Learning::Set | Learning::SetAndCached => combine(&mut self.set, variables, false),
            Learning::SetVolatile => {
                combine(&mut self.set, variables, false);
                combine(&mut self.volatile, variables, false);
            }
            Learning::Gathered => {}
        }
        if matches!(how, Learning::Gathered | Learning::SetAndCached) {
            let (facts, injected) = (Arc::make_mut(&mut self.facts), Arc::make_mut(&mut self.injected));
            for (key, value) in variables.iter() {
                let name = key.as_str().unwrap_or_default();
                let short = name.strip_prefix("ansible_").filter(|short| *short != "local");
                facts.insert(short.map_or_else(|| key.clone(), Value::from), value.clone());
                if !steers_connection(name) {
                    injected.insert(key.clone(), value.clone());
                }
            }
        }
    }

    pub fn set(&mut self, name: impl Into<Value>, value: Value) {
        Arc::make_mut(&mut self.set).insert(name.into(), value);
    }

    /// Marks all that the task would define as not known. Any use of it fails with `why`.
    pub fn await_result(&mut self, task: &Task, why: Error) {
        let facts = (task.action.module() == "set_fact").then(|| task.action.args.keys().cloned());
        let placeholder = Value::Undefined(why.into());
        for name in task.register.clone().map(Value::from).into_iter().chain(facts.into_iter().flatten()) {
            self.set(name, placeholder.clone());
        }
        self.facts_pending |= gathers_facts(task);
    }

    pub fn forget_facts(&mut self) {
        (self.facts, self.injected) = Default::default();
    }
}

pub fn gathers_facts(task: &Task) -> bool {
    let module = task.action.module();
    module.ends_with("_facts") || module == "setup" || module == "getent"
}

pub fn steers_connection(name: &str) -> bool {
    let prefixed = CONNECTION_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    (prefixed && !name.starts_with("ansible_ssh_host_key_") || name == "ansible_ssh_host_key_checking")
        || CONNECTION_NAMES.contains(&name)
        || (name.starts_with("ansible_") && CONNECTION_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)))
}

pub fn not_yet_known() -> Error {
    Error::new(ErrorKind::Unknown, "this depends on a result that is not in yet")
}

/// Stands for a result that is not in yet. Any use of it fails with [`ErrorKind::Unknown`].
pub fn placeholder() -> Value {
    Value::Undefined(not_yet_known().into())
}

#[cfg(test)]
mod tests {
    use aplomb_template::dict;

    use super::*;

    #[test]
    fn a_host_cannot_set_connection_variables_through_facts() {
        let mut learned = Learned::default();
        let facts = dict! {
            "ansible_hostname" => "h",
            "ansible_ssh_host_key_rsa_public" => "k",
            "ansible_host" => "elsewhere",
            "ansible_connection" => "local",
            "ansible_ssh_common_args" => "-oProxyCommand=x",
            "ansible_ssh_host_key_checking" => false,
            "ansible_become_exe" => "x",
            "ansible_doas_exe" => "x",
            "ansible_paramiko_proxy_command" => "x",
            "sops_binary" => "x",
            "proxmox_vmid" => 101,
            "proxmox_become_method" => "x",
        };
        learned.learn(Learning::Gathered, &facts.into(), false);
        let injected: Vec<_> = learned.injected.keys().map(Value::to_string).collect();
        assert_eq!(injected, ["ansible_hostname", "ansible_ssh_host_key_rsa_public"]);
        assert_eq!(learned.facts.get("hostname"), Some(&"h".into()));
    }
}
