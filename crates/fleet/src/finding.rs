//! What `drift` reports.

use std::collections::HashSet;

pub use aplomb_api::Verdict;
use aplomb_engine::ledger::show_time;
use aplomb_project::Guard;
use aplomb_protocol::Resource;
use aplomb_protocol::ledger::{Author, Hold, Versions};

use crate::git::Commit;
use crate::guards::Reading;

/// In the order in which findings are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Guard,
    Conflict,
    Edited,
    TwoOwners,
    OwedHandler,
    SourceGone,
    Pending,
    Orphan,
    Unmanaged,
    Unknown,
    Held,
    Accepted,
    UpdateAvailable,
    Action,
}

impl Kind {
    pub const ALL: [Kind; 14] = [
        Kind::Guard,
        Kind::Conflict,
        Kind::Edited,
        Kind::TwoOwners,
        Kind::OwedHandler,
        Kind::SourceGone,
        Kind::Pending,
        Kind::Orphan,
        Kind::Unmanaged,
        Kind::Unknown,
        Kind::Held,
        Kind::Accepted,
        Kind::UpdateAvailable,
        Kind::Action,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Kind::Guard => "guard",
            Kind::Conflict => "conflict",
            Kind::Edited => "edited",
            Kind::TwoOwners => "two-owners",
            Kind::OwedHandler => "owed-handler",
            Kind::SourceGone => "source-gone",
            Kind::Pending => "pending",
            Kind::Orphan => "orphan",
            Kind::Unmanaged => "unmanaged",
            Kind::Unknown => "unknown",
            Kind::Held => "held",
            Kind::Accepted => "accepted",
            Kind::UpdateAvailable => "update-available",
            Kind::Action => "action",
        }
    }

    /// The best verdict that a run with such a finding can have.
    pub fn counts_as(self) -> Verdict {
        match self {
            Kind::Held | Kind::Accepted | Kind::UpdateAvailable | Kind::Action => Verdict::Agrees,
            Kind::Unknown => Verdict::Unknown,
            _ => Verdict::Drift,
        }
    }
}

/// A property that is not as wanted. Digests are left out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Property {
    pub name: String,
    pub applied: Option<String>,
    pub live: Option<String>,
    pub wanted: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub kind: Kind,
    /// A stable word for the cause, finer than the kind: `never-applied`, `command`, `unreachable`.
    pub reason: &'static str,
    /// The machine. Absent for a finding about the project itself.
    pub host: Option<String>,
    /// The inventory host whose task it is, if that is not the machine.
    pub delegated_by: Option<String>,
    pub resource: Option<Resource>,
    pub guard: Option<String>,
    /// The stack's instance, for a finding that is about one.
    pub stack: Option<String>,
    /// A resource of that stack.
    pub address: Option<String>,
    pub task: Option<String>,
    pub role: Option<String>,
    /// `FILE:LINE` in the repository.
    pub source: Option<String>,
    /// The repository's file that the content comes from.
    pub content_from: Option<String>,
    /// One sentence, the same for every host that has this finding.
    pub detail: String,
    pub properties: Vec<Property>,
    pub versions: Option<Versions>,
    /// The commit that the live copy matches.
    pub matches: Option<Commit>,
    /// An orphan that a run created and nobody has edited.
    pub prunable: bool,
    pub hold: Option<Box<Hold>>,
    /// The ledger that holds the resource, as a position among the run's books.
    pub book: Option<usize>,
}

impl From<&Finding> for Verdict {
    fn from(finding: &Finding) -> Verdict {
        finding.kind.counts_as()
    }
}

impl Finding {
    /// For a resource that is not known to differ.
    pub fn held(hold: &Hold) -> Finding {
        let detail = format!("{} holds it until {}: {}", hold.by, show_time(hold.until), hold.reason);
        let finding = Finding::new(Kind::Held, "agrees", detail).about(&hold.resource);
        Finding { hold: Some(Box::new(hold.clone())), ..finding }
    }

    pub fn new(kind: Kind, reason: &'static str, detail: impl Into<String>) -> Finding {
        Finding {
            kind,
            reason,
            host: None,
            delegated_by: None,
            resource: None,
            guard: None,
            stack: None,
            address: None,
            task: None,
            role: None,
            source: None,
            content_from: None,
            detail: detail.into(),
            properties: Vec::new(),
            versions: None,
            matches: None,
            prunable: false,
            hold: None,
            book: None,
        }
    }

    pub fn on(self, host: &str) -> Finding {
        Finding { host: Some(host.to_owned()), ..self }
    }

