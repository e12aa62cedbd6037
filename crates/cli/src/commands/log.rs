//! `aplomb log`.

use aplomb_engine::ledger::{Purpose, show_time};
use aplomb_fleet::upkeep::history::{Episode, History};
use aplomb_fleet::upkeep::story::{describe_change, visible};
use aplomb_protocol::State;
use aplomb_protocol::ledger::{Author, Handled, Hold, PastChange, PastRun, RunInfo, Time};
use clap::Args;
use serde_json::{Value, json};

use crate::errand::{self, ErrandFlags};
use crate::exit::Outcome;
use crate::view::page::counted;
use crate::view::tally::{self, DataFlags};
use crate::view::{Page, Tone};

const COMMIT_DIGITS: usize = 8;

#[derive(Args)]
pub struct Log {
    /// List the changes of this run
    run: Option<String>,
    /// Playbooks whose plays say how to reach the hosts [default: those of aplomb.yml, or site.yml]
    #[arg(value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    #[command(flatten)]
    flags: ErrandFlags,
    #[command(flatten)]
    output: DataFlags,
}

impl Log {
    pub fn execute(self) -> Outcome {
        let (id, playbooks) = errand::run_and_playbooks(&self.run, &self.playbooks);
        let errand = self.flags.load(&playbooks)?;
        let options = errand.ledger("log", Purpose::Reach, false)?;
        let project = options.run.project.clone();
        let history = errand.reach(options, async |_, machines, _| Ok(History::read(machines).await))?;
        let code = tally::failures(&history.unread);
        let unread = || tally::errors_json(&history.unread);
        match id.map(|id| history.find(id)).transpose()? {
            Some(episode) => self.output.print(
                |page| write_changes(page, episode),
                || json!({"format": 1, "run": episode_json(episode), "hosts": changes_json(episode), "unread": unread()}),
            ),
            None => self.output.print(
                |page| write_list(page, &history, &project),
                || json!({"format": 1, "runs": Vec::from_iter(history.episodes.iter().map(episode_json)), "unread": unread()}),
            ),
        }
        Ok(code)
    }
}

fn short_commit(run: &RunInfo) -> Option<String> {
    run.commit.as_ref().map(|commit| commit.chars().take(COMMIT_DIGITS).collect())
}

pub fn describe(run: &RunInfo) -> String {
    let commit = short_commit(run).map(|commit| format!(", commit {commit}")).unwrap_or_default();
    format!("{} ({} by {}, {}{commit})", run.id, run.command, run.by, show_time(run.started))
}

pub fn describe_author(author: &Author) -> String {
    let role = author.role.as_ref().map(|role| format!("{role} : ")).unwrap_or_default();
    let source =
        Some(&author.source).filter(|source| !source.is_empty()).map(|source| format!(" ({source})"));
    format!("{role}{}{}", author.task, source.unwrap_or_default())
}

fn remarks(episode: &Episode) -> Vec<String> {
    let hosts = |has: fn(&PastRun) -> bool| {
        let names: Vec<&String> =
            episode.parts.iter().filter(|(_, part)| has(part)).map(|(host, _)| host).collect();
        (!names.is_empty()).then(|| tally::briefly(names))
    };
    let partly = || Some(format!("undone on {}", hosts(|part| part.undone_by.is_some())?));
    let undone = episode.undone_by().map(|by| format!("undone by {by}")).or_else(partly);
    let grounds: std::collections::BTreeSet<_> =
        episode.parts.values().filter_map(|part| part.grounds.clone()).collect();
    hosts(|part| !part.finished)
        .map(|hosts| format!("unfinished on {hosts}"))
        .into_iter()
        .chain(undone)
        .chain(grounds)
        .collect()
}

