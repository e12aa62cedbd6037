//! The hosts that this controller has reached, so that one which drops out of the inventory or of a playbook is noticed.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use aplomb_project::Environment;
use aplomb_protocol::Digest;
use aplomb_pytext::whole;

const FORMAT: &str = "1";
/// Starts the first line, as no host's name does. A file without that line has format 1.
const HEADING: &str = "\tformat ";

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
        let text = match std::fs::read_to_string(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            text => text?,
        };
        match text.lines().next().and_then(|first| first.strip_prefix(HEADING)).unwrap_or(FORMAT) {
            FORMAT => Ok(text.lines().filter(|line| !line.starts_with(HEADING)).map(String::from).collect()),
            other => Err(io::Error::other(format!(
                "{} has format {other}, and this release reads {FORMAT}",
                self.path.display()
            ))),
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
        let lines: String = hosts.iter().map(|host| format!("{host}\n")).collect();
        whole::write(&self.path, format!("{HEADING}{FORMAT}\n{lines}"), whole::PRIVATE)?;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNNUMBERED: &str = include_str!("../fixtures/hosts-unnumbered.txt");
    const FORMAT_1: &str = include_str!("../fixtures/hosts-format-1.txt");

    fn roll_of(text: &str) -> (tempfile::TempDir, Roll) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("roll");
        std::fs::write(&path, text).unwrap();
        (folder, Roll { path })
    }

    #[test]
    fn files_with_and_without_a_number_open_and_are_written_with_one() {
        for text in [UNNUMBERED, FORMAT_1] {
            let (_folder, roll) = roll_of(text);
            assert_eq!(Vec::from_iter(roll.hosts().unwrap()), ["db1", "web1"]);
            assert_eq!(roll.playbooks().unwrap(), [("web1".to_owned(), "site.yml".to_owned())]);
            roll.add([("web2".to_owned(), BTreeSet::new())]).unwrap();
            assert_eq!(std::fs::read_to_string(&roll.path).unwrap(), format!("{FORMAT_1}web2\n"));
        }
    }

    #[test]
    fn a_later_format_is_refused_and_left_as_it_is() {
        let later = FORMAT_1.replace("format 1", "format 2");
        let (_folder, roll) = roll_of(&later);
        let error = roll.remove("web1").unwrap_err().to_string();
        assert!(error.ends_with("roll has format 2, and this release reads 1"), "{error}");
        assert_eq!(std::fs::read_to_string(&roll.path).unwrap(), later);
    }
}
