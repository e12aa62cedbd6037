//! The state of Git checkouts and Python packages, read from their files.

use std::path::{Path, PathBuf};

use aplomb_protocol::State;

use super::snapshot::state_from;
use crate::Host;

/// What is checked out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Head {
    pub branch: Option<String>,
    /// `None` on a branch with no commit, or where Git keeps its references in a database.
    pub commit: Option<String>,
}

/// As package indexes compare names.
pub fn project_name(name: &str) -> String {
    let parts = name.split(['-', '_', '.']).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join("-").to_lowercase()
}

impl Host<'_> {
    fn text(&mut self, path: &Path) -> Option<String> {
        String::from_utf8(self.read(path).ok()?).ok().map(|text| text.trim_end().to_owned())
    }

    /// `None` if `folder` is not the top of a checkout or a bare repository.
    pub fn git_head(&mut self, folder: &Path) -> Option<Head> {
        let own = folder.join(".git");
        let store = match self.stat(&own).ok()? {
            Some(stat) if stat.is_folder() => own,
            Some(_) => folder.join(self.text(&own)?.strip_prefix("gitdir: ")?),
            None => self.stat(&folder.join("objects")).ok()?.map(|_| folder.to_owned())?,
        };
        let head = self.text(&store.join("HEAD"))?;
        let is_id = |text: &String| text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let Some(name) = head.strip_prefix("ref: ") else {
            return Some(Head { branch: None, commit: Some(head).filter(is_id) });
        };
        let commit = self.text(&store.join(name)).or_else(|| {
            let packed = self.text(&store.join("packed-refs"))?;
            packed.lines().find_map(|line| Some(line.strip_suffix(name)?.strip_suffix(' ')?.to_owned()))
        });
        Some(Head {
            branch: name.strip_prefix("refs/heads/").map(str::to_owned),
            commit: commit.filter(is_id),
        })
    }

    pub(super) fn describe_checkout(&mut self, folder: &str) -> State {
        let Some(head) = self.git_head(Path::new(folder)) else { return state_from([("state", "absent")]) };
        state_from([("state", "present".to_owned())].into_iter().chain(head.commit.map(|id| ("commit", id))))
    }

    /// For `PREFIX#PROJECT`, where the prefix is a virtual environment or the likes of `/usr`.
    pub(super) fn describe_python_package(&mut self, name: &str) -> State {
        let (prefix, project) = name.rsplit_once('#').unwrap_or_default();
        let version = self.package_folders(Path::new(prefix)).iter().find_map(|folder| {
            self.list(folder).unwrap_or_default().iter().find_map(|entry| {
                let entry = entry.to_str()?;
                let mut parts =
                    entry.strip_suffix(".dist-info").or(entry.strip_suffix(".egg-info"))?.split('-');
                (project_name(parts.next()?) == project).then(|| parts.next().unwrap_or_default().to_owned())
            })
        });
        match version {
            Some(version) => state_from([("state", "present"), ("version", &version)]),
            None => state_from([("state", "absent")]),
        }
    }

    fn package_folders(&mut self, prefix: &Path) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for library in ["local/lib", "local/lib64", "lib", "lib64"].map(|library| prefix.join(library)) {
            let names = self.list(&library).unwrap_or_default();
            for python in names.iter().filter(|name| name.as_encoded_bytes().starts_with(b"python")) {
                folders
                    .extend(["site-packages", "dist-packages"].map(|name| library.join(python).join(name)));
            }
        }
        folders
    }
}
