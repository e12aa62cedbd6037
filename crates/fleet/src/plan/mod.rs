//! What a run would change, worked out beforehand and bound to the state that it was worked out from.

mod allowance;
mod inputs;
mod limits;
mod particulars;
mod seal;
mod stored;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use aplomb_engine::Run;
use aplomb_engine::ledger::{Account, Book};
use aplomb_engine::switch::Switches;
use aplomb_project::DriftRules;
use aplomb_protocol::ledger::{Surveyed, Time, Versions};
use aplomb_protocol::{Resource, ResourceKind, State};
use aplomb_template::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::judge::assess_keeping;
use crate::{Finding, Kind, Roll};

pub use inputs::Inputs;
pub use limits::Consent;
pub(crate) use limits::touches;
pub use particulars::Particulars;
pub use seal::{Premises, Seal};
pub use stored::{SavedPlan, Selection};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub project: Option<String>,
    pub commit: Option<String>,
    pub by: String,
    pub made: Time,
    /// All that the playbooks select, in the inventory's order.
    pub hosts: Vec<String>,
    pub changes: Vec<Change>,
    /// Tasks whose effect only running them shows.
    pub unpredictable: Vec<Step>,
    /// Tasks that a run carries out whatever the state: restarts, commands that are due, owed handlers.
    pub actions: Vec<Step>,
    /// Those that the changes would notify.
    pub handlers: Vec<Step>,
    /// Differences that a run leaves because they are held.
    pub held: Vec<Step>,
    /// Plans of earlier releases have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub particulars: Option<Particulars>,
    /// The files that it rests on and that are not as in `commit`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uncommitted: Vec<String>,
    /// Those besides `by` who cannot approve it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub authors: Vec<String>,
    /// The playbooks that a rollout would run around its waves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<String>,
    /// The machines besides `hosts` that tasks are delegated to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delegates: Vec<String>,
    /// On machines that demand approvals: what is written on the way, and is no change in the end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passing: Vec<Step>,
    /// An affected machine demands approvals.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_signature: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// The inventory host whose task it is.
    pub host: String,
    /// Where the resource is, for a delegated task.
    pub delegate: Option<String>,
    pub resource: String,
    pub effect: Effect,
    pub properties: Vec<Transition>,
    pub task: Option<String>,
    pub source: Option<String>,
    /// Why it could not be undone.
    pub lasting: Option<String>,
    /// It would replace a hand edit, which a run does only with `--overwrite`.
    pub replaces_edit: bool,
    #[serde(skip)]
    pub versions: Option<Versions>,
}

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Destroy,
    Update,
    Create,
}

/// Content and passwords have no values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Transition {
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub host: String,
    /// A task, or a resource.
    pub what: String,
    pub source: Option<String>,
    pub detail: String,
}

/// A plan as it stands now.
pub struct Planned {
    pub plan: Plan,
    pub premises: Premises,
}

