//! The verdict for a CI server: a suite for each host, with a case for the host and for each of its findings and guards.

use std::collections::BTreeMap;

use aplomb_fleet::guards::Reading;
use aplomb_fleet::{Finding, Verdict};

use super::evidence::{self, Content};
use super::outline::{Entry, origin_of, subject_of};
use super::remedy::{Remedies, Remedy};
use super::{Report, guards};
use crate::invocation::Audience;
use crate::view::page::{counted, escaped};
use crate::view::{Page, Tone};

/// The suite of the findings that belong to no host.
const PROJECT: &str = "the project";

struct Case {
    name: String,
    /// `failure`, `error` or `skipped`. A case that passes has none.
    result: Option<&'static str>,
    message: String,
    lines: Vec<String>,
}

type Suites<'a> = BTreeMap<&'a str, Vec<Case>>;

pub fn write(page: &mut Page, report: &Report, with_content: bool) {
    let stacks: BTreeMap<&String, String> =
        report.assessment.stacks.iter().map(|name| (name, format!("stack {name}"))).collect();
    let names = report.assessment.hosts.iter().chain(stacks.values());
    let mut by_host: BTreeMap<&str, Vec<&Finding>> = names.map(|name| (name.as_str(), Vec::new())).collect();
    for finding in &report.assessment.findings {
        let suite = finding.host.as_ref().or_else(|| stacks.get(finding.stack.as_ref()?));
        by_host.entry(suite.map_or(PROJECT, String::as_str)).or_default().push(finding);
    }
    let cases = |findings: Vec<&Finding>| {
        let own = findings.iter().filter(|finding| finding.guard.is_none());
        let own = own.map(|finding| of_finding(report, finding, Content::if_asked(with_content)));
        [of_host(&findings)].into_iter().chain(own).collect()
    };
    let mut suites: Suites = by_host.into_iter().map(|(host, findings)| (host, cases(findings))).collect();
    for reading in &report.assessment.guards {
        suites.entry(reading.host.as_deref().unwrap_or(PROJECT)).or_default().push(of_reading(reading));
    }
    for name in &report.assessment.guards_left_out {
        let (name, message) = (format!("guard {name}"), "Its hosts were left out.".to_owned());
        suites.entry(PROJECT).or_default().push(Case {
            name,
            result: Some("skipped"),
            message,
            lines: Vec::new(),
        });
    }
    write_suites(page, &suites);
}

pub fn write_failure(page: &mut Page, message: &str) {
    let case =
        Case { name: "verdict".into(), result: Some("error"), message: message.into(), lines: Vec::new() };
    write_suites(page, &[(PROJECT, vec![case])].into());
}

fn result_of(verdict: Verdict) -> Option<&'static str> {
    match verdict {
        Verdict::Agrees => None,
        Verdict::Unknown => Some("error"),
        Verdict::Drift => Some("failure"),
    }
}

fn of_host(findings: &[&Finding]) -> Case {
    let verdict = Verdict::of(findings.iter().copied());
    let message = format!("{}: {}", verdict.as_str(), counted(findings.len(), "finding"));
    Case { name: "verdict".into(), result: result_of(verdict), message, lines: Vec::new() }
}

fn of_reading(reading: &Reading) -> Case {
    Case {
        name: format!("guard {}", reading.guard),
        result: result_of(reading.status().counts_as()),
        message: reading.detail().replace('\n', " "),
        lines: reading.source.iter().cloned().chain([guards::examined(reading.examined())]).collect(),
    }
}

fn of_finding(report: &Report, finding: &Finding, content: Content) -> Case {
    let entry = &Entry(vec![finding]);
    let evidence = evidence::of_entry(report, entry, content).into_iter().map(|(_, line)| line);
    let remedies = Remedies { report, entry, audience: Audience::Others }.each().into_iter();
    let remedies = remedies.map(|Remedy { purpose, text }| {
        text.map_or_else(|| purpose.into(), |text| format!("{purpose}: {text}"))
    });
    let subject = subject_of(finding).or(finding.source.clone()).unwrap_or_else(|| finding.reason.into());
    Case {
        name: format!("{} {subject}", finding.kind.as_str()),
        result: result_of(finding.kind.counts_as()).or(Some("skipped")),
        message: finding.detail.clone(),
        lines: origin_of(finding).into_iter().chain(evidence).chain(remedies).collect(),
    }
}

fn write_suites(page: &mut Page, suites: &Suites) {
    page.line(Tone::Plain, r#"<?xml version="1.0" encoding="UTF-8"?>"#);
    page.line(
        Tone::Plain,
        format_args!(r#"<testsuites name="aplomb drift"{}>"#, counts(suites.values().flatten())),
    );
    for (host, cases) in suites {
        let host = xml(host);
        page.indent(2)
            .line(Tone::Plain, format_args!(r#"<testsuite name="{host}"{}>"#, counts(cases.iter())));
        cases.iter().for_each(|case| write_case(page, &host, case));
        page.indent(2).line(Tone::Plain, "</testsuite>");
    }
    page.line(Tone::Plain, "</testsuites>");
}

fn write_case(page: &mut Page, class: &str, case: &Case) {
    page.indent(4)
        .put(Tone::Plain, format_args!(r#"<testcase classname="{class}" name="{}">"#, xml(&case.name)));
    if let Some(result) = case.result {
        page.put(Tone::Plain, format_args!(r#"<{result} message="{}">"#, xml(&case.message)));
        case.lines.iter().for_each(|line| _ = page.line(Tone::Plain, xml(line)));
        page.put(Tone::Plain, format_args!("</{result}>"));
    } else if !case.lines.is_empty() {
        page.put(Tone::Plain, format_args!("<system-out>{}</system-out>", xml(&case.lines.join(": "))));
    }
    page.line(Tone::Plain, "</testcase>");
}

fn counts<'a>(cases: impl Iterator<Item = &'a Case> + Clone) -> String {
    let [failures, errors, skipped] = ["failure", "error", "skipped"]
        .map(|result| cases.clone().filter(|case| case.result == Some(result)).count());
    format!(r#" tests="{}" failures="{failures}" errors="{errors}" skipped="{skipped}""#, cases.count())
}

/// XML has no way to write most control characters, or the last two of the first plane.
fn xml(text: &str) -> String {
    html_escape::encode_double_quoted_attribute(&escaped(text)).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
