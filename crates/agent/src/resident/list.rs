//! The watched resources, and the folders that tell of them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use aplomb_protocol::ledger::Key;
use aplomb_protocol::{Resource, ResourceKind};
use rustix::fs::inotify::WatchFlags;

use super::watch::{FILES, NAMES};
use crate::tend::{Entry, Stamp};

/// Holds a link for each unit that runs a program.
const RUNNING_UNITS: &str = "/run/systemd/units";
/// They hold masks, and folders of links for what is enabled.
const UNIT_FOLDERS: [&str; 2] = ["/etc/systemd/system", "/run/systemd/system"];

#[derive(Default)]
pub struct List {
    pub ledger_folder: String,
    pub key: Key,
    pub stamp: Stamp,
    pub digest: String,
    pub entries: Vec<Entry>,
}

impl List {
    fn place(&self, kind: ResourceKind, name: &str) -> usize {
        self.entries.partition_point(|entry| (entry.resource.kind, &*entry.resource.name) < (kind, name))
    }

    pub fn position(&self, kind: ResourceKind, name: &str) -> Option<usize> {
        let place = self.place(kind, name);
        self.entries
            .get(place)
            .filter(|entry| entry.resource.kind == kind && entry.resource.name == name)
            .map(|_| place)
    }

    pub fn entry(&self, resource: &Resource) -> Option<&Entry> {
        self.position(resource.kind, &resource.name).map(|place| &self.entries[place])
    }

    pub fn starting_with(&self, kind: ResourceKind, start: &str) -> Range<usize> {
        let first = self.place(kind, start);
        let fits = |entry: &&Entry| entry.resource.kind == kind && entry.resource.name.starts_with(start);
        first..first + self.entries[first..].iter().take_while(fits).count()
    }

    pub fn lines_of(&self, path: &str) -> Range<usize> {
        self.starting_with(ResourceKind::Line, &Resource::line(path, "").name)
    }

    /// Whether an entry of this name in this folder says something about a watched unit.
    pub fn tells_of_unit(&self, folder: &str, name: &str) -> bool {
        (folder == RUNNING_UNITS || UNIT_FOLDERS.iter().any(|top| folder.starts_with(top)))
            && self.position(ResourceKind::Unit, name.trim_start_matches("invocation:")).is_some()
    }

    /// A file's own folder tells all about it. Those further up tell when it is moved along with a folder.
    pub fn folders(&self) -> BTreeMap<String, WatchFlags> {
        let mut folders = BTreeMap::from([(self.ledger_folder.clone(), WatchFlags::CLOSE_WRITE)]);
        let mut add = |folder: &Path, flags| {
            *folders.entry(folder.to_string_lossy().into_owned()).or_insert(flags) |= flags
        };
        for path in self.entries.iter().filter_map(|entry| entry.resource.path()) {
            for (height, folder) in Path::new(&path).ancestors().skip(1).enumerate() {
                add(folder, if height == 0 { FILES } else { NAMES });
            }
        }
        if !self.starting_with(ResourceKind::Unit, "").is_empty() {
            let inner = UNIT_FOLDERS.iter().flat_map(|top| Path::new(top).read_dir()).flatten().flatten();
            let links = inner.map(|entry| entry.path()).filter(|path| is_of_links(&path.to_string_lossy()));
            links.for_each(|folder| add(&folder, NAMES));
            UNIT_FOLDERS.iter().chain([&RUNNING_UNITS]).for_each(|folder| add(Path::new(folder), NAMES));
        }
        folders
    }
}

pub fn is_of_links(folder: &str) -> bool {
    UNIT_FOLDERS.iter().any(|top| folder.starts_with(top))
        && [".wants", ".requires"].iter().any(|end| folder.ends_with(end))
}
