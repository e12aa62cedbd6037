//! Agents, orders and rollouts, as the server has them.

use aplomb_api::{
    Agent, Delivery, Order, OrderState, Rollout, RolloutState, Stop, Verdict, WaveState, word_of,
};
use aplomb_engine::ledger::show_time;
use jiff::Timestamp;
use serde::Serialize;

use super::page::{counted, shortened};
use super::tally::{self, briefly, merged};
use super::{Page, Tone, console};

fn words(state: impl Serialize) -> String {
    word_of(state).replace('-', " ")
}

fn when(time: Timestamp) -> String {
    show_time(time.as_second())
}

fn write_table<const N: usize>(page: &mut Page, heads: [&str; N], rows: Vec<(Tone, [String; N])>) {
    let rows = [vec![(Tone::Faint, heads.map(str::to_owned))], rows].concat();
    let widths: [_; N] = std::array::from_fn(|at| rows.iter().map(|row| row.1[at].chars().count()).max());
    for (tone, cells) in &rows {
        let padded =
            cells.iter().zip(widths).map(|(cell, width)| format!("{cell:0$}  ", width.unwrap_or(0).min(80)));
        page.line(*tone, padded.collect::<String>().trim_end());
    }
}

pub fn write_agents(page: &mut Page, agents: &[Agent]) {
    let row = |agent: &Agent| {
        let (tone, state) = match (agent.revoked, agent.connected) {
            (Some(_), _) => (Tone::Faint, "revoked"),
            (_, true) => (Tone::Plain, "connected"),
            (_, false) => (Tone::Changed, "silent"),
        };
        let seen = agent.seen.map_or("never".to_owned(), when);
        (tone, [agent.host.clone(), state.to_owned(), seen, agent.version.clone().unwrap_or_default()])
    };
    match agents {
        [] => _ = page.line(Tone::Plain, "No agent is enrolled."),
        _ => write_table(page, ["HOST", "STATE", "LAST SEEN", "VERSION"], agents.iter().map(row).collect()),
    }
}

fn tone_of(state: OrderState) -> Tone {
    match state {
        OrderState::Waiting | OrderState::Running => Tone::Plain,
        OrderState::Done => Tone::Good,
        OrderState::Failed | OrderState::Refused => Tone::Bad,
        OrderState::Unknown | OrderState::Expired | OrderState::Cancelled => Tone::Changed,
    }
}

/// Oldest first, so that the latest is next to the prompt.
pub fn write_listing(page: &mut Page, stops: &[Stop], rollouts: &[Rollout], orders: &[Order]) {
    let orders = orders.iter().map(|order| {
        let tone = if order.count(|state| tone_of(state) == Tone::Bad) > 0 { Tone::Bad } else { Tone::Plain };
        let what = format!("{} on {}", order.action.describe(), order.targets);
        (order.created, tone, [order.id.clone(), order.made_by.clone(), what, order.tally()])
    });
    let rollouts = rollouts.iter().map(|rollout| {
        let tone = if rollout.cause.is_some() { Tone::Bad } else { Tone::Plain };
        let what = format!("rollout of {:.12} to {}", rollout.revision, size(rollout));
        (rollout.created, tone, [rollout.id.clone(), rollout.made_by.clone(), what, words(rollout.state)])
    });
    let mut rows: Vec<_> = orders.chain(rollouts).collect();
    rows.sort_by_key(|(created, ..)| *created);
    let rows = rows
        .into_iter()
        .map(|(created, tone, [id, by, what, state])| (tone, [id, when(created), by, what, state]));
    match rows.collect::<Vec<_>>() {
        rows if rows.is_empty() => _ = page.line(Tone::Plain, "There are no orders."),
        rows => write_table(page, ["ID", "TIME", "BY", "ORDER", "STATE"], rows),
    }
    stops.iter().for_each(|stop| _ = page.line(Tone::Bad, stop.describe()));
}

pub fn write_order(page: &mut Page, order: &Order) {
    let Order { id, action, targets, .. } = order;
    page.line(
        Tone::Heading,
        format_args!("Order {id}, {} on {targets}: {}.", action.describe(), order.tally()),
    );
}