    pub fn about(self, resource: &Resource) -> Finding {
        Finding { resource: Some(resource.clone()), ..self }
    }

    /// On `machine`, for a task of the inventory's `host`.
    pub fn on_behalf(self, machine: &str, host: &str) -> Finding {
        Finding { delegated_by: (machine != host).then(|| host.to_owned()), ..self.on(machine) }
    }

    /// The host that a run must select to get to this.
    pub fn played_host(&self) -> Option<&str> {
        self.delegated_by.as_deref().or(self.host.as_deref())
    }

    /// Whether it is about this resource, or about one of its lines.
    pub fn concerns(&self, resource: &Resource) -> bool {
        self.resource.as_ref().is_some_and(|own| own == resource || own.whole() == *resource)
    }

    /// With its role in front, as `apply` shows it and `aplomb.yml` takes it.
    pub fn task_in_role(&self) -> Option<String> {
        let task = self.task.as_ref()?;
        Some(self.role.as_ref().map_or_else(|| task.clone(), |role| format!("{role} : {task}")))
    }

    /// `stack:NAME`, or `stack:NAME#ADDRESS`.
    pub fn stack_resource(&self) -> Option<String> {
        let stack = self.stack.as_ref()?;
        Some(
            self.address
                .as_ref()
                .map_or_else(|| format!("stack:{stack}"), |it| format!("stack:{stack}#{it}")),
        )
    }

    /// Nothing on the host was judged.
    pub fn is_whole_host(&self) -> bool {
        matches!(self.reason, "unreachable" | "slow" | "left-inventory" | "left-playbook" | "ledger")
    }

    pub fn is_accepted_unknown(&self) -> bool {
        self.kind == Kind::Accepted && self.reason == Kind::Unknown.as_str()
    }

    pub fn by(self, author: &Author) -> Finding {
        let source = Some(author.source.clone()).filter(|source| !source.is_empty());
        let Author { task, role, content_from, .. } = author.clone();
        Finding { task: Some(task), role, source, content_from, ..self }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Assessment {
    /// How many operations were compared: a task on a host, or one turn of its loop.
    pub compared: usize,
    /// Those that the playbooks or the guards select.
    pub hosts: Vec<String>,
    /// Those of them for which no task is known to have had any state to compare.
    pub idle_hosts: Vec<String>,
    pub findings: Vec<Finding>,
    /// Those that pass too.
    pub guards: Vec<Reading>,
    /// By name: the guards whose hosts the selection left out.
    pub guards_left_out: Vec<String>,
    /// The instances that were selected.
    pub stacks: Vec<String>,
    pub stacks_left_out: Vec<String>,
    /// How many of them listed their guests.
    pub proxmox_servers: usize,
}

impl Assessment {
    pub fn verdict(&self) -> Verdict {
        Verdict::of(&self.findings)
    }

    /// Takes in what another source found.
    pub fn merge(&mut self, other: Assessment) {
        self.findings.retain(|finding| finding.reason != "nothing-compared" || other.compared == 0);
        self.compared += other.compared;
        self.findings.extend(other.findings);
        self.findings.sort_by_key(|finding| finding.kind);
        self.guards.extend(other.guards);
        self.guards_left_out.extend(other.guards_left_out);
        self.stacks.extend(other.stacks);
        self.stacks_left_out.extend(other.stacks_left_out);
        self.proxmox_servers += other.proxmox_servers;
    }

    /// `readings` are what came of `guards`.
    pub fn add_guards(&mut self, guards: &[&Guard], readings: Vec<Reading>) {
        self.findings.retain(|finding| finding.reason != "nothing-compared" || readings.is_empty());
        // One finding says that a host is down, however many guards it has.
        let is_down = |finding: &Finding| finding.reason == "unreachable";
        let mut down: HashSet<_> =
            self.findings.iter().filter(|it| is_down(it)).map(|it| it.host.clone()).collect();
        let found = readings.iter().filter_map(Reading::finding);
        self.findings.extend(found.filter(|finding| !is_down(finding) || down.insert(finding.host.clone())));
        self.findings.sort_by_key(|finding| finding.kind);
        self.hosts.extend(readings.iter().filter_map(|reading| reading.host.clone()));
        self.hosts.sort();
        self.hosts.dedup();
        let read: HashSet<&str> = readings.iter().map(|reading| reading.guard.as_str()).collect();
        let names = guards.iter().map(|guard| guard.name.to_string());
        self.guards_left_out = names.filter(|name| !read.contains(name.as_str())).collect();
        self.guards = readings;
    }
}
