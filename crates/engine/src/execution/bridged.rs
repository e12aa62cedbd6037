//! Runs one item of a task in the Python bridge, and makes a reply of its result.

use std::cell::RefCell;
use std::collections::HashMap;
use std::os::fd::AsFd;
use std::sync::Arc;

use aplomb_bridge::{Conversation, Kind, Turn};
use aplomb_protocol::{Diff, DiffSide, Remark};
use aplomb_template::{Dict, Error, Result, Value, dict};
use aplomb_transport::Target;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::relay::Relay;
use super::{Effect, Execution, Mode, Reply};
use crate::Status;
use crate::actions::bridged::Bridged;
use crate::route::{Delegate, Route};
use crate::variables::{Learning, not_yet_known};

/// Each is a Python process of some 20 MB.
const MAX_WORKERS: usize = 64;

/// What a run's bridged tasks share.
pub struct Bridging {
    workers: Semaphore,
    /// The Python that was discovered on each machine.
    pub(super) pythons: RefCell<HashMap<Route, String>>,
}

impl Default for Bridging {
    fn default() -> Bridging {
        Bridging { workers: Semaphore::new(MAX_WORKERS), pythons: RefCell::default() }
    }
}

impl Execution<'_> {
    pub async fn run_bridged(&mut self, task: &Bridged) -> Reply {
        let run = self.flow.run;
        if let Mode::Scout(findings) = self.mode {
            findings.borrow_mut().stop();
            return Reply::of_error(not_yet_known());
        }
        let _worker = run.bridging.workers.acquire().await;
        run.loader.bridge().note_use(Kind::Module, &task.full_name);
        run.note_write();
        let mut relay = Relay::new(task);
        let answer = Box::pin(self.converse(&mut relay)).await;
        run.note_write();
        let blame = |error: Error| error.context(format_args!("`{}`", task.name));
        let reply = relay.stop.take().unwrap_or_else(|| {
            let reply = answer.map_err(blame).and_then(|answer| self.bridged_reply(relay, answer));
            reply.unwrap_or_else(Reply::of_error)
        });
        Reply { bridged: true, ..reply }
    }

    async fn converse(&mut self, relay: &mut Relay<'_>) -> Result<Value> {
        let mut conversation = self.flow.run.loader.bridge().begin("action", self.job(relay.task)?)?;
        loop {
            let patience = Instant::now() + conversation.patience;
            if timeout_at(relay.deadline.unwrap_or(patience), speaks(&conversation)).await.is_err() {
                relay.stop = relay.stop.take().or_else(|| relay.timed_out());
                return Err(conversation.silent());
            }
            match conversation.listen()? {
                Turn::Done(answer) => return Ok(answer),
                Turn::Question(question) => conversation.answer(self.serve(relay, &question).await)?,
            }
        }
    }

    fn job(&self, task: &Bridged) -> Result<Dict> {
        let (access, request) = (&task.manner.access, &task.manner.template);
        let mut target = match &access.route.target {
            Target::Local => dict! { "connection" => "local", "remote_addr" => "127.0.0.1" },
            Target::Ssh(ssh) => dict! {
                "connection" => "ssh", "remote_addr" => ssh.host.as_str(), "port" => ssh.port.map(i64::from).map_or(Value::Omit, Value::from),
                "remote_user" => ssh.user.as_deref().map_or(Value::Omit, Value::from),
                "private_key_file" => ssh.private_key_file.as_deref().map_or(Value::Omit, Value::from),
            },
        };
        if matches!(&access.route.target, Target::Ssh(ssh) if ssh.container.is_some()) {
            target.insert("transport".into(), "community.proxmox.proxmox_pct_remote".into());
        }
        if let Some(run_as) = &access.run_as {
            let (user, method) = (run_as.user.as_str(), run_as.method.as_str());
            target.extend(dict! { "become" => true, "become_user" => user, "become_method" => method });
        }
        let text = |path: &std::path::Path| Value::from(&*path.to_string_lossy());
        Ok(dict! {
            "name" => task.name.as_str(), "full_name" => task.full_name.as_str(), "args" => task.args.clone(),
            "collections" => task.collections.clone(), "task" => self.heading_name().unwrap_or_default(),
            "host" => self.flow.run.name(self.host), "target" => target,
            "delegate" => Delegate::of(&self.vars)?.map(|delegate| Value::from(delegate.name)).unwrap_or_default(),
            "check" => request.check && !task.is_probe, "comparing" => self.flow.pretends() && !task.is_probe,
            // A plugin may work otherwise in diff mode, so only the user's wish turns it on.
            "diff" => request.diff && self.is_diff_asked(), "no_log" => request.secret,
            "async" => task.job.as_ref().map(|job| Value::from(dict! { "limit" => job.limit, "folder" => job.folder.as_str() })),
            "folder" => text(self.task.context.playbook_dir()),
            "search_path" => self.vars.search_path().into_iter().map(text).collect::<Value>(),
        })
    }

    fn bridged_reply(&self, relay: Relay, answer: Value) -> Result<Reply> {
        let answer = self.flow.run.loader.with_secrets_marked(answer);
        let part = |key: &str| answer.as_dict().and_then(|answer| answer.get(key)).unwrap_or(&Value::None);
        let mut fields = part("result").as_dict().cloned().unwrap_or_default();
        let mut flag = |key: &str| fields.shift_remove(key).map_or(Ok(false), |flag| flag.is_truthy());
        let (changed, status) =
            match (flag("changed")?, flag("unreachable")?, flag("failed")?, flag("skipped")?) {
                (changed, true, ..) => (changed, Status::Unreachable),
                (changed, _, true, _) => (changed, Status::Failed),
                (changed, .., true) => (changed, Status::Skipped),
                (changed, ..) => (changed, Status::Ok),
            };
        let has_secret = relay.task.args.values().any(Value::holds_secret);
        fields.extend((!relay.warnings.is_empty()).then(|| ("warnings".into(), relay.warnings.into())));
        let learned = match (fields.get("ansible_facts"), part("variables")) {
            (_, Value::Dict(set)) if !set.is_empty() => Some((Learning::Set, set)),
            (Some(Value::Dict(facts)), _) => Some((Learning::Gathered, facts)),
            _ => None,
        };
        let owner = self.facts_owner()?;
        let reply = Reply {
            effect: learned.map(|(how, variables)| Effect::Learn {
                how,
                variables: Arc::clone(variables),
                owner,
            }),
            diffs: part("diffs").as_items().iter().filter_map(|diff| to_diff(diff, has_secret)).collect(),
            is_message: part("is_message").is_truthy()?,
            status,
            changed,
            ..Reply::ok(fields)
        };
        Ok(self.compared(relay.task, reply, part("not_compared").as_str()))
    }

    fn is_held(&self, task: &Bridged) -> bool {
        let Some(ledgers) = &self.flow.run.ledgers else { return false };
        let book = ledgers
            .book_for(&task.manner.access.route)
            .map(|book| ledgers.account.borrow().books[book].clone());
        let mut holds = book.iter().flat_map(|book| &book.opened).flat_map(|opened| &opened.holds);
        holds.any(|hold| hold.resource.path().is_some_and(|path| task.named_paths().contains(&path)))
    }

    /// Says what a run in check mode has shown. `hindrance` is why the plugin was stopped.
    fn compared(&self, task: &Bridged, mut reply: Reply, hindrance: Option<&str>) -> Reply {
        let (run, pretends) = (self.flow.run, self.flow.pretends());
        let unchecked = reply.status == Status::Skipped && task.manner.template.check;
        let Some(why) = hindrance.or(unchecked.then_some("it has no check mode")) else {
            run.any_compared.set(true);
            reply.probed = pretends && reply.status == Status::Ok;
            let is_due = reply.changed && self.task.changed_when.is_empty() && !task.is_probe;
            if reply.probed && is_due && !self.is_held(task) {
                reply.remarks.push(Remark::CommandDue);
            }
            return reply;
        };
        run.not_compared.update(|count| count + 1);
        let remarks = vec![Remark::NotCompared(format!("`{}` runs in Python, and {why}", task.name))];
        Reply { remarks, ..if pretends { Reply::of_error(not_yet_known()) } else { reply } }
    }
}

/// Waits for a worker's turn without holding up other hosts. If that fails, the read that follows says why.
async fn speaks(conversation: &Conversation<'_>) {
    // SAFETY: the descriptor is borrowed, so it stays open and the same for as long as it is registered.
    if let Ok(socket) = unsafe { AsyncFd::register_with_interest(conversation.as_fd(), Interest::READABLE) } {
        socket.readable().await.ok();
    }
}

fn to_diff(diff: &Value, is_secret: bool) -> Option<Diff> {
    let [path, before, after] = diff.as_list()? else { return None };
    let side =
        |text: &Value| if is_secret { DiffSide::Secret } else { DiffSide::of(text.to_string().as_bytes()) };
    Some(Diff { path: path.to_string(), before: side(before), after: side(after) })
}
