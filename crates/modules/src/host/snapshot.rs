//! Resources by name: what each is called, and its whole state in the spelling that claims use.

use std::path::{Path, PathBuf};

use aplomb_protocol::{Resource, ResourceKind, State};

use super::accounts::Limit;
use super::files::{Kind, ends_with_slash, folder_of};
use super::packages::Condition;
use super::units::{Scope, full_name};
use crate::files::passage::{self, Whereabouts};
use crate::{Host, Result};

pub fn state_from<N: Into<String>, V: Into<String>>(properties: impl IntoIterator<Item = (N, V)>) -> State {
    properties.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

/// The property that says that a user is in a group.
pub fn membership(group: &str) -> (String, String) {
    (format!("groups.{group}"), "member".to_owned())
}

fn absent() -> State {
    state_from([("state", "absent")])
}

impl Host<'_> {
    /// The real state. For a line, that of the file that holds it.
    pub fn snapshot(&mut self, resource: &Resource) -> Result<State> {
        self.viewing(false, |host| host.describe(resource))
    }

    /// The state after all that was pretended. A file lacks `content` where only a real run could tell it.
    pub fn pretended_snapshot(&mut self, resource: &Resource) -> Result<State> {
        self.viewing(true, |host| host.describe(resource))
    }

    /// After all that was pretended. `None` if there is no file, or its content was too large to keep.
    pub fn pretended_content(&mut self, path: &Path) -> Option<Vec<u8>> {
        self.viewing(true, |host| host.content_of_file(path).ok().flatten())
    }

    /// Looks in the real file for the line or block that a claim's `wants` describe. `is_it` gets the unkeyed
    /// `text` of each candidate.
    pub fn find_passage(
        &mut self,
        line: &Resource,
        wants: &State,
        is_it: impl FnMut(&str) -> bool,
    ) -> Result<Whereabouts> {
        let path = PathBuf::from(line.path().unwrap_or_default());
        let content = self.viewing(false, |host| host.content_of_file(&path))?;
        Ok(passage::find(&content.unwrap_or_default(), wants, is_it))
    }

    /// The one name of what is at `path`: absolute, with the links among its folders resolved.
    pub fn file_resource(&mut self, path: &Path) -> Result<Resource> {
        // A final slash leads through a link.
        let real = match path.file_name().filter(|_| !ends_with_slash(path)) {
            Some(name) => self.real_folder(folder_of(path))?.join(name),
            None => self.real_path(path)?,
        };
        Ok(Resource::new(ResourceKind::File, real.to_string_lossy()))
    }

    fn real_folder(&mut self, folder: &Path) -> Result<&Path> {
        let view = usize::from(self.pretending);
        if !self.real_folders[view].contains_key(folder) {
            let real = self.real_path(folder)?;
            self.real_folders[view].insert(folder.to_owned(), real);
        }
        Ok(&self.real_folders[view][folder])
    }

    fn content_of_file(&mut self, path: &Path) -> Result<Option<Vec<u8>>> {
        let is_file = self.lstat(path)?.is_some_and(|stat| stat.kind == Kind::File);
        Ok(is_file.then(|| self.read(path)).transpose()?)
    }

    fn describe(&mut self, resource: &Resource) -> Result<State> {
        let name = &resource.name;
        match resource.kind {
            ResourceKind::File | ResourceKind::Line => {
                self.describe_file(Path::new(&resource.path().unwrap_or_default()))
            }
            ResourceKind::Package => Ok(match self.package(name)? {
                Some(package) if package.condition == Condition::Installed => {
                    state_from([("state", "present"), ("version", &package.version)])
                }
                _ => absent(),
            }),
            ResourceKind::Setting => self.describe_setting(name),
            ResourceKind::Unit => self.describe_unit(name),
            ResourceKind::Checkout => Ok(self.describe_checkout(name)),
            ResourceKind::Pip => Ok(self.describe_python_package(name)),
            ResourceKind::User => Ok(self.describe_user(name)),
            ResourceKind::Group => Ok(self.group(name).map_or_else(absent, |group| {
                state_from([("state", "present"), ("gid", &group.gid.to_string())])
            })),
        }
    }

    fn describe_file(&mut self, path: &Path) -> Result<State> {
        let Some(stat) = self.lstat(path)? else { return Ok(state_from([("type", "absent")])) };
        let mode = ("mode", format!("{:04o}", stat.mode));
        let (kind, mut properties) = match stat.kind {
            Kind::File if self.withheld_digest(path) == Some(None) => ("file", vec![mode]),
            Kind::File => ("file", vec![mode, ("content", self.digest(path)?.to_string())]),
            Kind::Folder => ("directory", vec![mode]),
            Kind::Link => ("link", vec![("target", self.read_link(path)?.to_string_lossy().into_owned())]),
            _ => ("other", vec![mode]),
        };
        let owner = self.user_by_id(stat.uid).map_or_else(|| stat.uid.to_string(), |user| user.name);
        properties.extend([
            ("type", kind.to_owned()),
            ("owner", owner),
            ("group", self.group_name(stat.gid)),
        ]);
        Ok(state_from(properties))
    }

    fn group_name(&mut self, gid: u32) -> String {
        self.group_by_id(gid).map_or_else(|| gid.to_string(), |group| group.name)
    }

    fn describe_unit(&mut self, name: &str) -> Result<State> {
        let (scope, name) = match name.split_once('/') {
            // Only that user's own worker can ask its manager.
            Some(("user", _)) => return Ok(State::new()),
            Some(("global", name)) => (Scope::Global, name),
            _ if full_name(name) != name => return self.describe_script(name),
            _ => (Scope::System, name),
        };
        let (unit, file) = (self.unit(scope, name)?, self.unit_file(scope, name)?);
        if matches!(unit.load_state.as_str(), "" | "not-found") && file.state.is_empty() {
            return Ok(absent());
        }
        Ok(unit_state(unit.is_running(), file.enabled, file.state == "masked"))
    }

    fn describe_script(&mut self, name: &str) -> Result<State> {
        let Some(script) = self.init_script(name)? else { return Ok(absent()) };
        let is_enabled = self.script_starts_at_boot(name)? || self.script_is_in_runlevel(name, "default")?;
        let is_running = match self.script_is_running(&script)? {
            Some(answer) => answer,
            None => self.has_process(name)?,
        };
        Ok(unit_state(is_running, is_enabled, false))
    }

    fn describe_user(&mut self, name: &str) -> State {
        let Some(user) = self.user(name) else { return absent() };
        let mut groups: Vec<String> = self.groups_of(name).into_iter().map(|(name, _)| name).collect();
        groups.sort();
        let mut state = state_from([
            ("state", "present".to_owned()),
            ("uid", user.uid.to_string()),
            ("group", self.group_name(user.gid)),
            ("groups", groups.join(",")),
            ("comment", user.comment),
            ("home", user.home.to_string_lossy().into_owned()),
            ("shell", user.shell),
        ]);
        state.extend(groups.iter().map(|group| membership(group)));
        // Only root may read it.
        if let Ok(Some(shadow)) = self.shadow(name) {
            let is_locked = shadow.hash.0.starts_with('!');
            state.extend(state_from([
                ("password", shadow.hash.digest()),
                ("password_lock", is_locked.to_string()),
            ]));
            state.extend(state_from(
                Limit::ALL.map(|limit| (limit.name(), limit.show(shadow.limits[limit as usize]))),
            ));
        }
        state
    }
}

fn unit_state(is_running: bool, is_enabled: bool, is_masked: bool) -> State {
    let state = if is_running { "started" } else { "stopped" };
    state_from([("state", state), ("enabled", &is_enabled.to_string()), ("masked", &is_masked.to_string())])
}
