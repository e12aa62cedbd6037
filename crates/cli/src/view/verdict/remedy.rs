//! The commands and the lines of `aplomb.yml` that settle a finding.

use aplomb_fleet::{Finding, Kind};
use aplomb_protocol::ResourceKind;
use aplomb_pytext::wildcard;
use indexmap::IndexSet;

use super::Report;
use super::outline::{Entry, name_of};
use crate::invocation::{Audience, Scope};

pub struct Remedy {
    pub purpose: &'static str,
    /// To be copied as it is. Advice has none.
    pub text: Option<String>,
}

fn remedy(purpose: &'static str, text: String) -> Remedy {
    Remedy { purpose, text: Some(text) }
}

fn advice(purpose: &'static str) -> Vec<Remedy> {
    vec![Remedy { purpose, text: None }]
}

pub struct Remedies<'a> {
    pub report: &'a Report<'a>,
    pub entry: &'a Entry<'a>,
    pub audience: Audience,
}

impl Remedies<'_> {
    /// For one resource or task.
    pub fn each(&self) -> Vec<Remedy> {
        let finding = self.entry.first();
        match finding.kind {
            _ if finding.stack.is_some() => self.for_stack(finding),
            _ if finding.reason.starts_with("proxmox-") => for_proxmox(finding),
            Kind::Edited if finding.reason == "handler-only" => vec![
                remedy("leave it for now", self.on_resource("hold", &["--for", "4h", "--reason", "TEXT"])),
                remedy("put it back by hand, or stop comparing it", self.on_resource("forget", &[])),
            ],
            Kind::Edited | Kind::Conflict => {
                let hold = self.on_resource("hold", &["--for", "4h", "--reason", "TEXT"]);
                let adopt = self.replaces_edit().then(|| remedy("keep the edit", self.adopt()));
                adopt.into_iter().chain([remedy("leave it for now", hold)]).chain(self.together()).collect()
            }
            Kind::TwoOwners if finding.reason == "roles" => advice("Remove it from one of the two roles."),
            Kind::SourceGone => {
                vec![remedy("bring the source back, or stop managing it", self.on_resource("forget", &[]))]
            }
            Kind::Orphan => {
                let forget = remedy("keep it unmanaged", self.on_resource("forget", &[]));
                self.together().into_iter().chain([forget]).collect()
            }
            Kind::Unmanaged => {
                let path = finding.resource.as_ref().map_or("", |file| &file.name);
                let ignored = format!("- {}", quoted(&wildcard::escape(path)));
                vec![
                    remedy("manage it", self.adopt()),
                    remedy("or add to drift.ignore in aplomb.yml", ignored),
                ]
            }
            Kind::Guard if finding.reason == "no-backup" => {
                advice("Back it up, and add a `restic` guard without `hosts` to aplomb.yml.")
            }
            Kind::Guard if finding.reason == "target-gone" => {
                advice("If it was renamed, correct the guard. If it is gone for good, remove the guard.")
            }
            Kind::Unknown => self.for_unknown(finding),
            _ => self.together().into_iter().collect(),
        }
    }

    /// The one command that settles any number of such findings, if there is one.
    pub fn together(&self) -> Option<Remedy> {
        let finding = self.entry.first();
        let (purpose, flag) = match finding.kind {
            _ if self.entry.0.iter().any(|finding| finding.stack.is_some()) => return None,
            Kind::Edited if finding.reason == "handler-only" => return None,
            Kind::Edited | Kind::Conflict if self.replaces_edit() => {
                ("replace every edit", Some("--overwrite"))
            }
            Kind::Edited | Kind::Conflict => ("put it right", None),
            Kind::Pending => ("apply it", None),
            Kind::OwedHandler => ("run it", None),
            Kind::TwoOwners if finding.reason == "projects" => ("take it over", Some("--take-over")),
            Kind::Orphan if self.entry.0.iter().any(|orphan| orphan.prunable) => {
                return Some(remedy("remove it", self.on_hosts("prune", Scope::Playbooks, None)));
            }
            _ => return None,
        };
        Some(remedy(purpose, self.on_hosts("apply", Scope::Tasks, flag)))
    }

    fn for_stack(&self, finding: &Finding) -> Vec<Remedy> {
        let stack = finding.stack.as_deref().unwrap_or_default();
        let run = |purpose, verb: &str| vec![remedy(purpose, format!("aplomb stack {verb} {stack}"))];
        match (finding.kind, finding.reason) {
            (_, "state-lost") => run("put it back", "restore"),
            (_, "never-built" | "changed-since-build") => run("build it", "apply"),
            (_, "unused") => {
                advice("Name it in a stack's `needs`, say in `used_by` what uses it, or remove it.")
            }
            (_, "folder") => advice("If it was moved, correct the stack's `dir`."),
            (Kind::TwoOwners, _) => {
                advice("Take it out of one state, or give each stack its `account` if they are two.")
            }
            (Kind::Edited | Kind::Conflict | Kind::Pending | Kind::Orphan, _) => run("see the plan", "plan"),
            _ => Vec::new(),
        }
    }

    fn for_unknown(&self, finding: &Finding) -> Vec<Remedy> {
        let task = quoted(&finding.task_in_role().unwrap_or_default());
        let accept = |purpose| remedy(purpose, format!("- {{task: {task}, reason: TEXT}}"));
        match finding.reason {
            "not-comparable" => vec![
                remedy("if it only reads, add to drift.probes in aplomb.yml", format!("- {task}")),
                accept("or give it `creates`, or add to drift.accept"),
            ],
            "depends" => vec![accept("settle what it needs, or add to drift.accept in aplomb.yml")],
            "empty-glob" => vec![accept("correct the glob, or add to drift.accept in aplomb.yml")],
            "failed" => vec![accept("correct the task, or add to drift.accept in aplomb.yml")],
            "unreachable" => {
                vec![remedy("try it", self.command(&["run", &self.hosts(), "-m", "ping"], Scope::Hosts))]
            }
            "left-inventory" => {
                vec![remedy(
                    "if it is gone for good",
                    self.command(&["forget", &self.hosts()], Scope::Playbooks),
                )]
            }
            "left-playbook" => {
                let words = ["forget", &self.hosts(), finding.source.as_deref().unwrap_or_default()];
                vec![remedy("if that is meant", self.command(&words, Scope::Hosts))]
            }
            "no-record" => {
                advice("Give the task a checksum or a commit, or let `aplomb apply` record what is there.")
            }
            "stale-entry" => advice("Correct the entry, or remove it."),
            "too-few-hosts" => advice("Put the missing hosts back, or lower the count."),
            "watch-gone" => advice("Make the folder again, or remove it from `drift.watch`."),
            "busy" => advice("Ask again once that run has ended."),
            _ => Vec::new(),
        }
    }

    /// A plain `apply` refuses these.
    fn replaces_edit(&self) -> bool {
        self.entry.0.iter().any(|finding| {
            finding.resource.as_ref().is_some_and(|resource| resource.kind == ResourceKind::File)
                && finding.properties.iter().any(|property| property.name == "content")
        })
    }

    fn command(&self, words: &[&str], scope: Scope) -> String {
        self.report.invocation.command(words, scope, self.audience)
    }

    fn hosts(&self) -> String {
        self.entry.hosts().iter().map(|host| host.as_str()).collect::<Vec<_>>().join(",")
    }

    fn resource(&self) -> String {
        self.entry.first().resource.as_ref().map(name_of).unwrap_or_default()
    }

    fn on_resource(&self, name: &str, flags: &[&str]) -> String {
        self.command(&[&[name, &self.hosts(), &self.resource()], flags].concat(), Scope::Playbooks)
    }

    /// A file can come from one host only.
    fn adopt(&self) -> String {
        let host = self.entry.first().host.as_deref().unwrap_or_default();
        self.command(&["adopt", host, &self.resource()], Scope::Playbooks)
    }

    /// Limited to the hosts whose tasks these are.
    fn on_hosts(&self, name: &str, scope: Scope, flag: Option<&str>) -> String {
        let hosts: IndexSet<&str> = self.entry.0.iter().filter_map(|finding| finding.played_host()).collect();
        let is_all = self.report.assessment.hosts.iter().all(|host| hosts.contains(host.as_str()));
        let own = hosts.into_iter().collect::<Vec<_>>().join(",");
        let limit =
            if is_all || own.is_empty() { self.report.invocation.limit() } else { Some(own.as_str()) };
        let limit = limit.into_iter().flat_map(|hosts| ["--limit", hosts]);
        self.command(&[name].into_iter().chain(flag).chain(limit).collect::<Vec<_>>(), scope)
    }
}

fn for_proxmox(finding: &Finding) -> Vec<Remedy> {
    match finding.reason {
        "proxmox-no-stack" => advice("Import it into a stack, or add it to proxmox.no_stack in aplomb.yml."),
        "proxmox-no-backup" => {
            advice("Put it in a backup job, or add it to proxmox.no_backup in aplomb.yml.")
        }
        "proxmox-may-write" => advice("Use a token that has only the role PVEAuditor."),
        "proxmox-hidden" => {
            advice("Give the role PVEAuditor on `/`, with propagation, to the user and to its token.")
        }
        _ => Vec::new(),
    }
}

/// JSON's strings are YAML's too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
