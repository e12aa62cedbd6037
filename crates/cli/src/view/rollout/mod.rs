//! Views of a rollout: a line for each step, and on a terminal a board of waves, hosts and gates.

mod ending;
mod json;
mod live;

use std::cell::RefCell;
use std::time::{Duration, Instant};

use aplomb_engine::{Event, Status as TaskStatus};
use aplomb_fleet::guards::{Reading, Status};
use aplomb_fleet::plan::Plan;
use aplomb_fleet::rollout::{Alarm, Ending, Phase, Progress, Spectator};
use aplomb_template::Error;
use indexmap::IndexMap;

use super::page::counted;
use super::tally::{self, DataFlags, briefly};
use super::{Page, Tone, console, plan, print_warning};
use crate::exit::{self, Stop};

pub struct Board {
    output: DataFlags,
    verbose: bool,
    started: Instant,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    rows: Vec<Row>,
    gates: IndexMap<String, Gate>,
    /// The task that is running.
    task: String,
}

/// One wave.
struct Row {
    hosts: Vec<String>,
    phase: Phase,
    since: Instant,
    /// The phases that it has been through.
    times: Vec<(Phase, Duration)>,
}

/// As last read.
#[derive(Default, PartialEq)]
struct Gate {
    green: usize,
    /// By host. A gate on the controller has the empty name.
    red: Vec<String>,
}

impl Board {
    pub fn new(output: DataFlags, verbose: bool) -> Board {
        Board { output, verbose, started: Instant::now(), state: RefCell::default() }
    }

    pub fn show_plan(&self, plan: &Plan) {
        self.output
            .text(|page| _ = page.put(Tone::Plain, "plan: ").line(Tone::Heading, plan::headline(plan)));
    }

    pub fn conclude(&self, ending: &Ending, was_asked: bool) {
        console::reclaim();
        let rows = &self.state.borrow().rows;
        self.output.print(
            |page| ending::write(page, rows, ending, was_asked),
            || json::of_ending(rows, ending, self.started),
        );
    }

    /// Says what an early end leaves on the hosts.
    pub fn explain(&self, mut stop: Stop) -> Stop {
        let has_begun = self.state.borrow().rows.iter().any(|row| row.phase != Phase::Waiting);
        if has_begun {
            let rows = &self.state.borrow().rows;
            let drained: Vec<&String> =
                rows.iter().filter(|row| row.is_drained()).flat_map(|row| &row.hosts).collect();
            let drained = if drained.is_empty() {
                String::new()
            } else {
                format!(", and leaves {} drained", briefly(drained))
            };
            stop.error = stop.error.with_hint(format!(
                "the open wave takes itself back at its deadline{drained}; `aplomb rollout --resume` carries on, and --undo takes all back",
            ));
            stop.code = if stop.code == exit::INTERRUPTED { stop.code } else { exit::HALTED_NOT_RESTORED };
        }
        self.output.print(|_| (), || json::of_failure(&stop.error, has_begun));
        stop
    }

    fn enter(&self, wave: usize, phase: Phase) {
        let rows = &mut self.state.borrow_mut().rows;
        let count = rows.len();
        let Some(row) = rows.get_mut(wave).filter(|row| row.phase != phase) else { return };
        let is_new = row.times.iter().all(|(earlier, _)| *earlier != phase);
        row.times.push((row.phase, row.since.elapsed()));
        (row.phase, row.since) = (phase, Instant::now());
        let is_worth_a_line = matches!(phase, Phase::Landed | Phase::Undone) && is_new
            || !console::has_screen() && phase != Phase::Undone;
        if is_worth_a_line {
            self.output.text(|page| _ = row.write(page, wave, count).end());
        }
    }

    fn read_gates(&self, readings: &[Reading]) {
        let mut gates = IndexMap::<String, Gate>::new();
        for reading in readings {
            let gate = gates.entry(reading.guard.clone()).or_default();
            match reading.status() {
                Status::Pass => gate.green += 1,
                _ => gate.red.push(reading.host.clone().unwrap_or_default()),
            }
        }
        self.state.borrow_mut().gates = gates;
    }

