//! Stops a host before its first write if the run would replace a hand edit there.

use std::collections::{HashMap, HashSet};
use std::pin::Pin;

use aplomb_protocol::ledger::{Answer, Call, Opened, Refusal, Surveyed, Versions};
use aplomb_protocol::{Claim, Diff, DiffSide, Resource};
use aplomb_pytext::shell;
use aplomb_template::Error;
use futures_util::future::join_all;

use super::{Book, LedgerOptions, Ledgers, Purpose};
use crate::execution::Reply;
use crate::run::Run;

/// By ledger key: the edited files that the run writes whole, as they would be at its end.
pub type Foresight = HashMap<[u8; 32], Vec<Surveyed>>;

/// The edited files that the run's playbooks wrote last time.
fn at_risk<'a>(run: &Run, options: &LedgerOptions, opened: &'a Opened) -> Vec<&'a Resource> {
    let playbooks = run.playbooks.borrow();
    let in_run =
        |name: &str| playbooks.iter().flatten().any(|play| options.relative(&play.context.files[0]) == name);
    let ours = opened.edited.iter().filter(|edited| {
        edited.owners.iter().any(|owner| owner.project == options.run.project && in_run(&owner.playbook))
    });
    let guarded = |resource: &&Resource| {
        !options.is_shared(&resource.name) && opened.holds.iter().all(|hold| hold.resource != **resource)
    };
    ours.map(|edited| &edited.resource).filter(guarded).collect()
}

/// Whether meeting the claim leaves nothing of a file that is there.
pub(super) fn discards_content(claim: &Claim) -> bool {
    let wants = &claim.wants;
    claim.differs && (wants.contains_key("content") || wants.get("type").is_some_and(|kind| kind != "file"))
}

impl Run {
    /// The hand edits on this machine that the run would replace. The ledger refuses each such write too,
    /// but only when its turn comes.
    pub(crate) async fn threatened_edits(&self, ledgers: &Ledgers, book: &Book) -> Vec<Refusal> {
        let options = &ledgers.options;
        let guarded = options.purpose == Purpose::Apply && !options.overwrite && !self.options.check;
        let Some(opened) =
            book.opened.as_ref().ok().filter(|opened| guarded && !at_risk(self, options, opened).is_empty())
        else {
            return Vec::new();
        };
        let foresight = ledgers.foresight.get_or_init(|| self.foresee(options)).await;
        let (kept, replaced): (Vec<&Surveyed>, Vec<&Surveyed>) =
            foresight.get(&opened.key.0).into_iter().flatten().partition(|file| {
                file.live.as_ref().is_ok_and(|live| live.get("content") == file.wanted.get("content"))
            });
        book.cleared
            .replace(kept.iter().map(|file| aplomb_pytext::wildcard::escape(&file.resource.name)).collect());
        let refusal = |file: &&Surveyed| Refusal::Edited {
            resource: file.resource.clone(),
            versions: file.versions.clone().unwrap_or_default(),
        };
        replaced.iter().map(refusal).collect()
    }

    /// Goes through the whole run in pretence. Boxed, because a run thereby holds a run.
    fn foresee<'a>(&'a self, options: &'a LedgerOptions) -> Pin<Box<dyn Future<Output = Foresight> + 'a>> {
        Box::pin(async move {
            let rehearsal = self.rehearsal(LedgerOptions {
                purpose: Purpose::Compare,
                write_within: None,
                ..options.clone()
            });
            let playbooks = self.playbooks.borrow().clone();
            // What it could not foresee is left to the ledger's own refusal.
            rehearsal.execute(playbooks).await.ok();
            let account = rehearsal.take_account();
            let replacing = account.claims.iter().filter(|claimed| discards_content(&claimed.claim));
            let replaced: HashSet<_> =
                replacing.map(|claimed| (claimed.book, &claimed.claim.resource)).collect();
            let surveys = account.books.iter().enumerate().filter_map(|(index, book)| {
                let opened = book.opened.as_ref().ok()?;
                let written = |resource: &&Resource| replaced.contains(&(index, *resource));
                let files: HashSet<&Resource> =
                    at_risk(self, options, opened).into_iter().filter(written).collect();
                let survey = rehearsal.call_ledger(book, vec![Call::Survey { also: Vec::new() }]);
                (!files.is_empty()).then_some(async move {
                    let Ok(Answer::Surveyed(mut all)) = survey.await else { return None };
                    all.retain(|file| files.contains(&file.resource));
                    Some((opened.key.0, all))
                })
            });
            join_all(surveys).await.into_iter().flatten().collect()
        })
    }
}

/// The failure that tells the user of these refusals on `machine`.
pub fn explain_refusal(machine: &str, refusals: &[Refusal]) -> Reply {
    let names = |pick: fn(&Refusal) -> Option<&Resource>| {
        refusals.iter().filter_map(pick).map(|file| file.name.as_str()).collect::<Vec<_>>()
    };
    let machine = shell::quote(machine);
    let error = match &refusals[0] {
        Refusal::Edited { resource, .. } => {
            let edited =
                names(
                    |refusal| {
                        if let Refusal::Edited { resource, .. } = refusal { Some(resource) } else { None }
                    },
                );
            let (file, verb) = (shell::quote(&resource.name), if edited.len() > 1 { "were" } else { "was" });
            Error::invalid(format!(
                "{} {verb} edited by hand, and this run would replace the edit",
                edited.join(", ")
            ))
            .with_hint(format!(
                "keep it with `aplomb adopt {machine} {file}`, leave it for now with \
                 `aplomb hold {machine} {file} --for 4h --reason TEXT`, or replace it with --overwrite"
            ))
        }
        Refusal::WrongVariant { resource, namesake } => Error::invalid(format!(
            "{} is a copy of {namesake}, and this task would put another file of that name over it",
            resource.name
        ))
        .with_hint("correct the task's `src`, or pass --overwrite if it is right"),
        Refusal::OtherOwner { resource, tenure } => {
            let project = tenure.owner.project.as_deref().unwrap_or_default();
            let source = tenure.stakes.last().map_or(&tenure.owner.playbook, |stake| &stake.author.source);
            Error::invalid(format!(
                "{resource} belongs to the project `{project}` ({source}), which wants something else"
            ))
            .with_hint("remove it from one of the two projects; --take-over moves it to this one")
        }
        Refusal::Ledger(why) => Error::invalid(why.clone()),
    };
    let diffs = refusals.iter().flat_map(|refusal| match refusal {
        Refusal::Edited { resource, versions } => three_way(&resource.name, versions),
        _ => Vec::new(),
    });
    Reply { refused: true, diffs: diffs.collect(), ..Reply::of_error(error) }
}

/// What the host did to the applied version, then what the repository did to it.
pub fn three_way(path: &str, versions: &Versions) -> Vec<Diff> {
    let side = |side: &Option<DiffSide>| side.clone().unwrap_or_else(|| DiffSide::Text(String::new()));
    let diff = |what: &str, before, after| Diff {
        path: format!("{path} ({what})"),
        before: side(before),
        after: side(after),
    };
    let Versions { applied, live, wanted } = versions;
    if !matches!(applied, Some(DiffSide::Text(_))) {
        return vec![diff("live -> repository", live, wanted)];
    }
    let by_host = (applied != live).then(|| diff("last applied -> live", applied, live));
    by_host
        .into_iter()
        .chain((applied != wanted).then(|| diff("last applied -> repository", applied, wanted)))
        .collect()
}
