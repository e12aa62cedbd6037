//! The process that stays: it waits, compares single files, and starts a child for all else.

mod compare;
mod fights;
mod list;
mod manager;
mod memory;
mod orders;
mod outlook;
mod replies;
mod sentry;
mod watch;

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use aplomb_ledger::{REPAIR, lock_holder};
use aplomb_template::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::memory::Code;
use self::orders::Errand;
use self::outlook::Outlook;
use self::sentry::Sentry;
use crate::job::{Agenda, Job, Running};
use crate::link::Link;
use crate::obstacles::in_package_transaction;
use crate::policy::Policy;
use crate::report::{Event, Reporter, Systemd};
use crate::tend::{Entry, Stamp, Tending};
use crate::{Home, random_part, store};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(5 * 60);
const DEFAULT_CHECK: Duration = Duration::from_secs(30 * 60);
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(60);
/// While a run or a package manager is in the way.
const POLL: Duration = Duration::from_millis(100);
/// Between a reason for another check and that check, so that one serves for many reasons.
const RECHECK: Duration = Duration::from_millis(500);
/// So long without anything to do is a rest.
const REST: Duration = Duration::from_secs(1);

pub struct Config<'a> {
    pub home: Home,
    /// These three outrank the repository's.
    pub interval: Option<Duration>,
    pub check: Option<Duration>,
    pub metrics: Option<PathBuf>,
    /// Before the first pull.
    pub delay: Duration,
    pub is_unsigned: bool,
    pub systemd: Systemd,
    /// Makes the command of a child, which must call [`crate::job::serve`].
    pub child: &'a dyn Fn() -> Command,
    /// Gets the events that no journal does.
    pub say: &'a dyn Fn(&Event),
}

/// Each has one child at a time.
#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Ledger,
    Playbooks,
    Notices,
}

#[derive(Clone, Copy, PartialEq)]
enum Work {
    Surveying,
    Repairing,
    Mending,
    Pulling,
    Checking,
    Obeying,
    Notifying,
}

impl Work {
    fn lane(self) -> Lane {
        match self {
            Work::Surveying | Work::Repairing => Lane::Ledger,
            Work::Mending | Work::Pulling | Work::Checking | Work::Obeying => Lane::Playbooks,
            Work::Notifying => Lane::Notices,
        }
    }
}

struct Resident<'a> {
    config: &'a Config<'a>,
    code: Code,
    policy: Policy,
    sentry: Sentry,
    outlook: Outlook,
    reporter: Reporter<'a>,
    children: Vec<(Work, Running)>,
    next_pull: Instant,
    next_check: Instant,
    /// A check that only brings the findings up to date.
    recheck: Option<Instant>,
    heartbeat: Instant,
    /// The repair whose handlers are owed.
    owing: Option<String>,
    /// The agent's own child has written to the ledger since it was last read.
    expects_move: bool,
    /// Something is due, and no notice will tell when it can be done.
    is_waiting: bool,
    /// An edit was found during a package transaction, which may explain it when it ends.
    awaits_packages: bool,
    link: Option<Link>,
    errand: Option<Errand>,
    is_cut_off: bool,
    is_stopped: bool,
    /// Something that the server has not been told of.
    has_news: bool,
    next_report: Instant,
}