    fn follow(&self, event: &Event) {
        match event {
            Event::Warning(warning) => print_warning(warning),
            Event::TaskStart { task, .. } => self.state.borrow_mut().task.clone_from(&task.name),
            Event::Result(report) if self.verbose && report.changed && report.status == TaskStatus::Ok => {
                self.output.text(|page| {
                    _ = page
                        .indent(2)
                        .line(Tone::Changed, format_args!("changed on {}: {}", report.host, report.task.name))
                });
            }
            _ => {}
        }
    }
}

impl Spectator for Board {
    fn see(&self, progress: Progress) {
        let is_urgent = !matches!(progress, Progress::Run(_));
        match progress {
            Progress::Waves { waves, landed } => {
                let row = |(number, hosts): (usize, &Vec<String>)| Row {
                    hosts: hosts.clone(),
                    phase: if number < landed { Phase::Landed } else { Phase::Waiting },
                    since: Instant::now(),
                    times: Vec::new(),
                };
                self.state.borrow_mut().rows = waves.iter().enumerate().map(row).collect();
            }
            Progress::Phase { wave, phase } => self.enter(wave, phase),
            Progress::Gates(readings) => self.read_gates(readings),
            Progress::Run(event) => self.follow(event),
            Progress::Warning(warning) => print_warning(warning),
            Progress::Halted { alarms } => self.output.text(|page| write_alarms(page, "Halting", alarms)),
            Progress::Awaiting { host, why } => {
                print_warning(&Error::invalid(format!(
                    "waiting for {host} to take the change back by itself: {why}"
                )));
            }
        }
        if is_urgent {
            if console::has_screen() && !self.output.is_json() {
                console::set_status(&live::draw(&self.state.borrow(), console::columns()));
            }
            console::flush();
        }
    }
}

impl Row {
    fn tone(&self) -> Tone {
        match self.phase {
            Phase::Waiting => Tone::Faint,
            Phase::Landed => Tone::Good,
            Phase::Undoing | Phase::Undone => Tone::Bad,
            _ => Tone::Changed,
        }
    }

    /// `before_wave` has begun for it, and `after_wave` has not ended since.
    fn is_drained(&self) -> bool {
        let mut past = self.times.iter().rev().map(|(phase, _)| *phase);
        let last = past.find(|phase| matches!(phase, Phase::Draining | Phase::Returning));
        self.phase == Phase::Draining || last == Some(Phase::Draining)
    }

    /// The phases in which something was done, with their times.
    fn busy_times(&self) -> impl Iterator<Item = &(Phase, Duration)> {
        self.times
            .iter()
            .filter(|(phase, _)| !matches!(phase, Phase::Waiting | Phase::Landed | Phase::Undone))
    }

    fn length(&self) -> Duration {
        self.busy_times().map(|(_, time)| *time).sum()
    }

    fn write<'p>(&self, page: &'p mut Page, number: usize, count: usize) -> &'p mut Page {
        page.put(Tone::Heading, format_args!("wave {}/{count}  ", number + 1));
        page.put(self.tone(), format_args!("{:9}  ", self.phase.as_str()))
            .put(Tone::Plain, briefly(&self.hosts));
        if self.phase == Phase::Landed && !self.times.is_empty() {
            page.put(Tone::Faint, format_args!("  in {}", seconds(self.length())));
        }
        page
    }
}

fn seconds(time: Duration) -> String {
    format!("{:.1} s", time.as_secs_f64())
}

fn waves_and_hosts(rows: &[Row]) -> String {
    format!(
        "{} in {}",
        counted(rows.iter().map(|row| row.hosts.len()).sum(), "host"),
        counted(rows.len(), "wave")
    )
}

/// Nothing, not even the heading, for none.
fn write_alarms(page: &mut Page, heading: &str, alarms: &[Alarm]) {
    let alike = tally::merged(
        alarms.iter().map(|one| (one.host.as_deref().unwrap_or_default(), (&one.what, &one.detail))),
    );
    for (position, (hosts, (what, detail))) in alike.into_iter().enumerate() {
        if position == 0 {
            page.line(Tone::Heading, heading);
        }
        page.indent(2).put(Tone::Bad, what);
        if !hosts.is_empty() {
            page.put(Tone::Plain, format_args!(" on {hosts}"));
        }
        let (first, rest) = detail.split_once('\n').unwrap_or((detail, ""));
        page.line(Tone::Plain, format_args!(": {first}")).block(6, Tone::Plain, rest);
    }
}
