//! Does on the host what an action plugin asks of its connection.

use std::io::BufReader;
use std::path::PathBuf;
use std::time::Duration;

use aplomb_bridge::Question;
use aplomb_modules::Failure;
use aplomb_protocol::{Fields, Payload, Remark, SourceFile, fields};
use aplomb_template::{Dict, Error, Result, Scope, Value, dict};
use aplomb_transport::{Content, Target};
use tokio::time::Instant;

use super::{Call, Execution, Mode, Reply};
use crate::actions::bridged::Bridged;
use crate::convert::from_fields;
use crate::route::Delegate;
use crate::sources::{hash, unreadable};
use crate::{Event, Status};

pub struct Relay<'t> {
    pub task: &'t Bridged,
    pub deadline: Option<Instant>,
    /// The task's result, whatever the plugin makes of the exception that it got.
    pub stop: Option<Reply>,
    pub warnings: Vec<Value>,
}

impl Relay<'_> {
    pub fn new(task: &Bridged) -> Relay<'_> {
        let deadline =
            task.manner.template.timeout.map(|limit| Instant::now() + Duration::from_secs(limit.into()));
        Relay { task, deadline, stop: None, warnings: Vec::new() }
    }

    pub fn timed_out(&self) -> Option<Reply> {
        self.deadline.filter(|deadline| *deadline <= Instant::now())?;
        let Failure { message, fields, .. } = Failure::timed_out(self.task.manner.template.timeout?);
        let mut fields = from_fields(*fields);
        fields.insert("msg".into(), message.into());
        Some(Reply::failed(fields))
    }

    fn call(&self, module: &str, args: Fields) -> Call {
        let mut call = Call::new(module, self.task.manner.clone());
        let request = &mut call.request;
        // Check mode is the module's business, and it has to run to see to it.
        (request.check, request.pretend, request.diff, request.live_output) = (false, false, false, false);
        request.secret |= self.task.manner.secret || self.task.args.values().any(Value::holds_secret);
        request.timeout =
            self.deadline.map(|deadline| deadline.duration_since(Instant::now()).as_secs() as u32 + 1);
        (request.args, request.detailed, call.is_relayed) = (args, true, true);
        call
    }

    fn command(&self, line: String, stdin: Option<&str>) -> Call {
        let args = fields! { "cmd" => line, "stdin" => stdin, "stdin_add_newline" => false, "strip_empty_ends" => false };
        self.call("shell", args)
    }

    fn upload(&self, from: PathBuf, to: String) -> Result<Call> {
        let blob = std::fs::File::open(&from)
            .and_then(|file| hash(BufReader::new(file)))
            .map_err(unreadable(&from))?;
        let mut call = self.call("copy", fields! { "dest" => to });
        call.request.payload = Payload::File(SourceFile { name: None, blob, mode: None });
        call.contents = [(blob.digest, Content::File(from))].into();
        Ok(call)
    }
}

impl Execution<'_> {
    pub(super) async fn serve(&mut self, relay: &mut Relay<'_>, question: &Question) -> Result<Value> {
        let (run, first) = (self.flow.run, question.detail(0));
        let call = match question.name.as_str() {
            "run" => {
                let mut call = relay.command(first.to_string(), question.detail(1).as_str());
                self.endorse(&mut call, !relay.task.manner.template.check);
                call.named_paths = relay.task.named_paths();
                call
            }
            "put" => relay.upload(first.to_string().into(), question.detail(1).to_string())?,
            "fetch" => relay.call("slurp", fields! { "src" => first.to_string() }),
            "python" => return self.python(relay, question).await.map(Value::from),
            "reset" => {
                run.links.reset(&relay.task.manner.access.machine).await;
                return Ok(Value::None);
            }
            "warn" => {
                self.warn(Error::invalid(first.to_string()));
                relay.warnings.push(first.clone());
                return Ok(Value::None);
            }
            "say" => {
                if let (Mode::Real { heading, .. }, false) = (self.mode, self.is_censored()) {
                    let text = run.loader.masker().mask(&format!("{first}\n")).into_owned();
                    run.emit(Event::Output { task: heading.clone(), host: run.name(self.host), text });
                }
                return Ok(Value::None);
            }
            _ => return self.vars.answer(question),
        };
        self.pass_on(relay, call).await.map(Value::from)
    }

    /// The host's answer. A lost connection is the plugin's to handle, since it may have caused it.
    async fn pass_on(&mut self, relay: &mut Relay<'_>, call: Call) -> Result<Dict> {
        let is_command = call.request.module == "shell";
        let mut reply = self.send_one(call).await;
        let said = reply.fields.get("msg").cloned().unwrap_or_default();
        if let Some(stop) = relay.timed_out() {
            reply = stop;
        } else if reply.remarks.iter().any(|remark| matches!(remark, Remark::Held(_))) {
            reply = Reply { remarks: reply.remarks, ..Reply::ok(dict! { "msg" => "Its file is held." }) };
        } else if reply.status == Status::Unreachable {
            return Ok(dict! { "unreachable" => said });
        } else if !reply.has_failed() || reply.fields.contains_key("rc") {
            reply
                .fields
                .retain(|key, _| matches!(key.as_str(), Some("rc" | "stdout" | "stderr" | "content")));
            return Ok(reply.fields);
        }
        if is_command || reply.refused {
            relay.stop.get_or_insert(reply);
        }
        Err(Error::invalid(said.to_string()))
    }

    /// The host's Python. The question has the one that the settings name, and a command that finds one.
    async fn python(&mut self, relay: &mut Relay<'_>, question: &Question) -> Result<Dict> {
        let (run, access) = (self.flow.run, &relay.task.manner.access);
        let machine = Delegate::of(&self.vars)?.map_or(Some(self.host), |delegate| delegate.host);
        // Modules that call an API need the libraries that are installed beside ansible-core.
        let is_implicit = access.route.target == Target::Local
            && machine.is_none_or(|host| run.inventory().is_implicit(host));
        let own = run.loader.bridge().python().filter(|_| is_implicit).map(|path| path.display().to_string());
        let gathered = || {
            let facts = self.vars.variable("ansible_facts").ok()?.filter(|_| machine == Some(self.host))?;
            Some(facts.as_dict()?.get("discovered_interpreter_python")?.to_string())
        };
        let known = (access.python.clone().or(own))
            .or_else(|| question.detail(0).as_str().map(str::to_owned))
            .or_else(gathered)
            .or_else(|| run.bridging.pythons.borrow().get(&access.route).cloned());
        if let Some(path) = known {
            return Ok(dict! { "path" => path });
        }
        let answer = self.pass_on(relay, relay.command(question.detail(1).to_string(), None)).await?;
        let Some(printed) = answer.get("stdout").map(Value::to_string) else { return Ok(answer) };
        let lack = || format!("{} has no Python, which `{}` needs", access.machine, relay.task.name);
        let path = printed.lines().next().ok_or_else(|| Error::invalid(lack()))?;
        run.bridging.pythons.borrow_mut().insert(access.route.clone(), path.to_owned());
        Ok(dict! { "path" => path })
    }
}
