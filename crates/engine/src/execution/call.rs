//! Sending a task's requests, or finding their answers among those observed ahead.

use std::collections::HashMap;
use std::io;
use std::rc::Rc;

use aplomb_project::playbook::Keyword;
use aplomb_protocol::{self as protocol, DiffSide, Digest, Outcome, Request};
use aplomb_pytext::split_lines;
use aplomb_template::{Error, Result, Value, dict};
use aplomb_transport::{Client, Content};

use super::{Effect, Execution, Mode, Reply};
use crate::actions::fetch::Download;
use crate::convert::{as_items, from_fields, number};
use crate::route::{self, Access, Delegate};
use crate::variables::{Learning, not_yet_known};
use crate::{Event, Status, ahead};

/// How a task's requests are carried out, apart from the module and its arguments.
pub struct Manner {
    pub access: Access,
    /// The fields of every request.
    pub template: Request,
    /// The environment holds a secret.
    pub secret: bool,
}

pub struct Call {
    pub request: Request,
    pub manner: Rc<Manner>,
    pub contents: Rc<[(Digest, Content)]>,
    pub download: Option<Download>,
    /// The request itself spells out a secret, so it is sent only when the task's turn has come.
    pub tells_secret: bool,
}

/// A call that is on its way, without the request.
struct Sent {
    contents: Rc<[(Digest, Content)]>,
    download: Option<Download>,
    /// Output after the last line end.
    unfinished_line: Vec<u8>,
}

