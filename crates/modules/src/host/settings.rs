//! The state of a host that is no file, package, unit or account: `setting:TOPIC` or `setting:TOPIC/KEY`.

pub mod alternatives;
pub mod crontab;
pub mod debconf;

use std::path::{Component, Path, PathBuf};

use aplomb_protocol::{Resource, ResourceKind, State};
use aplomb_pytext::path::normalize;

use super::snapshot::state_from;
use crate::facts::unescape;
use crate::{Failure, Host, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    /// Has `value`, unless its `state` is `absent` or `write-only`.
    Sysctl,
    KernelModule,
    /// Has `source` too.
    Mount,
    /// Has `name`.
    Hostname,
    Locale,
    Alternative,
    /// The key is `USER/NAME`.
    CronJob,
    CronVariable,
    /// The key is the question.
    Debconf,
    /// Has `selection`, if dpkg knows the package.
    Selection,
}

const TOPICS: [(Topic, &str); 10] = [
    (Topic::Sysctl, "sysctl"),
    (Topic::KernelModule, "module"),
    (Topic::Mount, "mount"),
    (Topic::Hostname, "hostname"),
    (Topic::Locale, "locale"),
    (Topic::Alternative, "alternative"),
    (Topic::CronJob, "cron"),
    (Topic::CronVariable, "cron-env"),
    (Topic::Debconf, "debconf"),
    (Topic::Selection, "selection"),
];

impl Topic {
    /// A mount's key is its absolute path, whose first slash serves as the separator.
    pub fn resource(self, key: &str) -> Resource {
        let word = TOPICS[self as usize].1;
        let separator = if key.is_empty() || self == Topic::Mount { "" } else { "/" };
        Resource::new(ResourceKind::Setting, format!("{word}{separator}{key}"))
    }
}

/// One setting, as it was observed.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub resource: Resource,
    pub state: State,
}

impl Setting {
    pub fn get(&self, property: &str) -> Option<&str> {
        self.state.get(property).map(String::as_str)
    }

    pub fn is_present(&self) -> bool {
        self.get("state") == Some("present")
    }
}

pub fn presence(is_present: bool) -> State {
    state_from([("state", if is_present { "present" } else { "absent" })])
}

/// The kernel separates the parts of a value with tabs.
pub fn sysctl_value(value: &str) -> State {
    state_from([("value", value.split_whitespace().collect::<Vec<_>>().join(" "))])
}

pub fn mounted_from(source: &str) -> State {
    state_from([("state", "present"), ("source", source)])
}

impl Host<'_> {
    pub fn setting(&mut self, topic: Topic, key: &str) -> Result<Setting> {
        let resource = topic.resource(key);
        let state = match self.pretended(|overlay| overlay.settings.get(&resource.name).cloned()) {
            Some(state) => state,
            None => self.read_setting(topic, key)?,
        };
        Ok(Setting { resource, state })
    }

    pub(super) fn describe_setting(&mut self, name: &str) -> Result<State> {
        let (word, key) = name.split_once('/').unwrap_or((name, ""));
        let Some((topic, _)) = TOPICS.into_iter().find(|(_, known)| *known == word) else {
            let known = TOPICS.map(|(_, word)| word).join(", ");
            return Err(Failure::new(format!(
                "There is no setting {name}. Names start with one of: {known}"
            )));
        };
        let key = if topic == Topic::Mount { &name[word.len()..] } else { key };
        Ok(self.setting(topic, key)?.state)
    }

    fn read_setting(&mut self, topic: Topic, key: &str) -> Result<State> {
        match topic {
            Topic::Sysctl => self.read_sysctl(key),
            Topic::KernelModule => self.has_kernel_module(key).map(presence),
            Topic::Mount => self.read_mount(key),
            Topic::Hostname => {
                Ok(state_from([("name", rustix::system::uname().nodename().to_string_lossy())]))
            }
            Topic::Locale => {
                let list = self.tool("locale")?.args(["-a"]);
                let (listed, wanted) = (self.run_checked(&list)?.stdout, plain_locale(key));
                Ok(presence(listed.lines().any(|name| plain_locale(name) == wanted)))
            }
            Topic::Alternative => self.read_alternative(key),
            Topic::Debconf => self.read_debconf(key),
            Topic::Selection => Ok(match self.debs()?.into_iter().find(|deb| deb.is_named(key)) {
                Some(deb) => state_from([("selection", deb.selection)]),
                None => presence(false),
            }),
            Topic::CronJob | Topic::CronVariable => {
                let (user, name) = key.split_once('/').unwrap_or((key, ""));
                Ok(crontab::Crontab::parse(&self.crontab(user)?).state_of(topic, name))
            }
        }
    }

    /// Empty if there is no such file.
    pub fn text_if_any(&mut self, path: impl AsRef<Path>) -> Result<String> {
        match self.read(path.as_ref()) {
            Err(error) if error.cause.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
            read => Ok(crate::files::text_from(read?)),
        }
    }

    fn read_sysctl(&mut self, key: &str) -> Result<State> {
        let Some(path) = sysctl_path(key) else { return Ok(presence(false)) };
        Ok(match self.stat(&path)?.filter(|stat| !stat.is_folder()) {
            None => presence(false),
            Some(stat) if stat.mode & 0o444 == 0 => state_from([("state", "write-only")]),
            Some(_) => sysctl_value(&self.text_if_any(path)?),
        })
    }

    fn has_kernel_module(&mut self, name: &str) -> Result<bool> {
        let wanted = name.replace('-', "_");
        if self.text_if_any("/proc/modules")?.lines().any(|line| line.split(' ').next() == Some(&wanted)) {
            return Ok(true);
        }
        let release = rustix::system::uname().release().to_string_lossy().into_owned();
        let built_in = self.text_if_any(format!("/lib/modules/{release}/modules.builtin"))?;
        let mut names = built_in.lines().filter_map(|path| path.rsplit('/').next()?.strip_suffix(".ko"));
        Ok(names.any(|name| name.replace('-', "_") == wanted))
    }

    fn read_mount(&mut self, path: &str) -> Result<State> {
        let table = self.text_if_any("/proc/self/mounts")?;
        // Resolving the path touches the mount, which hangs if its server is gone.
        let source = match mount_source(&table, &normalize(path)) {
            None => mount_source(&table, &self.real_path(path.as_ref())?.to_string_lossy()),
            source => source,
        };
        Ok(source.map_or_else(|| presence(false), |source| mounted_from(&source)))
    }
}

