//! Tells the server what a command found or did. Nothing here changes a command's result.

pub mod rollout;
mod runs;

use std::path::Path;
use std::time::Duration;

use aplomb_api::{Origin, Report, Side, SubjectKind, Verdict};
use aplomb_client::{Access, Client, Spool};
use aplomb_fleet::{Assessment, Extent, git};
use aplomb_project::{Environment, ProjectFile};
use aplomb_template::Error;

use crate::repository;
use crate::setup::Project;
use crate::view::page::counted;
use crate::view::{self, Tone, console};

const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_SUMMARY: usize = 1000;

/// Made before the work, so that a report bears the time at which it began to look.
pub struct Reporter {
    spool: aplomb_client::Result<Spool>,
    pub head: Report,
    pub with_content: bool,
}

/// `None` with no server set.
pub fn spool(environment: &Environment) -> Option<aplomb_client::Result<Spool>> {
    let access = Access::from_variables(|name| environment.vars.get(name).cloned()).transpose()?;
    let named = environment.vars.get("APLOMB_SPOOL").filter(|folder| !folder.is_empty());
    let home =
        named.map_or_else(|| environment.controller_state().join("reports"), |it| environment.absolute(it));
    Some(access.and_then(Client::new).map(|client| Spool::new(&home, client)))
}

/// For a command that cannot do without the server.
pub fn client() -> Result<Client, Error> {
    let environment = crate::setup::environment()?;
    let unset = || {
        Error::invalid("this needs a server")
            .with_hint("set APLOMB_SERVER, and APLOMB_TOKEN or APLOMB_TOKEN_FILE")
    };
    let access = Access::from_variables(|name| environment.vars.get(name).cloned()).map_err(fault)?;
    Client::new(access.ok_or_else(unset)?).map_err(fault)
}

pub fn fault(error: aplomb_client::Error) -> Error {
    Error::invalid(error.to_string())
}

/// For a report that leaves this process.
pub fn mask(report: &mut Report) {
    let hide = |text: &mut String| *text = view::masked(text).into_owned();
    let alarms = report.rollout.iter_mut().flat_map(|rollout| &mut rollout.alarms);
    report.summary.iter_mut().chain(alarms).for_each(hide);
    for subject in &mut report.subjects {
        subject.guards.iter_mut().chain(&mut subject.released).chain([&mut subject.name]).for_each(hide);
        for finding in &mut subject.findings {
            finding.texts().for_each(hide);
            let tells =
                |side: &mut Side| matches!(side, Side::Text(text) if view::masked(text) != text.as_str());
            if let Some(content) = &mut finding.content
                && content.sides().any(tells)
            {
                content.withhold("secret");
            }
        }
    }
}

impl Reporter {
    /// `None` with no server set.
    pub fn new(project: &Project, command: &str) -> Option<Reporter> {
        let mut reporter = Reporter::without_project(&project.environment, command)?;
        let root: &Path = project.file.as_ref().map_or(&project.environment.cwd, ProjectFile::root);
        reporter.head.revision = git::head(root);
        reporter.follow(project.file.as_ref());
        Some(reporter)
    }

    pub fn without_project(environment: &Environment, command: &str) -> Option<Reporter> {
        let spool = spool(environment)?;
        let is_ci = environment.vars.get("CI").is_some_and(|value| !matches!(&**value, "" | "0" | "false"));
        let origin = if is_ci { Origin::Ci } else { Origin::Push };
        let head =
            Report { partial: true, ..Report::new(None, origin, command, &repository::author(environment)) };
        Some(Reporter { spool, head, with_content: false })
    }

    pub fn follow(&mut self, file: Option<&ProjectFile>) {
        let Some(file) = file else { return };
        file.name.iter().for_each(|name| self.head.project.clone_from(name));
        self.head.next_within = file.server.expect.map(|time| time.as_secs());
        self.with_content = file.server.content;
    }

    pub fn compared(&self, assessment: &Assessment, extent: Extent) {
        let mut report = assessment.report(self.head.clone(), extent, self.with_content);
        let count = |kind| report.subjects.iter().filter(|it| it.kind == kind && !it.idle).count();
        let counts = [SubjectKind::Host, SubjectKind::Stack].map(|kind| (count(kind), kind.as_str()));
        let places: Vec<_> =
            counts.iter().filter(|it| it.0 > 0).map(|(count, noun)| counted(*count, noun)).collect();
        let places = if places.is_empty() { String::new() } else { format!(", on {}", places.join(" and ")) };
        let findings = assessment.findings.iter().filter(|it| it.kind.counts_as() != Verdict::Agrees).count();
        let (verdict, part) = (assessment.verdict().as_str(), if report.partial { " in part" } else { "" });
        report.summary = Some(format!("{verdict}{part}, with {}{places}.", counted(findings, "finding")));
        self.send(report);
    }

    pub fn send(&self, mut report: Report) {
        mask(&mut report);
        report.summary.iter_mut().for_each(|text| text.truncate(text.floor_char_boundary(LONGEST_SUMMARY)));
        // The result is seen before any wait for the server.
        console::flush();
        let complaint = match &self.spool {
            Ok(spool) => spool.deliver(report, PATIENCE).complaint(),
            Err(error) => Some(format!("{error}; the report is dropped")),
        };
        if let Some(complaint) = complaint {
            let mut page = console::aside_page();
            page.put(Tone::Warning, "warning")
                .line(Tone::Plain, format_args!(": {}", view::masked(&complaint)));
            console::print_aside(page.as_str());
        }
    }
}