/// `run` has gone through its playbooks with `Purpose::Compare`. A host that cannot be read is an error.
pub async fn make(
    run: &Run,
    account: &Account,
    switches: &Switches,
    rules: &DriftRules,
    roll: &Roll,
) -> Result<Planned> {
    // A run changes what `drift` accepts like anything else.
    let rules = DriftRules { accept: Vec::new(), expect: Vec::new(), watch: Vec::new(), ..rules.clone() };
    let surveys = RefCell::default();
    let assessment = assess_keeping(run, account, &rules, roll, Some(&surveys)).await?;
    require_all_read(&assessment.findings)?;
    let options = run.options().ledger.as_ref().ok_or_else(|| Error::invalid("this run keeps no account"))?;
    let mut hosts = assessment.hosts;
    hosts.sort_by_cached_key(|host| run.inventory().find(host).map(|id| id.0));
    let mut plan = Plan {
        project: options.run.project.clone(),
        commit: crate::git::head(&options.root),
        by: options.run.by.clone(),
        made: options.run.started,
        hosts,
        ..Plan::default()
    };
    let mut premises = Premises::of(run, account, &plan.hosts)?;
    let subjects = subjects(run, account, &assessment.findings);
    let (surveys, asked) = (surveys.into_inner(), seal::asked(account));
    for (finding, subjects) in assessment.findings.iter().zip(&subjects) {
        if subject_of(finding).is_some() {
            for subject @ (book, resource) in subjects {
                let surveyed = asked.get(subject).and_then(|_| surveys.get(book)?.get(resource));
                let is_shared = options.is_shared(&resource.name);
                let change = change_of(finding, resource, &account.books[*book], surveyed, is_shared);
                premises.add_change(&change, surveyed, asked.get(subject));
                plan.changes.push(change);
            }
        } else if finding.kind == Kind::UpdateAvailable {
            let change = upgrade_of(finding);
            premises.add(format!("{} on {}", change.resource, change.host), &finding.detail);
            plan.changes.push(change);
        } else if let Some(list) = plan.list_for(finding) {
            list.extend(step_of(finding));
        }
    }
    plan.changes.sort_by_key(|change| change.effect);
    for host in &plan.hosts {
        let step = |what| Step {
            host: host.clone(),
            what,
            source: None,
            detail: "The handler is notified.".to_owned(),
        };
        plan.handlers.extend(switches.handlers(host).into_iter().map(step));
    }
    plan.unpredictable.iter().chain(&plan.actions).for_each(|step| premises.add_step(step));
    plan.particulars = Some(Particulars::of(run, account, &plan));
    plan.add_byways(run, account);
    Ok(Planned { plan, premises })
}

fn require_all_read(findings: &[Finding]) -> Result<()> {
    let is_unread = |finding: &&Finding| matches!(finding.reason, "unreachable" | "ledger" | "busy");
    let unread: Vec<&Finding> = findings.iter().filter(is_unread).collect();
    let Some(first) = unread.first() else { return Ok(()) };
    let hosts =
        aplomb_pytext::abridge(unread.iter().map(|one| one.host.as_deref().unwrap_or_default()), 1, "");
    let host = first.host.as_deref().unwrap_or_default();
    Err(Error::invalid(format!("there is no plan without {hosts}: {}", first.detail))
        .with_hint(format!("leave it out with --limit '!{host}'")))
}

/// A ledger, and a resource of it.
type Subject = (usize, Resource);

fn subject_of(finding: &Finding) -> Option<Subject> {
    let is_change = matches!(finding.kind, Kind::Pending | Kind::Edited | Kind::Conflict | Kind::TwoOwners);
    finding.book.zip(finding.resource.clone()).filter(|_| is_change)
}

/// What each finding would change. One whose name hides a secret stands for all that read the same.
fn subjects(run: &Run, account: &Account, findings: &[Finding]) -> Vec<Vec<Subject>> {
    let mut hidden = HashMap::<Subject, BTreeSet<Subject>>::new();
    for claimed in account.claims.iter().filter(|claimed| claimed.claim.differs) {
        let ledger = account.books[claimed.book].first_alike;
        for real in [claimed.claim.resource.clone(), claimed.claim.resource.whole()] {
            let name = run.loader().masker().mask(&real.name).into_owned();
            if name != real.name {
                hidden
                    .entry((ledger, Resource { kind: real.kind, name }))
                    .or_default()
                    .insert((ledger, real));
            }
        }
    }
    let mut behind = |shown: Subject| match hidden.get_mut(&shown) {
        Some(real) => std::mem::take(real).into_iter().collect(),
        None => vec![shown],
    };
    findings.iter().map(|finding| subject_of(finding).map(&mut behind).unwrap_or_default()).collect()
}

