//! Where a task's requests go, and as whom they run.

mod container;

use aplomb_project::playbook::{Keyword, short_name};
use aplomb_project::{HostId, boolean};
use aplomb_protocol::Become;
use aplomb_pytext::shell;
use aplomb_template::{Error, Result, Text, Value};
use aplomb_transport::{SshTarget, Target};

use crate::convert::number;
use crate::stage::Stage;
use crate::variables::{Vars, steers_connection};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Route {
    /// The inventory's name for the machine. It keeps two names for one address on separate sessions.
    /// Empty for this machine, which all local hosts share.
    pub machine: Text,
    pub target: Target,
    pub state_dir: Option<String>,
}

impl Route {
    /// In place of the usual one. `local` is what the environment names for this machine.
    pub(crate) fn ledger_folder(&self, local: &Option<String>) -> Option<String> {
        self.state_dir.clone().or_else(|| local.clone().filter(|_| self.target == Target::Local))
    }
}

/// The host that a task is delegated to.
pub struct Delegate {
    pub name: Text,
    /// Absent if the inventory does not have it.
    pub host: Option<HostId>,
}

impl Delegate {
    pub fn of(vars: &Vars) -> Result<Option<Delegate>> {
        vars.seeks_delegate.set(true);
        let name = vars.keyword(Keyword::DelegateTo);
        vars.seeks_delegate.set(false);
        let Some(name) = name? else { return Ok(None) };
        let name = Text::from(name.to_string());
        if name.is_empty() {
            return Err(
                Error::invalid("`delegate_to` is empty").with_hint("use `omit` to run on the host itself")
            );
        }
        Ok(Some(Delegate { host: vars.run.inventory.borrow().find(&name), name }))
    }
}

/// Keywords are rendered for the task's own host, connection variables for the machine that is reached.
struct Settings<'a, 'r> {
    task: &'a Vars<'r>,
    machine: &'a Vars<'r>,
    /// Absent for a delegated task.
    stage: Option<&'a Stage>,
}

pub struct Access {
    pub machine: Text,
    pub route: Route,
    pub run_as: Option<Become>,
    /// How to reach root's ledger, if the machine's is still to be opened and the run may become root.
    pub keeper: Option<Become>,
    pub python: Option<String>,
    pub shell: String,
}

pub fn access<'r>(vars: &Vars<'r>, stage: &'r Stage, delegate: Option<&Delegate>) -> Result<Access> {
    let (Some(context), Some(own)) = (vars.context, vars.host) else {
        return Err(Error::invalid("this task has no host"));
    };
    let Some(delegate) = delegate else {
        return Settings { task: vars, machine: vars, stage: Some(stage) }.access(vars.run.name(own), false);
    };
    // A stranger gets the variables of `all`, which the implicit localhost has too.
    let host = delegate.host.unwrap_or_else(|| vars.run.inventory.borrow().localhost());
    let mut machine = Vars::of_task(vars.run, stage, context, host)?;
    (machine.item, machine.lead) = (vars.item.clone(), vars.lead);
    let access = Settings { task: vars, machine: &machine, stage: None }
        .access(delegate.name.clone(), delegate.host.is_none());
    vars.read_item.set(vars.read_item.get() || machine.read_item.get());
    access
}

/// For work on the host itself that belongs to no task. Its `keeper` is there whether or not a ledger is open.
pub fn as_keeper(vars: &Vars, stage: Option<&Stage>, host: Text) -> Result<Access> {
    let settings = Settings { task: vars, machine: vars, stage };
    let access = settings.access(host, false)?;
    Ok(Access { keeper: settings.root(&access.route, access.run_as.is_some()), ..access })
}

fn port_of(written: String) -> Result<u16> {
    written.parse().map_err(|_| Error::invalid(format!("`{written}` is not a port")))
}

impl Settings<'_, '_> {
    /// The first of these variables that is set.
    fn variable(&self, names: &[&str]) -> Result<Option<Value>> {
        for name in names {
            debug_assert!(steers_connection(name), "a host's facts could set {name}");
            let Some(value) = self.machine.defined(name)? else { continue };
            match self.machine.resolve(&value)? {
                Value::None | Value::Omit => {}
                value => return Ok(Some(value)),
            }
        }
        Ok(None)
    }

    fn text(&self, names: &[&str]) -> Result<Option<String>> {
        Ok(self.variable(names)?.map(|value| value.to_string()))
    }

    /// A variable outranks a keyword.
    fn or_keyword(&self, names: &[&str], keyword: Keyword) -> Result<Option<String>> {
        let value = match self.variable(names)? {
            None => self.task.keyword(keyword)?,
            found => found,
        };
        Ok(value.map(|value| value.to_string()))
    }

    fn access(&self, machine: Text, is_stranger: bool) -> Result<Access> {
        let settings = &self.task.run.options.settings;
        let variables: &[&str] = if is_stranger { &[] } else { &["ansible_connection"] };
        let connection = self.or_keyword(variables, Keyword::Connection)?;
        let target = match short_name(connection.as_deref().unwrap_or(&settings.transport)) {
            "local" => Target::Local,
            "ssh" | "smart" | "paramiko" | "paramiko_ssh" => Target::Ssh(self.ssh(&machine, is_stranger)?),
            name if container::NAMES.contains(&name) => Target::Ssh(self.container(&machine, is_stranger)?),
            "winrm" | "psrp" => {
                return Err(Error::invalid(format!("{machine} is a Windows host, which is not supported")));
            }
            other => {
                return Err(Error::invalid(format!("the connection `{other}` is not supported"))
                    .with_hint("use `ssh`, `local` or `pct`"));
            }
        };
        let python = self.text(&["ansible_python_interpreter"])?.filter(|python| !python.starts_with("auto"));
        let shell = self.text(&["ansible_shell_executable", "ansible_executable"])?;
        let shell = shell.unwrap_or_else(|| settings.executable.clone());
        let state_dir = self.text(&["aplomb_state_dir"])?;
        let route = Route {
            machine: if target == Target::Local { "".into() } else { machine.clone() },
            target,
            state_dir,
        };
        let run_as = self.becomes()?.then(|| self.run_as()).transpose()?;
        Ok(Access { keeper: self.keeper(&route, run_as.is_some()), machine, route, run_as, python, shell })
    }

