//! While a run pretends: renders the handlers and revert tasks that a host would need to take it back.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use aplomb_project::HostId;
use aplomb_project::playbook::{Found, Keyword, Node, Play, Task, each_task};
use aplomb_protocol::switch::{Deed, Lifeline, Step, Topic};
use aplomb_protocol::{Digest, Outcome, Request};
use aplomb_template::{Error, ErrorKind, Text, Value};
use aplomb_transport::Content;
use futures_util::FutureExt;

use crate::Status;
use crate::actions::bridged;
use crate::ahead::Findings;
use crate::execution::{Call, Effect, Execution, Finished, Manner, Mode};
use crate::flow::Flow;
use crate::ledger::is_inert;
use crate::variables::{Lead, Learned, Vars, not_yet_known};

const HANDLER: &str = "the handler";
/// For one request.
const MAX_CONTENT_BYTES: u64 = 16 << 20;

pub(crate) struct Foresight {
    /// A list of tasks, and the folder that they are read in.
    pub revert: Option<(Value, PathBuf)>,
    pub hosts: RefCell<HashMap<HostId, Foreseen>>,
}

#[derive(Default)]
pub(crate) struct Foreseen {
    pub lifeline: Lifeline,
    /// The handlers that the change would notify.
    pub expected: Vec<String>,
    pub obstacles: Vec<String>,
    pub revert_obstacles: Vec<String>,
    /// The revert tasks as a play, if some are beyond the host.
    pub revert_play: Option<Play>,
    /// By whether their play changes the host, and whether they had no obstacle.
    revert_rank: Option<(bool, bool)>,
    /// Some task of the current play would change the host, or may.
    play_changes: bool,
    /// By position. Even a task that seems to change nothing may do so in the real run.
    pending: BTreeMap<usize, Pending>,
}

#[derive(Default)]
struct Pending {
    topics: Vec<Topic>,
    is_expected: bool,
}

/// A call that was rendered and not sent.
pub(crate) struct Recorded {
    request: Request,
    manner: Rc<Manner>,
    contents: Rc<[(Digest, Content)]>,
}

impl Recorded {
    /// With the outcome that stands in for the real one.
    pub fn of(call: &Call) -> Option<(Recorded, Outcome)> {
        let (secret, run_as) = (call.request.secret || call.tells_secret, None);
        let request = Request { secret, run_as, diff: false, live_output: false, ..call.request.clone() };
        let recorded = Recorded { request, manner: call.manner.clone(), contents: call.contents.clone() };
        call.download.is_none().then(|| (recorded, Outcome { changed: true, ..Outcome::default() }))
    }

    fn into_deed(self) -> Result<Deed, String> {
        let size: u64 = aplomb_protocol::tally::files(&self.request.payload).map(|(_, blob)| blob.size).sum();
        if size > MAX_CONTENT_BYTES {
            return Err(format!("it sends more than {} MiB", MAX_CONTENT_BYTES >> 20));
        }
        let read = |(digest, content): &(Digest, Content)| match content {
            Content::Bytes(bytes) => Ok((*digest, bytes.to_vec())),
            Content::File(path) => match std::fs::read(path) {
                Ok(bytes) => Ok((*digest, bytes)),
                Err(error) => Err(format!("{} cannot be read: {error}", path.display())),
            },
        };
        Ok(Deed {
            user: self.manner.access.run_as.as_ref().map(|run_as| run_as.user.clone()),
            contents: self.contents.iter().map(read).collect::<Result<_, _>>()?,
            request: self.request,
        })
    }
}