pub fn write_deliveries(page: &mut Page, hosts: &[Delivery]) {
    let mut groups = merged(hosts.iter().map(|it| (&it.host, (it.state, it.verdict, &it.detail))));
    groups.sort_by_key(|(_, (state, verdict, _))| (*state, *verdict));
    for (names, (state, verdict, detail)) in groups {
        page.put(tone_of(state), format_args!("{:<10}", words(state))).put(Tone::Plain, names);
        if let Some(verdict) = verdict {
            let tone = if verdict == Verdict::Agrees { Tone::Good } else { Tone::Changed };
            page.put(Tone::Plain, ": ").put(tone, verdict.as_str());
        }
        page.end();
        if !detail.is_empty() {
            page.indent(10).line(Tone::Faint, detail);
        }
    }
}

/// Below the lines, on a terminal.
pub fn show_step(order: Option<&Order>) {
    if console::has_screen() {
        let line = order.map(|order| format!("{}: {}", order.action.kind(), order.tally()));
        console::set_status(&shortened(&line.unwrap_or_default(), console::columns().saturating_sub(3)));
    }
    console::flush();
}

fn size(rollout: &Rollout) -> String {
    counted(rollout.waves.iter().map(|wave| wave.size).sum(), "host")
}

/// What has been printed of a rollout.
#[derive(Default)]
pub struct Progress {
    waves: Vec<WaveState>,
    has_halted: bool,
}

impl Progress {
    pub fn show(&mut self, rollout: &Rollout) {
        tally::print(|page| {
            if self.waves.is_empty() {
                let (Rollout { id, revision, .. }, waves) = (rollout, counted(rollout.waves.len(), "wave"));
                page.line(
                    Tone::Heading,
                    format_args!("Rollout {id}: {revision:.12} to {} in {waves}", size(rollout)),
                );
                page.line(
                    Tone::Faint,
                    format_args!("It goes on if you leave. `aplomb order halt {id}` halts it."),
                );
                self.waves = vec![WaveState::Pending; rollout.waves.len()];
            }
            if let Some(cause) =
                rollout.cause.as_ref().filter(|_| !std::mem::replace(&mut self.has_halted, true))
            {
                page.line(Tone::Bad, format_args!("Halted: {cause}."));
                write_deliveries(page, &rollout.alarms);
            }
            self.write_waves(page, rollout);
        });
        show_step(rollout.step.as_ref());
    }

    fn write_waves(&mut self, page: &mut Page, rollout: &Rollout) {
        let waves = rollout.waves.iter().zip(&mut self.waves).enumerate();
        let mut moved: Vec<_> = waves
            .filter_map(|(at, (wave, known))| {
                (std::mem::replace(known, wave.state) != wave.state).then_some((at, wave))
            })
            .collect();
        if self.has_halted {
            moved.reverse();
        }
        for (at, wave) in moved {
            let tone = match wave.state {
                WaveState::Passed => Tone::Good,
                WaveState::NotRestored => Tone::Bad,
                WaveState::TakingBack | WaveState::Restored => Tone::Changed,
                _ => Tone::Plain,
            };
            let hosts =
                if wave.size > wave.hosts.len() { counted(wave.size, "host") } else { briefly(&wave.hosts) };
            page.put(Tone::Plain, format_args!("wave {} of {}  ", at + 1, rollout.waves.len()));
            page.put(tone, format_args!("{:<14}", words(wave.state))).line(Tone::Plain, hosts);
        }
    }
}

pub fn write_ending(page: &mut Page, rollout: &Rollout) {
    write_deliveries(page, &rollout.left);
    let untouched =
        rollout.waves.iter().filter(|wave| wave.state == WaveState::Pending).map(|wave| wave.size);
    let rest = Some(untouched.sum()).filter(|count| *count > 0);
    let rest = rest.map(|count| format!(" {} got nothing.", counted(count, "host"))).unwrap_or_default();
    match rollout.state {
        RolloutState::Landed => page.line(Tone::Good, format_args!("Landed on {}.", size(rollout))),
        RolloutState::Restored => {
            page.line(Tone::Changed, format_args!("Halted, and every change was taken back.{rest}"))
        }
        _ => page.line(Tone::Bad, format_args!("Halted, and not every change was taken back.{rest}")),
    };
}
