//! Applying: first all that can be refused, then layer by layer and wave by wave.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use aplomb_fleet::rollout::{Alarm, cut_into_waves};
use aplomb_project::project_file::RolloutRules;
use aplomb_template::{Error, Result, Text};

use super::{Planned, Planner, Proposal, Prospect, SavedPlan, Work};
use crate::process::Purpose;
use crate::state::Kept;
use crate::{Estate, Instance};

#[derive(Default)]
pub struct Wishes {
    pub saved: Option<SavedPlan>,
    pub allow_destroy: bool,
    pub allow_new_state: bool,
    pub rebuild: bool,
    /// Gates that need to be green only after the last wave.
    pub expect_red: Vec<String>,
}

pub enum Event<'a> {
    /// Before anything is written, and again for a stack whose plan had to wait.
    Planned(&'a Planned<'a>),
    Wave {
        stack: &'a str,
        number: usize,
        of: usize,
        instances: &'a [String],
    },
    Said(&'a Instance, &'a str),
    Kept(&'a Instance, &'a Kept),
    Recorded(&'a Instance, PathBuf),
}

/// Gives the named guards a time to turn green and a time to stay so, and returns those that do not.
pub type Gates<'a> = &'a dyn Fn(&[Text], Duration, Duration) -> Result<Vec<Alarm>>;

pub enum Fate {
    Unchanged,
    Applied,
    /// Its plan was not known when the saved one was made.
    Waiting,
    NotReached,
    Refused(Error),
    Failed(Error),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Applied,
    /// Nothing was written.
    Refused,
    Incomplete,
    Halted,
}

pub struct Ending<'e> {
    pub outcome: Outcome,
    pub stacks: Vec<(Planned<'e>, Fate)>,
    pub alarms: Vec<Alarm>,
}

struct Applier<'a, 'e> {
    planner: Planner<'e>,
    wishes: &'a Wishes,
    see: &'a (dyn Fn(Event) + Sync),
    ending: Ending<'e>,
    /// The instances for which a program was started that writes.
    touched: HashSet<&'e str>,
}

pub fn apply<'e>(
    estate: &'e Estate,
    selected: &[&'e Instance],
    wishes: &Wishes,
    gates: Gates,
    see: &(dyn Fn(Event) + Sync),
) -> Result<Ending<'e>> {
    let rollouts = &estate.file().stacks.rollouts;
    let named: Vec<&str> = rollouts.values().flat_map(|rules| &rules.gates).map(Text::as_str).collect();
    if let Some(name) = wishes.expect_red.iter().find(|name| !named.contains(&name.as_str())) {
        return Err(Error::invalid(format!("`{name}` is no gate of a stack")).suggesting(name, named));
    }
    let planner = Planner { estate, purpose: Purpose::Apply, rebuild: wishes.rebuild };
    let stacks = planner.all(selected).into_iter().map(|planned| (planned, Fate::NotReached)).collect();
    let ending = Ending { outcome: Outcome::Applied, stacks, alarms: Vec::new() };
    let mut applier = Applier { planner, wishes, see, ending, touched: HashSet::new() };
    applier.ending.stacks.iter().for_each(|(planned, _)| see(Event::Planned(planned)));
    let is_whole = applier.admit(gates)? && applier.go_through_layers(gates);
    let waits = applier.ending.stacks.iter().any(|(_, fate)| matches!(fate, Fate::Waiting));
    let outcome = match (is_whole, applier.touched.is_empty()) {
        (true, _) if waits => Outcome::Incomplete,
        (true, _) => Outcome::Applied,
        (false, true) => Outcome::Refused,
        (false, false) => Outcome::Halted,
    };
    Ok(Ending { outcome, ..applier.ending })
}

impl Fate {
    fn stops(&self) -> bool {
        matches!(self, Fate::Refused(_) | Fate::Failed(_))
    }
}

impl Wishes {
    fn objection(&self, planned: &Planned) -> Option<Fate> {
        let refused = |why: String, hint: String| Some(Fate::Refused(Error::invalid(why).with_hint(hint)));
        if let Prospect::Failed(error) = &planned.prospect {
            return Some(Fate::Failed(error.clone()));
        } else if self.saved.as_ref().is_some_and(|saved| !saved.covers(planned.instance)) {
            return Some(Fate::Waiting);
        } else if let Some(what) = self.saved.as_ref().and_then(|saved| saved.moved(planned)) {
            return Some(stale(&what));
        }
        let (proposal, name) = (planned.proposal()?, planned.instance.name());
        if let Some(loss) = proposal.loss.as_ref().filter(|_| !self.allow_new_state) {
            return refused(
                loss.clone(),
                format!("`aplomb stack restore {name}` puts it back; --allow-new-state goes on without it"),
            );
        }
        let doomed: Vec<String> =
            proposal.destructive().map(|it| format!("{} {}", it.action.as_str(), it.address)).collect();
        if doomed.is_empty() || self.allow_destroy {
            return None;
        }
        refused(format!("it would {}", doomed.join(", ")), "--allow-destroy consents to that".to_owned())
    }