/// Returns at SIGTERM or Ctrl-C. SIGHUP has it pull and check now.
pub fn reside(config: &Config) -> Result<()> {
    let cannot_start = |error: io::Error| Error::invalid(format!("cannot start the agent: {error}"));
    store::make_private(config.home.path())?;
    let busy = || Error::invalid(format!("an agent is already running in {}", config.home.path().display()));
    let _lock = store::lock(&config.home.agent_lock(), Duration::from_secs(1))?.ok_or_else(busy)?;
    let (stop, hurry) =
        (signals(&[SIGTERM, SIGINT]).map_err(cannot_start)?, signals(&[SIGHUP]).map_err(cannot_start)?);
    let now = Instant::now();
    let mut resident = Resident {
        code: Code::find(),
        policy: Policy::default(),
        sentry: Sentry::new().map_err(cannot_start)?,
        outlook: Outlook::new(),
        reporter: Reporter::start(config),
        children: Vec::new(),
        next_pull: now + config.delay,
        next_check: now,
        recheck: None,
        heartbeat: now,
        owing: None,
        expects_move: false,
        is_waiting: false,
        awaits_packages: false,
        link: None,
        errand: None,
        is_cut_off: false,
        is_stopped: false,
        has_news: false,
        next_report: now,
        config,
    };
    resident.connect(now)?;
    let ended = resident.run(&stop, &hurry);
    resident.stop();
    ended.map_err(|error| Error::invalid(format!("the agent cannot go on: {error}")))
}

fn signals(numbers: &[i32]) -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    for number in numbers {
        signal_hook::low_level::pipe::register(*number, writer.try_clone()?)?;
    }
    Ok(reader)
}

/// From three quarters of the period to five, so that a fleet does not call as one.
fn jittered(period: Duration) -> Duration {
    period.mul_f64(0.75) + random_part(period / 2)
}

