//! Tells of each change once: in the event file, the journal, the status file, the metrics and notifications.

mod event;
pub mod notify;
pub mod status;

use std::collections::HashSet;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::PathBuf;
use std::time::Instant;

use aplomb_protocol::ledger::Time;

pub use self::event::Event;
use self::notify::{Change, Outbox};
use self::status::Status;
use crate::finding::{Finding, Verdict};
use crate::job::Review;
use crate::policy::Policy;
use crate::resident::Config;
use crate::state::{Conclusion, Ending};
use crate::tend::{Repaired, Repairs};
use crate::{local, now, store};

const JOURNAL_SOCKET: &str = "/run/systemd/journal/socket";
const MAX_LISTED: usize = 200;

/// What the service manager offers, if it has started the agent.
#[derive(Default)]
pub struct Systemd {
    pub has_journal: bool,
    pub notify_socket: Option<String>,
}

pub(crate) struct Reporter<'a> {
    pub outbox: Outbox,
    config: &'a Config<'a>,
    socket: Option<UnixDatagram>,
    status: Status,
    /// Something in it is not yet in its file.
    is_unwritten: bool,
    findings: Vec<Finding>,
    /// The last one that the recipients are to hear of.
    posted: Verdict,
    /// Absent until the agent has started up.
    announced: Option<Verdict>,
    pull: Option<Conclusion>,
    metrics: Option<PathBuf>,
    last_fault: String,
}

fn identity(finding: &Finding) -> impl Eq + std::hash::Hash + '_ {
    (&finding.kind, &finding.reason, &finding.resource, &finding.source, &finding.guard)
}