fn change_of(
    finding: &Finding,
    resource: &Resource,
    book: &Book,
    surveyed: Option<&Surveyed>,
    is_shared: bool,
) -> Change {
    let states = surveyed.and_then(|surveyed| Some((surveyed.live.as_ref().ok()?, &surveyed.wanted)));
    let discards = |name: &str| states.is_some_and(|(live, wanted)| live.get(name) != wanted.get(name));
    let was_edited =
        book.opened.iter().flat_map(|opened| &opened.edited).any(|edited| *resource == edited.resource);
    Change {
        effect: surveyed
            .zip(states)
            .map_or(Effect::Update, |(one, states)| effect(one.resource.kind, states)),
        lasting: surveyed.and_then(|surveyed| surveyed.lasting.clone()),
        replaces_edit: was_edited && !is_shared && (discards("content") || discards("type")),
        ..update_of(finding)
    }
}

/// What `state: latest` would do.
fn upgrade_of(finding: &Finding) -> Change {
    let properties =
        vec![Transition { name: "version".to_owned(), from: None, to: Some("the latest".to_owned()) }];
    Change { properties, lasting: Some("upgrades are not taken back".to_owned()), ..update_of(finding) }
}

fn update_of(finding: &Finding) -> Change {
    let transition = |property: &crate::Property| Transition {
        name: property.name.clone(),
        from: property.live.clone(),
        to: property.wanted.clone(),
    };
    Change {
        host: finding.played_host().unwrap_or_default().to_owned(),
        delegate: finding.delegated_by.as_ref().and(finding.host.clone()),
        resource: finding.resource.iter().map(Resource::to_string).collect(),
        effect: Effect::Update,
        properties: finding.properties.iter().map(transition).collect(),
        task: finding.task_in_role(),
        source: finding.source.clone(),
        lasting: None,
        replaces_edit: false,
        versions: finding.versions.clone(),
    }
}

fn effect(kind: ResourceKind, (live, wanted): (&State, &State)) -> Effect {
    match () {
        // Both states are those of the line's file.
        () if kind == ResourceKind::Line => Effect::Update,
        () if live.is_absent() => Effect::Create,
        () if wanted.is_absent() || live.get("type") != wanted.get("type") => Effect::Destroy,
        () => Effect::Update,
    }
}

fn step_of(finding: &Finding) -> Option<Step> {
    Some(Step {
        host: finding.played_host()?.to_owned(),
        what: finding.resource.as_ref().map(Resource::to_string).or_else(|| finding.task_in_role())?,
        source: finding.source.clone(),
        detail: finding.detail.clone(),
    })
}

impl Plan {
    fn list_for(&mut self, finding: &Finding) -> Option<&mut Vec<Step>> {
        match (finding.kind, finding.reason) {
            (Kind::Unknown, "empty-glob") | (Kind::Held, "agrees") => None,
            (Kind::Unknown, _) => Some(&mut self.unpredictable),
            (Kind::Pending | Kind::Action | Kind::OwedHandler, _) => Some(&mut self.actions),
            (Kind::Held, _) => Some(&mut self.held),
            _ => None,
        }
    }

    /// The hosts on which a run would or might do something, in the inventory's order.
    pub fn affected_hosts(&self) -> Vec<&str> {
        let steps = self.unpredictable.iter().chain(&self.actions).map(|step| &step.host);
        let affected: BTreeSet<&String> =
            self.changes.iter().map(|change| &change.host).chain(steps).collect();
        self.hosts.iter().filter(|host| affected.contains(host)).map(String::as_str).collect()
    }

    pub fn having(&self, effect: Effect) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(move |change| change.effect == effect)
    }
}

impl Change {
    #[cfg(test)]
    pub(crate) fn on(host: &str, resource: &str) -> Change {
        let change = serde_json::json!({
            "host": host, "resource": resource, "effect": "update", "properties": [], "replaces_edit": false
        });
        serde_json::from_value(change).unwrap()
    }

    pub fn machine(&self) -> &str {
        self.delegate.as_deref().unwrap_or(&self.host)
    }
}