impl Flow<'_> {
    fn foreseen<T>(&self, host: HostId, work: impl FnOnce(&mut Foreseen) -> T) -> Option<T> {
        Some(work(self.run.foresight.get()?.hosts.borrow_mut().entry(host).or_default()))
    }

    fn topic(&self, host: HostId, name: &str) -> Topic {
        Topic::from(&self.debt(&self.owner(host), &Default::default(), name))
    }

    /// Notes what a task would notify if it changed something.
    pub(crate) fn foresee_topics(&self, host: HostId, topics: &[Text], may_change: bool) {
        if self.foreseen(host, |foreseen| foreseen.play_changes |= may_change).is_none() {
            return;
        }
        for name in topics {
            let (topic, handlers) = (self.topic(host, name), self.handlers_for(name, host));
            self.foreseen(host, |foreseen| {
                for position in handlers {
                    let pending = foreseen.pending.entry(position).or_default();
                    pending.is_expected |= may_change;
                    pending.topics.extend((!pending.topics.contains(&topic)).then(|| topic.clone()));
                }
            });
        }
    }

    /// `self` is a flow of handlers.
    pub(crate) fn foresee_handlers(&self, host: HostId) {
        let mut renderer = Renderer::new(*self, host, HANDLER);
        let mut from = 0;
        let next = |from: usize| {
            self.foreseen(host, |foreseen| foreseen.pending.extract_if(from.., |_, _| true).next()).flatten()
        };
        while let Some((position, Pending { topics, is_expected })) = next(from) {
            let handler = self.stage.handlers.borrow()[position].clone();
            renderer.is_expected = is_expected;
            renderer.visit(&handler);
            let (mut steps, obstacles) =
                (std::mem::take(&mut renderer.steps), std::mem::take(&mut renderer.obstacles));
            // One that its condition skips still answers what notified it.
            steps.extend((steps.is_empty()).then(Step::default));
            let name = renderer.name_of(&handler);
            self.foreseen(host, |foreseen| {
                if is_expected {
                    let runs = !obstacles.is_empty() || steps.iter().any(|step| !step.deeds.is_empty());
                    foreseen.expected.extend((runs && !foreseen.expected.contains(&name)).then_some(name));
                    foreseen.obstacles.extend(obstacles);
                }
                steps
                    .into_iter()
                    .for_each(|step| add_handler(&mut foreseen.lifeline.handlers, step, &topics));
            });
            from = position + 1;
        }
    }

    /// At the end of a play. Revert tasks take the variables and `become` of the play that suits them best.
    pub(crate) fn foresee_play_end(&self, host: HostId) {
        let Some(foresight) = self.run.foresight.get() else { return };
        if let Some((tasks, folder)) = &foresight.revert {
            let changes = self.foreseen(host, |foreseen| foreseen.play_changes) == Some(true);
            let mut renderer =
                Renderer { is_expected: changes, ..Renderer::new(*self, host, "the revert task") };
            let (variables, context) = (self.stage.static_variables(), &self.stage.play.context);
            let nodes = self.run.read_with(&variables, |reader| reader.loose_tasks(tasks, folder, context));
            match &nodes {
                Ok(nodes) => renderer.walk(nodes),
                Err(error) => {
                    let (name, why) = ("the revert tasks".to_owned(), self.run.masked(error).to_string());
                    renderer.obstacles.push(format!("{name} cannot be read: {why}"));
                    renderer.steps.push(Step { name, obstacle: Some(why), ..Step::default() });
                }
            }
            let rank = Some((changes, renderer.obstacles.is_empty()));
            self.foreseen(host, |foreseen| {
                if rank > foreseen.revert_rank {
                    let left = nodes.ok().filter(|_| !renderer.obstacles.is_empty());
                    foreseen.revert_play = left.map(|nodes| self.play_of(nodes));
                    (foreseen.lifeline.reverts, foreseen.revert_obstacles) =
                        (renderer.steps, renderer.obstacles);
                    foreseen.revert_rank = rank;
                }
            });
        }
        self.foresee_handlers(host);
        self.foreseen(host, |foreseen| (foreseen.pending, foreseen.play_changes) = Default::default());
    }

    /// The current play, with its variables and handlers, and with `nodes` as its only tasks.
    fn play_of(&self, nodes: Vec<Node>) -> Play {
        let found = Found {
            handlers: self.stage.handlers.borrow().iter().cloned().map(Node::Task).collect(),
            public_roles: self.stage.public_roles.borrow().clone(),
            ..Found::default()
        };
        let mut play = self.stage.play.clone();
        (play.sections, play.found) = ([Vec::new(), nodes, Vec::new()], found);
        play
    }
}

/// A handler that is flushed twice runs once, in its later place.
fn add_handler(handlers: &mut Vec<Step>, mut step: Step, topics: &[Topic]) {
    let is_same = |known: &Step| {
        let play = |topic: &Topic| (topic.playbook.clone(), topic.play.clone());
        (&known.source, &known.deeds) == (&step.source, &step.deeds)
            && known.listens.first().map(play) == topics.first().map(play)
    };
    let earlier = handlers.iter().position(is_same).map(|at| handlers.remove(at).listens);
    step.listens = [earlier.unwrap_or_default(), topics.to_vec()].concat();
    handlers.push(step);
}

