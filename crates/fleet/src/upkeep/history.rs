//! Past runs, put together from what each host remembers of them, and taking one back.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use aplomb_protocol::ledger::{Call, Handled, PastRun, RunInfo};
use aplomb_template::{Error, Result};

use super::{ByHost, Ledger, Machines};

pub const UNDO: &str = "undo";

/// One run on all the hosts that it changed.
pub struct Episode {
    pub run: RunInfo,
    /// By host.
    pub parts: BTreeMap<String, PastRun>,
}

pub struct History {
    /// Newest first.
    pub episodes: Vec<Episode>,
    /// The hosts whose logs are missing from it.
    pub unread: Vec<(String, Error)>,
}

impl Episode {
    pub fn count(&self, of: fn(&PastRun) -> usize) -> usize {
        self.parts.values().map(of).sum()
    }

    /// On every host.
    pub fn undone_by(&self) -> Option<&str> {
        self.parts.values().map(|part| part.undone_by.as_deref()).min()?
    }
}

impl History {
    pub async fn read(machines: &Machines<'_>) -> History {
        History::of(machines.each(async |ledger| ledger.log(None).await).await)
    }

    fn of(logs: ByHost<Vec<PastRun>>) -> History {
        let (mut episodes, mut unread) = (BTreeMap::<String, Episode>::new(), Vec::new());
        for (host, log) in logs {
            for past in log.unwrap_or_else(|error| {
                unread.push((host.clone(), error));
                Vec::new()
            }) {
                let new = || Episode { run: past.run.clone(), parts: BTreeMap::new() };
                episodes.entry(past.run.id.clone()).or_insert_with(new).parts.insert(host.clone(), past);
            }
        }
        History { episodes: episodes.into_values().rev().collect(), unread }
    }

    /// By its id, or by a start or an end of it that no other has.
    pub fn find(&self, typed: &str) -> Result<&Episode> {
        let fits = |episode: &&Episode| episode.run.id.starts_with(typed) || episode.run.id.ends_with(typed);
        let ids = self.episodes.iter().map(|episode| &episode.run.id);
        // The id of a rollout's undo starts with that of its run.
        let is_undo_of = |episode: &Episode, run: &Episode| episode.run.id.starts_with(&run.run.id);
        match self.episodes.iter().filter(fits).collect::<Vec<_>>()[..] {
            [undo, run] if is_undo_of(undo, run) && !typed.is_empty() => Ok(run),
            [only] if !typed.is_empty() => Ok(only),
            [] => Err(Error::invalid(format!("no host that was reached remembers a run `{typed}`"))
                .with_hint("`aplomb log` lists the runs")
                .suggesting(typed, ids)),
            _ => Err(Error::invalid(format!("`{typed}` is not enough to tell which run is meant"))
                .with_hint("`aplomb log` lists the runs")),
        }
    }

    /// The run of that name, or else the project's latest that still stands.
    pub fn to_undo(&self, typed: Option<&str>, project: Option<&str>) -> Result<&Episode> {
        if let Some(typed) = typed {
            let episode = self.find(typed)?;
            let undone =
                |by| Error::invalid(format!("the run {} was already undone, by {by}", episode.run.id));
            return episode.undone_by().map(undone).map_or(Ok(episode), Err);
        }
        if let Some((host, error)) = self.unread.first() {
            let message = format!("cannot tell which run is the latest without the log of {host}: {error}");
            return Err(Error::invalid(message).with_hint("name the run, or leave the host out with --limit"));
        }
        let stands = |episode: &&Episode| {
            episode.run.project.as_deref() == project
                && episode.run.command != UNDO
                && episode.undone_by().is_none()
                && !episode.parts.values().all(PastRun::is_bare)
        };
        let none =
            || Error::invalid("this project has no run to undo").with_hint("`aplomb log` lists the runs");
        self.episodes.iter().find(stands).ok_or_else(none)
    }

