//! The hosts that this controller has reached, so that one which drops out of the inventory or of a playbook is noticed.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use aplomb_project::Environment;
use aplomb_protocol::Digest;

/// One file for each project and inventory, with a host's name on each line. A tab and a playbook may follow it.
pub struct Roll {
    path: PathBuf,
}

impl Roll {
    /// `identity` tells the project and its inventory from all others.
    pub fn new(environment: &Environment, identity: &str) -> Roll {
        let name = Digest::of(identity.as_bytes()).to_string();
        Roll { path: environment.controller_state().join("hosts").join(&name[..32]) }
    }

    pub fn hosts(&self) -> io::Result<BTreeSet<String>> {
        Ok(self.lines()?.into_iter().filter(|line| !line.contains('\t')).collect())
    }

    /// Each host with a playbook that was for it.
    pub fn playbooks(&self) -> io::Result<Vec<(String, String)>> {
        let pair =
            |line: &String| line.split_once('\t').map(|(host, playbook)| (host.into(), playbook.into()));
        Ok(self.lines()?.iter().filter_map(pair).collect())
    }

    fn lines(&self) -> io::Result<BTreeSet<String>> {
        match std::fs::read_to_string(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeSet::new()),
            text => Ok(text?.lines().map(String::from).collect()),
        }
    }

    pub fn add(&self, hosts: impl IntoIterator<Item = (String, BTreeSet<String>)>) -> io::Result<()> {
        let lines = hosts.into_iter().flat_map(|(host, playbooks)| {
            let pairs: Vec<String> = playbooks.iter().map(|playbook| format!("{host}\t{playbook}")).collect();
            pairs.into_iter().chain([host])
        });
        self.update(|known| known.extend(lines)).map(drop)
    }

    /// Says whether the host was on it.
    pub fn remove(&self, host: &str) -> io::Result<bool> {
        self.update(|known| known.retain(|line| line.split('\t').next() != Some(host)))
    }

    pub fn remove_from(&self, host: &str, playbook: &str) -> io::Result<bool> {
        self.update(|known| _ = known.remove(&format!("{host}\t{playbook}")))
    }

    fn update(&self, change: impl FnOnce(&mut BTreeSet<String>)) -> io::Result<bool> {
        let mut hosts = self.lines()?;
        let before = hosts.len();
        change(&mut hosts);
        let (Some(folder), true) = (self.path.parent(), hosts.len() != before) else { return Ok(false) };
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(hosts.iter().map(|host| format!("{host}\n")).collect::<String>().as_bytes())?;
        file.persist(&self.path)?;
        Ok(true)
    }
}
