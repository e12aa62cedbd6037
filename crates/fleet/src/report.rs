//! An assessment as the server and the HTML page take it.

use std::collections::{BTreeMap, HashSet};

use aplomb_api::{self as api, Report, Side, Subject, SubjectKind};
use aplomb_protocol::DiffSide;
use aplomb_protocol::ledger::{Hold, Time, Versions};
use jiff::Timestamp;

use crate::{Assessment, Finding, Property, Verdict};

/// How much of the project a run looked at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    Everything,
    /// All that is wanted of the hosts and stacks that it names, as with `--limit`.
    SomeSubjects,
    /// Some tasks, playbooks or guards.
    SomeTasks,
}

impl Assessment {
    /// `head` says who ran what. File content goes in only `with_content`.
    pub fn report(&self, head: Report, extent: Extent, with_content: bool) -> Report {
        let is_narrowed = !self.stacks_left_out.is_empty() || !self.guards_left_out.is_empty();
        let partial = extent != Extent::Everything || is_narrowed;
        let project = (SubjectKind::Project, head.project.as_str());
        let hosts = self.hosts.iter().map(|name| ((SubjectKind::Host, &**name), extent != Extent::SomeTasks));
        let stacks = self.stacks.iter().map(|name| ((SubjectKind::Stack, &**name), true));
        let blank = |(kind, name), whole| Subject::new(kind, name, whole, Vec::new());
        let mut subjects: BTreeMap<_, _> = hosts
            .chain(stacks)
            .chain([(project, !partial)])
            .map(|(key, whole)| (key, blank(key, whole)))
            .collect();
        for finding in &self.findings {
            let stack = finding.stack.as_deref().map(|name| (SubjectKind::Stack, name));
            // A machine that tasks were only delegated to is not compared whole, so the project answers for it.
            let host = finding.played_host().map(|name| (SubjectKind::Host, name));
            let host = host.filter(|key| subjects.contains_key(key) || finding.is_whole_host());
            let key = stack.or(host).unwrap_or(project);
            let machine = finding.host.clone().filter(|name| key != (SubjectKind::Host, name));
            let subject = subjects.entry(key).or_insert_with(|| blank(key, !partial));
            subject.verdict = subject.verdict.max(finding.into());
            subject.findings.push(api::Finding { machine, ..finding.for_report(with_content) });
        }
        for reading in &self.guards {
            let key = reading.host.as_deref().map_or(project, |name| (SubjectKind::Host, name));
            let partly_seen = subjects.get_mut(&key).filter(|subject| !subject.whole);
            partly_seen.into_iter().for_each(|subject| subject.guards.push(reading.guard.clone()));
        }
        let is_empty = self.findings.iter().any(|finding| finding.reason == "nothing-compared");
        let compared = if is_empty { 0 } else { (self.compared + self.guards.len()) as u64 };
        let guarded: HashSet<_> = self.guards.iter().filter_map(|reading| reading.host.as_ref()).collect();
        for name in self.idle_hosts.iter().filter(|name| compared > 0 && !guarded.contains(name)) {
            if let Some(subject) = subjects.get_mut(&(SubjectKind::Host, name.as_str())) {
                subject.idle = subject.verdict == Verdict::Agrees;
                subject.verdict = subject.verdict.max(Verdict::Unknown);
            }
        }
        let mut subjects: Vec<Subject> = subjects.into_values().collect();
        for subject in subjects.iter_mut().filter(|_| compared == 0) {
            subject.verdict = subject.verdict.max(Verdict::Unknown);
        }
        Report { partial, compared, subjects, ..head }
    }
}

impl Finding {
    pub fn for_report(&self, with_content: bool) -> api::Finding {
        let property =
            |Property { name, applied, live, wanted }| api::Difference { name, applied, live, wanted };
        let commit = self.matches.clone().map(|it| api::Commit {
            commit: it.id,
            time: time(it.time),
            subject: it.subject,
        });
        api::Finding {
            resource: self.resource.as_ref().map(ToString::to_string).or_else(|| self.stack_resource()),
            source: self.source.clone(),
            guard: self.guard.clone(),
            machine: self.delegated_by.as_ref().and(self.host.clone()),
            task: self.task.clone(),
            role: self.role.clone(),
            content_from: self.content_from.clone(),
            properties: self.properties.iter().cloned().map(property).collect(),
            matches: commit.map(Box::new),
            prunable: self.prunable,
            hold: self.hold.as_deref().map(of_hold).map(Box::new),
            content: self.versions.as_ref().filter(|_| with_content).map(of_versions).map(Box::new),
            ..api::Finding::new(self.kind.as_str(), self.reason, self.kind.counts_as(), &self.detail)
        }
    }
}

fn time(seconds: Time) -> Timestamp {
    Timestamp::from_second(seconds).unwrap_or_default()
}

fn of_hold(Hold { resource, reason, by, since, until }: &Hold) -> api::Hold {
    let (resource, reason, by) = (resource.to_string(), reason.clone(), by.clone());
    api::Hold { resource, reason, by, since: time(*since), until: time(*until) }
}

pub fn of_versions(Versions { applied, live, wanted }: &Versions) -> api::Content {
    let [applied, live, wanted] = [applied, live, wanted].map(|side| {
        side.as_ref().map(|side| match side {
            DiffSide::Text(text) => Side::Text(text.clone()),
            DiffSide::Secret => Side::withheld("secret"),
            DiffSide::Binary => Side::withheld("binary"),
            DiffSide::TooLarge | DiffSide::Payload(_) => Side::withheld("too-large"),
        })
    });
    api::Content { applied, live, wanted }
}
