//! The changes of a saved plan, of hosts or of stacks, as one list.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use aplomb_pytext::numbered::require_format;
use aplomb_pytext::path::normalize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const FORMAT: u32 = 1;
/// The kind of a task that names no resource, such as a command.
pub const TASK: &str = "task";

/// The kind of resource that each of these modules changes.
const KINDS: [(&str, &str); 5] = [
    ("file", "file copy template lineinfile blockinfile replace assemble unarchive get_url git fetch"),
    ("package", "package apt dnf dnf5 yum"),
    ("unit", "service systemd systemd_service sysvinit"),
    ("user", "user"),
    ("group", "group"),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    pub project: Option<String>,
    pub changes: Vec<Change>,
}

/// `None` always means that the plan does not say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    /// The machine that changes, which for a delegated task is the delegate. Empty in a stack.
    pub host: Option<String>,
    /// Empty on a host.
    pub stack: String,
    /// The host's inventory groups, or the stack's name and environment.
    pub groups: Option<Arc<[String]>>,
    /// `file`, `line`, `package` and so on; `object` in a stack; [`TASK`].
    pub kind: Option<String>,
    pub name: Option<String>,
    /// Absolute and normalised. Empty for what has none.
    pub path: Option<String>,
    pub effect: Option<Effect>,
    /// The plan does not say whether the resource exists, so an update may be a creation.
    pub may_create: bool,
    /// Without `ansible.builtin.`. In a stack, the resource's type.
    pub module: Option<String>,
    pub bridged: Option<bool>,
    pub delegated: Option<bool>,
    pub task: String,
    /// `FILE:LINE`, or empty.
    pub source: String,
    /// Each with its new value, if the plan holds that.
    pub properties: Option<Vec<Property>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Property {
    pub name: String,
    pub to: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Destroy,
    Replace,
    Update,
    Create,
    /// A command, a restart or the like.
    Run,
}

impl Effect {
    pub const ALL: [Effect; 5] =
        [Effect::Destroy, Effect::Replace, Effect::Update, Effect::Create, Effect::Run];
}

impl Changes {
    /// `plan` is what `aplomb plan -o` or `aplomb stack plan -o` wrote.
    pub fn of_plan(plan: &Value) -> Result<Changes, String> {
        let found = plan["format"].as_u64().ok_or("this is not a saved plan: it has no `format`")?;
        require_format(found, FORMAT).map_err(|why| format!("the plan {why}"))?;
        let read = match (plan.get("stacks"), plan.get("seal")) {
            (Some(_), Some(_)) => {
                return Err("this is not a saved plan: it is of both hosts and stacks".to_owned());
            }
            (Some(_), None) => StackPlan::deserialize(plan).map(Changes::from),
            (None, _) => HostPlan::deserialize(plan).map(Changes::from),
        };
        read.map_err(|error| format!("this is not a saved plan: {error}"))
    }
}

impl Change {
    /// The host, or `stack:NAME`.
    pub fn place(&self) -> String {
        match &self.host {
            _ if !self.stack.is_empty() => format!("stack:{}", self.stack),
            Some(host) => host.clone(),
            None => "an unknown host".to_owned(),
        }
    }

    /// `KIND:NAME`, such as `file:/etc/motd` or `task:shell`. A line counts as its file.
    pub fn resource(&self) -> Option<String> {
        match self.path.as_deref()? {
            "" => Some(format!("{}:{}", self.kind.as_ref()?, self.name.as_ref()?)),
            path => Some(format!("file:{path}")),
        }
    }

    fn about(self, resource: &str) -> Change {
        let (kind, name) = resource.split_once(':').unwrap_or(("file", resource));
        let path = match kind {
            "file" | "checkout" => absolute(name),
            "line" => absolute(&file_of_line(name)),
            _ => Some(String::new()),
        };
        let name = path.clone().filter(|_| kind == "file").unwrap_or_else(|| name.to_owned());
        Change { kind: Some(kind.to_owned()), name: Some(name), path, ..self }
    }
}

fn absolute(path: &str) -> Option<String> {
    // POSIX keeps two leading slashes.
    path.starts_with('/').then(|| normalize(&format!("/{}", path.trim_start_matches('/'))))
}

fn file_of_line(name: &str) -> String {
    name.split('#').next().unwrap_or(name).replace("%23", "#").replace("%25", "%")
}

#[derive(Deserialize)]
struct HostPlan {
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

#[derive(Deserialize)]
struct StackPlan {
    stacks: BTreeMap<String, Option<Basis>>,
}

#[derive(Deserialize)]
struct Basis {
    /// Older plans have none.
    outline: Option<StackOutline>,
}

/// What a saved plan tells of one stack. It holds no value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StackOutline {
    pub project: Option<String>,
    pub groups: Vec<String>,
    pub changes: Vec<ObjectChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectChange {
    pub address: String,
    #[serde(rename = "type")]
    pub object_type: String,
    pub effect: Effect,
    pub attributes: Vec<String>,
}

impl From<StackPlan> for Changes {
    fn from(plan: StackPlan) -> Changes {
        let (mut changes, mut projects) = (Vec::new(), BTreeSet::new());
        // A stack with no basis is waiting, and the plan does not apply it.
        for (stack, basis) in plan.stacks.into_iter().filter_map(|(name, basis)| Some((name, basis?))) {
            let unknown = Change {
                host: Some(String::new()),
                stack,
                kind: Some("object".to_owned()),
                path: Some(String::new()),
                bridged: Some(false),
                delegated: Some(false),
                ..Change::default()
            };
            let Some(outline) = basis.outline else {
                changes.push(unknown);
                continue;
            };
            let groups: Arc<[String]> = outline.groups.into();
            projects.insert(outline.project);
            changes.extend(outline.changes.into_iter().map(|one| Change {
                groups: Some(groups.clone()),
                name: Some(one.address),
                module: Some(one.object_type),
                effect: Some(one.effect),
                properties: Some(
                    one.attributes.into_iter().map(|name| Property { name, to: None }).collect(),
                ),
                ..unknown.clone()
            }));
        }
        Changes { project: projects.pop_first().flatten().filter(|_| projects.is_empty()), changes }
    }
}
