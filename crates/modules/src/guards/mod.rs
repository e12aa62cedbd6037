//! The host's side of guards. A kind looks at its targets as they are now, and says what it saw of each.

mod command;
mod dns;
mod files;
mod glob;
mod network;
mod restic;
#[cfg(test)]
mod tests;
mod unit;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use aplomb_protocol::guard::{Check, Observation, PROBE_GRACE, PROBES_AT_ONCE, Probe, Seen};
use aplomb_pytext::show_duration as show;

use crate::{Controller, Failure, Host};

const TICK: Duration = Duration::from_millis(200);
/// For compiling regular expressions.
const STACK_BYTES: usize = 8 << 20;
/// How far a time may lie ahead of the clock and still be believed.
const CLOCK_SLACK_SECONDS: i64 = 300;

/// What each probe saw. They run side by side, each on a thread that is left behind if it gets stuck.
pub fn observe(probes: &[Probe], controller: &mut dyn Controller) -> Vec<Vec<Observation>> {
    let bystander = Bystander::default();
    let mut all = Vec::new();
    for probes in probes.chunks(PROBES_AT_ONCE) {
        let running: Vec<_> = probes.iter().map(|probe| start(probe.clone(), bystander.clone())).collect();
        let started = Instant::now();
        for (probe, running) in probes.iter().zip(running) {
            let tick = || {
                controller.keep_alive();
                bystander.0.store(controller.is_gone(), Ordering::Relaxed);
            };
            all.push(running.map_or_else(
                |error| vec![Seen::Unreadable(format!("cannot be examined: {error}")).at(subject(probe))],
                |running| wait(probe, &running, started, tick),
            ));
        }
    }
    all
}

fn start(probe: Probe, mut bystander: Bystander) -> io::Result<Receiver<Vec<Observation>>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        // A host of its own has neither a cache nor anything pretended.
        let mut host = Host::until(&mut bystander, Instant::now() + probe.timeout);
        let mut observations = look(&probe, &mut host);
        if host.time_left().is_zero() {
            // What went wrong at the deadline went wrong because of it, but for what files were seen to hold.
            let is_of_files = matches!(probe.check, Check::Files(_));
            observations.retain(|it| is_of_files && !matches!(it.seen, Seen::Unreadable(_)));
            observations.push(timed_out(&probe));
        }
        sender.send(observations)
    })?;
    Ok(receiver)
}

fn wait(
    probe: &Probe,
    running: &Receiver<Vec<Observation>>,
    started: Instant,
    mut tick: impl FnMut(),
) -> Vec<Observation> {
    loop {
        tick();
        let left = (probe.timeout + PROBE_GRACE).saturating_sub(started.elapsed());
        return match running.recv_timeout(left.min(TICK)) {
            Ok(observations) => observations,
            Err(RecvTimeoutError::Timeout) if !left.is_zero() => continue,
            Err(RecvTimeoutError::Timeout) => vec![timed_out(probe)],
            Err(RecvTimeoutError::Disconnected) => {
                vec![
                    Seen::Unreadable("crashed its check, which is a fault in Aplomb".into())
                        .at(subject(probe)),
                ]
            }
        };
    }
}

fn look(probe: &Probe, host: &mut Host) -> Vec<Observation> {
    let folder = probe.folder.as_deref();
    let seen = match &probe.check {
        Check::Files(files) => match files::observe(files, folder, host) {
            Ok(observations) => return observations,
            Err(failure) => Err(failure),
        },
        Check::Restic(restic) => match restic::observe(restic, folder, host) {
            Ok(observations) => return observations,
            Err(seen) => Ok(seen),
        },
        Check::Http(http) => network::http(http, host),
        Check::Tcp(address) => network::tcp(address, host),
        Check::Dns(dns) => dns::observe(dns, host),
        Check::Unit { name, fresh } => unit::observe(name, *fresh, host),
        Check::Shell(line) => command::shell(line, folder, host),
        Check::Program(words) => command::program(words, folder, host),
    };
    let unreadable = |failure: Failure| Seen::Unreadable(format!("cannot be examined: {}", failure.message));
    vec![seen.unwrap_or_else(unreadable).at(subject(probe))]
}

fn subject(probe: &Probe) -> String {
    match &probe.check {
        Check::Files(files) => files.patterns.join(", "),
        Check::Http(http) => crate::http::masked(&http.url),
        Check::Tcp(port) if port.parse::<u16>().is_ok() => format!("Port {port}"),
        Check::Tcp(address) => address.clone(),
        Check::Dns(dns) => dns.name.clone(),
        Check::Unit { name, .. } => crate::host::units::full_name(name),
        Check::Restic(restic) => format!("The repository {}", restic::shown(&restic.repository)),
        Check::Shell(_) | Check::Program(_) => "The command".to_owned(),
    }
}

fn timed_out(probe: &Probe) -> Observation {
    Seen::TimedOut(format!("took longer than the timeout of {}", show(probe.timeout))).at(subject(probe))
}

/// Whether what `happened` at a time, in seconds since 1970, is at most `limit` ago.
fn freshness(happened: &str, time: i64, limit: Duration) -> Seen {
    let age = jiff::Timestamp::now().as_second().saturating_sub(time);
    match Duration::from_secs(age.unsigned_abs()) {
        // It would stay fresh until then.
        ahead if age < -CLOCK_SLACK_SECONDS => {
            Seen::Unreadable(format!("{happened} {} in the future", show(ahead)))
        }
        ago if age > 0 && ago > limit => {
            Seen::Violates(format!("{happened} {} ago, and the limit is {}", show(ago), show(limit)))
        }
        _ => Seen::Holds,
    }
}

/// The system's words without its number.
fn cause(error: &io::Error) -> String {
    let words = error.to_string();
    words.split(" (os error").next().unwrap_or(&words).to_owned()
}

/// The controller as a probe's thread sees it: only whether it is gone.
#[derive(Clone, Default)]
struct Bystander(Arc<AtomicBool>);

impl Controller for Bystander {
    fn is_gone(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
