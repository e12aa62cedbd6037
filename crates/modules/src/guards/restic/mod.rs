//! `restic`: whether a recent snapshot holds each path. What a snapshot says of itself only tells where to look.

mod drill;
mod program;
mod snapshot;

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use aplomb_protocol::guard::{Observation, Restic, Saved, Seen};
use aplomb_pytext::path;
use indexmap::{IndexMap, IndexSet};

use self::program::Program;
pub use self::program::shown;
use self::snapshot::{Entry, Snapshot};
use super::freshness;
use crate::Host;

/// The error is what was seen of the repository as a whole.
type Asked<T> = Result<T, Seen>;

/// How many other machines a message names.
const MAX_NAMED: usize = 3;

struct Found<'s> {
    snapshot: &'s Snapshot,
    entry: Entry,
}

pub fn observe(restic: &Restic, folder: Option<&str>, host: &mut Host) -> Asked<Vec<Observation>> {
    let paths: IndexSet<String> = restic.paths.iter().map(|path| absolute(path, folder, host)).collect();
    let program = Program::new(restic, folder, host)?;
    let machine = program::machine(restic, host);
    let (own, others): (Vec<_>, Vec<_>) =
        program.snapshots(host)?.into_iter().partition(|snapshot| snapshot.hostname == machine);
    if own.is_empty() {
        return Err(no_snapshot(&machine, &others));
    }
    let mut sought = search(&program, &own, &paths, restic, host)?;
    let found: Vec<_> = sought.iter().filter_map(|(path, it)| Some((*path, it.as_ref().ok()?))).collect();
    let mut restored = match &restic.drill {
        Some(drill) if !found.is_empty() => drill::run(&program, drill, &found, restic.is_elsewhere, host)?,
        _ => IndexMap::new(),
    };
    let observe = |path: &String| {
        let seen = match sought.swap_remove(path.as_str()) {
            None => not_covered(path, &machine, &own),
            Some(Err(seen)) => seen,
            // A drill is just what is wanted after such a loss.
            Some(Ok(found)) if restic.drill.is_none() && !restic.is_elsewhere && is_gone(path) => {
                Seen::Gone(format!("does not exist, though snapshot {} has it", found.snapshot.short_id()))
            }
            Some(Ok(found)) => match restored.swap_remove(path.as_str()).transpose() {
                Ok(restored) => {
                    Seen::Saved(Saved { restored, ..saved(path, &found, restic, &program) }.into())
                }
                Err(seen) => seen,
            },
        };
        seen.at(path)
    };
    Ok(paths.iter().map(observe).collect())
}

fn is_gone(path: &str) -> bool {
    Path::new(path).symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}

fn expanded(name: &str, host: &Host) -> String {
    let home = name.strip_prefix("~/").and_then(|rest| Some(path::join(&host.variable("HOME")?, rest)));
    home.unwrap_or_else(|| name.to_owned())
}

fn absolute(name: &str, folder: Option<&str>, host: &Host) -> String {
    path::normalize(&path::join(folder.unwrap_or("/"), &expanded(name, host)))
}

/// Asks the newest snapshot of each job that covers a path. The newest of those speaks for a path that none holds.
fn search<'p, 's>(
    program: &Program,
    newest_first: &'s [Snapshot],
    paths: &'p IndexSet<String>,
    restic: &Restic,
    host: &mut Host,
) -> Asked<IndexMap<&'p str, Asked<Found<'s>>>> {
    let (mut sought, mut jobs) = (IndexMap::<&str, Asked<Found>>::new(), HashSet::new());
    for snapshot in newest_first.iter().filter(|&snapshot| jobs.insert((&snapshot.paths, &snapshot.tags))) {
        let is_open = |path: &&str| snapshot.covers(path) && !matches!(sought.get(path), Some(Ok(_)));
        let open: Vec<&str> = paths.iter().map(String::as_str).filter(is_open).collect();
        let entries = match freshness("had its last snapshot", snapshot.time, restic.fresh) {
            Seen::Holds => snapshot.look_up(&open, &mut |places| program.list(snapshot, places, host))?,
            stale => open.iter().map(|_| Err(stale.clone())).collect(),
        };
        for (path, entry) in open.into_iter().zip(entries) {
            if entry.is_ok() || !sought.contains_key(path) {
                sought.insert(path, entry.map(|entry| Found { snapshot, entry }));
            }
        }
    }
    Ok(sought)
}

fn saved(path: &str, Found { snapshot, entry }: &Found, restic: &Restic, program: &Program) -> Saved {
    let live = Path::new(path).symlink_metadata().ok().filter(|_| !restic.is_elsewhere);
    let repository = program.local_folder().and_then(|folder| folder.metadata().ok());
    let stamp = |live: &std::fs::Metadata| {
        (live.len(), jiff::Timestamp::new(live.mtime(), live.mtime_nsec() as i32).ok())
    };
    Saved {
        snapshot: snapshot.short_id().to_owned(),
        time: snapshot.time,
        is_outdated: entry.stamp.zip(live.as_ref().map(stamp)).map(|(then, now)| then != now),
        is_beside: live.zip(repository).is_some_and(|(live, repository)| live.dev() == repository.dev()),
        restored: None,
    }
}

fn no_snapshot(machine: &str, others: &[Snapshot]) -> Seen {
    let names: IndexSet<String> = others.iter().map(|snapshot| format!("`{}`", snapshot.hostname)).collect();
    Seen::Violates(match names.into_iter().take(MAX_NAMED).collect::<Vec<_>>().join(", ") {
        names if names.is_empty() => "has no snapshot".to_owned(),
        names => format!("has no snapshot of `{machine}`, but some of {names}; `machine` sets that name"),
    })
}

fn not_covered(path: &str, machine: &str, snapshots: &[Snapshot]) -> Seen {
    let mut covered = snapshots.iter().flat_map(|snapshot| &snapshot.paths);
    Seen::Violates(match covered.find(|inner| Path::new(inner).starts_with(path)) {
        Some(inner) => format!("is in no snapshot of `{machine}` as a whole, though {inner} is"),
        None => format!("is in no snapshot of `{machine}`"),
    })
}
