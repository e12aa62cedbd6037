//! Files in watched folders that nothing owns.

use std::collections::HashSet;

use aplomb_engine::ledger::Book;
use aplomb_protocol::ledger::Watched;
use aplomb_protocol::{Resource, ResourceKind};
use aplomb_pytext::wildcard;

use super::Judge;
use super::machine::Machine;
use crate::{Finding, Kind};

impl Judge<'_> {
    /// The controller is no part of the fleet just because tasks run on it.
    pub(super) fn is_watched(&self, book: &Book) -> bool {
        let inventory = self.run.inventory();
        let is_played = || self.account.coverage().any(|coverage| coverage.owner.host == *book.machine);
        self.account.books.len() == 1
            || (inventory.find(&book.machine).is_some_and(|host| !inventory.is_implicit(host)) && is_played())
    }

    pub(super) fn unmanaged(&self, machine: &Machine) -> Vec<Finding> {
        let claimed: HashSet<Resource> = machine.claims.keys().map(|resource| resource.whole()).collect();
        let in_folder = |watched: &Watched| match &watched.unowned {
            Ok(paths) => self.unowned(paths, &claimed),
            Err(why) => unreadable(machine, &file(&watched.folder), why).into_iter().collect(),
        };
        machine.opened.watched.iter().flat_map(in_folder).collect()
    }

    fn unowned(&self, paths: &[String], claimed: &HashSet<Resource>) -> Vec<Finding> {
        let finding =
            Finding::new(Kind::Unmanaged, "unowned", "Neither the repository nor a package owns it.");
        let files = paths.iter().filter(|path| !self.is_ignored(path)).map(file);
        let unowned = files.filter(|file| !claimed.contains(file) && !enables_claimed_unit(file, claimed));
        unowned.map(|file| finding.clone().about(&file)).collect()
    }

    fn is_ignored(&self, path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path);
        let mut patterns = self.rules.ignore.iter();
        patterns.any(|pattern| wildcard::matches(pattern, if pattern.contains('/') { path } else { name }))
    }
}

fn file(path: impl Into<String>) -> Resource {
    Resource::new(ResourceKind::File, path)
}

/// A folder that a task would make is reported as that task's already.
fn unreadable(machine: &Machine, folder: &Resource, why: &str) -> Option<Finding> {
    let is_due = machine.claims.get(folder).is_some_and(|claims| claims[0].claim.differs);
    let detail = format!("This watched folder cannot be read: {why}");
    (!is_due).then(|| Finding::new(Kind::Unknown, "watch-gone", detail).about(folder))
}

/// A link such as `timers.target.wants/backup.timer`, on a host with no record of that unit yet.
fn enables_claimed_unit(file: &Resource, claimed: &HashSet<Resource>) -> bool {
    let Some((folder, name)) = file.name.rsplit_once('/') else { return false };
    (folder.ends_with(".wants") || folder.ends_with(".requires"))
        && claimed.contains(&Resource::new(ResourceKind::Unit, name))
}