fn write_list(page: &mut Page, history: &History, project: &Option<String>) {
    let row = |episode: &Episode| {
        let (run, commands) = (&episode.run, episode.count(|part| part.commands.len()));
        let mut summary = vec![
            counted(episode.parts.len(), "host"),
            counted(episode.count(|part| part.changes.len()), "change"),
        ];
        summary.extend((commands > 0).then(|| counted(commands, "command")));
        let left = episode.count(|part| part.left.len());
        summary.extend((left > 0).then(|| format!("{left} not restored")));
        summary.extend(
            (run.project != *project)
                .then(|| format!("of {}", aplomb_fleet::upkeep::records::project_name(&run.project))),
        );
        summary.extend(remarks(episode));
        let commit = short_commit(run).unwrap_or_else(|| "-".to_owned());
        [
            run.id.clone(),
            show_time(run.started),
            run.command.clone(),
            run.by.clone(),
            commit,
            summary.join(", "),
        ]
    };
    if history.episodes.is_empty() {
        page.line(Tone::Plain, "No host that was reached remembers a run that changed anything.");
        return;
    }
    let heading = ["RUN", "STARTED", "COMMAND", "BY", "COMMIT", "WHAT"].map(String::from);
    let rows: Vec<[String; 6]> = [heading].into_iter().chain(history.episodes.iter().map(row)).collect();
    let widths: [usize; 5] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    for (position, row) in rows.iter().enumerate() {
        let tone = if position == 0 { Tone::Heading } else { Tone::Plain };
        row.iter().zip(widths).for_each(|(cell, width)| _ = page.put(tone, format_args!("{cell:width$}  ")));
        page.line(tone, &row[5]);
    }
}

fn write_changes(page: &mut Page, episode: &Episode) {
    page.line(
        Tone::Plain,
        [describe(&episode.run)].into_iter().chain(remarks(episode)).collect::<Vec<_>>().join(", "),
    );
    let line = |change: &PastChange| {
        let lasting = if change.reversible { "" } else { ", not reversible" };
        let note = format!(
            "{}{lasting}, by {}",
            describe_change(&change.before, &change.after),
            describe_author(&change.author)
        );
        Handled { what: change.resource.to_string(), result: Ok(note) }
    };
    let ran = |author: &Author| Handled { what: describe_author(author), result: Ok("ran".to_owned()) };
    let (mut changes, mut commands) = (Vec::new(), Vec::new());
    for (host, part) in &episode.parts {
        changes.extend(part.changes.iter().map(|change| (host, line(change))));
        commands.extend(part.commands.iter().map(|author| (host, ran(author))));
    }
    tally::section(page, Tone::Changed, "Changes", changes.iter().map(|(host, one)| (*host, one)));
    tally::section(page, Tone::Aside, "Commands", commands.iter().map(|(host, one)| (*host, one)));
    let left = episode.parts.iter().flat_map(|(host, part)| part.left.iter().map(move |one| (host, one)));
    tally::section(page, Tone::Bad, "Not restored", left);
}

pub fn time_json(time: Time) -> Value {
    json!(jiff::Timestamp::from_second(time).ok().map(|time| time.to_string()))
}

pub fn run_json(run: &RunInfo) -> Value {
    let RunInfo { id, command, by, started, project, commit } = run;
    json!({"id": id, "command": command, "by": by, "started": time_json(*started), "project": project, "commit": commit})
}

pub fn hold_json(Hold { resource, reason, by, since, until }: &Hold) -> Value {
    json!({"resource": resource.to_string(), "by": by, "reason": reason, "since": time_json(*since), "until": time_json(*until)})
}

pub fn state_json(state: &State) -> Value {
    visible(state).map(|(name, value)| (name.clone(), json!(value))).collect()
}

pub fn author_json(author: &Author) -> Value {
    json!({"task": author.task, "role": author.role, "source": author.source, "content_from": author.content_from})
}

pub fn change_json(change: &PastChange) -> Value {
    json!({
        "resource": change.resource.to_string(),
        "change": describe_change(&change.before, &change.after),
        "before": state_json(&change.before),
        "after": state_json(&change.after),
        "reversible": change.reversible,
        "author": author_json(&change.author),
    })
}

fn episode_json(episode: &Episode) -> Value {
    let mut run = run_json(&episode.run);
    run["hosts"] = json!(Vec::from_iter(episode.parts.keys()));
    run["changes"] = json!(episode.count(|part| part.changes.len()));
    run["commands"] = json!(episode.count(|part| part.commands.len()));
    run["finished"] = json!(episode.parts.values().all(|part| part.finished));
    run["undone_by"] = json!(episode.undone_by());
    run["grounds"] = json!(episode.parts.values().find_map(|part| part.grounds.as_ref()));
    run
}

fn changes_json(episode: &Episode) -> Value {
    let part_json = |(host, part): (&String, &PastRun)| {
        json!({
            "host": host,
            "finished": part.finished,
            "undone_by": part.undone_by,
            "changes": Vec::from_iter(part.changes.iter().map(change_json)),
            "commands": Vec::from_iter(part.commands.iter().map(author_json)),
            "not_restored": Vec::from_iter(part.left.iter().map(|one| json!({"what": one.what, "why": one.result.as_ref().err()}))),
        })
    };
    episode.parts.iter().map(part_json).collect()
}
