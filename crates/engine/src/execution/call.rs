//! A task's request, and the manner in which it is carried out.

use std::path::PathBuf;
use std::rc::Rc;

use aplomb_project::playbook::Keyword;
use aplomb_protocol::ledger::{Author, Owed};
use aplomb_protocol::{Digest, Fields, Request};
use aplomb_template::{Error, Result, Text, Value};
use aplomb_transport::{Content, Target};

use super::Execution;
use crate::actions::fetch::Download;
use crate::convert::number;
use crate::route::{self, Access, Delegate};

const MAX_TIMEOUT: f64 = 1e8;

/// How a task's requests are carried out, apart from the module and its arguments.
pub struct Manner {
    pub access: Access,
    /// The fields of every request.
    pub template: Request,
    /// The environment holds a secret.
    pub secret: bool,
    pub is_delegated: bool,
    /// The task's own `check_mode`.
    pub check_mode: Option<bool>,
}

pub struct Call {
    pub request: Request,
    pub manner: Rc<Manner>,
    pub contents: Rc<[(Digest, Content)]>,
    pub download: Option<Download>,
    /// The request itself spells out a secret, so it is sent only when the task's turn has come.
    pub tells_secret: bool,
    /// The repository's file or folder that the content comes from.
    pub source: Option<PathBuf>,
    /// Absent if no ledger is to hear of the call.
    pub author: Option<Rc<Author>>,
    /// Nothing in its arguments shows that it writes.
    pub can_be_probe: bool,
    /// A command that is run although the run only compares.
    pub is_probe: bool,
    /// One step of a bridged task, which reads all of the answer.
    pub is_relayed: bool,
    /// The files that such a step may write.
    pub named_paths: Vec<String>,
    /// The `notify` of the call's own item.
    pub topics: Vec<Text>,
    /// What the ledger notes as owed if the request writes.
    pub notifies: Vec<Owed>,
    /// It is part of a wait, which reads its result. Nothing is observed ahead along with it.
    pub waits: bool,
}

impl Call {
    pub fn new(module: &str, manner: Rc<Manner>) -> Call {
        Call {
            request: Request { module: module.to_owned(), ..manner.template.clone() },
            contents: Default::default(),
            download: None,
            tells_secret: manner.secret || manner.template.secret,
            source: None,
            author: None,
            can_be_probe: false,
            is_probe: false,
            is_relayed: false,
            named_paths: Vec::new(),
            topics: Vec::new(),
            notifies: Vec::new(),
            waits: false,
            manner,
        }
    }

    /// One that a wait makes for itself.
    pub fn aside(manner: &Rc<Manner>, module: &str, args: Fields) -> Call {
        let call = Call::new(module, manner.clone());
        Call { request: Request { args, live_output: false, ..call.request }, waits: true, ..call }
    }
}

impl Execution<'_> {
    pub fn manner(&mut self) -> Result<Rc<Manner>> {
        if let Some(manner) = &self.manner {
            return Ok(manner.clone());
        }
        self.vars.read_item.set(false);
        let options = &self.flow.run.options;
        let delegate = Delegate::of(&self.vars)?;
        let access = route::access(&self.vars, self.flow.stage, delegate.as_ref())?;
        let (check_mode, pretends) = (self.vars.flag(Keyword::CheckMode)?, self.flow.pretends());
        let timeout =
            self.vars.keyword(Keyword::Timeout)?.map(|timeout| number(&timeout, "timeout")).transpose()?;
        if let Some(seconds) = timeout.filter(|seconds| !(0.0..=MAX_TIMEOUT).contains(seconds)) {
            return Err(Error::invalid(format!(
                "Timeout {seconds} is invalid: it must be from 0 to {MAX_TIMEOUT}"
            )));
        }
        let (environment, secret) = self.environment()?;
        let censored = self.is_censored();
        let template = Request {
            check: pretends || check_mode.unwrap_or(options.check),
            pretend: pretends && check_mode != Some(true),
            diff: self.vars.flag(Keyword::Diff)?.unwrap_or(options.diff || options.unasked_diffs)
                && !censored
                && !pretends,
            secret: censored,
            detailed: self.task.register.is_some() || options.full_results,
            live_output: options.live_output && !censored,
            timeout: Some(timeout.map_or(options.settings.task_timeout, |seconds| seconds as u32))
                .filter(|s| *s > 0),
            follows_undo: self.flow.run.compares() && !pretends,
            environment,
            folder: (access.route.target == Target::Local
                && access.run_as.as_ref().is_none_or(|run_as| run_as.folder.is_none()))
            .then(|| self.task.context.playbook_dir().display().to_string()),
            run_as: access.run_as.clone(),
            ..Request::default()
        };
        let manner =
            Rc::new(Manner { access, template, secret, is_delegated: delegate.is_some(), check_mode });
        // Until there is a result to carry, reading the registered name looks like reading any other.
        let awaits_result = self.task.register.is_some() && self.vars.carried.is_empty();
        self.manner = (!self.vars.read_item.get() && !awaits_result).then(|| manner.clone());
        Ok(manner)
    }

    /// Notes what a ledger needs of the current item, which has moved on by the time the call is sent.
    pub fn endorse(&self, call: &mut Call, is_recorded: bool) {
        call.author = self.sign(call).filter(|_| is_recorded);
        if call.author.is_some() && !self.is_scout() {
            call.topics = self.item_topics().unwrap_or_default();
        }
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
            for mapping in rendered
                .as_items()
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
}