fn mount_source(table: &str, path: &str) -> Option<String> {
    table.lines().rev().find_map(|line| {
        let mut words = line.split(' ');
        words.next().filter(|_| words.next().is_some_and(|point| unescape(point) == path)).map(unescape)
    })
}

/// In a key with dots, a slash stands for a dot that is part of a name.
fn sysctl_path(key: &str) -> Option<PathBuf> {
    let swap = |letter| match letter {
        '.' => '/',
        '/' => '.',
        other => other,
    };
    let is_dotted = key.matches(['.', '/']).next() == Some(".");
    let relative = PathBuf::from(if is_dotted { key.chars().map(swap).collect() } else { key.to_owned() });
    let stays_inside = relative.components().all(|part| matches!(part, Component::Normal(_)));
    stays_inside.then(|| Path::new("/proc/sys").join(relative))
}

/// `en_US.UTF-8` is listed as `en_US.utf8`.
fn plain_locale(name: &str) -> String {
    match name.split_once('.') {
        Some((language, encoding)) => format!("{language}.{}", encoding.replace('-', "").to_lowercase()),
        None => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use aplomb_protocol::Request;

    use super::*;
    use crate::host::testing::with_host;

    #[test]
    fn sysctl_keys_name_files() {
        let cases = [
            ("vm.swappiness", Some("/proc/sys/vm/swappiness")),
            ("net.ipv4.conf.eth0/10.rp_filter", Some("/proc/sys/net/ipv4/conf/eth0.10/rp_filter")),
            ("net/ipv4/conf/eth0.10/rp_filter", Some("/proc/sys/net/ipv4/conf/eth0.10/rp_filter")),
            ("vm/../../version", None),
            ("/etc/hostname", None),
        ];
        for (key, path) in cases {
            assert_eq!(sysctl_path(key), path.map(PathBuf::from), "{key}");
        }
    }

    #[test]
    fn a_setting_is_read_by_its_name() {
        let cases = [
            (Topic::Sysctl, "kernel.ostype", "sysctl/kernel.ostype", sysctl_value("Linux")),
            (Topic::Sysctl, "no.such", "sysctl/no.such", presence(false)),
            (Topic::Mount, "/proc", "mount/proc", mounted_from("proc")),
            (Topic::Mount, "/proc/self", "mount/proc/self", presence(false)),
            (Topic::KernelModule, "no-such", "module/no-such", presence(false)),
        ];
        for (topic, key, name, state) in cases {
            let resource = topic.resource(key);
            assert_eq!(resource.name, name);
            assert_eq!(with_host(&Request::default(), |host| host.snapshot(&resource)).0, Ok(state));
        }
    }
}
