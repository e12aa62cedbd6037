//! Changes that the kernel or a system tool makes.

use std::io::Write;
use std::path::PathBuf;

use aplomb_protocol::{Diff, DiffSide, Difference, State};

use super::mount::Mounting;
use super::{Change, Effect};
use crate::files::bytes_from;
use crate::host::process::Command;
use crate::host::settings::Setting;
use crate::{Failure, Host, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct SettingChange {
    pub before: Setting,
    /// The whole state. It is the same as before for a step that only goes with another change.
    pub after: State,
    pub method: Method,
    /// What it is listed as, if it happens on every run.
    pub action: Option<String>,
}

/// Programs are named without their folder.
#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    Run(Command),
    /// The arguments of `sysctl`.
    Sysctl(Vec<String>),
    /// The arguments of `modprobe`.
    Modprobe(Vec<String>),
    Hostname(String),
    Mount(Mounting),
    /// Has `crontab` install a user's table.
    Crontab {
        user: String,
        old: String,
        new: String,
    },
    /// Keeps a crontab's text in a private temporary file, which is then [`Effect::path`].
    KeepCrontab(String),
    /// An earlier change of the same plan brings it about.
    Follows,
}

impl From<SettingChange> for Change {
    fn from(change: SettingChange) -> Change {
        Change::Setting(Box::new(change))
    }
}

impl Setting {
    pub fn change(&self, after: State, method: Method) -> Change {
        SettingChange { before: self.clone(), after, method, action: None }.into()
    }

    /// What leaves its state as it is.
    pub fn step(&self, method: Method) -> Change {
        self.change(self.state.clone(), method)
    }

    /// What happens on every run, and so is no drift.
    pub fn act(&self, action: String, method: Method) -> Change {
        SettingChange { before: self.clone(), after: self.state.clone(), method, action: Some(action) }.into()
    }
}

impl SettingChange {
    pub(super) fn apply(&self, host: &mut Host) -> Result<Effect> {
        let mut path = None;
        match &self.method {
            Method::Run(command) => {
                let argv = host.tool(command.program())?.args(&command.argv[1..]).argv;
                host.run_checked(&Command { argv, ..command.clone() })?;
            }
            Method::Sysctl(arguments) => sysctl(arguments, host)?,
            Method::Modprobe(arguments) => modprobe(&[], arguments, host)?,
            Method::Hostname(name) => rustix::system::sethostname(name.as_bytes())
                .map_err(Failure::cannot("set the host's name to", name))?,
            Method::Mount(mounting) => mounting.apply(host)?,
            Method::Crontab { user, new, .. } => {
                let command = host.crontab_command(user)?.args(["-"]);
                host.run_checked(&Command { stdin: Some(bytes_from(new)), ..command })?;
            }
            Method::KeepCrontab(text) => {
                path =
                    Some(keep(text).map_err(Failure::cannot("keep the crontab in", std::env::temp_dir()))?);
            }
            Method::Follows => {}
        }
        host.forget();
        Ok(Effect { path, ..Effect::default() })
    }

    /// The one file in which the tool keeps the setting, so that putting that back takes the change back.
    pub(crate) fn replaced_file(&self, host: &mut Host) -> Result<Option<PathBuf>> {
        if let Method::Crontab { user, .. } = &self.method { host.crontab_file(user) } else { Ok(None) }
    }

    pub(super) fn rehearse(&self, host: &mut Host) -> Result<()> {
        if let Method::Modprobe(arguments) = &self.method {
            modprobe(&["-n"], arguments, host)
        } else {
            Ok(())
        }
    }

    pub(super) fn differences(&self) -> Vec<Difference> {
        let (Setting { resource, state: before }, after) = (&self.before, &self.after);
        let names = after.keys().chain(before.keys().filter(|name| !after.contains_key(*name)));
        let differs = |name: &String| {
            let shown = |state: &State| state.get(name).filter(|_| name != "text").cloned();
            resource.differs(name, shown(before), shown(after))
        };
        let mut found: Vec<Difference> =
            names.filter(|name| before.get(*name) != after.get(*name)).map(differs).collect();
        // The entry is as wanted, and a second of its name is not.
        if found.is_empty() && matches!(self.method, Method::Crontab { .. }) {
            found.push(differs(&"text".to_owned()));
        }
        found
    }

    pub(super) fn diff(&self, secret: bool) -> Option<Diff> {
        let Method::Crontab { user, old, new } = &self.method else { return None };
        let side = |text: &str| if secret { DiffSide::Secret } else { DiffSide::of(text.as_bytes()) };
        Some(Diff { path: format!("crontab of {user}"), before: side(old), after: side(new) })
    }
}

fn sysctl(arguments: &[String], host: &mut Host) -> Result<()> {
    let command = host.tool("sysctl")?.args(arguments).env("LC_ALL", "C");
    let output = host.run(&command)?;
    // Some versions exit with 0 all the same.
    let is_refused =
        ["Invalid argument", "Read-only file system"].iter().any(|why| output.stderr.contains(why));
    if output.rc != 0 || is_refused {
        return Err(Failure::new(format!("The kernel refused a setting: {}", output.stderr.trim())));
    }
    Ok(())
}

fn modprobe(flags: &[&str], arguments: &[String], host: &mut Host) -> Result<()> {
    let command = host.tool("modprobe")?.args(flags.iter().copied()).args(arguments);
    host.run_checked(&command).map(drop)
}

fn keep(text: &str) -> std::io::Result<PathBuf> {
    let mut file = tempfile::Builder::new().prefix("crontab").rand_bytes(8).tempfile()?;
    file.write_all(&bytes_from(text))?;
    Ok(file.keep()?.1)
}
