//! Reports of commands that write. They compare nothing, so they can cast doubt but never make anything agree.

use aplomb_api::{Finding, Report, Subject, SubjectKind};
use aplomb_engine::Summary;
use aplomb_fleet::upkeep::ByHost;
use aplomb_protocol::Resource;
use aplomb_protocol::ledger::Hold;
use aplomb_stacks::change::{Ending, Fate, Outcome};
use jiff::Timestamp;

use super::Reporter;
use crate::view::page::counted;
use crate::view::tally::briefly;

/// It stands until the next whole comparison.
pub(super) fn touched(kind: SubjectKind, name: &str, doubt: Option<(&str, &str)>) -> Subject {
    Subject::new(
        kind,
        name,
        false,
        Vec::from_iter(doubt.map(|(reason, detail)| Finding::unknown(reason, detail))),
    )
}

impl Reporter {
    pub(super) fn of_run(&self, summary: String, failed: bool, subjects: Vec<Subject>) -> Report {
        Report { time: Timestamp::now(), summary: Some(summary), failed, subjects, ..self.head.clone() }
    }

    pub fn applied(&self, summary: &Summary, succeeded: bool) {
        if summary.stats.is_empty() {
            return;
        }
        let hosts = summary.stats.iter().map(|(host, stats)| {
            let failed = (stats.failed > 0).then_some(("apply-failed", "The last apply failed on it."));
            let down =
                (stats.unreachable > 0).then_some(("unreachable", "The last apply could not reach it."));
            touched(SubjectKind::Host, host, down.or(failed))
        });
        let hosts: Vec<Subject> = hosts.collect();
        let changed = summary.stats.iter().filter(|(_, stats)| stats.changed > 0).count();
        let failed = hosts.iter().filter(|host| !host.findings.is_empty()).count();
        let text = format!("{}, {changed} changed, {failed} failed.", counted(hosts.len(), "host"));
        self.send(self.of_run(text, !succeeded, hosts));
    }

    pub fn applied_stacks(&self, ending: &Ending) {
        let stacks = ending.stacks.iter().map(|(planned, fate)| {
            let doubt = matches!(fate, Fate::Failed(_)).then_some(("apply-failed", "The last apply failed."));
            touched(SubjectKind::Stack, planned.instance.name(), doubt)
        });
        let changed = ending.stacks.iter().filter(|(_, fate)| matches!(fate, Fate::Applied)).count();
        let outcome = match ending.outcome {
            Outcome::Applied => "applied",
            Outcome::Refused => "refused",
            Outcome::Incomplete => "incomplete",
            Outcome::Halted => "halted",
        };
        let text = format!("{outcome}, with {changed} of {} changed.", counted(ending.stacks.len(), "stack"));
        self.send(self.of_run(text, ending.outcome != Outcome::Applied, stacks.collect()));
    }

    pub fn held<T>(&self, hold: &Hold, results: &ByHost<T>) {
        let finding = aplomb_fleet::Finding::held(hold).for_report(false);
        let subject = |host: &str| Subject::new(SubjectKind::Host, host, false, vec![finding.clone()]);
        self.of_errand(results, subject, |hosts| {
            format!("{} is held on {hosts}: {}", hold.resource, hold.reason)
        });
    }

    pub fn released<T>(&self, resource: &Resource, results: &ByHost<T>) {
        let subject = |host: &str| Subject {
            released: vec![resource.to_string()],
            ..touched(SubjectKind::Host, host, None)
        };
        self.of_errand(results, subject, |hosts| format!("{resource} is released on {hosts}."));
    }

    fn of_errand<T>(
        &self,
        results: &ByHost<T>,
        subject: impl Fn(&str) -> Subject,
        summary: impl Fn(String) -> String,
    ) {
        let done: Vec<&str> =
            results.iter().filter(|(_, result)| result.is_ok()).map(|(host, _)| &**host).collect();
        if !done.is_empty() {
            let subjects = done.iter().copied().map(subject).collect();
            self.send(self.of_run(summary(briefly(&done)), done.len() < results.len(), subjects));
        }
    }
}
