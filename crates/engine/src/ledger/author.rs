//! Describes the task behind a claim, and enters its results in the account.

use std::cell::RefMut;
use std::rc::Rc;

use aplomb_project::HostId;
use aplomb_project::playbook::{LoopSource, Task};
use aplomb_protocol::ledger::{Author, Owner, TaskKey, Ticket};
use aplomb_protocol::{Digest, Payload, Remark};
use aplomb_template::{Dict, Value};
use aplomb_transport::Content;

use super::account::halves;
use super::deeds::Done;
use super::{Claimed, Coverage, Ledgers, Note, NoteKind, downloads};
use crate::Status;
use crate::actions::is_command;
use crate::execution::{Call, Execution, Finished, Manner, Reply};
use crate::flow::Flow;

/// Ledgers store these, so the way that they are made must not change.
fn hash(text: &str) -> u64 {
    let digest = Digest::of(text.as_bytes());
    u64::from_le_bytes(std::array::from_fn(|at| digest.0[at]))
}

pub(super) fn key_of(task: &Task, item: Option<&Dict>) -> TaskKey {
    let items = task.looping.as_ref().map(|looping| match &looping.source {
        // A list that is spelled out changes whenever an item does.
        LoopSource::List(list) | LoopSource::Lookup(_, list) => list.as_str().unwrap_or("list"),
    });
    let args = Value::Dict(task.action.args.clone());
    let args = if args.holds_secret() { String::new() } else { args.to_string() };
    let by_text = hash(&format!("{}\n{args}\n{}", task.action.module(), items.unwrap_or_default()));
    let role = task.context.role.as_ref().map_or("", |role| role.short_name());
    let by_name = task.name.as_ref().map_or(by_text, |name| hash(&format!("{role}\n{name}")));
    TaskKey { by_name, by_text, item: item.map_or(0, item_key) }
}

/// An item that is a mapping stays the same item while its name does.
fn item_key(variables: &Dict) -> u64 {
    let Some((_, item)) = variables.first() else { return 0 };
    let named = item
        .as_dict()
        .and_then(|item| ["key", "dest", "path", "name"].iter().find_map(|name| item.get(*name)));
    let identity = named.unwrap_or(item);
    if identity.holds_secret() { 1 } else { hash(&identity.to_string()) }
}

impl<'r> Flow<'r> {
    pub(crate) fn coverage(&self, host: HostId) -> Option<RefMut<'r, Coverage>> {
        let ledgers = self.run.ledgers.as_ref()?;
        let playbook = self.stage.playbook.clone();
        let owner = || Owner {
            project: ledgers.options.run.project.clone(),
            playbook: self.stage.playbook.to_string(),
            host: self.run.name(host).to_string(),
        };
        Some(RefMut::map(ledgers.account.borrow_mut(), |account| {
            account
                .coverage
                .entry((playbook, self.run.name(host)))
                .or_insert_with(|| Coverage::new(owner(), host))
        }))
    }

    pub(crate) fn owner(&self, host: HostId) -> Rc<Owner> {
        self.coverage(host).map(|coverage| coverage.owner.clone()).unwrap_or_default()
    }

    /// The task without any item or content.
    pub(crate) fn author(&self, task: &Task, name: Option<&str>) -> Author {
        let role = task.context.role.as_ref().map(|role| role.name.to_string());
        let without_role = name.map(|name| {
            role.iter().find_map(|role| name.strip_prefix(role)?.strip_prefix(" : ")).unwrap_or(name)
        });
        let source = self.run.ledgers.iter().zip(&task.origin);
        let includes = task.context.includes.iter().map(|(include, item)| key_of(include, Some(item)));
        Author {
            task: without_role.or(task.name.as_deref()).unwrap_or(&task.action.name).to_owned(),
            role,
            source: source
                .map(|(ledgers, origin)| {
                    format!("{}:{}", ledgers.options.relative(&origin.file), origin.line)
                })
                .collect(),
            keys: includes.chain([key_of(task, None)]).collect(),
            ..Author::default()
        }
    }

    pub(crate) fn note(&self, task: &Task, author: &Rc<Author>, host: HostId, kind: NoteKind) {
        let (Some(ledgers), owner) = (&self.run.ledgers, self.owner(host)) else { return };
        let notes = &mut ledgers.account.borrow_mut().notes;
        let written_name = task.name.as_ref().map(ToString::to_string);
        notes.push(Note { owner, author: author.clone(), written_name, kind });
    }
}

