//! From the account of a run that only compared, and the hosts' ledgers, to findings.

mod acceptance;
mod difference;
mod handlers;
mod leftovers;
mod machine;
mod owners;
mod project;
mod recorded;
mod tasks;
mod unmanaged;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};

use aplomb_engine::Run;
use aplomb_engine::ledger::{Account, LedgerOptions, Note, NoteKind};
use aplomb_project::DriftRules;
use aplomb_protocol::ledger::{Owner, Stake, Surveyed, Versions};
use aplomb_protocol::{DiffSide, Digest, Resource};
use aplomb_template::{Error, Result};
use futures_util::future::join_all;

use crate::git::Commit;
use crate::{Assessment, Finding, Roll};

pub(crate) type Surveys = HashMap<usize, HashMap<Resource, Surveyed>>;

struct Judge<'a> {
    run: &'a Run,
    account: &'a Account,
    options: &'a LedgerOptions,
    rules: &'a DriftRules,
    surveys: Option<&'a RefCell<Surveys>>,
    /// By the repository's file.
    histories: RefCell<HashMap<String, Vec<(Commit, Digest)>>>,
    commits: RefCell<HashMap<String, Option<Commit>>>,
    skipped: RefCell<HashMap<&'a Owner, leftovers::Skipped<'a>>>,
    /// Positions among the account's notes, by each of the two keys of their task.
    notes: OnceCell<HashMap<(&'a Owner, u64), Vec<usize>>>,
}

/// `run` has gone through its playbooks with `Purpose::Compare`.
pub async fn assess(run: &Run, account: &Account, rules: &DriftRules, roll: &Roll) -> Result<Assessment> {
    assess_keeping(run, account, rules, roll, None).await
}

/// `surveys` gets what each ledger said, by its first book.
pub(crate) async fn assess_keeping(
    run: &Run,
    account: &Account,
    rules: &DriftRules,
    roll: &Roll,
    surveys: Option<&RefCell<Surveys>>,
) -> Result<Assessment> {
    let options = run.options().ledger.as_ref().ok_or_else(|| Error::invalid("this run keeps no account"))?;
    let (histories, commits, skipped, notes) = Default::default();
    let judge = Judge { run, account, options, rules, surveys, histories, commits, skipped, notes };
    let claims = account.claims_by_ledger();
    let machines = (0..account.books.len()).filter(|book| account.books[*book].first_alike == *book);
    let mut findings: Vec<Finding> =
        join_all(machines.map(|book| judge.machine(book, &claims[book]))).await.concat();
    findings.extend(judge.task_findings(&findings));
    let stale = judge.accept(&mut findings).await?;
    findings.extend(stale);
    findings.extend(judge.project_findings(roll, &findings)?);
    findings.iter_mut().for_each(|finding| judge.mask(finding));
    findings.sort_by(|a, b| order(a).cmp(&order(b)));
    findings.dedup();
    let hosts: BTreeSet<&String> = account.coverage().map(|coverage| &coverage.owner.host).collect();
    let probed = account.notes.iter().filter(|note| matches!(note.kind, NoteKind::Probed { .. }));
    let owners = account.claims.iter().map(|claimed| &claimed.owner).chain(probed.map(|note| &note.owner));
    let busy: BTreeSet<&String> =
        owners.map(|owner| &owner.host).chain(&account.compared_without_claims).collect();
    let idle_hosts = hosts.difference(&busy).map(ToString::to_string).collect();
    let hosts = hosts.into_iter().cloned().collect();
    Ok(Assessment { compared: account.compared, hosts, idle_hosts, findings, ..Assessment::default() })
}

fn order(finding: &Finding) -> impl Ord {
    let place = finding.source.as_ref().and_then(|source| source.rsplit_once(':'));
    let place = place.map(|(file, line)| (file, line.len(), line));
    (finding.kind, &finding.resource, place, &finding.task, &finding.detail, &finding.host)
}

fn index_of(notes: &[Note]) -> HashMap<(&Owner, u64), Vec<usize>> {
    let mut index = HashMap::<_, Vec<_>>::new();
    for (at, note) in notes.iter().enumerate() {
        for half in note.author.keys.last().into_iter().flat_map(|key| [key.by_name, key.by_text]) {
            index.entry((&*note.owner, half)).or_default().push(at);
        }
    }
    index
}

impl Judge<'_> {
    /// Whether every host and task of the project was looked at.
    fn saw_everything(&self) -> bool {
        self.options.is_whole_project
            && self.run.options().limit.is_none()
            && self.account.coverage().all(|coverage| coverage.complete)
    }

    /// What this run noted of the task behind a stake.
    fn note_on(&self, owner: &Owner, stake: &Stake, is_meant: fn(&NoteKind) -> bool) -> Option<&NoteKind> {
        let (own, notes) = (stake.author.keys.last()?, &self.account.notes);
        let index = self.notes.get_or_init(|| index_of(notes));
        let first_under =
            |half| index.get(&(owner, half))?.iter().copied().find(|at| is_meant(&notes[*at].kind));
        [own.by_name, own.by_text].into_iter().filter_map(first_under).min().map(|at| &notes[at].kind)
    }

    fn mask(&self, finding: &mut Finding) {
        let masker = self.run.loader().masker();
        let values = finding
            .properties
            .iter_mut()
            .flat_map(|property| [&mut property.applied, &mut property.live, &mut property.wanted]);
        let name = finding.resource.as_mut().map(|resource| &mut resource.name);
        for text in values.flatten().chain(name).chain([&mut finding.detail]) {
            *text = masker.mask(text).into_owned();
        }
        let tells = |side: &Option<DiffSide>| match side {
            Some(DiffSide::Text(text)) => masker.mask(text) != text.as_str(),
            _ => false,
        };
        let versions = finding.versions.iter_mut();
        versions
            .filter(|it| [&it.applied, &it.live, &it.wanted].into_iter().any(tells))
            .for_each(Versions::withhold);
    }
}
