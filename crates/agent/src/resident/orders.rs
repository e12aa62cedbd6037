//! The resident's dealings with a server: reports, orders and the stop.

use std::time::{Duration, Instant};

use aplomb_api::{Action, OrderState, Origin, Report, Subject, SubjectKind, word_of};
use aplomb_template::Result;

use super::{Lane, POLL, Resident, Work, jittered};
use crate::job::Job;
use crate::link::{Enrolment, Link, unsigned_refusal};
use crate::random_part;
use crate::report::Event;

/// For word of a stop that began before the link did.
const GREETING: Duration = Duration::from_secs(2);
/// After a stop, agents pull within this time, and not as one.
const RESUMPTION: Duration = Duration::from_secs(5);
const REPORT_EVERY: Duration = Duration::from_secs(120);

/// The order that is being carried out.
pub struct Errand {
    id: String,
    action: Action,
    /// Held back until the verdict takes in what it did.
    pub outcome: Option<(OrderState, String)>,
}

impl Resident<'_> {
    /// Follows the enrolment file: at the start, and at SIGHUP.
    pub(super) fn connect(&mut self, now: Instant) -> Result<()> {
        let enrolment = Enrolment::read(&self.config.home)?;
        if enrolment.as_ref() == self.link.as_ref().map(Link::enrolment) {
            return Ok(());
        } else if self.config.is_unsigned {
            return Err(unsigned_refusal().with_hint("`aplomb agent leave` ends the enrolment"));
        }
        (self.link, self.has_news) = (None, true);
        self.link = enrolment.map(|enrolment| Link::start(&self.config.home, enrolment)).transpose()?;
        if self.link.is_some() {
            (self.next_pull, self.next_check) = (self.next_pull.max(now + GREETING), now + GREETING);
        }
        Ok(())
    }

    pub(super) fn hear_server(&mut self, now: Instant) {
        self.link.iter().for_each(Link::silence_bell);
        let fault = self.link.as_ref().and_then(Link::fault);
        if std::mem::replace(&mut self.is_cut_off, fault.is_some()) != self.is_cut_off {
            let message = fault.map_or("The link to the server is sound again.".into(), |why| {
                format!("The link is broken: {why}.")
            });
            let result = if self.is_cut_off { "lost" } else { "back" };
            self.reporter.emit(Event::new("server", self.is_cut_off, message).with("result", result));
            self.next_report = now;
        }
        let stop = self.link.as_ref().and_then(Link::stop);
        if std::mem::replace(&mut self.is_stopped, stop.is_some()) != self.is_stopped {
            let (result, message) = match stop {
                Some(why) => ("imposed", format!("Nothing is applied or repaired for now, since {why}")),
                None => ("lifted", "The stop is lifted.".to_owned()),
            };
            self.reporter.emit(Event::new("stop", self.is_stopped, message).with("result", result));
            if !self.is_stopped {
                self.next_pull = self.next_pull.min(now + random_part(RESUMPTION));
            }
        }
    }

    /// Only a check has the versions of a file, so one follows each edit.
    pub(super) fn sends_content(&self) -> bool {
        self.link.is_some() && self.policy.sends_content
    }

    pub(super) fn tell_server(&mut self, now: Instant) {
        // A report for the wrong project would stay at the server, and turn silent.
        let knows_project = self.policy.charge.is_some() || self.policy.project.is_some();
        let is_due = knows_project && (self.has_news || self.next_report <= now);
        let (true, Some(link), Some(findings)) = (is_due, &self.link, self.reporter.findings()) else {
            return;
        };
        let host = &link.enrolment().host;
        let report = Report {
            // A check that compared nothing has a finding that says so.
            compared: self.sentry.list.entries.len().max(1) as u64,
            revision: self.reporter.revision().map(String::from),
            next_within: Some(3 * REPORT_EVERY.as_secs()),
            subjects: vec![Subject::new(SubjectKind::Host, host, true, findings.to_vec())],
            ..Report::new(self.policy.project.as_deref(), Origin::Agent, "agent", &format!("agent:{host}"))
        };
        link.report(report, std::mem::take(&mut self.has_news));
        self.next_report = now + jittered(REPORT_EVERY);
    }

    /// Starts the next order, ahead of the agent's own pulls and checks.
    pub(super) fn obey(&mut self, now: Instant) {
        let is_free =
            self.errand.is_none() && !self.is_busy(Lane::Playbooks) && !self.is_doing(Work::Repairing);
        let Some(link) = self.link.as_ref().filter(|link| is_free && link.has_order()) else { return };
        if self.writer().is_some() {
            return self.is_waiting = true;
        }
        let Some((id, action)) = link.next_order(now) else { return };
        let event = Event::new("order", false, format!("Starting the order `{}`.", action.describe()));
        self.reporter.emit(event.with("order", &*id).with("result", "started"));
        if action == (Action::Check {}) {
            self.sentry.rescan(now + POLL);
        }
        self.errand = Some(Errand { id, action: action.clone(), outcome: None });
        self.start(Work::Obeying, &Job::Obey(action), now);
    }

    pub(super) fn close_order(&mut self, now: Instant) {
        let is_surveyed = self.policy.charge.is_none()
            || !self.is_busy(Lane::Ledger) && self.sentry.survey_due.is_none_or(|due| due > now);
        let is_settled = is_surveyed && !self.sentry.has_suspects(now);
        let Some(Errand { id, action, outcome: Some((state, detail)) }) =
            self.errand.take_if(|errand| is_settled && errand.outcome.is_some())
        else {
            return;
        };
        let message = format!("The order `{}` ended {}. {detail}", action.describe(), word_of(state));
        let event = Event::new("order", state != OrderState::Done, message.trim_end());
        self.reporter.emit(event.with("order", &*id).with("result", &*word_of(state)));
        let verdict = self.reporter.verdict();
        if let Some(Err(error)) = self.link.as_ref().map(|link| link.conclude(&id, state, &detail, verdict)) {
            self.reporter.fault(error.message());
        }
    }
}