struct Renderer<'r> {
    flow: Flow<'r>,
    host: HostId,
    kind: &'static str,
    learned: Learned,
    is_expected: bool,
    steps: Vec<Step>,
    obstacles: Vec<String>,
}

impl<'r> Renderer<'r> {
    fn new(flow: Flow<'r>, host: HostId, kind: &'static str) -> Renderer<'r> {
        let learned = flow.run.host(host).learned.clone();
        Renderer { flow, host, kind, learned, is_expected: false, steps: Vec::new(), obstacles: Vec::new() }
    }

    fn walk(&mut self, nodes: &[Node]) {
        for node in nodes {
            match node {
                Node::Task(task) => self.visit(task),
                Node::Block(block) => {
                    self.walk(&block.body);
                    if let Some(Node::Task(task)) = block.rescue.first() {
                        self.obstruct(task, "only the controller can tell when to rescue");
                    }
                    each_task(&block.rescue, &mut |task, _| self.list(task));
                    self.walk(&block.always);
                }
                Node::Role(_, body) => self.walk(body),
                Node::Flush => {}
            }
        }
    }

    fn vars<'a>(&'a self, task: &'a Task) -> Option<Vars<'a>> {
        let host = Some((self.host, self.learned.clone()));
        let mut vars = Vars::in_play(self.flow.run, self.flow.stage, &task.context, host).ok()?;
        vars.lead = Lead::Scout;
        Some(vars)
    }

    /// Whether the conditions are false whatever the task's result.
    fn never(&self, task: &Task, conditions: &[Value]) -> bool {
        self.vars(task)
            .is_some_and(|vars| vars.first_false(conditions).is_ok_and(|failing| failing.is_some()))
    }

    fn name_of(&self, task: &Task) -> String {
        let written = Value::from(task.name.clone().unwrap_or_else(|| task.action.name.clone()));
        let name = self.vars(task).and_then(|vars| vars.resolve(&written).ok()).unwrap_or(written);
        crate::redact::value(self.flow.run.loader.masker(), &name).to_string()
    }

    fn obstruct(&mut self, task: &Task, why: &str) {
        let source = self.flow.author(task, None).source;
        let sentence = format!("{} `{}` ({source}): {why}", self.kind, self.name_of(task));
        self.obstacles.push(self.flow.run.loader.masker().mask(&sentence).into_owned());
    }

    /// The host is told too, so that it does not take the task for done.
    fn leave_out(&mut self, task: &Task, why: &str) {
        self.obstruct(task, why);
        let (name, source) = (self.name_of(task), self.flow.author(task, None).source);
        let obstacle = Some(self.flow.run.loader.masker().mask(why).into_owned());
        self.steps.push(Step { name, source, obstacle, ..Step::default() });
    }

    /// A run that would change nothing has other results than the one that is to be taken back.
    fn may_be_skipped_wrongly(&self, task: &Task) -> bool {
        let is_result =
            |word: &str| self.learned.set.get(word).is_some_and(|value| value.as_dict().is_some());
        let reads_result = |condition: &str| {
            condition.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(is_result)
        };
        !self.is_expected && task.context.when.iter().filter_map(Value::as_str).any(reads_result)
    }

    fn visit(&mut self, task: &Arc<Task>) {
        let rendered = match self.refusal(task) {
            _ if task.action.module() == "meta" => return,
            Some(_) if self.never(task, &task.context.when) => return,
            Some(why) => Err(why.to_owned()),
            None => self.render(task),
        };
        let is_skipped = rendered.as_ref().is_ok_and(|(finished, _)| finished.status == Status::Skipped);
        let is_included = task.is_include() && rendered.is_ok();
        if !is_skipped && !is_included {
            self.list(task);
        }
        let why = format!("it needs the result of `{}`", self.name_of(task));
        if rendered.as_ref().is_ok_and(|(finished, deeds)| deeds.is_empty() && !finished.unknown) {
            let result = rendered.iter().map(|(finished, _)| finished.result.clone());
            task.register
                .iter()
                .zip(result)
                .for_each(|(name, result)| self.learned.set(name.clone(), result));
        } else {
            self.learned.await_result(task, Error::new(ErrorKind::Unknown, why));
        }
        match rendered {
            Ok((finished, _)) if finished.status == Status::Skipped && self.may_be_skipped_wrongly(task) => {
                self.leave_out(task, "its condition reads a result of the run");
            }
            Ok((finished, deeds)) => self.keep(task, finished, deeds),
            Err(why) => self.leave_out(task, &why),
        }
    }

    /// Enters a handler's task in the plan.
    fn list(&self, task: &Task) {
        if self.kind == HANDLER && !is_inert(task) {
            self.flow.list_untried(task, self.host, self.vars(task).as_ref(), !self.is_expected);
        }
    }

    fn refusal(&self, task: &Task) -> Option<&'static str> {
        let is_once =
            || self.vars(task).is_some_and(|vars| vars.flag(Keyword::RunOnce).ok() == Some(Some(true)));
        let is_bridged = || {
            !task.action.name.is_template()
                && matches!(bridged::choose(self.flow.run, &task.context, &task.action.name), Ok(None))
        };
        match task.action.module() {
            "pause" | "add_host" | "group_by" | "reboot" | "wait_for_connection" | "fetch" => {
                Some("the controller carries it out")
            }
            _ if is_bridged() => Some("it runs in the Python bridge"),
            _ if is_once() => Some("it runs once for all hosts"),
            _ => None,
        }
    }

    fn render(&self, task: &Task) -> Result<(Finished, Vec<Deed>), String> {
        let findings = RefCell::new(Findings::recording());
        let execution =
            Execution::run(self.flow, task, self.host, self.learned.clone(), Mode::Scout(&findings));
        let finished = execution.now_or_never().ok_or("the controller carries it out")?;
        if finished.unknown || finished.status == Status::Failed {
            let said = finished.result.as_dict().and_then(|result| result.get("msg")).map(Value::to_string);
            let is_hidden = self
                .vars(task)
                .is_none_or(|vars| vars.flag(Keyword::NoLog).ok().is_none_or(|flag| flag == Some(true)));
            let said = said.filter(|said| !is_hidden && !said.contains(not_yet_known().message()));
            return Err(said.unwrap_or_else(|| "it cannot be rendered before the run".to_owned()));
        }
        let own = self.flow.run.name(self.host);
        let deed = |recorded: Recorded| match &recorded.manner.access.machine {
            machine if *machine != own => Err(format!("it is delegated to {machine}")),
            _ => recorded.into_deed(),
        };
        Ok((finished, findings.into_inner().into_recorded().into_iter().map(deed).collect::<Result<_, _>>()?))
    }

    fn keep(&mut self, task: &Arc<Task>, finished: Finished, deeds: Vec<Deed>) {
        if !deeds.is_empty() {
            if !task.until.is_empty() || task.retries.is_some() {
                self.obstruct(task, "only the controller can try it again");
            }
            let notified = if self.never(task, &task.changed_when) { &[] } else { &finished.notify[..] };
            self.flow.foresee_topics(self.host, notified, self.is_expected);
            let ignores =
                self.vars(task).is_some_and(|vars| vars.flag(Keyword::IgnoreErrors).ok() == Some(Some(true)));
            self.steps.push(Step {
                name: self.name_of(task),
                source: self.flow.author(task, None).source,
                listens: Vec::new(),
                notifies: notified.iter().map(|name| self.flow.topic(self.host, name)).collect(),
                always_notifies: !task.changed_when.is_empty(),
                ignores_errors: ignores || self.never(task, &task.failed_when),
                deeds,
                obstacle: None,
            });
        }
        for effect in finished.effects {
            match effect {
                Effect::Learn { how, variables, owner: None } => {
                    self.learned.learn(how, &variables, self.flow.run.options.settings.merge_hashes);
                }
                Effect::Learn { .. } => {}
                Effect::Include(inclusion) => match self.flow.read_inclusion(task, &inclusion) {
                    Ok((nodes, _)) => self.walk(&nodes),
                    Err(error) => {
                        self.list(task);
                        self.leave_out(task, error.message());
                    }
                },
            }
        }
    }
}
