//! What a pull tells the server. Applying proves nothing, so it compares the host afterwards.

use aplomb_agent::state::Conclusion;
use aplomb_api::{Finding, Origin, Report, Subject, SubjectKind};

use super::Session;
use crate::reporting::Reporter;

impl Session<'_> {
    pub(super) fn report(&mut self, mut reporter: Reporter, succeeded: bool) {
        let time = jiff::Timestamp::now();
        let (inspection, fault) = match self.inspect(true) {
            Ok(inspection) => (inspection, "No revision has been applied yet.".to_owned()),
            Err(stop) => (None, format!("It could not be compared: {}", stop.error.message())),
        };
        let last = self.pull.state.last.clone();
        let mut findings = Vec::from_iter(last.as_ref().and_then(Conclusion::finding));
        let (mut compared, mut whole) = (0, true);
        let host = if let Some(inspection) = inspection {
            reporter.follow(inspection.file.as_ref());
            let found = &inspection.assessment;
            findings.extend(found.findings.iter().map(|finding| finding.for_report(reporter.with_content)));
            (compared, whole) = ((found.compared + found.guards.len()) as u64, inspection.has_all_tasks);
            inspection.host
        } else {
            reporter.follow(self.attempted_file().as_ref());
            findings.push(Finding::unknown("not-compared", fault));
            self.known_name.clone().unwrap_or_else(aplomb_agent::local::node_name)
        };
        // Until a revision is trusted, nothing says which project or host this is.
        let is_named = self.pull.state.attempted.is_some();
        reporter.send(Report {
            time,
            origin: Origin::Pull,
            revision: self.pull.state.applied_revision().map(String::from),
            compared,
            summary: last.filter(|_| self.has_run || !succeeded).map(|last| format!("{}.", last.detail)),
            failed: !succeeded,
            subjects: Vec::from_iter(
                is_named.then(|| Subject::new(SubjectKind::Host, &host, whole, findings)),
            ),
            ..reporter.head.clone()
        });
    }
}
