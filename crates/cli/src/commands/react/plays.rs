//! Runs an action's playbook or module, as `apply` and `run` do.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use aplomb_engine::{Event, Observer, Options, Run, Summary};
use aplomb_project::playbook::Play;
use aplomb_project::{HostId, combine};
use aplomb_rules::{Ran, Request, Status, Work};
use aplomb_template::{Dict, Error, Result, dict};

use super::runner::{Abandoned, Base, drive};
use crate::repository::Repository;
use crate::setup::Project;
use crate::view::{self, View, page};

const SHOWN_NAMES: usize = 5;
const SHOWN_COLUMNS: usize = 200;

pub fn run(base: &Base, request: &Request, abandoned: Abandoned) -> Result<Ran> {
    let project = base.project()?;
    let mut options = options_for(base, request);
    match select(&project, request)? {
        Some(hosts) if hosts.is_empty() => return Ok(without_hosts(request)),
        Some(hosts) => options.limit = Some(as_limit(&project, &hosts)?),
        None => {}
    }
    let repository = match &request.work {
        Work::Playbook(name) => Repository::new(&project, &[name.to_string()])?,
        _ => Repository::with_any_playbooks(&project, &[])?,
    };
    let (folder, view) = match &request.work {
        Work::Playbook(_) => {
            options.ledger =
                Some(base.ledger(&project, &repository, &format!("react ({})", request.rule))?);
            (repository.folder().to_owned(), view::for_playbooks(base.output, &mut options))
        }
        Work::Module { .. } => {
            (project.environment.cwd.clone(), view::for_one_module(base.output, false, &mut options))
        }
        Work::GatherFacts => (project.environment.cwd.clone(), Rc::new(view::WarningsOnly) as Rc<dyn View>),
    };
    let id = options.ledger.as_ref().map(|ledger| ledger.run.id.clone());
    let witness =
        Rc::new(Witness { view: view.clone(), results: RefCell::default(), failure: RefCell::default() });
    let mut summary = Summary::default();
    let result = drive(project, options, &folder, witness.clone(), abandoned, async |run| {
        let playbooks = read(run, request, &repository, &folder)?;
        let played = run.execute(playbooks).await;
        summary = run.summary();
        repository.remember_hosts(run);
        played.map(|()| {
            if request.wants_results { witness.results_of(run, &request.work, &summary) } else { vec![] }
        })
    });
    view.finish(&summary, result.as_ref().err());
    let hosts = summary.stats.iter().map(|(host, _)| host.to_string()).collect();
    let results = match result {
        Ok(results) => results,
        Err(error) => return Ok(Ran { run: id, hosts, ..Ran::failed(&error) }),
    };
    let failure =
        (summary.any_failed || summary.any_unreachable).then(|| witness.failure.take().unwrap_or_default());
    let status = if failure.is_some() { Status::Failed } else { Status::Ok };
    Ok(Ran { status, detail: failure.unwrap_or_else(|| changes(&summary)), run: id, hosts, results })
}

fn options_for(base: &Base, request: &Request) -> Options {
    let mut options = base.options.clone();
    combine(&mut options.extra_vars, &Arc::new(request.extra_vars.clone()), false);
    options.settings.verbosity = options.settings.verbosity.max(request.verbosity);
    options.live_output = options.settings.verbosity > 0;
    options.full_results = options.live_output || request.wants_results;
    options
}

/// The ruleset's hosts that `--limit` allows and the events name. `None` if nothing narrows the run.
fn select(project: &Project, request: &Request) -> Result<Option<Vec<HostId>>> {
    if request.pattern == "all" && request.names.is_none() {
        return Ok(None);
    }
    let inventory = &project.inventory;
    let mut hosts = inventory.select(&request.pattern)?.hosts;
    let allowed =
        project.limit.as_ref().map(|limit| inventory.limit(limit, &project.environment)).transpose()?;
    let named =
        request.names.as_ref().map(|names| names.iter().filter_map(|name| inventory.find(name)).collect());
    for kept in allowed.into_iter().chain(named).map(HashSet::<HostId>::from_iter) {
        hosts.retain(|host| kept.contains(host));
    }
    Ok(Some(hosts))
}