impl Resident<'_> {
    fn run(&mut self, stop: &UnixStream, mut hurry: &UnixStream) -> io::Result<()> {
        let mut now = Instant::now();
        loop {
            self.step(now);
            let ready = self.wait(now, [stop, hurry])?;
            now = Instant::now();
            if ready[0] {
                return Ok(());
            }
            if ready[1] && hurry.read(&mut [0; 64])? > 0 {
                (self.next_pull, self.next_check) = (now, now);
                self.connect(now).unwrap_or_else(|error| self.reporter.fault(error.message()));
            }
            self.sentry.hear(now);
            for place in (0..self.children.len()).rev().filter(|place| ready[2 + place]) {
                let (work, child) = self.children.remove(place);
                self.take_reply(work, child.finish(), now);
            }
        }
    }

    /// Says which are readable: these two, each child, then the sentry's and the link's.
    fn wait(&self, now: Instant, signals: [&UnixStream; 2]) -> io::Result<Vec<bool>> {
        let timers = [self.next_pull, self.next_check, self.heartbeat, self.next_report]
            .into_iter()
            .chain(self.recheck);
        let timers =
            timers.chain(self.reporter.outbox.next_try(now)).chain(self.is_waiting.then(|| now + POLL));
        let wake = timers.filter(|due| *due > now).chain(self.sentry.next_wake(now)).min().unwrap_or(now);
        let pause = wake.saturating_duration_since(Instant::now());
        let [first, rest] = [pause.min(REST), pause.saturating_sub(REST)]
            .map(|part| Timespec::try_from(part).unwrap_or_default());
        let children = self.children.iter().map(|(_, child)| child.socket());
        let all = signals.map(AsFd::as_fd).into_iter().chain(children).chain(self.sentry.descriptors());
        let all = all.chain(self.link.as_ref().map(|link| link.bell.as_fd()));
        let mut polled: Vec<PollFd> = all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let mut count = rustix::event::poll(&mut polled, Some(&first));
        if count == Ok(0) && pause > REST {
            self.code.shed();
            count = rustix::event::poll(&mut polled, Some(&rest));
        }
        match count {
            Ok(_) | Err(rustix::io::Errno::INTR) => {
                Ok(polled.iter().map(|fd| !fd.revents().is_empty()).collect())
            }
            Err(error) => Err(error.into()),
        }
    }

    fn step(&mut self, now: Instant) {
        self.is_waiting = false;
        self.hear_server(now);
        self.look(now);
        self.publish_findings(now);
        self.tend(now);
        self.tell_server(now);
        self.close_order(now);
        self.obey(now);
        self.evaluate(now);
        self.publish_findings(now);
        self.tell_server(now);
        if !self.is_busy(Lane::Notices)
            && let Some(notice) = self.reporter.outbox.due(now)
        {
            self.start(Work::Notifying, &Job::Notify(notice), now);
        }
        let beats = self.heartbeat <= now;
        if beats {
            self.heartbeat = now + HEARTBEAT;
        }
        let next_pull = crate::now() + self.next_pull.saturating_duration_since(now).as_secs().cast_signed();
        self.reporter.write_status(self.doing(), self.sentry.list.entries.len(), next_pull, beats);
    }

    fn is_doing(&self, work: Work) -> bool {
        self.children.iter().any(|(own, _)| *own == work)
    }

    fn is_busy(&self, lane: Lane) -> bool {
        self.children.iter().any(|(work, _)| work.lane() == lane)
    }

    fn doing(&self) -> &'static str {
        match () {
            () if self.is_doing(Work::Repairing) || self.is_doing(Work::Mending) => "repairing",
            () if self.is_doing(Work::Pulling) => "pulling",
            () if self.errand.is_some() => "obeying",
            () if self.is_doing(Work::Checking)
                || self.is_doing(Work::Surveying)
                || self.recheck.is_some() =>
            {
                "checking"
            }
            () if self.is_waiting => "waiting",
            () => "watching",
        }
    }

    fn writer(&self) -> Option<String> {
        let folder = &self.policy.charge.as_ref()?.ledger_folder;
        lock_holder(Path::new(folder)).ok().flatten().map(|run| run.command)
    }

    fn has_ledger_moved(&self) -> bool {
        self.policy
            .charge
            .as_ref()
            .is_some_and(|charge| Stamp::of(&charge.ledger_folder) != self.sentry.list.stamp)
    }

    /// A file that a run writes is no hand edit, so nothing is judged until the run has ended and its records are
    /// read. A repair from the ledger changes no record.
    fn look(&mut self, now: Instant) {
        let is_own = self.is_busy(Lane::Ledger) || self.is_doing(Work::Mending);
        if !is_own && std::mem::take(&mut self.sentry.ledger_closed) && self.has_ledger_moved() {
            self.sentry.survey_by(now);
        }
        if self.sentry.has_suspects(now) {
            let repairs = self.is_doing(Work::Repairing);
            let is_settled = |list: &list::List| match lock_holder(Path::new(&list.ledger_folder)) {
                Ok(Some(run)) => repairs && run.command == REPAIR,
                _ => repairs || Stamp::of(&list.ledger_folder) == list.stamp,
            };
            if !(is_settled(&self.sentry.list) && self.sentry.judge(now, is_settled)) {
                self.is_waiting = true;
                if !is_own && self.outlook.ledger_fault.is_none() {
                    self.sentry.survey_by(now);
                }
            }
        }
        if !self.sentry.moved.is_empty() || self.awaits_packages {
            let is_under_way = self.sentry.has_edits() && in_package_transaction();
            if self.awaits_packages && !is_under_way {
                self.sentry.survey_by(now);
            }
            self.awaits_packages = is_under_way;
            self.is_waiting |= is_under_way;
        }
    }

    fn publish_findings(&mut self, now: Instant) {
        let moved = std::mem::take(&mut self.sentry.moved);
        let checks =
            [Work::Checking, Work::Pulling, Work::Obeying].into_iter().any(|work| self.is_doing(work));
        if !moved.is_empty() && (self.outlook.outdate(&moved) || checks || self.sends_content()) {
            self.recheck.get_or_insert(now + RECHECK);
        }
        let patience = 2 * self.check_period() + 10 * HEARTBEAT;
        self.has_news |= self.reporter.publish(
            self.outlook.findings(self.sentry.findings(), patience),
            self.outlook.is_ready(),
            now,
        );
    }

    /// Starts the child for the ledger, or the one that mends, if either has work.
    fn tend(&mut self, now: Instant) {
        let Some(charge) = self.policy.charge.clone() else { return };
        let surveys = self.sentry.survey_due.is_some_and(|due| due <= now);
        let repairs = !self.is_stopped && (self.sentry.has_repairs(now) || self.owing.is_some());
        if !(surveys || repairs) || self.is_busy(Lane::Ledger) || self.is_doing(Work::Mending) {
            return;
        }
        if self.writer().is_some() {
            return self.is_waiting = true;
        }
        let (is_behind, in_transaction) =
            (self.has_ledger_moved() && self.outlook.ledger_fault.is_none(), in_package_transaction());
        self.is_waiting |= in_transaction && repairs;
        let outlook = &self.outlook;
        let mut take = |is_kept: bool| match is_behind || in_transaction || self.is_stopped {
            true => Vec::new(),
            false => self.sentry.take_repairs(now, |entry: &Entry| {
                entry.is_kept == is_kept && !outlook.accepts(&entry.resource)
            }),
        };
        // Handlers go first, or a stream of edits would keep them from ever running.
        let may_mend = !in_transaction
            && !self.is_stopped
            && !self.children.iter().any(|(work, _)| work.lane() == Lane::Playbooks);
        let resources = if may_mend { take(false) } else { Vec::new() };
        if may_mend && (self.owing.is_some() || !resources.is_empty()) {
            let job = Job::Mend { run: self.owing.take().filter(|_| !is_behind), resources };
            return self.start(Work::Mending, &job, now);
        }
        let repairs = take(true);
        if surveys || is_behind || !repairs.is_empty() {
            let work = if repairs.is_empty() { Work::Surveying } else { Work::Repairing };
            self.sentry.survey_due = self.sentry.survey_due.filter(|due| *due > now);
            self.start(
                work,
                &Job::Tend(Tending { charge, repairs, known: self.sentry.list.digest.clone() }),
                now,
            );
        }
    }

    fn check_period(&self) -> Duration {
        self.config.check.or(self.policy.check).unwrap_or(DEFAULT_CHECK)
    }

    fn pull_period(&self) -> Duration {
        self.config.interval.or(self.policy.interval).unwrap_or(DEFAULT_INTERVAL)
    }

    /// Starts a pull or a check, if one is due.
    fn evaluate(&mut self, now: Instant) {
        let (pulls, converges) = (self.next_pull <= now, self.next_check <= now);
        let checks = converges || self.recheck.is_some_and(|due| due <= now);
        if !(pulls || checks) || self.is_busy(Lane::Playbooks) || self.is_doing(Work::Repairing) {
            return;
        }
        if self.writer().is_some() {
            return self.is_waiting = true;
        }
        if pulls {
            self.next_pull = now + jittered(self.pull_period());
        }
        if converges {
            self.next_check = now + jittered(self.check_period());
            self.sentry.rescan(now + POLL);
            self.sentry.reopen(now + POLL);
        }
        self.recheck.take_if(|_| checks);
        let [pulls, converges] = [pulls, converges].map(|writes| writes && !self.is_stopped);
        let checks = checks || self.outlook.lacks_check();
        let agenda = Agenda { pulls, checks, converges, is_enrolled: self.link.is_some() };
        self.start(if pulls { Work::Pulling } else { Work::Checking }, &Job::Review(agenda), now);
    }

    fn start(&mut self, work: Work, job: &Job, now: Instant) {
        match Running::start((self.config.child)(), job) {
            Ok(child) => self.children.push((work, child)),
            Err(error) => {
                self.take_reply(work, Err(format!("the agent cannot start its child: {error}")), now)
            }
        }
    }

    fn stop(mut self) {
        self.children
            .iter()
            .filter(|(work, _)| work.lane() != Lane::Ledger)
            .for_each(|(_, child)| child.interrupt());
        self.children.drain(..).for_each(|(_, child)| drop(child.finish()));
        self.reporter.stop();
    }
}