impl Execution<'_> {
    fn ledgers(&self) -> Option<&Ledgers> {
        self.flow.run.ledgers.as_ref().filter(|_| !self.is_scout())
    }

    fn task_author(&self) -> &Rc<Author> {
        self.author.get_or_init(|| self.flow.author(self.task, self.heading_name()).into())
    }

    /// Whether the project vouches that this command changes nothing.
    pub(crate) fn is_probe(&self, manner: &Manner) -> bool {
        manner.check_mode == Some(false) || self.is_listed_probe()
    }

    pub(crate) fn is_listed_probe(&self) -> bool {
        let (Some(ledgers), Some(written)) = (&self.flow.run.ledgers, &self.task.name) else {
            return false;
        };
        let shown = self.vars.resolve(&written.clone().into()).unwrap_or_default().to_string();
        let role = self.task.context.role.as_ref().map(|role| role.name.as_str());
        ledgers.options.probes.iter().any(|probe| names_task(probe, role, [written, &shown]))
    }

    /// The author of the current item's call.
    pub(crate) fn sign(&self, call: &Call) -> Option<Rc<Author>> {
        let options = &self.ledgers()?.options;
        let mut author = Author::clone(self.task_author());
        author.keys.last_mut()?.item = item_key(&self.vars.item);
        author.secret = call.request.secret;
        author.content_from = call.source.as_ref().map(|path| {
            let ending = if matches!(call.request.payload, Payload::Tree(_)) { "/" } else { "" };
            options.relative(path) + ending
        });
        author.recipe =
            self.vars.trace.recipe(&self.task.action.args).or_else(|| downloads::recipe(&call.request));
        if options.keeps_renderings {
            self.keep_renderings(call, &author);
        }
        Some(author.into())
    }

    fn keep_renderings(&self, call: &Call, author: &Author) {
        let Some(mut account) = self.ledgers().map(|ledgers| ledgers.account.borrow_mut()) else { return };
        for (digest, content) in call.contents.iter() {
            if let Content::Bytes(bytes) = content {
                account.renderings.insert(digest.to_string(), bytes.clone());
            }
        }
        account
            .templates
            .extend(author.content_from.clone().filter(|_| self.task.action.module() == "template"));
    }

    pub(crate) fn ticket(&self, book: usize, call: &Call) -> Option<Box<Ticket>> {
        let (ledgers, author) = (self.ledgers()?, call.author.as_deref()?);
        if call.request.check || call.is_probe || ledgers.options.write_within.is_none() {
            return None;
        }
        let book = ledgers.account.borrow().books[book].clone();
        let owner = self.flow.owner(self.host);
        let notifies = call
            .topics
            .iter()
            .filter(|_| !call.manner.is_delegated)
            .map(|topic| self.flow.debt(&owner, author, topic));
        Some(Box::new(Ticket {
            notifies: notifies.collect(),
            owner: Owner::clone(&owner),
            author: book.key().author(author),
            namesakes: ledgers.namesakes(self.flow.run, call),
            overwrite: ledgers.options.overwrite,
            replaceable: [ledgers.options.shared.as_slice(), &book.cleared.borrow()].concat(),
            take_over: ledgers.options.take_over,
            named_paths: call.named_paths.clone(),
        }))
    }

    /// Enters the judged result of the current item.
    pub(crate) fn account_for_item(&self, reply: &mut Reply, ignored: bool) {
        let Some(ledgers) = self.ledgers() else { return };
        let module = self.task.action.module();
        if reply.signed.is_some()
            && reply.status != Status::Failed
            && !matches!(module, "setup" | "gather_facts")
        {
            let host = (is_command(module) && !reply.probed).then(|| self.flow.owner(self.host).host.clone());
            let mut account = ledgers.account.borrow_mut();
            account.compared += 1;
            account.compared_without_claims.extend(host);
        }
        let notes = if self.flow.run.compares() { self.notes(reply, ignored) } else { Vec::new() };
        let done =
            Done { task: self.task, host: self.host, vars: &self.vars, is_censored: &|| self.is_censored() };
        self.flow.list_result(done, reply, &notes);
        let held = reply.remarks.iter().any(|remark| matches!(remark, Remark::Held(_)));
        if reply.status != Status::Ok || held {
            let (key, item) =
                (self.task_author().keys.last().copied().unwrap_or_default(), item_key(&self.vars.item));
            self.flow
                .coverage(self.host)
                .iter_mut()
                .for_each(|coverage| coverage.passed.extend(halves(&key).map(|half| (half, item))));
        } else if let Some((book, machine, author)) = reply.signed.take() {
            let owner = self.flow.owner(self.host);
            let topics = ledgers.options.steward.as_ref().and_then(|_| self.item_topics().ok());
            let notifies: Box<[_]> =
                topics.iter().flatten().map(|topic| self.flow.debt(&owner, &author, topic)).collect();
            let account = &mut *ledgers.account.borrow_mut();
            let (author, notes_before) = (account.distinct_authors.share(author), account.notes.len());
            let first = account.claims.len();
            account.claims.extend(reply.claims.drain(..).map(|claim| Claimed {
                machine: machine.clone(),
                owner: owner.clone(),
                author: author.clone(),
                book,
                claim: account.distinct_claims.share(claim.into()),
                notifies: notifies.clone(),
                notes_before,
            }));
            let made = account.claims[first..].iter().filter(|_| !self.flow.run.compares());
            made.filter_map(|claimed| ledgers.options.opposition(&account.books[book], claimed))
                .for_each(|warning| self.flow.run.warn(warning));
        }
        for kind in notes {
            self.flow.note(self.task, self.task_author(), self.host, kind);
        }
    }

    fn notes(&self, reply: &Reply, ignored: bool) -> Vec<NoteKind> {
        let mut notes: Vec<NoteKind> = reply.remarks.iter().filter_map(note_of).collect();
        let message = || match self.is_censored() {
            true => "the result is hidden by no_log".to_owned(),
            false => {
                let said = reply.fields.get("msg").cloned().unwrap_or_default();
                crate::redact::value(self.flow.run.loader.masker(), &said).to_string()
            }
        };
        notes.extend(match reply.status {
            _ if !notes.is_empty() => None,
            Status::Unreachable => Some(NoteKind::Unreachable(message())),
            _ if reply.is_unknown() && only_passes_on(self.task) => None,
            _ if reply.is_unknown() => Some(NoteKind::Depends(message())),
            Status::Failed if !ignored && self.flow.run.host(self.host).rescues == 0 => {
                Some(NoteKind::Failed(message()))
            }
            _ if reply.probed => {
                Some(NoteKind::Probed { changed: reply.changed && !self.task.changed_when.is_empty() })
            }
            Status::Failed => Some(NoteKind::Caught(message())),
            _ => None,
        });
        notes
    }

    /// Enters that the task has gone through all its items. Not so if it could not tell what they are.
    pub(crate) fn account_for_task(&self, finished: &Finished, had_items: bool) {
        let Some(mut coverage) = self.ledgers().and_then(|_| self.flow.coverage(self.host)) else { return };
        let key = halves(&self.task_author().keys.last().copied().unwrap_or_default());
        coverage.done.extend(key.into_iter().filter(|_| had_items));
        if self.vars.trace.empty_glob.get()
            && finished.status != Status::Failed
            && !self.all_skipped_by_condition()
        {
            coverage.empty_globs.extend(key);
            self.flow.run.not_compared.update(|count| count + 1);
            drop(coverage);
            self.flow.note(self.task, self.task_author(), self.host, NoteKind::EmptyGlob);
        }
    }

    /// A task with no items has not looked at its condition.
    fn all_skipped_by_condition(&self) -> bool {
        self.vars.first_false(&self.task.context.when).is_ok_and(|failing| failing.is_some())
    }
}

/// Whether an entry of the project file means this task: by its name as written or as shown, with or without its role.
pub fn names_task(entry: &str, role: Option<&str>, names: [&str; 2]) -> bool {
    let without_role = role.and_then(|role| entry.strip_prefix(role)?.strip_prefix(" : "));
    names.contains(&entry) || without_role.is_some_and(|entry| names.contains(&entry))
}

/// The task manages nothing, and whatever uses its variables can tell that they are not known.
fn only_passes_on(task: &Task) -> bool {
    let is_literal = |name: &Value| !name.as_text().is_some_and(|name| name.is_template());
    let names_are_known = task.action.templated_args.is_empty() && task.action.args.keys().all(is_literal);
    task.action.module() == "debug" || (task.action.module() == "set_fact" && names_are_known)
}

fn note_of(remark: &Remark) -> Option<NoteKind> {
    Some(match remark.clone() {
        Remark::Action(what) => NoteKind::Action(what),
        Remark::UpdateAvailable { resource, version } => NoteKind::UpdateAvailable { resource, version },
        Remark::NotCompared(why) => NoteKind::NotCompared(why),
        Remark::CommandDue => NoteKind::CommandDue,
        Remark::Held(_) => return None,
    })
}