    pub async fn undo(&self, ledger: Ledger<'_>, episode: &Episode, dry_run: bool) -> Result<Undone> {
        let host = ledger.book.machine.as_str();
        if let Some((_, error)) = self.unread.iter().find(|(unread, _)| unread == host) {
            return Err(error.clone());
        }
        let Some(part) = episode.parts.get(host).filter(|part| part.undone_by.is_none() && !part.is_bare())
        else {
            return Ok(Undone::default());
        };
        Ok(sort_out(part, ledger.handle(Call::Undo { run: episode.run.id.clone(), dry_run }).await?))
    }
}

/// Takes back what still stands of `runs` on one machine, the latest first. Other hosts may have named them,
/// so only those count that this machine knows as runs of the same command and project as `like`.
pub async fn undo_runs(ledger: Ledger<'_>, runs: &BTreeSet<String>, like: &RunInfo) -> Result<Undone> {
    let (mut log, mut all) = (ledger.log(None).await?, Undone::default());
    log.retain(|part| part.run.command == like.command);
    let standing = |id: &String| {
        log.iter().find(|part| part.run.id == *id && part.undone_by.is_none() && !part.is_bare())
    };
    for part in runs.iter().rev().filter_map(standing) {
        if part.run.project != like.project {
            let result = Err("it belongs to another project".to_owned());
            all.spared.push(Handled { what: format!("the run {}", part.run.id), result });
            continue;
        }
        let undone =
            sort_out(part, ledger.handle(Call::Undo { run: part.run.id.clone(), dry_run: false }).await?);
        all.restored.extend(undone.restored);
        all.spared.extend(undone.spared);
        all.irreversible.extend(undone.irreversible);
    }
    Ok(all)
}

/// What became of one host's part of a run.
#[derive(Debug, Default, PartialEq)]
pub struct Undone {
    pub restored: Vec<Handled>,
    /// It could have been restored, but it has changed since or restoring it failed.
    pub spared: Vec<Handled>,
    pub irreversible: Vec<Handled>,
}

fn sort_out(part: &PastRun, handled: Vec<Handled>) -> Undone {
    let lasting =
        part.changes.iter().filter(|change| !change.reversible).map(|change| change.resource.to_string());
    let lasting: HashSet<String> =
        lasting.chain(part.commands.iter().map(|author| author.task.clone())).collect();
    let (restored, left): (Vec<Handled>, Vec<Handled>) =
        handled.into_iter().partition(|one| one.result.is_ok());
    let (irreversible, spared) = left.into_iter().partition(|one| lasting.contains(&one.what));
    Undone { restored, spared, irreversible }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn past(id: &str, command: &str, project: &str, undone_by: Option<&str>) -> PastRun {
        let run = RunInfo {
            id: id.into(),
            command: command.into(),
            project: Some(project.into()),
            ..RunInfo::default()
        };
        PastRun { run, finished: true, undone_by: undone_by.map(String::from), ..PastRun::default() }
    }

    #[test]
    fn the_run_to_undo_is_the_latest_that_stands_on_some_host() {
        let first = vec![
            past("15-e", "apply", "other", None),
            past("14-d", "undo", "p", None),
            past("13-c", "apply", "p", Some("14-d")),
            past("12-b", "apply", "p", Some("14-d")),
            past("11-a", "apply", "p", None),
        ];
        let mut history = History::of(vec![
            ("h1".into(), Ok(first)),
            ("h2".into(), Ok(vec![past("12-b", "apply", "p", None)])),
        ]);
        let chosen = |history: &History, typed, project| {
            history
                .to_undo(typed, Some(project))
                .map_or_else(|error| error.message().to_owned(), |found| found.run.id.clone())
        };
        for (typed, project, expected) in [
            (None, "p", "12-b"),
            (None, "new", "this project has no run to undo"),
            (Some("a"), "p", "11-a"),
            (Some("13"), "p", "the run 13-c was already undone, by 14-d"),
            (Some("1"), "p", "`1` is not enough to tell which run is meant"),
            (Some("9"), "p", "no host that was reached remembers a run `9`"),
        ] {
            assert_eq!(chosen(&history, typed, project), expected);
        }
        history.unread.push(("h3".into(), Error::invalid("no route")));
        assert_eq!(
            chosen(&history, None, "p"),
            "cannot tell which run is the latest without the log of h3: no route"
        );
    }
}
