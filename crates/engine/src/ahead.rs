//! Observing ahead: one message answers the current task and many of those after it.
//!
//! A scout renders the following tasks with the variables known so far, and the host answers their requests
//! up to the first that would change something. An answer is used only if the real run later makes the very
//! same request and nothing was written anywhere in between. So a wrong guess costs time, never correctness.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use aplomb_project::HostId;
use aplomb_project::playbook::{Keyword, Node, Task, words};
use aplomb_protocol::{Digest, Outcome, Request};
use aplomb_transport::Target;
use futures_util::FutureExt;

use crate::Status;
use crate::actions::is_command;
use crate::execution::{Call, Effect, Execution, Mode};
use crate::flow::{Flow, Rest, is_run_once};
use crate::route::Route;
use crate::switch::Recorded;
use crate::variables::{Lead, Learned, Vars, gathers_facts, not_yet_known};

/// In tasks and loop items.
const FIRST_WINDOW: usize = 4096;
const SMALLEST_WINDOW: usize = 16;
/// While one window after another is cut short, as in a first run, it shrinks further.
const WINDOW_AMID_CHANGES: usize = 4;
/// The next window, as a multiple of what the last one was good for.
const GROWTH: usize = 8;

type Hasher = foldhash::fast::RandomState;

/// An outcome in a fraction of its size, since every host of a fleet holds hundreds.
struct Packed(Box<[u8]>);

impl Packed {
    fn of(outcome: &Outcome) -> Packed {
        Packed(postcard::to_stdvec(outcome).unwrap_or_default().into())
    }

    fn open(&self) -> Option<Outcome> {
        postcard::from_bytes(&self.0).ok()
    }
}

/// One host's answers to requests that it has not been given yet.
pub struct Window {
    answers: HashMap<Digest, VecDeque<Packed>, Hasher>,
    /// Tasks whose answers are all here, and which later tasks learn nothing from.
    settled: HashSet<*const Task, Hasher>,
    route: Option<Route>,
    /// The run's count of writes for which the answers hold.
    writes: u64,
    size: usize,
    used: usize,
}

impl Default for Window {
    fn default() -> Window {
        Window {
            answers: HashMap::default(),
            settled: HashSet::default(),
            route: None,
            writes: 0,
            size: FIRST_WINDOW,
            used: 0,
        }
    }
}

impl Window {
    fn expire(&mut self, writes: u64) {
        if self.writes != writes {
            if !self.answers.is_empty() {
                self.size = (self.used * 2).clamp(SMALLEST_WINDOW, FIRST_WINDOW);
            }
            *self = Window { writes, size: self.size, ..Window::default() };
        }
    }

    pub fn take(&mut self, writes: u64, route: &Route, request: &Request) -> Option<Outcome> {
        self.expire(writes);
        if self.answers.is_empty() || self.route.as_ref() != Some(route) {
            return None;
        }
        let key = key(request);
        let answers = self.answers.get_mut(&key)?;
        let answer = answers.pop_front();
        if answers.is_empty() {
            self.answers.remove(&key);
        }
        self.used += 1;
        answer?.open()
    }

    pub fn fill(&mut self, writes: u64, findings: Findings, answers: Vec<Outcome>) {
        self.expire(writes);
        if self.route.as_ref() != Some(&findings.route) {
            *self = Window { writes, size: self.size, route: Some(findings.route), ..Window::default() };
        }
        self.size = next_size(self.size, findings.keys.len(), answers.len());
        let answered = findings.settled.into_iter().filter(|(_, needed)| *needed <= answers.len());
        self.settled.extend(answered.map(|(task, _)| task));
        for (key, answer) in findings.keys.into_iter().zip(answers) {
            self.answers
                .entry(key)
                .or_insert_with(|| VecDeque::with_capacity(1))
                .push_back(Packed::of(&answer));
        }
    }
}

fn next_size(size: usize, asked: usize, answered: usize) -> usize {
    let least = if answered < asked { size / 2 } else { SMALLEST_WINDOW };
    (answered * GROWTH).clamp(least.clamp(WINDOW_AMID_CHANGES, SMALLEST_WINDOW), FIRST_WINDOW)
}

fn key(request: &Request) -> Digest {
    Digest::of(&postcard::to_stdvec(request).unwrap_or_default())
}