type OnReply<'a, 'r> = dyn FnMut(&mut Execution<'r>, Reply) + 'a;

impl<'r> Execution<'r> {
    pub fn manner(&mut self) -> Result<Rc<Manner>> {
        if let Some(manner) = &self.manner {
            return Ok(manner.clone());
        }
        self.vars.read_item.set(false);
        let options = &self.flow.run.options;
        let access = route::access(&self.vars, self.flow.stage, Delegate::of(&self.vars)?.as_ref())?;
        let timeout =
            self.vars.keyword(Keyword::Timeout)?.map(|timeout| number(&timeout, "timeout")).transpose()?;
        let (environment, secret) = self.environment()?;
        let censored = self.is_censored();
        let template = Request {
            check: self.vars.flag(Keyword::CheckMode)?.unwrap_or(options.check),
            diff: self.vars.flag(Keyword::Diff)?.unwrap_or(options.diff) && !censored,
            secret: censored,
            detailed: self.task.register.is_some() || options.full_results,
            live_output: options.live_output && !censored,
            timeout: Some(timeout.map_or(options.settings.task_timeout, |seconds| seconds as u32))
                .filter(|s| *s > 0),
            environment,
            run_as: access.run_as.clone(),
            ..Request::default()
        };
        let manner = Rc::new(Manner { access, template, secret });
        self.manner = (!self.vars.read_item.get()).then(|| manner.clone());
        Ok(manner)
    }

    fn environment(&self) -> Result<(Vec<(String, String)>, bool)> {
        let (mut variables, mut secret) = (Vec::new(), false);
        for written in &self.task.context.environment {
            let rendered = match self.vars.resolve(written) {
                // A play's environment may be made of the facts that this task gathers.
                Err(error)
                    if matches!(self.task.action.module(), "gather_facts" | "setup")
                        && error.message().contains("ansible_") =>
                {
                    continue;
                }
                rendered => rendered?,
            };
            secret |= rendered.holds_secret();
            for mapping in as_items(&rendered)
                .iter()
                .filter(|mapping| !matches!(mapping, Value::Omit) && mapping.as_str() != Some(""))
            {
                let mapping =
                    mapping.as_dict().ok_or_else(|| Error::invalid("`environment` must be a mapping"))?;
                variables.extend(mapping.iter().map(|(name, value)| (name.to_string(), value.to_string())));
            }
        }
        Ok((variables, secret))
    }

    /// The owner of the facts that this task returns, if that is not its own host.
    pub fn facts_owner(&self) -> Result<Option<aplomb_project::HostId>> {
        if self.vars.flag(Keyword::DelegateFacts)? != Some(true) {
            return Ok(None);
        }
        let Some(delegate) = Delegate::of(&self.vars)? else { return Ok(None) };
        let stranger =
            || Error::invalid(format!("`delegate_facts` needs {} to be in the inventory", delegate.name));
        delegate.host.map(Some).ok_or_else(stranger)
    }

    pub(super) async fn send_one(&mut self, call: Call) -> Reply {
        let mut only = Reply::default();
        self.send(vec![call], &mut |_, reply| only = reply).await;
        only
    }

    /// Gives exactly one reply for each call, in order. All calls share a route.
    pub(super) async fn send(&mut self, calls: Vec<Call>, on_reply: &mut OnReply<'_, 'r>) {
        let (run, host) = (self.flow.run, self.host);
        let (mut requests, mut sent, mut manner) = (Vec::new(), Vec::new(), None);
        for call in calls {
            let route = &call.manner.access.route;
            let known = match self.mode {
                Mode::Scout(findings) => Some(findings.borrow_mut().consider(&run.host(host).window, &call)),
                // After one request that may write, what was observed for the next is suspect.
                Mode::Real { .. } if !requests.is_empty() => None,
                Mode::Real { .. } => {
                    run.host_mut(host).window.take(run.writes(), route, &call.request).map(Some)
                }
            };
            let mut waiting =
                Sent { contents: call.contents, download: call.download, unfinished_line: Vec::new() };
            match known {
                Some(outcome) => {
                    let reply = outcome.map_or_else(
                        || Reply::of_error(not_yet_known()),
                        |outcome| self.reply(outcome, &mut waiting),
                    );
                    on_reply(self, reply);
                }
                None => {
                    requests.push(call.request);
                    sent.push(waiting);
                    manner = Some(call.manner);
                }
            }
        }
        if let Some(manner) = manner {
            Box::pin(self.exchange(&manner, &requests, sent, on_reply)).await;
        }
    }

    async fn exchange(
        &mut self,
        manner: &Manner,
        requests: &[Request],
        sent: Vec<Sent>,
        on_reply: &mut OnReply<'_, 'r>,
    ) {
        let (run, host, route) = (self.flow.run, self.host, &manner.access.route);
        let findings = match self.mode {
            Mode::Real { rest, alone, .. } => ahead::scout(self, route, requests, rest, alone),
            Mode::Scout(_) => None,
        };
        let ahead = findings.as_ref().map(|findings| findings.requests()).unwrap_or_default();
        let mut receiver =
            Receiver { execution: self, sent, on_reply, index: None, answered: 0, writes: run.writes() };
        match run.links.exchange(route, requests, ahead, &mut receiver).await {
            Ok(answers) => {
                // They hold only if every write since the message left was this exchange's own.
                if let Some(findings) = findings {
                    run.host_mut(host).window.fill(receiver.writes, findings, answers);
                }
            }
            Err(error) => {
                if receiver.answered > 0 || requests.iter().any(|request| !request.check) {
                    run.note_write();
                }
                let mut fault = Error::invalid(error.message);
                fault = error.hint.into_iter().fold(fault, Error::with_hint);
                for _ in receiver.answered..requests.len() {
                    let reply = Reply { status: Status::Unreachable, ..Reply::of_error(fault.clone()) };
                    (receiver.on_reply)(receiver.execution, reply);
                }
            }
        }
    }

    fn reply(&self, mut outcome: Outcome, sent: &mut Sent) -> Reply {
        outcome.warnings.drain(..).for_each(|warning| self.warn(Error::invalid(warning)));
        let status = match outcome.status {
            protocol::Status::Ok => Status::Ok,
            protocol::Status::Failed => Status::Failed,
            protocol::Status::Skipped => Status::Skipped,
        };
        if status == Status::Skipped && !self.is_scout() {
            self.flow.run.not_compared.set(self.flow.run.not_compared.get() + 1);
        }
        let read =
            self.task.register.is_some() || self.flow.run.options.full_results || sent.download.is_some();
        if !read && status != Status::Failed {
            outcome.fields.retain(|name, _| name == "ansible_facts");
        }
        for diff in &mut outcome.diffs {
            if let DiffSide::Payload(digest) = diff.after {
                diff.after = sent.side(&digest);
            }
        }
        let Outcome { changed, fields, differences, diffs, .. } = outcome;
        let mut reply =
            Reply { status, changed, fields: from_fields(fields), differences, diffs, ..Reply::default() };
        for stream in ["stdout", "stderr"] {
            let lines = reply
                .fields
                .get(stream)
                .and_then(Value::as_str)
                .map(|text| split_lines(text).collect::<Value>());
            reply.fields.extend(lines.map(|lines| (format!("{stream}_lines").into(), lines)));
        }
        if let Some(Value::Dict(facts)) = reply.fields.get("ansible_facts") {
            match self.facts_owner() {
                Ok(owner) => {
                    reply.effect =
                        Some(Effect::Learn { how: Learning::Gathered, variables: facts.clone(), owner })
                }
                Err(error) => return Reply::of_error(error),
            }
        }
        match sent.download.take() {
            Some(download) => download
                .finish(self.flow.run, reply)
                .unwrap_or_else(|error| Reply::failed(dict! { "msg" => error.message() })),
            None => reply,
        }
    }
}

impl Sent {
    fn side(&self, digest: &Digest) -> DiffSide {
        match self.contents.iter().find(|(known, _)| known == digest).map(|(_, content)| content) {
            Some(Content::Bytes(bytes)) => DiffSide::of(bytes),
            Some(Content::File(path))
                if path.metadata().is_ok_and(|file| file.len() <= DiffSide::MAX_BYTES) =>
            {
                std::fs::read(path).map_or(DiffSide::Binary, |bytes| DiffSide::of(&bytes))
            }
            _ => DiffSide::TooLarge,
        }
    }
}

struct Receiver<'a, 'b, 'r> {
    execution: &'a mut Execution<'r>,
    sent: Vec<Sent>,
    on_reply: &'a mut OnReply<'b, 'r>,
    /// All the calls' content, made when the host first asks for any.
    index: Option<HashMap<Digest, Content>>,
    answered: usize,
    /// The run's count of writes when the message left, plus this exchange's own.
    writes: u64,
}

