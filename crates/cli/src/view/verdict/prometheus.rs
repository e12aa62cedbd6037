//! The verdict for the textfile collector of Prometheus's node exporter.

use std::collections::BTreeMap;
use std::fmt::Display;

use aplomb_fleet::guards::{Reading, Status};
use aplomb_fleet::{Kind, Verdict};
use aplomb_protocol::ledger::Time;

use super::Report;
use crate::view::page::escaped;
use crate::view::{Page, Tone};

struct Metrics<'a> {
    page: &'a mut Page,
    /// Keeps the series of two projects on one collector apart.
    project: Option<&'a str>,
    name: &'static str,
}

pub fn write(page: &mut Page, report: &Report) {
    let assessment = report.assessment;
    let mut metrics = Metrics { page, project: report.project, name: "" };
    metrics.verdict(Some(assessment.verdict()), report.now);
    metrics.gauge("compared", "Operations that were compared.").sample(&[], assessment.compared);
    metrics
        .gauge("hosts", "Hosts that the playbooks or the guards select.")
        .sample(&[], assessment.hosts.len());

    let (of_stacks, others): (Vec<_>, Vec<_>) = assessment.findings.iter().partition(|it| it.stack.is_some());
    metrics.gauge("findings", "Findings by host and kind. Those about the project have no host.");
    metrics.counts("host", &assessment.hosts, others.iter().map(|it| (&it.host, it.kind)));
    if !assessment.stacks.is_empty() {
        metrics.gauge("stack_findings", "Findings by stack and kind.");
        metrics.counts("stack", &assessment.stacks, of_stacks.iter().map(|it| (&it.stack, it.kind)));
    }
    if !assessment.guards.is_empty() {
        metrics.guards(&assessment.guards);
    }
}

pub fn write_failure(page: &mut Page, now: Time) {
    Metrics { page, project: None, name: "" }.verdict(None, now);
}

impl Metrics<'_> {
    fn verdict(&mut self, verdict: Option<Verdict>, now: Time) {
        self.gauge("verdict", "1 for the verdict of the last run. A run that did not finish has `none`.");
        for each in [Some(Verdict::Agrees), Some(Verdict::Unknown), Some(Verdict::Drift), None] {
            self.sample(&[("verdict", each.map_or("none", Verdict::as_str))], u8::from(each == verdict));
        }
        self.gauge("timestamp_seconds", "When the last run ended.").sample(&[], now);
    }

    /// Zeros too, so that a series does not vanish when its finding is settled.
    fn counts<'f>(
        &mut self,
        label: &str,
        all: &[String],
        found: impl Iterator<Item = (&'f Option<String>, Kind)>,
    ) {
        let pairs = all.iter().flat_map(|name| Kind::ALL.map(|kind| ((name.as_str(), kind), 0)));
        let mut counts: BTreeMap<(&str, Kind), usize> = pairs.collect();
        for (name, kind) in found {
            *counts.entry((name.as_deref().unwrap_or_default(), kind)).or_default() += 1;
        }
        for ((name, kind), count) in counts {
            self.sample(&[(label, name), ("kind", kind.as_str())], count);
        }
    }

    fn guards(&mut self, readings: &[Reading]) {
        fn labels(reading: &Reading) -> [(&str, &str); 2] {
            [("guard", &reading.guard), ("host", reading.host.as_deref().unwrap_or_default())]
        }
        self.gauge("guard", "1 for the status of a guard on a host.");
        for (reading, status) in
            readings.iter().flat_map(|reading| Status::ALL.map(|status| (reading, status)))
        {
            let [guard, host] = labels(reading);
            self.sample(&[guard, host, ("status", status.as_str())], u8::from(status == reading.status()));
        }
        self.gauge("guard_examined", "Targets that a guard examined on a host.");
        readings.iter().for_each(|reading| self.sample(&labels(reading), reading.examined()));
    }

    fn gauge(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.name = name;
        self.page.line(Tone::Plain, format_args!("# HELP aplomb_drift_{name} {help}"));
        self.page.line(Tone::Plain, format_args!("# TYPE aplomb_drift_{name} gauge"));
        self
    }

    fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        let labels = self.project.map(|name| ("project", name)).into_iter().chain(labels.iter().copied());
        let quoted = |text: &str| escaped(text).replace('\\', r"\\").replace('"', "\\\"");
        let labels: Vec<String> = labels.map(|(name, text)| format!("{name}=\"{}\"", quoted(text))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        self.page.line(Tone::Plain, format_args!("aplomb_drift_{}{labels} {value}", self.name));
    }
}
