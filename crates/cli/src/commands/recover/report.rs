//! `aplomb recover report`.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use aplomb_engine::Run;
use aplomb_engine::ledger::Purpose;
use aplomb_fleet::{Assessment, Finding, Kind, Verdict};
use aplomb_project::Guard;
use aplomb_protocol::ResourceKind;
use aplomb_protocol::guard::{Saved, Seen};
use aplomb_stacks::Estate;
use aplomb_stacks::backup::{self, Holdings, Precious, Role};
use aplomb_template::{Result, Text};
use clap::Args;

use super::lines::{Line, Sheet, judged};
use super::{Answer, CommonFlags, has_paths, varied};
use crate::commands::drift::compare;
use crate::errand::plays_to_reach;
use crate::exit::{self, Outcome, Stop};
use crate::repository::Repository;
use crate::view::page::counted;
use crate::view::verdict::subject_of;
use crate::view::{self, masked};

#[derive(Args)]
pub struct Report {
    #[command(flatten)]
    pub(super) common: CommonFlags,
}

/// Something that the repository does not bring back.
struct Stake {
    /// As it reads if no backup has it.
    line: Line,
    /// Absent for what is no file.
    path: Option<String>,
    role: Option<Role>,
}

impl Report {
    pub fn run(&self) -> Outcome {
        let (errand, estate, vault_passwords) = self.common.load()?;
        let mut ledger = errand.ledger("recover report", Purpose::Compare, false)?;
        ledger.watch = errand.repository.rules.watch.iter().map(Text::to_string).collect();
        let is_watching = !ledger.watch.is_empty();
        let Holdings { files, gaps } = Holdings::at_stake(&estate, &vault_passwords);
        let (hosts, mut lines) =
            errand.drive(Some(ledger), Rc::new(view::WarningsOnly), async |run, repository| {
                let assessment = assess(run, repository).await?;
                let mut stakes: Vec<Stake> =
                    assessment.findings.iter().filter_map(Stake::of_finding).collect();
                stakes.extend(files.iter().map(|file| Stake::of_controller(&estate, file)));
                let mut lines = against_backups(run, &estate, &repository.guards, stakes).await?;
                lines.extend(unplayed(run, &assessment)?);
                Ok((assessment.hosts, lines))
            })?;
        lines.extend(gaps.iter().map(Line::of_gap));
        let heading = |host: Option<&str>| match host {
            Some(host) => format!("If {host} were reinstalled"),
            None => "If the controller were lost".to_owned(),
        };
        let notes = notes(hosts.len(), is_watching, &lines);
        let mut sheet =
            Sheet { lines, hosts, words: ["saved", "unknown", "lost"], heading, notes, figures: Vec::new() };
        sheet.print(self.common.output);
        Ok(exit::of_verdict(sheet.verdict()))
    }
}

async fn assess(run: &Run, repository: &Repository) -> std::result::Result<Assessment, Stop> {
    run.learn_plays(&plays_to_reach(run, repository, None)?)?;
    if repository.playbooks.is_empty() {
        Ok(Assessment::default())
    } else {
        Ok(compare(run, repository).await?.1)
    }
}

fn unplayed(run: &Run, assessment: &Assessment) -> Result<Vec<Line>> {
    let (inventory, options) = (run.inventory(), run.options());
    let hosts = match &options.limit {
        Some(limit) => inventory.limit(limit, &options.environment)?,
        None => inventory.hosts().collect(),
    };
    let played: HashSet<&str> = assessment.hosts.iter().map(String::as_str).collect();
    let names = hosts
        .into_iter()
        .filter(|host| !inventory.is_implicit(*host))
        .map(|host| inventory.name(host).as_str());
    let detail = "No playbook builds it, so nothing says what is on it.";
    let line = |name: &str| Line::new(Some(name), "The host", "unexamined", Verdict::Unknown, detail);
    Ok(names.filter(|name| !played.contains(name)).map(line).collect())
}

fn notes(hosts: usize, is_watching: bool, lines: &[Line]) -> Vec<String> {
    let folders = if is_watching { "the watched folders" } else { "no folder (`drift.watch` names none)" };
    let mut notes = vec![
        format!(
            "Examined the controller, and on {} what the playbooks manage and {folders}.",
            counted(hosts, "host")
        ),
        "Data outside of these and of the backup guards' paths is not known, and may be lost too.".to_owned(),
    ];
    let is_saved = lines.iter().any(|line| line.saved.is_some());
    notes.extend(
        is_saved.then(|| "What is saved needs its repository's password: keep that elsewhere too.".into()),
    );
    notes
}

impl Stake {
    fn of_finding(finding: &Finding) -> Option<Stake> {
        let (kind, lost) = (finding.kind.as_str(), Verdict::Drift);
        let is_other_content = finding.properties.iter().any(|it| it.name == "content")
            && !finding.properties.iter().any(|it| it.live.as_deref() == Some("absent"));
        let (kind, verdict, detail) = match (finding.kind, finding.reason) {
            (Kind::Edited, "deleted") | (_, "nothing-compared") => return None,
            (Kind::Edited | Kind::Conflict | Kind::Unmanaged | Kind::Orphan | Kind::SourceGone, _)
            | (Kind::Held, "differs") => (kind, lost, finding.detail.as_str()),
            (Kind::Accepted, "edited" | "conflict" | "pending" | "unmanaged" | "orphan" | "source-gone") => {
                (kind, lost, "It differs from the repository on purpose.")
            }
            (Kind::Pending, "never-applied") if is_other_content => (
                "unrecorded",
                Verdict::Unknown,
                "It differs from the repository, and no record says who wrote it.",
            ),
            (Kind::Unknown | Kind::TwoOwners, _) => ("unexamined", Verdict::Unknown, finding.detail.as_str()),
            _ => return None,
        };
        let whole = if finding.host.is_some() { "The host" } else { "The project" };
        let subject = subject_of(finding).unwrap_or_else(|| whole.to_owned());
        let file = finding.resource.as_ref().map(|resource| resource.whole());
        let file = file.filter(|file| file.kind == ResourceKind::File && kind != "unexamined");
        let line = Line::new(finding.host.as_deref(), &subject, kind, verdict, detail);
        Some(Stake { line, path: file.map(|file| file.name), role: None })
    }

