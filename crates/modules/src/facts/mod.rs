//! What `setup` knows about a host, read from its files and its kernel.
//!
//! Every play starts with this, so it runs next to no programs. The few that it needs are started first and
//! heard last.

mod capabilities;
mod date_time;
mod devices;
mod distribution;
mod folder;
mod fqdn;
mod hardware;
mod ini;
mod local;
mod lvm;
mod managers;
mod mounts;
mod netlink;
mod network;
mod platform;
mod processor;
mod python;
mod settings;
mod subsets;
mod virtualization;

use std::path::Path;
use std::time::Duration;

use aplomb_protocol::{Fields, fields};

pub use distribution::Distribution;
use folder::Folder;
pub(crate) use local::from_json;
pub(crate) use python::Python;
use subsets::Selection;

pub use self::fqdn::of as fqdn_of;
pub(crate) use self::mounts::unescape;
pub use self::platform::node_name;
use crate::host::process::{Command, Output, Running};
use crate::{Failure, Host, Result};

pub fn distribution() -> Distribution {
    Distribution::read(&Folder::root())
}

/// The name of the module that manages this host's packages, such as `apt` or `dnf`, or `unknown`.
pub fn pkg_mgr() -> &'static str {
    let root = Folder::root();
    managers::package_manager(&root, &Distribution::read(&root))
}

/// Such as `systemd`, `sysvinit` or `openrc`. In a container it may be the name of any first process.
pub fn service_mgr() -> String {
    managers::service_manager(&Folder::root())
}

pub(crate) struct Question<'a> {
    pub subsets: &'a [String],
    /// Wildcards. With none, every fact is kept.
    pub filter: &'a [String],
    /// For each thing that may hang.
    pub timeout: Duration,
    pub local_folder: &'a Path,
    /// The user's choice of Python.
    pub python: Option<&'a str>,
}

pub struct Gathered {
    /// Under their full names, such as `ansible_hostname`.
    pub facts: Fields,
    pub warnings: Vec<String>,
}

pub(crate) fn gather(question: &Question, host: &mut Host) -> Result<Gathered> {
    let selection = Selection::new(question.subsets)?;
    let mut survey = Survey::new(question, &selection, host);
    let mut facts = Fields::new();
    for collector in selection.collectors() {
        let collected = (collector.collect)(&mut survey)?.into_iter();
        facts.extend(
            collected.map(|(name, value)| ([collector.prefix(), &name.replace('-', "_")].concat(), value)),
        );
    }
    let subsets =
        if question.subsets.is_empty() { vec!["all".to_owned()] } else { question.subsets.to_vec() };
    facts.extend(fields! { "gather_subset" => subsets, "module_setup" => true });
    if !question.filter.is_empty() {
        facts.retain(|name, _| question.filter_matches(name));
    }
    if let Some(path) = survey.python.discovered() {
        facts.extend(fields! { "discovered_interpreter_python" => path });
    }
    Ok(Gathered { facts, warnings: survey.warnings })
}

impl Question<'_> {
    fn filter_matches(&self, name: &str) -> bool {
        let short = name.strip_prefix("ansible_").unwrap_or(name);
        let matches = |pattern: &str, name| aplomb_pytext::wildcard::matches(pattern, name);
        self.filter
            .iter()
            .any(|pattern| pattern.is_empty() || matches(pattern, name) || matches(pattern, short))
    }
}

/// One gathering, and what its collectors share.
struct Survey<'a, 'h> {
    question: &'a Question<'a>,
    selection: &'a Selection,
    host: &'a mut Host<'h>,
    root: Folder,
    distribution: Distribution,
    /// Empty unless a selected collector reads it.
    cpuinfo: String,
    python: python::Python,
    fqdn: Option<fqdn::Lookup>,
    warnings: Vec<String>,
}

impl<'a, 'h> Survey<'a, 'h> {
    fn new(question: &'a Question, selection: &'a Selection, host: &'a mut Host<'h>) -> Survey<'a, 'h> {
        let root = Folder::root();
        let mut python = python::Python::find(question.python, host);
        if selection.has("platform") || selection.has("python") {
            python.ask_version(host);
        }
        let fqdn =
            selection.has("platform").then(|| fqdn::Lookup::start(&root, &platform::node_name(), host));
        let needs_cpuinfo = selection.has("hardware") || selection.has("virtual");
        let cpuinfo = needs_cpuinfo.then(|| root.text("/proc/cpuinfo")).flatten().unwrap_or_default();
        let distribution = Distribution::read(&root);
        Survey { question, selection, host, root, distribution, cpuinfo, python, fqdn, warnings: Vec::new() }
    }

    /// Whether the task singles out a fact that is too slow to gather for every play.
    fn insists_on(&self, subset: &str, fact: &str) -> bool {
        self.selection.names(subset) || self.question.filter_matches(fact)
    }

    /// Gives `None`, with a warning, if the program takes too long.
    fn hear(&mut self, running: Running, program: &str) -> Result<Option<Output>> {
        let output = self.host.finish_within(running, self.question.timeout)?;
        if output.is_none() {
            self.warnings
                .push(format!("{program} was ended, since it gave no answer within gather_timeout."));
        }
        Ok(output)
    }

    /// What a program prints, if it is installed and succeeds in time.
    fn ask(&mut self, program: &str, arguments: &[&str]) -> Result<Option<String>> {
        let Some(path) = self.host.which(program) else { return Ok(None) };
        let command =
            Command::new([&*path.to_string_lossy()].iter().chain(arguments).copied()).env("LC_ALL", "C");
        let running = self.host.start(&command).map_err(Failure::cannot("run", &path))?;
        Ok(self.hear(running, program)?.filter(|output| output.rc == 0).map(|output| output.stdout))
    }
}

/// Facts as JSON, for tests to compare.
#[cfg(test)]
fn json(facts: impl Into<aplomb_protocol::Data>) -> serde_json::Value {
    crate::jobs::json_of(&facts.into())
}
