//! A host whose controller is in the same process.

use std::io::{self, Write};

use aplomb_protocol::{Blob, Difference, Remark, Request};

use crate::change::file::{Content, FileAction, FileChange, Write as FileWrite};
use crate::change::setting::{Method, SettingChange};
use crate::params::Params;
use crate::{Change, Claims, Controller, Host, Module};

#[derive(Default)]
pub struct Listener {
    /// What any blob holds.
    pub content: Vec<u8>,
    pub shown: Vec<u8>,
    pub signs_of_life: usize,
}

impl Controller for Listener {
    fn receive(&mut self, _: &Blob, sink: &mut dyn Write) -> io::Result<()> {
        sink.write_all(&self.content)
    }

    fn send(&mut self, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn show_output(&mut self, text: &[u8]) {
        self.shown.extend(text);
    }

    fn keep_alive(&mut self) {
        self.signs_of_life += 1;
    }
}

pub fn with_host<T>(request: &Request, work: impl FnOnce(&mut Host) -> T) -> (T, Listener) {
    let mut listener = Listener::default();
    let mut host = Host::new(&mut listener);
    host.begin(request);
    let result = work(&mut host);
    drop(host);
    (result, listener)
}

/// Reads arguments written as `key=value` words.
pub fn arguments<P: Params>(words: &str) -> P {
    let fields = crate::files::testing::arguments(words);
    with_host(&Request::default(), |host| P::parse(&fields, host)).0.unwrap()
}

/// What a module plans, as `resource property old>wanted` for each difference, or else why it fails.
pub fn planned<M: Module>(words: &str, state: &M::State) -> String {
    let shown = |Difference { resource, property, old, wanted }| {
        format!("{resource} {property} {}>{}", old.unwrap_or_default(), wanted.unwrap_or_default())
    };
    match M::plan(&arguments(words), state) {
        Ok(plan) => {
            plan.changes.iter().flat_map(Change::differences).map(shown).collect::<Vec<_>>().join("; ")
        }
        Err(failure) => failure.message,
    }
}

/// What a module claims, as `resource wants`, and then its remarks.
pub fn claimed<M: Module>(words: &str, state: &M::State) -> String {
    let (args, mut claims) = (arguments(words), Claims::default());
    M::claim(&args, state, &mut claims);
    let changes = M::plan(&args, state).unwrap().changes;
    let differences = changes.iter().flat_map(Change::differences);
    let remarks = differences.filter_map(|difference| M::excuse(&args, state, &difference));
    let remarks = changes.iter().filter_map(Change::remark).chain(remarks).chain(claims.remarks.clone());
    let remarks = remarks.map(|remark| match remark {
        Remark::UpdateAvailable { resource, version } => format!("{resource} could be {version}"),
        other => format!("{other:?}"),
    });
    claims.listing().chain(remarks).collect::<Vec<_>>().join("; ")
}

/// What a module of files and settings would do, step by step, or else why it fails.
pub fn steps<M: Module>(words: &str, state: &M::State) -> String {
    let shown = |change: &Change| match change {
        Change::File(change) => file_step(change),
        Change::Setting(setting) => setting_step(setting, change.differences()),
        other => format!("{other:?}"),
    };
    match M::plan(&arguments(words), state) {
        Ok(plan) => plan.changes.iter().map(shown).collect::<Vec<_>>().join("; "),
        Err(failure) => failure.message,
    }
}

fn file_step(FileChange { path, action, .. }: &FileChange) -> String {
    match action {
        FileAction::Write(FileWrite { content: Content::Bytes(bytes), .. }) => {
            format!("write {} {}", path.display(), bytes.escape_ascii())
        }
        FileAction::Link { target } => format!("link {} {}", path.display(), target.display()),
        other => format!("{other:?} {}", path.display()),
    }
}

fn setting_step(change: &SettingChange, differences: Vec<Difference>) -> String {
    let how = match &change.method {
        Method::Run(command) => command.argv.join(" "),
        Method::Sysctl(words) => format!("sysctl {}", words.join(" ")),
        Method::Modprobe(words) => format!("modprobe {}", words.join(" ")),
        Method::Hostname(name) => format!("hostname {name}"),
        Method::Mount(mounting) => format!("{:?}", mounting.action).split(' ').take(1).collect(),
        Method::Crontab { user, new, .. } => format!("crontab {user} {}", new.escape_debug()),
        Method::KeepCrontab(_) => "keep".to_owned(),
        Method::Follows => "then".to_owned(),
    };
    let shown = |Difference { property, old, wanted, .. }| {
        format!("{property} {}>{}", old.unwrap_or_default(), wanted.unwrap_or_default())
    };
    let why: Vec<String> = differences.into_iter().map(shown).chain(change.action.clone()).collect();
    if why.is_empty() { how } else { format!("{how} ({})", why.join(", ")) }
}