/// An inventory can have a name that reads as a pattern.
fn as_limit(project: &Project, hosts: &[HostId]) -> Result<String> {
    let limit: String = hosts.iter().map(|host| format!("{},", project.inventory.name(*host))).collect();
    match project.inventory.limit(&limit, &project.environment) {
        Ok(selected) if selected == hosts => Ok(limit),
        _ => Err(Error::invalid("the name of one of its hosts would be read as a pattern")),
    }
}

fn without_hosts(request: &Request) -> Ran {
    let detail = match request.names.as_deref() {
        None => format!("`{}` has no hosts", request.pattern),
        Some([]) => "the event's list of hosts is empty".to_owned(),
        Some(names) => {
            let names = page::shortened(&names[..names.len().min(SHOWN_NAMES)].join(", "), SHOWN_COLUMNS);
            format!("the event names no host of `{}`: {names}", request.pattern)
        }
    };
    Ran::ending(Status::NoHosts, detail)
}

fn read(
    run: &Run,
    request: &Request,
    repository: &Repository,
    folder: &std::path::Path,
) -> Result<Vec<Vec<Play>>> {
    let one_task = |task: Dict| {
        let play = dict! { "hosts" => request.pattern.as_str(), "gather_facts" => false, "tasks" => vec![task.into()] };
        run.read_play(&play, folder).map(|play| vec![vec![play]])
    };
    let playbooks = match &request.work {
        Work::Playbook(_) => repository.read(run),
        Work::Module { name, args } => one_task(dict! { name.clone() => args.clone() }),
        Work::GatherFacts => one_task(dict! { "setup" => Dict::default() }),
    }?;
    run.check_support(&playbooks).map(|()| playbooks)
}

fn changes(summary: &Summary) -> String {
    let changed: u32 = summary.stats.iter().map(|(_, stats)| stats.changed).sum();
    format!("{} on {}", page::counted(changed as usize, "change"), page::counted(summary.stats.len(), "host"))
}

/// Passes a run's events on, and keeps what the rulebook wants to know.
struct Witness {
    view: Rc<dyn View>,
    /// Each with whether it is the data of `set_stats`.
    results: RefCell<Vec<(bool, Dict)>>,
    failure: RefCell<Option<String>>,
}

impl Observer for Witness {
    fn notify(&self, event: Event) {
        use aplomb_engine::Status::{Failed, Ok, Unreachable};
        if let Event::Result(report) | Event::Item(report) = &event {
            let mut result = report.result.as_dict().cloned().unwrap_or_default();
            match report.status {
                Failed | Unreachable if !report.ignored => {
                    let why = page::shortened(&report.complaint(), SHOWN_COLUMNS);
                    let failure = format!("`{}` on {}: {why}", report.task.name, report.host);
                    self.failure.replace(Some(failure));
                }
                Ok if !report.result.is_none() => {
                    let stats = result
                        .get("ansible_stats")
                        .and_then(|stats| stats.as_dict()?.get("data")?.as_dict().cloned());
                    result.extend(dict! { "changed" => report.changed, "failed" => false });
                    self.results.borrow_mut().push((stats.is_some(), stats.unwrap_or(result)));
                }
                _ => {}
            }
        }
        self.view.notify(event);
    }
}

impl Witness {
    fn results_of(&self, run: &Run, work: &Work, summary: &Summary) -> Vec<Dict> {
        let results = self.results.take().into_iter();
        let facts = summary.stats.iter().map(|(host, _)| run.cacheable_facts(host));
        match work {
            Work::GatherFacts => facts.collect(),
            Work::Module { .. } => results.map(|(_, result)| result).collect(),
            Work::Playbook(_) => {
                let stats = results.filter(|(is_stats, _)| *is_stats).flat_map(|(_, data)| data).collect();
                [stats].into_iter().chain(facts).filter(|result| !result.is_empty()).collect()
            }
        }
    }
}