    fn of_controller(estate: &Estate, Precious { path, role, note }: &Precious) -> Stake {
        let line = Line::new(None, &backup::name(estate, path), role.as_str(), Verdict::Drift, note);
        Stake { line, path: Some(path.to_string_lossy().into_owned()), role: Some(role.clone()) }
    }

    /// What one backup's copy is worth. `is_sealed`: that backup's password is in a sealed file.
    fn worth(&self, seen: &Seen, is_sealed: bool) -> (Verdict, String, Option<Saved>) {
        let (verdict, said) = judged(seen);
        let Seen::Saved(saved) = seen else { return (verdict, said, None) };
        let (verdict, but) = match (&self.role, saved.is_outdated) {
            (_, Some(true)) => (Verdict::Drift, " The file has changed since."),
            (Some(Role::Unpushed(last)), _) if *last > saved.time => {
                (Verdict::Drift, " The last commit is newer.")
            }
            (Some(role), _) if role.opens_sealed_files() && is_sealed => {
                (Verdict::Unknown, " That backup's password is itself in a sealed file.")
            }
            (None, None) => (Verdict::Unknown, " Whether it has today's content is not known."),
            _ => (Verdict::Agrees, ""),
        };
        (verdict, said + but, Some(Saved::clone(saved)))
    }
}

/// A line for each stake, and for each path that a guard declares.
async fn against_backups(run: &Run, estate: &Estate, all: &[Guard], stakes: Vec<Stake>) -> Result<Vec<Line>> {
    let declared = Answer::all(run, &Vec::from_iter(all.iter().filter(|it| has_paths(it)).cloned())).await?;
    let by_name: HashMap<&str, &Guard> = all.iter().map(|guard| (guard.name.as_str(), guard)).collect();
    let mut paths = HashMap::<Option<&str>, Vec<Text>>::new();
    for Stake { line, path, .. } in &stakes {
        paths.entry(line.host.as_deref()).or_default().extend(path.as_deref().map(Text::from));
    }
    let of_hosts = declared
        .iter()
        .filter_map(|it| Some((by_name[it.reading.guard.as_str()], Some(it.reading.host.as_deref()?))));
    let of_controller = all.iter().filter(|guard| backup::is_of_controller(guard)).map(|guard| (guard, None));
    let about_stakes = |(guard, host): (&Guard, Option<&str>)| {
        let guard = varied(guard, |restic| restic.paths = paths.get(&host).cloned().unwrap_or_default());
        // The comma keeps an address with colons in one piece.
        Guard { hosts: host.map(|name| format!("{name},").into()), ..guard }
    };
    let asking: Vec<Guard> = of_hosts.chain(of_controller).map(about_stakes).filter(has_paths).collect();
    let answers = Answer::all(run, &asking).await?;

    let mut lines = Vec::new();
    for answer in &declared {
        let host = answer.reading.host.as_deref();
        let at_stake: HashSet<&str> = paths.get(&host).into_iter().flatten().map(Text::as_str).collect();
        let others = answer.paths.iter().filter(|it| !at_stake.contains(it.target.as_str()));
        let name =
            |path: &str| if host.is_some() { path.to_owned() } else { backup::name(estate, path.as_ref()) };
        lines.extend(others.map(|it| Line::of_path(host, &name(&it.target), &it.seen)).chain(answer.fault()));
    }
    let mut copies = HashMap::<Option<String>, Vec<(&Answer, HashMap<&str, &Seen>)>>::new();
    for answer in &answers {
        let seen = answer.paths.iter().map(|it| (it.target.as_str(), &it.seen)).collect();
        copies.entry(answer.reading.host.clone()).or_default().push((answer, seen));
    }
    for stake in stakes {
        let worth = |(answer, seen): &(&Answer, HashMap<&str, &Seen>)| {
            let guard = by_name[answer.reading.guard.as_str()];
            let is_sealed = guard.credentials.is_some()
                || backup::restic_of(guard).is_some_and(|it| it.password.is_some());
            let fault = || answer.fault().map(|line| (line.verdict, line.detail, None));
            seen.get(stake.path.as_deref()?).map(|seen| stake.worth(seen, is_sealed)).or_else(fault)
        };
        let best = copies.get(&stake.line.host).into_iter().flatten().filter_map(worth).min_by_key(|it| it.0);
        let (line, is_file) = (stake.line, stake.path.is_some());
        lines.push(match best {
            Some((verdict, said, saved)) => {
                let detail = format!("{}\n{}", line.detail, masked(&said));
                Line { verdict: verdict.min(line.verdict), detail, saved, ..line }
            }
            None if is_file => {
                Line { detail: format!("{}\nNo backup is declared for this machine.", line.detail), ..line }
            }
            None => line,
        });
    }
    Ok(lines)
}