impl<'a> Reporter<'a> {
    pub fn start(config: &'a Config<'a>) -> Reporter<'a> {
        // All that is in it can be found out again.
        let old: Option<Status> = store::load(&config.home.agent_status()).ok().flatten();
        let status = Status {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            host: old.as_ref().map_or_else(local::node_name, |old| old.host.clone()),
            unsigned: config.is_unsigned,
            started: now(),
            written: now(),
            doing: String::new(),
            verdict: Verdict::Unknown,
            told: old.as_ref().map_or(Verdict::Agrees, |old| old.told),
            revision: None,
            succeeded: old.and_then(|old| old.succeeded),
            checked: None,
            next_pull: None,
            watched: 0,
            repairs: 0,
            finding_count: 0,
            findings: Vec::new(),
            guards: Vec::new(),
        };
        let mut reporter = Reporter {
            outbox: Outbox::default(),
            socket: UnixDatagram::unbound().ok(),
            posted: status.told,
            is_unwritten: true,
            findings: Vec::new(),
            announced: None,
            pull: None,
            metrics: None,
            last_fault: String::new(),
            status,
            config,
        };
        reporter.emit(Event::new("agent", false, "The agent has started.").with("result", "started"));
        reporter
    }

    pub fn verdict(&self) -> Verdict {
        self.status.verdict
    }

    /// `None` until the agent has started up.
    pub fn findings(&self) -> Option<&[Finding]> {
        self.announced.map(|_| &*self.findings)
    }

    pub fn revision(&self) -> Option<&str> {
        self.status.revision.as_deref()
    }

    pub fn emit(&mut self, event: Event) {
        let written = event.append_to(&self.config.home.events(), &self.status.host);
        let journal = self.socket.as_ref().filter(|_| self.config.systemd.has_journal);
        if journal.is_none_or(|socket| socket.send_to(&event.to_journal(), JOURNAL_SOCKET).is_err()) {
            (self.config.say)(&event);
        }
        if let Err(error) = written
            && event.name != "agent"
        {
            self.fault(&format!("cannot write {}: {error}", self.config.home.events().display()));
        }
    }

    /// The same fault again is not repeated.
    pub fn fault(&mut self, why: &str) {
        if self.last_fault != why {
            why.clone_into(&mut self.last_fault);
            self.emit(Event::new("agent", true, why).with("result", "fault"));
        }
    }

    fn tell_systemd(&self, message: &str) {
        let Some((socket, path)) = self.socket.as_ref().zip(self.config.systemd.notify_socket.as_ref())
        else {
            return;
        };
        let address = path
            .strip_prefix('@')
            .map_or_else(|| SocketAddr::from_pathname(path), SocketAddr::from_abstract_name);
        // systemd acts on the silence itself.
        let _ = address.and_then(|address| socket.send_to_addr(message.as_bytes(), &address));
    }

    pub fn follow(&mut self, policy: &Policy) {
        self.status.host.clone_from(&policy.host);
        self.metrics = policy.metrics.as_ref().map(PathBuf::from);
        self.outbox.address(&policy.recipients);
    }

    /// Says whether another revision is applied now.
    pub fn review(&mut self, review: &Review) -> bool {
        let key = |pull: &Conclusion| (pull.result, pull.revision.clone());
        if let Some(pull) = review.last.as_ref().filter(|pull| Some(key(pull)) != self.pull.as_ref().map(key))
        {
            let event = Event::new("pull", pull.result != Ending::Applied, format!("{}.", pull.detail));
            self.emit(event.with("result", pull.result.as_str()).with("revision", pull.revision.as_deref()));
        }
        let known = std::mem::replace(&mut self.status.guards, review.guards.clone());
        for reading in &review.guards {
            let previous = known.iter().find(|old| old.guard == reading.guard).map(|old| &*old.status);
            if previous != Some(&reading.status) {
                let message =
                    format!("The guard `{}` gives {}. {}", reading.guard, reading.status, reading.detail);
                let event =
                    Event::new("guard", reading.is_red(), message.trim_end()).with("guard", &*reading.guard);
                self.emit(event.with("status", &*reading.status).with("previous", previous));
            }
        }
        self.status.checked = review.findings.as_ref().map(|_| now()).or(self.status.checked);
        (self.pull, self.status.succeeded, self.is_unwritten) = (review.last.clone(), review.succeeded, true);
        std::mem::replace(&mut self.status.revision, review.applied.clone()) != review.applied
    }

    pub fn repairs(&mut self, repairs: &Repairs) {
        for (resource, result) in &repairs.results {
            let event = match result {
                Ok(Repaired::Already) => continue,
                Ok(Repaired::Now) => {
                    self.status.repairs += 1;
                    let message = format!(
                        "{resource} was repaired. `aplomb undo {}` brings the edit back.",
                        repairs.run
                    );
                    Event::new("repair", false, message).with("result", "repaired").with("run", &*repairs.run)
                }
                Err(why) => {
                    Event::new("repair", true, format!("{resource} was left: {why}.")).with("result", "left")
                }
            };
            self.is_unwritten = true;
            self.emit(event.with("resource", &*resource.to_string()));
        }
    }

    /// Until the agent `is_ready`, its verdict is no better than unknown, and is no news.
    /// Says whether anything has changed.
    pub fn publish(&mut self, findings: Vec<Finding>, is_ready: bool, now: Instant) -> bool {
        if findings == self.findings && is_ready == self.announced.is_some() {
            return false;
        }
        let old = std::mem::take(&mut self.findings);
        let (before, after): (HashSet<_>, HashSet<_>) =
            (old.iter().map(identity).collect(), findings.iter().map(identity).collect());
        for finding in findings.iter().filter(|finding| !before.contains(&identity(finding))) {
            let message = format!("{} {}: {}", finding.kind, finding.subject(), finding.detail);
            self.emit(Event::new("finding", finding.counts_as != Verdict::Agrees, message).about(finding));
        }
        for finding in old.iter().filter(|finding| !after.contains(&identity(finding))) {
            let message = format!("{} {} no longer stands.", finding.kind, finding.subject());
            self.emit(Event::new("settled", false, message).about(finding));
        }
        drop((before, after));
        self.status.verdict =
            Verdict::of(&findings).max(if is_ready { Verdict::Agrees } else { Verdict::Unknown });
        self.status.finding_count =
            findings.iter().filter(|finding| finding.counts_as != Verdict::Agrees).count();
        self.status.findings =
            findings.iter().take(MAX_LISTED).map(|it| Finding { content: None, ..it.clone() }).collect();
        (self.findings, self.is_unwritten) = (findings, true);
        if is_ready {
            self.announce(now);
        }
        true
    }

    fn announce(&mut self, now: Instant) {
        let verdict = self.status.verdict;
        let previous = self.announced.replace(verdict);
        if previous != Some(verdict) {
            let event = Event::new(
                "verdict",
                verdict != Verdict::Agrees,
                format!("The verdict is {}.", verdict.as_str()),
            );
            self.emit(
                event.with("verdict", verdict.as_str()).with("previous", previous.map(Verdict::as_str)),
            );
        }
        let previous = std::mem::replace(&mut self.posted, verdict);
        if previous != verdict {
            let (host, revision) = (&self.status.host, self.status.revision.as_deref());
            self.outbox.post(&Change { host, verdict, previous, revision, findings: &self.findings }, now);
        }
    }

    pub fn sent(&mut self, result: Result<(), String>, now: Instant) {
        self.outbox.conclude(result.is_ok(), now);
        match result {
            Ok(()) => self.last_fault.clear(),
            Err(why) => self.fault(&why),
        }
    }

    /// Only if something is new, or at a `heartbeat`.
    pub fn write_status(&mut self, doing: &str, watched: usize, next_pull: Time, heartbeat: bool) {
        let told = if self.outbox.is_empty() { self.posted } else { self.status.told };
        let status = &mut self.status;
        let is_same = (&*status.doing, status.watched, status.told) == (doing, watched, told);
        if std::mem::take(&mut self.is_unwritten) || heartbeat || !is_same {
            doing.clone_into(&mut status.doing);
            (status.watched, status.told, status.next_pull) = (watched, told, Some(next_pull));
            self.write();
            self.tell_systemd(&format!(
                "READY=1\nWATCHDOG=1\nSTATUS={}, {doing}",
                self.status.verdict.as_str()
            ));
        }
    }

    fn write(&mut self) {
        self.status.written = now();
        let home = &self.config.home;
        let metrics = self
            .config
            .metrics
            .clone()
            .or(self.metrics.clone())
            .unwrap_or_else(|| home.path().join("aplomb-agent.prom"));
        let written = [
            store::replace(&metrics, self.status.metrics().as_bytes(), 0o644, false),
            store::save(&home.agent_status(), &self.status, false),
        ];
        written
            .iter()
            .filter_map(|written| written.as_ref().err())
            .take(1)
            .for_each(|error| self.fault(error.message()));
    }

    pub fn stop(&mut self) {
        (self.status.doing, self.status.verdict, self.status.next_pull) =
            ("stopped".to_owned(), Verdict::Unknown, None);
        self.write();
        self.emit(Event::new("agent", false, "The agent has stopped.").with("result", "stopped"));
    }
}
