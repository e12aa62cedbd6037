//! Finds the files in a watched folder that nothing owns.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use aplomb_modules::Host;
use aplomb_modules::host::files::{Kind, folder_of};
use aplomb_protocol::ledger::Watched;
use aplomb_protocol::{Resource, ResourceKind};

use crate::book::file;
use crate::{Ledger, Result, why};

const MAX_ENTRIES: usize = 100_000;
const ALTERNATIVES: &str = "/etc/alternatives";
const UNIT_FOLDERS: [&str; 3] = ["/usr/lib/systemd/system", "/lib/systemd/system", "/etc/systemd/system"];

/// A file or link with no record.
struct Stray {
    path: String,
    /// It is owned if it or any of these is.
    sponsors: Vec<String>,
}

impl Ledger {
    pub(crate) fn watch(&self, folders: &[String], host: &mut Host) -> Vec<Watched> {
        let strays: Vec<Result<Vec<Stray>>> =
            folders.iter().map(|folder| self.strays(Path::new(folder), host)).collect();
        let all = strays.iter().flatten().flatten();
        let paths: HashSet<&str> = all.flat_map(Stray::paths).collect();
        let packaged = self.packaged.owned(&paths, host);
        let is_unowned =
            |stray: &&Stray| !stray.paths().any(|path| packaged.contains(path) || self.has_record(path));
        let watched = |(folder, strays): (&String, &Result<Vec<Stray>>)| {
            let unowned = |strays: &Vec<Stray>| {
                strays.iter().filter(is_unowned).map(|stray| stray.path.clone()).collect()
            };
            Watched { folder: folder.clone(), unowned: strays.as_ref().map(unowned).map_err(String::clone) }
        };
        folders.iter().zip(&strays).map(watched).collect()
    }

    fn has_record(&self, path: &str) -> bool {
        let file = file(path);
        self.book.pages.contains_key(&file) || self.book.lines_of(&file).next().is_some()
    }

    fn strays(&self, top: &Path, host: &mut Host) -> Result<Vec<Stray>> {
        let own = host.real_path(&self.folder).map_err(why)?;
        let (mut folders, mut strays, mut count) = (vec![host.real_path(top).map_err(why)?], Vec::new(), 0);
        while let Some(folder) = folders.pop() {
            let names = host.list(&folder).map_err(why)?;
            count += names.len();
            if count > MAX_ENTRIES {
                return Err(format!("It holds more than the limit of {MAX_ENTRIES} entries."));
            }
            for path in names.into_iter().map(|name| folder.join(name)) {
                if self.has_record(&path.to_string_lossy()) && !path.is_dir() || path == own {
                    continue;
                }
                let sponsors = match host.lstat(&path).map_err(why)?.map(|stat| stat.kind) {
                    Some(Kind::File) => Some(Vec::new()),
                    Some(Kind::Link) => self.sponsors_of_link(&path, host)?,
                    Some(Kind::Folder) => {
                        folders.push(path);
                        continue;
                    }
                    _ => None,
                };
                strays.extend(
                    sponsors.map(|sponsors| Stray { path: path.to_string_lossy().into_owned(), sponsors }),
                );
            }
        }
        strays.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(strays)
    }

    /// `None` for a link that is known to be owned.
    fn sponsors_of_link(&self, link: &Path, host: &mut Host) -> Result<Option<Vec<String>>> {
        let (folder, target) = (folder_of(link), host.read_link(link).map_err(why)?);
        if folder == Path::new(ALTERNATIVES) || target.starts_with(ALTERNATIVES) {
            return Ok(None);
        }
        let enables = folder
            .extension()
            .is_some_and(|end| ["wants", "requires", "upholds"].iter().any(|known| end == *known));
        if !enables && !folder.ends_with("systemd/system") && !folder.ends_with("systemd/user") {
            return Ok(Some(Vec::new()));
        }
        let names =
            [link, &target].into_iter().filter_map(Path::file_name).map(|name| name.to_string_lossy());
        if names
            .map(|name| Resource::new(ResourceKind::Unit, name))
            .any(|unit| self.book.pages.contains_key(&unit))
        {
            return Ok(None);
        }
        let mut files: Vec<PathBuf> =
            vec![host.file_resource(&folder.join(&target)).map_err(why)?.name.into()];
        if target == Path::new("/dev/null") {
            files = UNIT_FOLDERS
                .iter()
                .filter_map(|folder| Some(Path::new(folder).join(link.file_name()?)))
                .collect();
        }
        Ok(Some(files.iter().map(|path| path.to_string_lossy().into_owned()).collect()))
    }
}

impl Stray {
    fn paths(&self) -> impl Iterator<Item = &str> {
        [&self.path].into_iter().chain(&self.sponsors).map(String::as_str)
    }
}