/// What a scout has found to ask.
pub struct Findings {
    route: Route,
    requests: Vec<Request>,
    keys: Vec<Digest>,
    /// Each with how many of the requests must be answered for it to be settled.
    settled: Vec<(*const Task, usize)>,
    /// Calls whose answer is in the window or has been asked for.
    covered: usize,
    /// A request was met that is sure to write, so nothing after it is worth asking.
    closed: bool,
    budget: usize,
    /// For a dead-man switch: every call, which is then taken to have changed something.
    recorded: Option<Vec<Recorded>>,
}

impl Findings {
    fn new(route: Route, budget: usize) -> Findings {
        let (requests, keys, settled) = Default::default();
        Findings { route, requests, keys, settled, covered: 0, closed: false, budget, recorded: None }
    }

    pub fn recording() -> Findings {
        let nowhere = Route { machine: "".into(), target: Target::Local, state_dir: None };
        Findings { recorded: Some(Vec::new()), ..Findings::new(nowhere, usize::MAX) }
    }

    pub fn is_recording(&self) -> bool {
        self.recorded.is_some()
    }

    pub fn into_recorded(self) -> Vec<Recorded> {
        self.recorded.unwrap_or_default()
    }

    pub fn requests(&self) -> &[Request] {
        &self.requests
    }

    pub fn stop(&mut self) {
        self.budget = 0;
    }

    /// Counts one task or item against the window, and says whether there was room.
    pub fn spend(&mut self) -> bool {
        self.budget.checked_sub(1).map(|left| self.budget = left).is_some()
    }

    fn ask(&mut self, key: Digest, request: &Request) {
        self.requests.push(request.clone());
        self.keys.push(key);
    }

    /// The call's outcome if it is known; otherwise notes its request, if that may go ahead.
    pub fn consider(&mut self, window: &Window, call: &Call) -> Option<Outcome> {
        if let Some(recorded) = &mut self.recorded {
            let (call, outcome) = Recorded::of(call)?;
            recorded.push(call);
            return Some(outcome);
        }
        if always_writes(&call.request) || call.download.is_some() {
            (self.budget, self.closed) = (0, true);
        }
        if self.closed || call.tells_secret || call.manner.access.route != self.route {
            return None;
        }
        self.covered += 1;
        let key = key(&call.request);
        let known = window
            .answers
            .get(&key)
            .and_then(VecDeque::front)
            .filter(|_| window.route.as_ref() == Some(&self.route));
        if known.is_none() {
            self.ask(key, &call.request);
        }
        known?.open()
    }
}

fn always_writes(request: &Request) -> bool {
    is_command(&request.module)
        && !request.check
        && !request.args.contains_key("creates")
        && !request.args.contains_key("removes")
}

/// Renders what follows the task that is about to make `calls`. With `inclusive` they are observed too.
pub fn scout(
    current: &Execution,
    calls: &[Call],
    inclusive: bool,
    rest: &Rest,
    alone: bool,
) -> Option<Findings> {
    let (flow, host, task, route) =
        (current.flow, current.host, current.task, &calls.first()?.manner.access.route);
    // Another host's command would discard the answers.
    let writes = calls.iter().any(|call| always_writes(&call.request) || call.download.is_some());
    let wasted = writes && (inclusive || !alone);
    if !flow.run.options.observe_ahead || wasted || calls.iter().any(|call| call.waits) {
        return None;
    }
    let (learned, budget) = {
        let mut state = flow.run.host_mut(host);
        state.window.expire(flow.run.writes());
        (state.learned.for_scout(), state.window.size)
    };
    let mut findings = Findings::new(route.clone(), budget);
    calls.iter().filter(|_| inclusive).for_each(|call| findings.ask(key(&call.request), &call.request));
    let mut scout = Scout { flow, host, learned, findings: findings.into() };
    scout.learned.await_result(task, not_yet_known());
    for rest in std::iter::successors(Some(rest), |rest| rest.outer) {
        let included = rest.included.iter().filter(|included| included.hosts.contains(&host));
        for nodes in [rest.nodes].into_iter().chain(included.map(|included| included.nodes.as_slice())) {
            if scout.is_done() {
                break;
            }
            scout.walk(nodes, true);
        }
    }
    Some(scout.findings.into_inner())
}

struct Scout<'r> {
    flow: Flow<'r>,
    host: HostId,
    /// The host's variables as they will probably be.
    learned: Learned,
    findings: RefCell<Findings>,
}