    fn keeper(&self, route: &Route, becomes: bool) -> Option<Become> {
        self.task.run.ledgers.as_ref().filter(|ledgers| ledgers.book_for(route).is_none())?;
        self.root(route, becomes)
    }

    fn root(&self, route: &Route, becomes: bool) -> Option<Become> {
        let run = self.task.run;
        // The controller is not asked for root on account of plays that are for other machines.
        let later = |stage: &Stage| match route.target {
            Target::Local => run.stage_may_become(stage),
            Target::Ssh(_) => run.may_become(),
        };
        let root = self.run_as().ok().filter(|_| becomes || self.stage.is_some_and(later))?;
        Some(Become { user: "root".to_owned(), ..root })
    }

    fn ssh(&self, name: &Text, is_stranger: bool) -> Result<SshTarget> {
        let options = &self.task.run.options;
        let settings = &options.settings;
        let address = self.text(&["ansible_ssh_host", "ansible_host"])?.filter(|_| !is_stranger);
        let port = self.or_keyword(&["ansible_ssh_port", "ansible_port"], Keyword::Port)?;
        let count = |names: &[&str], default: u32| -> Result<u32> {
            Ok(self
                .variable(names)?
                .map(|value| number(&value, names[0]))
                .transpose()?
                .map_or(default, |n| n as u32))
        };
        let checking = self.variable(&["ansible_ssh_host_key_checking", "ansible_host_key_checking"])?;
        let key = self.text(&["ansible_ssh_private_key_file", "ansible_private_key_file"])?;
        let password = self.password(&["ansible_ssh_password", "ansible_ssh_pass", "ansible_password"])?;
        Ok(SshTarget {
            executable: self
                .text(&["ansible_ssh_executable"])?
                .unwrap_or_else(|| settings.ssh_executable.clone()),
            host: address.unwrap_or_else(|| name.to_string()),
            port: port.map(port_of).transpose()?.or(settings.remote_port),
            user: self
                .or_keyword(&["ansible_ssh_user", "ansible_user"], Keyword::RemoteUser)?
                .or(settings.remote_user.clone()),
            private_key_file: key.or(settings.private_key_file.clone()).filter(|key| !key.is_empty()),
            password: password.or(options.connection_password.as_ref().map(Text::to_string)),
            host_key_checking: checking
                .as_ref()
                .map(boolean)
                .transpose()?
                .or(settings.host_key_checking)
                .unwrap_or(true),
            connect_timeout: count(&["ansible_ssh_timeout", "ansible_timeout"], settings.timeout)?,
            retries: count(&["ansible_ssh_retries"], settings.ssh_retries)?,
            args: self.ssh_args()?,
            container: None,
        })
    }

    fn ssh_args(&self) -> Result<Vec<String>> {
        let settings = &self.task.run.options.settings;
        let mut args = Vec::new();
        for (name, setting) in [
            ("ansible_ssh_args", &settings.ssh_args),
            ("ansible_ssh_common_args", &settings.ssh_common_args),
            ("ansible_ssh_extra_args", &settings.ssh_extra_args),
        ] {
            if let Some(line) = self.text(&[name])?.as_ref().or(setting.as_ref()) {
                args.extend(
                    shell::split(line).map_err(|error| Error::invalid(format!("`{name}`: {error}")))?,
                );
            }
        }
        Ok(args)
    }

    fn password(&self, names: &[&str]) -> Result<Option<String>> {
        Ok(self.text(names)?.filter(|password| !password.is_empty()))
    }

    fn becomes(&self) -> Result<bool> {
        let wanted = match self.variable(&["ansible_become"])? {
            Some(flag) => Some(boolean(&flag)?),
            None => self.task.flag(Keyword::Become)?,
        };
        Ok(wanted.unwrap_or(self.task.run.options.settings.become_enabled))
    }

    fn run_as(&self) -> Result<Become> {
        let options = &self.task.run.options;
        let settings = &options.settings;
        let method = self.or_keyword(&["ansible_become_method"], Keyword::BecomeMethod)?;
        let method =
            method.as_deref().unwrap_or(&settings.become_method).rsplit('.').next().unwrap_or_default();
        let of_method = |option: &str| format!("ansible_{method}_{option}");
        let user = self.or_keyword(&[&of_method("user"), "ansible_become_user"], Keyword::BecomeUser)?;
        let password =
            self.password(&[&of_method("pass"), "ansible_become_pass", "ansible_become_password"])?;
        let exe = self.or_keyword(&[&of_method("exe"), "ansible_become_exe"], Keyword::BecomeExe)?;
        let flags = self.or_keyword(&[&of_method("flags"), "ansible_become_flags"], Keyword::BecomeFlags)?;
        Ok(Become {
            method: method.to_owned(),
            user: user.filter(|user| !user.is_empty()).unwrap_or_else(|| settings.become_user.clone()),
            password: password.or(options.become_password.as_ref().map(Text::to_string)),
            exe: exe.or(settings.become_exe.clone()),
            flags: flags.or(settings.become_flags.clone()),
            folder: self
                .text(&["ansible_sudo_chdir"])?
                .filter(|folder| method == "sudo" && !folder.is_empty()),
        })
    }
}