impl Receiver<'_, '_, '_> {
    fn show(&self, lines: &[u8]) {
        let run = self.execution.flow.run;
        if let Mode::Real { heading, .. } = self.execution.mode
            && !lines.is_empty()
        {
            let text = run.loader.masker().mask(&String::from_utf8_lossy(lines)).into_owned();
            run.emit(Event::Output { task: heading.clone(), host: run.name(self.execution.host), text });
        }
    }
}

impl Client for Receiver<'_, '_, '_> {
    fn content(&mut self, digest: &Digest) -> Option<Content> {
        let all = || self.sent.iter().flat_map(|sent| sent.contents.iter().cloned()).collect();
        self.index.get_or_insert_with(all).get(digest).cloned()
    }

    fn outcome(&mut self, index: usize, outcome: Outcome) {
        if outcome.wrote {
            self.execution.flow.run.note_write();
            self.writes += 1;
        }
        self.answered = index + 1;
        self.show(&self.sent[index].unfinished_line);
        let reply = self.execution.reply(outcome, &mut self.sent[index]);
        (self.on_reply)(self.execution, reply);
    }

    /// Only whole lines are shown, so that no secret is cut in two before it is masked.
    fn output(&mut self, index: usize, text: &[u8]) {
        let pending = &mut self.sent[index].unfinished_line;
        let Some(last) = text.iter().rposition(|byte| matches!(byte, b'\n' | b'\r')) else {
            return pending
                .extend(text.iter().take((DiffSide::MAX_BYTES as usize).saturating_sub(pending.len())));
        };
        let mut lines = std::mem::replace(pending, text[last + 1..].to_vec());
        lines.extend(&text[..=last]);
        self.show(&lines);
    }

    fn fetched(&mut self, index: usize, bytes: &[u8]) -> io::Result<()> {
        let download = self.sent[index].download.as_mut();
        download
            .ok_or_else(|| io::Error::other("the host sent a file that was not asked for"))
            .map(|download| download.write(bytes))
    }
}
