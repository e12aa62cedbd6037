//! What a rollout keeps of the events of one of its runs.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;

use aplomb_engine::{Event, Observer, Report, Run, Status};
use aplomb_protocol::{Resource, ResourceKind};
use aplomb_template::{Result, Text};

use super::{Alarm, Progress, Spectator};
use crate::plan::{Effect, touches};

pub struct Witness {
    spectator: Rc<dyn Spectator>,
    /// With those that a `rescue` went on to catch.
    failures: RefCell<Vec<Alarm>>,
    /// By host and by delegate: tasks that are no handlers and said that they changed something, and any that failed.
    changed: RefCell<HashSet<(String, String)>>,
    /// By host: the handlers that ran.
    handled: RefCell<HashSet<(String, String)>>,
    /// By host: the units that tasks acted on. A restart makes no claim on one.
    units: RefCell<HashSet<(String, String)>>,
    protected: Vec<Text>,
    /// Changes to what is protected, which the plan could not predict.
    trespasses: RefCell<Vec<Alarm>>,
    fetched: Cell<bool>,
}

impl Observer for Witness {
    fn notify(&self, event: Event) {
        if let Event::Item(report) | Event::Result(report) = &event {
            let units = report.differences.iter().filter_map(|difference| unit_of(&difference.resource));
            self.units.borrow_mut().extend(units.map(|unit| (report.host.to_string(), unit)));
            self.fetched.set(self.fetched.get() || report.changed && report.task.module.ends_with("fetch"));
            self.trespasses.borrow_mut().extend(self.trespass(report));
        }
        if let Event::Result(report) = &event {
            let has_failed = matches!(report.status, Status::Failed | Status::Unreachable) && !report.ignored;
            if has_failed || report.changed && !report.task.is_handler {
                let machines = report.delegate.iter().chain([&report.host]);
                self.changed
                    .borrow_mut()
                    .extend(machines.map(|name| (name.to_string(), report.task.name.clone())));
            }
            if has_failed {
                let alarm = Alarm::new(&report.task.name, Some(&report.host), report.complaint());
                self.failures.borrow_mut().push(alarm);
            } else if report.task.is_handler {
                self.handled.borrow_mut().insert((report.host.to_string(), report.task.name.clone()));
            }
        }
        self.spectator.see(Progress::Run(&event));
    }
}

impl Witness {
    pub fn new(spectator: Rc<dyn Spectator>) -> Witness {
        let (failures, changed, handled, units, protected, trespasses, fetched) = Default::default();
        Witness { spectator, failures, changed, handled, units, protected, trespasses, fetched }
    }

    pub fn protecting(self, protected: &[Text]) -> Witness {
        Witness { protected: protected.to_vec(), ..self }
    }

    /// A restart is no change to a unit, and here it cannot be told from one.
    fn trespass(&self, report: &Report) -> Option<Alarm> {
        let mut changes =
            report.differences.iter().filter(|one| report.changed && one.resource.kind != ResourceKind::Unit);
        changes.find_map(|change| {
            let effect =
                if change.wanted.as_deref() == Some("absent") { Effect::Destroy } else { Effect::Update };
            let pattern = self
                .protected
                .iter()
                .find(|pattern| touches(&change.resource.to_string(), effect, pattern))?;
            let detail = format!("It changed {}, which `{pattern}` protects.", change.resource);
            Some(Alarm::new(&report.task.name, Some(&report.host), detail))
        })
    }

    /// Fails unless every host got to the end of the run, which goes by `name`.
    pub fn judge(&self, name: &str, run: &Run, result: Result<()>) -> std::result::Result<(), Vec<Alarm>> {
        result.map_err(|error| vec![Alarm::new(name, None, error.to_string())])?;
        let summary = run.summary();
        if !summary.any_failed && !summary.any_unreachable {
            let mut trespasses = self.trespasses.take();
            trespasses.dedup();
            return super::none_of(trespasses);
        }
        let lost = summary.stats.iter().filter(|(_, stats)| stats.failed + stats.unreachable > 0);
        let failures = self.failures.borrow();
        let last =
            lost.filter_map(|(host, _)| failures.iter().rfind(|one| one.host.as_deref() == Some(host)));
        let alarms: Vec<Alarm> = last.cloned().collect();
        Err(if alarms.is_empty() {
            vec![Alarm::new(name, None, "It did not reach its end.")]
        } else {
            alarms
        })
    }

    /// Whether the task, named with or without its role, changed something or failed, on `host` or else on any.
    pub fn saw_effect(&self, host: Option<&str>, task: &str) -> bool {
        self.changed
            .borrow()
            .iter()
            .any(|(own, name)| host.is_none_or(|host| own == host) && is_named(name, task))
    }

    pub fn saw_fetch(&self) -> bool {
        self.fetched.get()
    }

    pub fn saw_unit(&self, host: &str, unit: &str) -> bool {
        self.units.borrow().contains(&(host.to_owned(), unit.to_owned()))
    }

    pub fn saw_handler(&self, host: &str, handler: &str) -> bool {
        self.handled.borrow().iter().any(|(own, name)| own == host && is_named(name, handler))
    }
}

/// The unit that a resource is, or whose file or drop-in it is.
pub fn unit_of(resource: &Resource) -> Option<String> {
    let Some(path) = resource.path() else {
        return (resource.kind == ResourceKind::Unit).then(|| resource.name.clone());
    };
    let name = path.split_once("/systemd/system/")?.1.split('/').next()?;
    Some(name.trim_end_matches(".d").to_owned())
}

fn is_named(heading: &str, task: &str) -> bool {
    heading == task || heading.split_once(" : ").is_some_and(|(_, name)| name == task)
}