impl Scout<'_> {
    fn is_done(&self) -> bool {
        self.findings.borrow().budget == 0
    }

    /// Says whether all of `nodes` is settled. `lasting` tasks outlive this scout.
    fn walk(&mut self, nodes: &[Node], lasting: bool) -> bool {
        let mut settled = true;
        for node in nodes {
            if self.is_done() {
                return false;
            }
            settled &= match node {
                Node::Task(task) => self.visit(task, lasting),
                Node::Block(block) => self.walk(&block.body, lasting) & self.walk(&block.always, lasting),
                Node::Role(role, _) if self.flow.has_finished(self.host, role) => true,
                Node::Role(_, body) => self.walk(body, lasting),
                Node::Flush => self.pass_flush(),
            };
        }
        settled
    }

    /// A handler that is due will almost always write.
    fn pass_flush(&self) -> bool {
        if !self.flow.run.host(self.host).notified.is_empty() {
            self.findings.borrow_mut().stop();
        }
        true
    }

    fn visit(&mut self, task: &Arc<Task>, lasting: bool) -> bool {
        let (flow, host) = (self.flow, self.host);
        if flow.run.host(host).window.settled.contains(&Arc::as_ptr(task))
            || !flow.has_tags(task).unwrap_or(false)
        {
            return true;
        }
        self.findings.borrow_mut().spend();
        match task.action.module() {
            "meta"
                if words::free_form(&task.action.args)
                    .is_some_and(|what| what.as_str() == Some("flush_handlers")) =>
            {
                return self.pass_flush();
            }
            "meta" | "pause" | "add_host" | "group_by" => return self.stop_unless_skipped(task),
            _ if self.is_for_another_host(task) => {
                self.learned.await_result(task, not_yet_known());
                return false;
            }
            _ => {}
        }
        let covered = self.findings.borrow().covered;
        let execution = Execution::run(flow, task, host, self.learned.clone(), Mode::Scout(&self.findings));
        let Some(finished) = execution.now_or_never() else { return false };
        let asked = self.findings.borrow().covered > covered && !self.is_done();
        let mut settled = task.register.is_none() && !gathers_facts(task) && (asked || !finished.unknown);
        if finished.unknown || finished.status == Status::Failed {
            self.learned.await_result(task, not_yet_known());
        } else if let Some(name) = &task.register {
            self.learned.set(name.clone(), finished.result);
        }
        for effect in finished.effects {
            settled &= self.follow(task, effect);
        }
        if settled && lasting {
            let mut findings = self.findings.borrow_mut();
            let needed = findings.requests.len();
            findings.settled.push((Arc::as_ptr(task), needed));
        }
        settled
    }

    fn follow(&mut self, task: &Arc<Task>, effect: Effect) -> bool {
        match effect {
            Effect::Learn { how, variables, owner: None } => {
                self.learned.learn(how, &variables, self.flow.run.options.settings.merge_hashes);
                false
            }
            Effect::Learn { .. } => false,
            Effect::Include(inclusion) => {
                self.flow.read_inclusion(task, &inclusion).is_ok_and(|(nodes, _)| self.walk(&nodes, false))
            }
        }
    }

    fn variables<'a>(&'a self, task: &'a Task) -> Option<Vars<'a>> {
        let vars = Vars::in_play(
            self.flow.run,
            self.flow.stage,
            &task.context,
            Some((self.host, self.learned.clone())),
        );
        let mut vars = vars.ok()?;
        vars.lead = Lead::Scout;
        Some(vars)
    }

    fn stop_unless_skipped(&self, task: &Task) -> bool {
        let when = &task.context.when;
        if !self
            .variables(task)
            .is_some_and(|vars| vars.first_false(when).is_ok_and(|failing| failing.is_some()))
        {
            self.findings.borrow_mut().stop();
        }
        false
    }

    fn is_for_another_host(&self, task: &Task) -> bool {
        let may_be = task.context.values(Keyword::RunOnce).next().is_some();
        may_be
            && self.flow.stage.batch.borrow().first() != Some(&self.host)
            && self.variables(task).is_none_or(|vars| is_run_once(task, &vars).unwrap_or(true))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_window_shrinks_only_while_it_is_cut_short() {
        let cases = [
            ((4096, 138, 0), 16),
            ((16, 9, 0), 8),
            ((4, 2, 0), 4),
            ((4, 0, 0), 16),
            ((4, 4, 4), 32),
            ((4096, 4096, 4096), 4096),
        ];
        for ((size, asked, answered), expected) in cases {
            assert_eq!(super::next_size(size, asked, answered), expected, "{size} {asked} {answered}");
        }
    }
}
