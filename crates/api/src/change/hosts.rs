//! What a saved plan of hosts says.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde::Deserialize;

use super::{Change, Changes, Effect, Property, TASK};

/// The kind of resource that each of these modules changes.
const KINDS: [(&str, &str); 5] = [
    ("file", "file copy template lineinfile blockinfile replace assemble unarchive get_url git fetch"),
    ("package", "package apt dnf dnf5 yum"),
    ("unit", "service systemd systemd_service sysvinit"),
    ("user", "user"),
    ("group", "group"),
];

#[derive(Deserialize)]
pub struct HostPlan {
    project: Option<String>,
    changes: Vec<Foreseen>,
    unpredictable: Vec<Step>,
    actions: Vec<Step>,
    handlers: Vec<Step>,
    held: Vec<Step>,
    /// Older plans have none.
    particulars: Option<Particulars>,
}

#[derive(Deserialize)]
struct Foreseen {
    host: String,
    delegate: Option<String>,
    resource: String,
    effect: Effect,
    properties: Vec<Property>,
    task: Option<String>,
    source: Option<String>,
}

#[derive(Deserialize)]
struct Step {
    host: String,
    what: String,
    source: Option<String>,
}

#[derive(Default, Deserialize)]
struct Particulars {
    groups: HashMap<String, Arc<[String]>>,
    deeds: Vec<Deed>,
}

#[derive(Deserialize)]
struct Deed {
    host: String,
    machine: Option<String>,
    module: Option<String>,
    bridged: bool,
    task: String,
    source: String,
    resource: Option<String>,
    #[serde(default)]
    destroys: bool,
    #[serde(default)]
    arguments: BTreeMap<String, Option<String>>,
}

impl From<HostPlan> for Changes {
    fn from(plan: HostPlan) -> Changes {
        let none = Particulars::default();
        let Particulars { groups, deeds } = plan.particulars.as_ref().unwrap_or(&none);
        let mut changes = join(&plan, deeds);
        // Deeds cover the steps, unless the plan is older than they are.
        let covered: HashSet<(&str, &str)> =
            deeds.iter().flat_map(|it| [(&*it.host, &*it.source), (&*it.host, &*it.task)]).collect();
        let is_covered = |step: &Step| {
            step.source.iter().chain([&step.what]).any(|mark| covered.contains(&(&step.host, mark)))
        };
        let handlers = plan.handlers.iter().filter(|_| plan.particulars.is_none());
        let steps =
            plan.unpredictable.iter().chain(&plan.actions).chain(handlers).filter(|step| !is_covered(step));
        changes.extend(steps.map(|step| Change {
            host: Some(step.host.clone()),
            task: step.what.clone(),
            source: step.source.clone().unwrap_or_default(),
            ..Change::default()
        }));
        for change in &mut changes {
            change.groups = change.host.as_ref().and_then(|host| groups.get(host)).cloned();
        }
        Changes { project: plan.project, changes }
    }
}

/// One change for each task that has a part in a resource, and one for each other deed.
fn join(plan: &HostPlan, deeds: &[Deed]) -> Vec<Change> {
    let foreseen: Vec<Change> = plan.changes.iter().map(Foreseen::change).collect();
    let key = |change: &Change| (change.host.clone(), change.kind.clone(), change.name.clone());
    let positions: HashMap<_, usize> = foreseen.iter().map(key).zip(0..).collect();
    let held: HashSet<(&str, &str)> = plan.held.iter().map(|it| (&*it.host, &*it.what)).collect();
    let (mut changes, mut joined) = (Vec::new(), HashSet::new());
    for deed in deeds {
        let own = deed.change();
        let whole = || (own.host.clone(), Some("file".to_owned()), own.path.clone());
        let found = deed.resource.as_ref().and(positions.get(&key(&own)).or_else(|| positions.get(&whole())));
        if let Some(at) = found {
            let Change { effect, properties, .. } = foreseen[*at].clone();
            joined.insert(*at);
            changes.push(Change {
                effect: if deed.destroys { own.effect } else { effect },
                properties,
                ..own
            });
        } else if !deed.resource.as_ref().is_some_and(|resource| held.contains(&(&deed.host, resource))) {
            changes.push(own);
        }
    }
    let left = foreseen.into_iter().enumerate().filter(|(at, _)| !joined.contains(at));
    changes.extend(left.map(|(_, change)| change));
    changes
}

impl Foreseen {
    fn change(&self) -> Change {
        let change = Change {
            host: Some(self.delegate.as_ref().unwrap_or(&self.host).clone()),
            effect: Some(self.effect),
            delegated: Some(self.delegate.is_some()),
            task: self.task.clone().unwrap_or_default(),
            source: self.source.clone().unwrap_or_default(),
            properties: Some(self.properties.clone()),
            ..Change::default()
        };
        change.about(&self.resource)
    }
}

impl Deed {
    fn change(&self) -> Change {
        let change = Change {
            host: self.machine.clone(),
            module: self.module.clone(),
            bridged: self.module.as_ref().map(|_| self.bridged),
            delegated: Some(self.machine.as_ref() != Some(&self.host)),
            task: self.task.clone(),
            source: self.source.clone(),
            ..Change::default()
        };
        match (&self.resource, &self.module) {
            (Some(resource), _) => {
                let effect = Some(if self.destroys { Effect::Destroy } else { Effect::Update });
                Change { effect, properties: Some(Vec::new()), ..change }.about(resource)
            }
            (None, Some(module)) => self.aimed(module, change),
            (None, None) => change,
        }
    }

    /// What the arguments tell of a task whose outcome is not foreseen.
    fn aimed(&self, module: &str, change: Change) -> Change {
        let argument = |names: &[&str]| names.iter().find_map(|name| self.arguments.get(*name));
        let listed = KINDS.iter().find(|(_, modules)| modules.split(' ').any(|it| it == module));
        let kind = listed.map(|it| it.0).or(argument(&["dest", "path"]).map(|_| "file"));
        let named =
            if kind == Some("file") { argument(&["dest", "path", "name"]) } else { argument(&["name"]) };
        let edits_lines = matches!(module, "lineinfile" | "blockinfile");
        let effect = match argument(&["state"]).map(Option::as_deref) {
            Some(Some("restarted" | "reloaded")) => Some(Effect::Run),
            Some(Some("absent" | "removed")) if !edits_lines => Some(Effect::Destroy),
            Some(None) if !edits_lines => None,
            _ if kind.is_some() && named.is_some() => Some(Effect::Update),
            _ => Some(Effect::Run),
        };
        let properties = (effect == Some(Effect::Run)).then(Vec::new);
        let change = Change { effect, properties, may_create: effect == Some(Effect::Update), ..change };
        match (kind, named) {
            (Some("unit"), Some(Some(name))) if !name.contains('.') => {
                change.about(&format!("unit:{name}.service"))
            }
            (Some(kind), Some(Some(name))) => change.about(&format!("{kind}:{name}")),
            (Some("file"), _) => Change { kind: Some("file".to_owned()), ..change },
            (Some(kind), Some(None)) => {
                Change { kind: Some(kind.to_owned()), path: Some(String::new()), ..change }
            }
            _ => change.about(&format!("{TASK}:{module}")),
        }
    }
}
