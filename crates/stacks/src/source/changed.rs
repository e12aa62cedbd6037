//! The stacks that a change to the repository affects.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use aplomb_fleet::git;
use aplomb_project::project_file::{BackendSetting, StackEntry, Stacks};
use aplomb_template::{Error, Result};

use crate::{Estate, Instance};

/// Those whose files or entry differ between `revision` and the working tree, and those that need them.
pub fn changed_since<'e>(estate: &'e Estate, revision: &str) -> Result<Vec<&'e Instance>> {
    let file = estate.file();
    let unknown = || {
        Error::invalid(format!("Git knows no commit `{revision}` here"))
            .with_hint("a shallow checkout must fetch it first")
    };
    let commit = git::resolve(file.root(), revision).ok_or_else(unknown)?;
    let mut paths = git::changed_files(file.root(), &commit)
        .ok_or_else(|| Error::invalid(format!("Git cannot compare the checkout with `{revision}`")))?;
    paths.retain(|path| *path != file.path && !is_left_by_a_run(path));
    let earlier = git::text_at(&file.path, &commit).and_then(|text| Stacks::of_text(&text, &file.path).ok());
    let earlier: HashMap<&str, &StackEntry> = earlier
        .iter()
        .flat_map(|stacks| &stacks.instances)
        .map(|entry| (entry.name.as_str(), entry))
        .collect();
    let owners = Owners::of(estate);
    let mut affected = HashSet::new();
    let is_affected = |instance: &&'e Instance| {
        let entry = &instance.entry;
        (earlier.get(instance.name()) != Some(&entry)
            || entry.needs.iter().any(|need| affected.contains(need.on.as_str()))
            || owners.rests_on_any(instance, &paths))
            && affected.insert(instance.name())
    };
    Ok(estate.instances.iter().filter(is_affected).collect())
}

fn is_left_by_a_run(path: &Path) -> bool {
    path.iter()
        .map(|part| part.to_string_lossy())
        .any(|part| part == ".terraform" || part.contains(".tfstate"))
}

/// What lies in a stack's folder and belongs to another.
struct Owners {
    roots: HashSet<PathBuf>,
    named: HashSet<PathBuf>,
}

impl Owners {
    fn of(estate: &Estate) -> Owners {
        Owners {
            roots: estate.instances.iter().map(|instance| instance.entry.dir.clone()).collect(),
            named: estate.instances.iter().flat_map(named_files).collect(),
        }
    }

    fn rests_on_any(&self, instance: &Instance, paths: &[PathBuf]) -> bool {
        let Ok(source) = instance.source() else { return true };
        let own = named_files(instance).chain(source.files.iter().chain(&source.variable_files).cloned());
        let own: HashSet<PathBuf> = own.chain([instance.build_record_file()]).collect();
        paths.iter().any(|path| {
            let nearest =
                path.ancestors().find(|it| source.folders.contains(*it) || self.roots.contains(*it));
            path.ancestors().any(|it| own.contains(it))
                || nearest.is_some_and(|it| source.folders.contains(it)) && !self.named.contains(path)
        })
    }
}

fn named_files(instance: &Instance) -> impl Iterator<Item = PathBuf> {
    let entry = &instance.entry;
    let backend = entry.backend.iter().filter_map(|setting| match setting {
        BackendSetting::File(file) => Some(file),
        BackendSetting::Pair(..) => None,
    });
    let credentials = entry.credentials.iter().flat_map(|files| files.read.iter().chain(&files.write));
    entry.var_files.iter().chain(&entry.files).chain(backend).chain(credentials).cloned()
}
