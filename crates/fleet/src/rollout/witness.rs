//! What a rollout keeps of the events of one of its runs.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use aplomb_engine::{Event, Observer, Run, Status};
use aplomb_protocol::{Resource, ResourceKind};
use aplomb_template::Result;

use super::{Alarm, Progress, Spectator};

pub struct Witness {
    spectator: Rc<dyn Spectator>,
    /// With those that a `rescue` went on to catch.
    failures: RefCell<Vec<Alarm>>,
    /// By host: tasks that are no handlers and said that they changed something.
    changed: RefCell<HashSet<(String, String)>>,
    /// By host: the handlers that ran.
    handled: RefCell<HashSet<(String, String)>>,
    /// By host: the units that tasks acted on. A restart makes no claim on one.
    units: RefCell<HashSet<(String, String)>>,
}

impl Observer for Witness {
    fn notify(&self, event: Event) {
        if let Event::Item(report) | Event::Result(report) = &event {
            let units = report.differences.iter().filter_map(|difference| unit_of(&difference.resource));
            self.units.borrow_mut().extend(units.map(|unit| (report.host.to_string(), unit)));
        }
        if let Event::Result(report) = &event {
            if matches!(report.status, Status::Failed | Status::Unreachable) && !report.ignored {
                let alarm = Alarm::new(&report.task.name, Some(&report.host), report.complaint());
                self.failures.borrow_mut().push(alarm);
            } else if report.changed || report.task.is_handler {
                let list = if report.task.is_handler { &self.handled } else { &self.changed };
                list.borrow_mut().insert((report.host.to_string(), report.task.name.clone()));
            }
        }
        self.spectator.see(Progress::Run(&event));
    }
}

impl Witness {
    pub fn new(spectator: Rc<dyn Spectator>) -> Witness {
        let (failures, changed, handled, units) = Default::default();
        Witness { spectator, failures, changed, handled, units }
    }

    /// Fails unless every host got to the end of the run, which goes by `name`.
    pub fn judge(&self, name: &str, run: &Run, result: Result<()>) -> std::result::Result<(), Vec<Alarm>> {
        result.map_err(|error| vec![Alarm::new(name, None, error.to_string())])?;
        let summary = run.summary();
        if !summary.any_failed && !summary.any_unreachable {
            return Ok(());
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

    /// Whether the task, named with or without its role, changed something on the host or failed there.
    pub fn saw_effect(&self, host: &str, task: &str) -> bool {
        self.changed.borrow().iter().any(|(own, name)| own == host && is_named(name, task))
            || self
                .failures
                .borrow()
                .iter()
                .any(|one| one.host.as_deref() == Some(host) && is_named(&one.what, task))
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