    fn early_gates(&self, rules: &RolloutRules) -> Vec<Text> {
        rules
            .gates
            .iter()
            .filter(|gate| !self.expect_red.iter().any(|name| name == gate.as_str()))
            .cloned()
            .collect()
    }
}

fn without_snapshot(error: Error) -> Fate {
    Fate::Refused(error.context("no snapshot could be kept"))
}

fn stale(what: &str) -> Fate {
    Fate::Refused(
        Error::invalid(format!("{what} has changed since the plan was made")).with_hint("plan again"),
    )
}

impl<'e> Applier<'_, 'e> {
    fn rules(&self, stack: &str) -> Option<&'e RolloutRules> {
        self.planner.estate.file().stacks.rollouts.get(stack)
    }

    /// Whether nothing speaks against starting.
    fn admit(&mut self, gates: Gates) -> Result<bool> {
        for (planned, fate) in &mut self.ending.stacks {
            *fate = self.wishes.objection(planned).unwrap_or(Fate::NotReached);
        }
        if self.ending.stacks.iter().any(|(_, fate)| fate.stops()) {
            return Ok(false);
        }
        let (due, mut names): (Vec<usize>, _) =
            ((0..self.ending.stacks.len()).filter(|at| self.is_due(*at)).collect(), Vec::new());
        for members in due.chunk_by(|a, b| self.instance(*a).entry.stack == self.instance(*b).entry.stack) {
            if let Some(rules) = self.rules(&self.instance(members[0]).entry.stack) {
                self.waves(members, rules)?;
                names.extend(self.wishes.early_gates(rules));
            }
        }
        names.sort_by(|a, b| a.as_str().cmp(b));
        names.dedup();
        Ok(self.pass(gates, &names, Duration::ZERO, Duration::ZERO))
    }

    fn pass(&mut self, gates: Gates, names: &[Text], settle: Duration, soak: Duration) -> bool {
        if !names.is_empty() {
            let unread = |error: Error| vec![Alarm::new("the gates", None, error.message())];
            self.ending.alarms = gates(names, settle, soak).unwrap_or_else(unread);
        }
        self.ending.alarms.is_empty() && !self.planner.estate.is_interrupted()
    }

    fn instance(&self, at: usize) -> &'e Instance {
        self.ending.stacks[at].0.instance
    }

    /// What it needs may have changed what it reads, by an output or by a data source.
    fn follows_a_change(&self, instance: &Instance) -> bool {
        self.wishes.saved.is_none()
            && instance.entry.needs.iter().any(|need| self.touched.contains(need.on.as_str()))
    }

    fn is_due(&self, at: usize) -> bool {
        let (planned, fate) = &self.ending.stacks[at];
        let has_work = |it: &Proposal| !it.is_empty() || it.loss.is_some();
        matches!(fate, Fate::NotReached)
            && (planned.proposal().is_none_or(has_work) || self.follows_a_change(planned.instance))
    }

    fn go_through_layers(&mut self, gates: Gates) -> bool {
        let all: Vec<(usize, &Instance)> =
            (0..self.ending.stacks.len()).map(|at| (at, self.instance(at))).collect();
        for layer in all.chunk_by(|a, b| a.1.entry.layer == b.1.entry.layer) {
            let (due, idle): (Vec<_>, Vec<_>) = layer.iter().partition(|(at, _)| self.is_due(*at));
            if !idle.into_iter().all(|(at, _)| self.leave_unchanged(at)) {
                return false;
            }
            let (alone, instanced): (Vec<_>, Vec<_>) =
                due.into_iter().partition(|(_, it)| it.entry.instance.is_none());
            let positions =
                |members: &[(usize, &Instance)]| members.iter().map(|(at, _)| *at).collect::<Vec<_>>();
            let mut stacks = instanced.chunk_by(|a, b| a.1.entry.stack == b.1.entry.stack);
            if !self.apply_together(&positions(&alone))
                || !stacks.all(|members| self.roll_out(&positions(members), gates))
            {
                return false;
            }
        }
        true
    }

    fn leave_unchanged(&mut self, at: usize) -> bool {
        let (instance, see) = (self.instance(at), self.see);
        let fate = &mut self.ending.stacks[at].1;
        if matches!(fate, Fate::NotReached) {
            let kept = instance.keep_snapshot_if_new();
            kept.iter().flatten().for_each(|kept| see(Event::Kept(instance, kept)));
            *fate = kept.map_or_else(without_snapshot, |_| Fate::Unchanged);
        }
        !fate.stops()
    }

    fn waves(&self, members: &[usize], rules: &RolloutRules) -> Result<Vec<Vec<String>>> {
        let stack = &self.instance(members[0]).entry.stack;
        let matching = |key: &str, pattern: &Text| {
            let all = self.planner.estate.instances.iter().filter(|it| it.entry.stack == *stack);
            let all = all.filter_map(|it| it.entry.instance.clone());
            let found: HashSet<String> =
                all.filter(|name| aplomb_pytext::wildcard::matches(pattern, name)).collect();
            let error =
                || Error::invalid(format!("`{pattern}` in `rollout.{key}` names no instance of `{stack}`"));
            Some(found).filter(|found| !found.is_empty()).ok_or_else(|| error().at(pattern.origin()))
        };
        let names = members.iter().filter_map(|at| self.instance(*at).entry.instance.as_deref());
        cut_into_waves(names.collect(), rules, matching)
    }

    /// `members` are the instances of one stack that are due.
    fn roll_out(&mut self, members: &[usize], gates: Gates) -> bool {
        let stack = &self.instance(members[0]).entry.stack;
        let Some(rules) = self.rules(stack) else { return self.apply_together(members) };
        let waves = match self.waves(members, rules) {
            Ok(waves) => waves,
            Err(error) => {
                self.ending.stacks[members[0]].1 = Fate::Refused(error);
                return false;
            }
        };
        let positions: HashMap<_, usize> =
            members.iter().map(|at| (self.instance(*at).entry.instance.as_ref(), *at)).collect();
        waves.iter().zip(1..).all(|(instances, number)| {
            (self.see)(Event::Wave { stack, number, of: waves.len(), instances });
            let names =
                if number == waves.len() { rules.gates.clone() } else { self.wishes.early_gates(rules) };
            let wave: Vec<usize> = instances.iter().map(|name| positions[&Some(name)]).collect();
            self.apply_together(&wave) && self.pass(gates, &names, rules.settle, rules.soak)
        })
    }

    /// Whether all of them went well.
    fn apply_together(&mut self, members: &[usize]) -> bool {
        let estate = self.planner.estate;
        if !self.touched.is_empty() || members.iter().any(|at| self.ending.stacks[*at].0.proposal().is_none())
        {
            let renewed = estate.each(members, |at| self.plan_anew(&self.ending.stacks[*at].0));
            members.iter().zip(renewed).for_each(|(at, renewed)| self.ending.stacks[*at] = renewed);
        }
        if estate.is_interrupted() || members.iter().any(|at| self.ending.stacks[*at].1.stops()) {
            return false;
        }
        let fates = estate.each(members, |at| self.carry_out(&self.ending.stacks[*at].0));
        for (at, fate) in members.iter().zip(fates) {
            if matches!(fate, Fate::Applied | Fate::Failed(_)) {
                self.touched.insert(self.instance(*at).name());
            }
            self.ending.stacks[*at].1 = fate;
        }
        !members.iter().any(|at| self.ending.stacks[*at].1.stops())
    }

    /// Time has passed since the first plan, and other stacks have been applied.
    fn plan_anew(&self, first: &Planned<'e>) -> (Planned<'e>, Fate) {
        let planned = self.planner.one(first.instance, &HashMap::new());
        let moved =
            planned.proposal().zip(first.proposal()).map(|(now, first)| now.basis.moved(&first.basis));
        let may_move = moved.is_none() || self.follows_a_change(first.instance);
        if may_move && moved != Some(None) {
            (self.see)(Event::Planned(&planned));
        }
        let objection = match (&planned.prospect, moved.flatten()) {
            (Prospect::Waiting(why), _) => Some(Fate::Refused(Error::invalid(why))),
            (_, Some(what)) if !may_move => Some(stale(&what)),
            _ => self.wishes.objection(&planned),
        };
        (planned, objection.unwrap_or(Fate::NotReached))
    }

    fn carry_out(&self, planned: &Planned) -> Fate {
        let instance = planned.instance;
        let Some(proposal) = planned.proposal().filter(|it| !it.is_empty() || it.loss.is_some()) else {
            return Fate::Unchanged;
        };
        let hear = |line: &str| (self.see)(Event::Said(instance, line));
        let keep = || {
            let state = instance.state_anew(Purpose::Apply)?;
            let kept = state.map(|state| instance.keep_snapshot(&state)).transpose()?;
            kept.iter().for_each(|kept| (self.see)(Event::Kept(instance, kept)));
            Ok(())
        };
        let result = match &proposal.work {
            Work::Build(packer, ingredients) => packer
                .build(ingredients.clone(), self.wishes.rebuild, &hear)
                .map(|()| (self.see)(Event::Recorded(instance, instance.build_record_file()))),
            Work::Apply(tofu) => {
                if let Err(error) =
                    crate::stored::make_private_folder(&instance.snapshot_folder()).and_then(|()| keep())
                {
                    return without_snapshot(error);
                }
                // Also after a failure, which leaves new objects in the state.
                let (applied, kept) = (tofu.apply(&hear), keep());
                applied.and(kept.map_err(|error: Error| {
                    error.context("it was applied, but its new state has no snapshot")
                }))
            }
        };
        result.map_or_else(Fate::Failed, |()| Fate::Applied)
    }
}
