//! Findings as a person reads them: merged across hosts, and folded where one cause has many.

use aplomb_fleet::{Finding, Verdict};
use aplomb_protocol::{Resource, ResourceKind};
use aplomb_template::Text;
use indexmap::{IndexMap, IndexSet};

use super::Report;

/// A cause with more entries than this is folded.
const MAX_UNFOLDED: usize = 5;
const FULL_WHEN_FOLDED: usize = 2;
const MAX_BRIEF: usize = 10;

/// The same finding on one host or more.
pub struct Entry<'a>(pub Vec<&'a Finding>);

/// The entries of one kind and reason.
pub struct Cause<'a> {
    pub full: Vec<Entry<'a>>,
    /// One line each.
    pub brief: Vec<Entry<'a>>,
    pub left_out: usize,
    pub all: Entry<'a>,
}

impl Cause<'_> {
    /// It does not count against the verdict.
    pub fn is_listed(&self) -> bool {
        self.all.first().kind.counts_as() == Verdict::Agrees
    }

    /// How many entries are not shown in full.
    pub fn folded(&self) -> usize {
        self.brief.len() + self.left_out
    }
}

/// The gravest first.
pub fn causes<'a>(report: &Report<'a>) -> Vec<Cause<'a>> {
    let causes = grouped(&report.assessment.findings, |finding| (finding.kind, finding.reason));
    causes.into_iter().map(|all| cause(all, report.verbose)).collect()
}

fn cause(all: Entry, verbose: bool) -> Cause {
    let mut full = grouped(all.0.iter().copied(), |finding| {
        let subject = (&finding.resource, &finding.guard, &finding.stack, &finding.address);
        (subject, &finding.task, &finding.source, &finding.detail, finding.prunable)
    });
    let in_full = match all.first().kind.counts_as() {
        Verdict::Agrees => 0,
        _ if verbose || full.len() <= MAX_UNFOLDED => full.len(),
        _ => FULL_WHEN_FOLDED,
    };
    let mut brief = full.split_off(in_full);
    let left_out = if verbose { 0 } else { brief.len().saturating_sub(MAX_BRIEF) };
    brief.truncate(brief.len() - left_out);
    Cause { full, brief, left_out, all }
}

pub fn grouped<'a, Key: std::hash::Hash + Eq>(
    findings: impl IntoIterator<Item = &'a Finding>,
    key: impl Fn(&'a Finding) -> Key,
) -> Vec<Entry<'a>> {
    let mut groups = IndexMap::<Key, Vec<&Finding>>::new();
    findings.into_iter().for_each(|finding| groups.entry(key(finding)).or_default().push(finding));
    groups.into_values().map(Entry).collect()
}

impl<'a> Entry<'a> {
    pub fn first(&self) -> &'a Finding {
        self.0[0]
    }

    pub fn hosts(&self) -> Vec<Text> {
        let hosts: IndexSet<&str> = self.0.iter().filter_map(|finding| finding.host.as_deref()).collect();
        hosts.into_iter().map(Text::from).collect()
    }

    /// Its hosts, parted by what they have to show.
    pub fn variants(&self, with_content: bool) -> Vec<Entry<'a>> {
        grouped(self.0.iter().copied(), |finding| {
            let versions = finding.versions.as_ref().filter(|_| with_content);
            let sides = versions.map(|versions| [&versions.applied, &versions.live, &versions.wanted]);
            (&finding.properties, finding.matches.as_ref().map(|commit| &commit.id), sides)
        })
    }
}

/// As a command takes it.
pub fn name_of(resource: &Resource) -> String {
    match resource.kind {
        ResourceKind::File if resource.name.starts_with('/') => resource.name.clone(),
        _ => resource.to_string(),
    }
}

/// Absent for a finding about a whole host or the project.
pub fn subject_of(finding: &Finding) -> Option<String> {
    finding
        .resource
        .as_ref()
        .map(name_of)
        .or_else(|| finding.task_in_role())
        .or_else(|| finding.guard.clone())
        .or_else(|| match (&finding.stack, &finding.address) {
            (Some(stack), Some(address)) => Some(format!("{address} in stack {stack}")),
            (Some(stack), None) => Some(format!("stack {stack}")),
            (None, address) => address.clone(),
        })
}

/// Where it comes from: the task, unless that is the subject, and its place.
pub fn origin_of(finding: &Finding) -> Vec<String> {
    let task = finding.task_in_role().filter(|_| finding.resource.is_some());
    task.into_iter().chain(finding.source.clone()).collect()
}
