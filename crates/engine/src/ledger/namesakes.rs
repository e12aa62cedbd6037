//! The repository's other files of the same name, one of which may be what a host is running.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use aplomb_protocol::{Digest, Payload};

use super::Ledgers;
use crate::execution::Call;
use crate::run::Run;
use crate::sources::Found;

/// A playbook outside any repository makes its folder the root, and that may be a whole home folder.
const MAX_ENTRIES: usize = 200_000;
const NOT_CONTENT: [&str; 4] = ["node_modules", "site-packages", "ansible_collections", "__pycache__"];

pub type Index = HashMap<OsString, Vec<PathBuf>>;

fn index(root: &Path) -> Index {
    let (mut index, mut folders, mut room) =
        (Index::new(), std::collections::VecDeque::from([root.to_owned()]), MAX_ENTRIES);
    while let Some(folder) = folders.pop_front() {
        for entry in folder.read_dir().into_iter().flatten().flatten().take(room) {
            room -= 1;
            let name = entry.file_name();
            match entry.file_type() {
                Ok(kind) if kind.is_file() => index.entry(name).or_default().push(entry.path()),
                Ok(kind)
                    if kind.is_dir()
                        && !name.as_encoded_bytes().starts_with(b".")
                        && !NOT_CONTENT.iter().any(|skipped| name == *skipped) =>
                {
                    folders.push_back(entry.path());
                }
                _ => {}
            }
        }
    }
    index
}

impl Ledgers {
    pub(super) fn namesakes(&self, run: &Run, call: &Call) -> Vec<(Digest, String)> {
        let (Some(source), Payload::File(file)) = (&call.source, &call.request.payload) else {
            return Vec::new();
        };
        let Some(dest) =
            call.request.args.get("dest").and_then(|dest| dest.as_str()).filter(|_| !self.options.overwrite)
        else {
            return Vec::new();
        };
        let dest = run.playbook_dir.borrow().join(dest);
        let index = self.namesakes.get_or_init(|| index(&self.options.root));
        let mut names = vec![source.file_name(), dest.file_name()];
        names.dedup();
        let others = names.into_iter().filter_map(|name| index.get(name?)).flatten();
        // A local run may write inside the repository, where the live file is its own namesake.
        let others = others.filter(|path| *path != source && !path.starts_with(&dest));
        let hashed = others.filter_map(|path| {
            Some((run.sources.file(&Found::at(path.clone())?, true, &run.loader).ok()?.blob, path))
        });
        let differing = hashed.filter(|(blob, _)| blob.size > 0 && blob.digest != file.blob.digest);
        differing.map(|(blob, path)| (blob.digest, self.options.relative(path))).collect()
    }
}
